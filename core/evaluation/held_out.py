"""The pairs of table and column that training never saw grouped."""

from dataclasses import dataclass

from core.language_model import LanguageModel


@dataclass(frozen=True)
class HeldOut:
    table: str
    column: str
    predicted: str
    p: float
    rank: int
    lift: float  # p, over the column's probability when another column was selected


def held_out(lm: LanguageModel) -> list[HeldOut]:
    """Can the model write a token in the one place where it never saw it?"""
    grammar = lm.task.grammar
    pairs = []
    for table, column, prompt, control in grammar.held_out_prompts if grammar else []:
        token = lm.token_id(column)
        probs = lm.next_probs(prompt)
        otherwise = lm.next_probs(control)[token].item()
        p, rank = probs[token].item(), int((probs > probs[token]).sum()) + 1
        predicted = lm.vocabulary[int(probs.argmax())]
        pairs.append(HeldOut(table, column, predicted, p, rank, p / max(otherwise, 1e-30)))
    return pairs
