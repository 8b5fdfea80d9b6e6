"""What a lesson or the glossary may quote about the screen, and the claims made of it."""

import math
import operator
import re
from collections.abc import Callable
from functools import partial
from statistics import fmean
from string import Formatter
from typing import TYPE_CHECKING, Any

import core
from core.errors import TinySQLError
from core.model.sampling_options import Sampling
from core.runs.record import Record
from core.stages import measure
from core.stages.words import SHARES, value_of
from tinysql_tui.panes.inside.evidence import Sweep
from tinysql_tui.panes.inside.features import FeaturesPage
from tinysql_tui.panes.inside.probes import Probes
from tinysql_tui.panes.inside.steering import trial_on_screen
from tinysql_tui.panes.inside.why import found_circuit
from tinysql_tui.panes.next_token.tokenizer import cutting_of, merges_made
from tinysql_tui.panes.training.cost import cost_here, timing_of
from tinysql_tui.panes.training.loss import log_so_far
from tinysql_tui.panes.training.step import taken_step
from tinysql_tui.state import asking
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import head_name

if TYPE_CHECKING:
    from core.analysis.circuits.patching import HeadEffect
    from core.evaluation.free_wording import Tally
    from core.evaluation.scores import Scores

COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_CLAIM = re.compile(r"\s*(\w+)\s*(<=|>=|==|!=|<|>)\s*('.*'|[-\w.]+)\s*")
_AND = re.compile(r"\s+and\s+(?=\w+\s*[<>=!])")
_NUMBER = re.compile(r"-?\d*\.?\d+")
_FORMAT = re.compile(r",?(\.\d[fg%])?")


def _known(value: Any, what: str) -> Any:
    if value is None:
        raise Unavailable(f"This model has no {what}.")
    return value


def _record(state: ViewState) -> Record:
    record: Record = _known(state.run.record, "training history")
    return record


def logged(state: ViewState, name: str, kind: str = "scores") -> Any:
    """The latest that the trainer measured, up to the model on screen."""
    points = [p for p in getattr(state.run.history, kind) if p["step"] <= (state.lm.step or 0)]
    return _known(points[-1].get(name) if points else None, f"{name} on record")


def _share(state: ViewState, name: str) -> float:
    altered = state.rescored()
    passed, total = altered[1].shares.get(name, (0, 0)) if altered else logged(state, name)
    return float(passed / total) if total else 0.0


def top_effect(state: ViewState) -> "HeadEffect":
    return next(effect for effect in Sweep().effects(state) if effect.head != "mlp")


def _surprise(state: ViewState) -> float:
    return float(_known(state.prediction.surprises[state.prediction.at], "surprise here"))


def _habit_heads(state: ViewState) -> int:
    roles = state.ask("Naming the heads", core.name_heads, slow=True, intact=True)
    return [role.label for role in roles].count(logged(state, "habit")["name"])


def _pinned(state: ViewState) -> float:
    return float(_known(state.prediction.others.get("pinned"), "pinned model yet")[state.highlight])


def _old_loss_before(state: ViewState) -> float:
    return float(_known(state.lm.base_model, "base model").loss)


def _at_first(state: ViewState, name: str) -> float:
    scores = state.run.history.scores
    return float(_known(value_of(scores[0], name) if scores else None, f"{name} on record"))


def _is_warned(state: ViewState) -> bool:
    log = log_so_far(state)
    return bool(log and log.scores and any(one.is_warning for one in state.run.stage.remarks(log)))


def _free_wording(state: ViewState) -> "Tally":
    from core.evaluation.free_wording import on_shipped_questions

    return state.ask("Asking in other wordings", on_shipped_questions, slow=True)


def _pass_at_16(state: ViewState) -> float:
    report = state.ask("Trying each question 16 times", core.evaluate, slow=True)
    return float(_known(report.more.get("pass_at_16"), "questions"))


def _drawn(state: ViewState) -> "Scores":
    sampling = state.prediction.request.sampling
    return state.ask("Writing 500 queries that way", _draw, sampling, slow=True)


def _draw(lm: "core.LanguageModel", sampling: Sampling, progress: object) -> "Scores":
    from core.evaluation.scores import score_samples

    return score_samples(lm, sampling=sampling)


def _confidence(lm: "core.LanguageModel") -> float:
    if not (mark := lm.task.mark) or not (records := lm.task.unseen_records(100, seed=0)):
        raise Unavailable("This model has no unseen questions.")
    ids = lm.task.tokenizer.ids
    questions = ([ids[word] for word in one[: one.index(mark) + 1]] for one in records)
    return fmean(float(lm.next_probs([*lm.encode(""), *one]).max()) for one in questions)


def _probed(state: ViewState, name: str) -> float:
    return float(max(getattr(Probes().probe(state), name).values()))


def _covered(state: ViewState, by: str) -> float:
    return float(_known(FeaturesPage().numbers(state)["coverage"][by], "coverage"))


def _pushed(state: ViewState, name: str) -> float:
    return float(_known(getattr(trial_on_screen(state)[1], name).fraction, "such measure"))


def _bits_per_byte(state: ViewState) -> float:
    return float(logged(state, "val_loss") * _known(_record(state).bits_per_byte, "text"))


def _verdict(state: ViewState) -> str:
    finished = state.lm.task.tokenizer.is_finished(state.prediction.prompt)
    if not (finished and (reply := asking.reply_on_screen(state))):
        return "unanswered"
    return "sure" if reply.sql else "declined"


NUMBERS: dict[str, tuple[str, Callable[[ViewState], float]]] = {
    "step": ("training steps behind this model", lambda s: s.lm.step or 0),
    "steps": ("in the whole run", lambda s: _record(s).steps),
    "parameters": ("its weights", lambda s: s.lm.config.parameters),
    "layers": ("of the model", lambda s: s.lm.config.layers),
    "heads": ("in each layer", lambda s: s.lm.config.heads),
    "width": ("of the residual stream", lambda s: s.lm.config.width),
    "neurons": ("in each MLP", lambda s: s.lm.config.neurons),
    "context": ("tokens it can read", lambda s: s.lm.config.context),
    "vocabulary": ("its size", lambda s: len(s.lm.vocabulary)),
    "tokens": ("up to the cursor", lambda s: s.prediction.at + 1),
    "id": ("of the cursor's token", lambda s: s.prediction.prompt[-1]),
    "p": ("the highlighted token's probability", lambda s: s.prediction.choices.probs[s.highlight]),
    "drawn": (
        "the same, after the sampling settings",
        lambda s: s.prediction.choices.sampled[s.highlight],
    ),
    "truth": (
        "its true probability",
        lambda s: _known(s.prediction.choices.truth, "truth here").get(s.highlight, 0.0),
    ),
    "rank": ("its rank, from 1", lambda s: s.prediction.choices.ranks[s.highlight] + 1),
    "pinned": ("how often the pinned model would draw it", _pinned),
    "allowed": (
        "tokens the grammar allows next",
        lambda s: len(_known(s.prediction.choices.truth, "truth here")),
    ),
    "doubt_nats": ("the entropy of the next token", lambda s: s.prediction.choices.nats),
    "doubt": ("the same, in bits", lambda s: s.prediction.choices.nats / math.log(2)),
    "choices": ("as if picking among so many", lambda s: math.exp(s.prediction.choices.nats)),
    "surprise_nats": ("at the cursor's token", _surprise),
    "surprise": ("the same, in bits", lambda s: _surprise(s) / math.log(2)),
    "temperature": ("of sampling", lambda s: s.prediction.request.sampling.temperature),
    "top_k": ("of sampling, or 0", lambda s: s.prediction.request.sampling.top_k),
    "top_p": ("of sampling", lambda s: s.prediction.request.sampling.top_p),
    "kept": (
        "tokens that can be drawn, with those settings",
        lambda s: int((s.prediction.choices.sampled > 0).sum()),
    ),
    "drawn_runs": (
        "of 500 queries drawn so, the share that run",
        lambda s: _known(_drawn(s).shares["executes"].fraction, "database"),
    ),
    "drawn_different": (
        "how many of those 500 differ",
        lambda s: len({sample.text for sample in _drawn(s).samples}),
    ),
    "minus_log_p": (
        "the loss, if the highlighted token came next",
        lambda s: -math.log(max(s.prediction.choices.probs[s.highlight], 1e-45)),
    ),
    "weight": ("the selected head's attention to `key`", lambda s: s.weights[s.key]),
    "even_weight": ("what an even share would be", lambda s: 1 / len(s.weights)),
    "parts_off": ("how many are switched off", lambda s: len(s.prediction.request.knockouts)),
    "val_loss": ("in nats", partial(logged, name="val_loss")),
    "old_loss": ("on the base model's data", partial(logged, name="old_loss")),
    "old_loss_before": ("the base model's own", _old_loss_before),
    "forgotten": ("how far it has risen", lambda s: logged(s, "old_loss") - _old_loss_before(s)),
    "replay": ("the share of a batch that is old data", lambda s: _record(s).settings.replay),
    "lora_rank": ("of its adapter", lambda s: _known(_record(s).settings.lora, "adapter")),
    "reward": ("its mean, on unseen prompts", partial(logged, name="reward")),
    "reward_before": ("the base model's", partial(_at_first, name="reward")),
    "best_reward": ("that there can be at this β", lambda s: _known(_record(s).optimum, "optimum")),
    "from_the_best": (
        "how far `reward` is from that",
        lambda s: abs(logged(s, "reward") - _known(_record(s).optimum, "optimum")),
    ),
    "first_try_before": ("the base model's `first_try`", partial(_at_first, name="first_try")),
    "beta": ("the weight of the KL penalty", lambda s: _known(_record(s).settings.beta, "reward")),
    "distance": ("from the base model, in nats an answer", partial(logged, name="distance")),
    "different": ("answers, among its tries", lambda s: logged(s, "different")[0]),
    "hacked": ("1 if the reward rose while what is wanted fell", _is_warned),
    "unseen_confidence": (
        "the mean probability of its first choice, after an unseen question",
        lambda s: s.ask("Asking unseen questions", _confidence),
    ),
    "pass_at_16": ("right within 16 tries", _pass_at_16),
    "val_bits": ("`val_loss`, in bits", lambda s: logged(s, "val_loss") / math.log(2)),
    "train_loss": ("of the last step", partial(logged, name="loss", kind="steps")),
    "gradient_norm": ("of the last step", partial(logged, name="grad_norm", kind="steps")),
    "rate": ("of the last step", partial(logged, name="lr", kind="steps")),
    "kl": ("from the truth, in nats", partial(logged, name="kl")),
    "floor": ("the truth's own loss", lambda s: _known(_record(s).floor, "floor")),
    "bigram_loss": ("in nats", lambda s: _known(_record(s).bigram_loss, "bigram")),
    "blind_loss": ("of guessing evenly", lambda s: math.log(len(s.lm.vocabulary))),
    "loss_before": ("on the next step's batch", lambda s: taken_step(s).losses[0]),
    "loss_after": ("on that batch, after the step", lambda s: taken_step(s).losses[1]),
    **{
        name: (f"the share “{title}”", partial(_share, name=name))
        for name, title in (SHARES | {"first_try": measure("first_try").title}).items()
    },
    "habit_score": ("of the head that the task watches for", lambda s: logged(s, "habit")["score"]),
    "habit_heads": ("how many heads have that habit", _habit_heads),
    "p_without_top_head": ("`p`, with `top_head` off", lambda s: top_effect(s).after),
    "circuit_parts": ("in the circuit of `why`", lambda s: len(found_circuit(s).parts)),
    "all_parts": ("heads and MLPs", lambda s: len(found_circuit(s).effects)),
    "recovered": ("by the circuit alone", lambda s: found_circuit(s).recovered),
    "probe": ("the best accuracy on the chosen fact", partial(_probed, name="accuracy")),
    "probe_untrained": ("the same, untrained", partial(_probed, name="untrained")),
    "probe_shuffled": ("the same, with shuffled labels", partial(_probed, name="shuffled")),
    "coverage": ("of the features at the chosen site", partial(_covered, by="features")),
    "neuron_coverage": ("that of the layer's neurons", partial(_covered, by="neurons")),
    "untrained_coverage": ("that of the untrained model", partial(_covered, by="untrained")),
    "variance_explained": ("by them", lambda s: FeaturesPage().found(s).variance_explained),
    "push": ("its strength, or 0", lambda s: s.subject.push.strength if s.subject.push else 0),
    "push_works": ("on this share of fresh prompts", partial(_pushed, name="works")),
    "push_at_random": ("the same, in a random direction", partial(_pushed, name="at_random")),
    "push_runs": ("the share of its queries that still run", partial(_pushed, name="runs")),
    "bits_per_byte": ("the loss, for each byte of text", _bits_per_byte),
    "token_bytes": ("their mean length", lambda s: _known(_record(s).token_bytes, "text")),
    "merge": ("how many the tokenizer view has made", merges_made),
    "merges": ("how many there are", lambda s: len(cutting_of(s).merges)),
    "pieces": ("in the prompt, so far", lambda s: len(cutting_of(s).after(merges_made(s)))),
    "operations": ("to read the cursor's token", lambda s: cost_here(s).operations),
    "cache_bytes": ("up to the cursor", lambda s: cost_here(s).cache),
    "cache_gain": (
        "how many times quicker it writes",
        lambda s: timing_of(s).uncached / timing_of(s).cached,
    ),
    "free_questions": ("that its grammar did not write", lambda s: _free_wording(s).answerable),
    "free_right": ("of those, given the right rows", lambda s: _free_wording(s).right),
    "free_misleading": (
        "given wrong rows, with no warning",
        lambda s: _free_wording(s).wrong,
    ),
    "has_history": ("1 or 0", lambda s: s.run.record is not None),
    "has_floor": ("1 or 0", lambda s: bool(s.run.record and s.run.record.floor is not None)),
    "has_held_out": (
        "1 or 0",
        lambda s: bool(s.lm.task.grammar and s.lm.task.grammar.held_out_prompts),
    ),
    "has_copy_head": ("1 or 0", lambda s: s.lm.config.copy_head),
    "has_learned": (
        "0 until it beats the bigram",
        lambda s: (
            not s.run.record or logged(s, "val_loss") < (s.run.record.bigram_loss or math.inf)
        ),
    ),
}
WORDS: dict[str, tuple[str, Callable[[ViewState], str]]] = {
    "here": ("the cursor's token", lambda s: s.labels[s.prediction.at]),
    "previous": ("the one before it", lambda s: s.labels[max(0, s.prediction.at - 1)]),
    "token": ("the highlighted token", lambda s: s.label(s.highlight)),
    "likeliest": ("next token", lambda s: s.label(int(s.prediction.choices.order[0]))),
    "rival": ("that `why` measures against", lambda s: s.label(s.rival)),
    "verdict": ("on a typed question: sure or declined", _verdict),
    "reward_name": ("as --reward gave it", lambda s: _record(s).plan.reward or "none"),
    "head": ("the selected head", lambda s: s.head_name),
    "key": ("the token it attends to most", lambda s: s.labels[s.key]),
    "top_head": (
        "the one `token` needs most",
        lambda s: head_name(s.lm.config, top_effect(s).layer, int(top_effect(s).head)),
    ),
    "habit_head": ("the head that the task watches for", lambda s: logged(s, "habit")["head"]),
}


def value(name: str, state: ViewState) -> float | str:
    return WORDS[name][1](state) if name in WORDS else float(NUMBERS[name][1](state))


def check_text(text: str) -> None:
    """Only a figure's bare name may stand in braces, so filling it in can reach nothing else."""
    try:
        fields = [field[1:] for field in Formatter().parse(text) if field[1] is not None]
    except ValueError:
        raise TinySQLError("its text has a stray brace: write {{ or }} for a real one") from None
    for name, spec, conversion in fields:
        _check_name(str(name))
        if conversion or not _FORMAT.fullmatch(spec or "") or (spec and name in WORDS):
            raise TinySQLError(
                f"{{{name}}} cannot be written that way. A number takes :.2f, :.0% or :,"
            )


def filled(text: str, state: ViewState) -> str:
    pieces = []
    for literal, name, spec, _ in Formatter().parse(text):
        pieces += [literal, _spelled(value(name, state), spec or "") if name else ""]
    return " ".join("".join(pieces).split())


def check_claim(claims: str) -> None:
    for claim in _AND.split(claims):
        _check_one(claim)


def _check_one(claim: str) -> None:
    if not (match := _CLAIM.fullmatch(claim)):
        raise TinySQLError(f"“{claim}” is not a claim, such as val_loss < 0.8 or token == 'FROM'")
    left, _, right = match.groups()
    _check_name(left)
    if not (right[0] == "'" or _NUMBER.fullmatch(right)):
        _check_name(right)
    if (left in WORDS) != (right[0] == "'" or right in WORDS):
        raise TinySQLError(f"“{claim}” compares a word with a number")


def holds(claims: str, state: ViewState) -> bool:
    sides = (_sides(claim, state) for claim in _AND.split(claims))
    return all(COMPARISONS[sign](left, right) for left, sign, right in sides)


def as_it_stands(claims: str, state: ViewState) -> str:
    return " and ".join(
        f"{claim} (it is {_spelled(_sides(claim, state)[0], '')})" for claim in _AND.split(claims)
    )


def _sides(claim: str, state: ViewState) -> tuple[Any, str, Any]:
    match = _CLAIM.fullmatch(claim)
    assert match
    left, sign, right = match.groups()
    other = (
        right[1:-1]
        if right[0] == "'"
        else float(right)
        if _NUMBER.fullmatch(right)
        else value(right, state)
    )
    return value(left, state), sign, other


def _spelled(figure: float | str, spec: str) -> str:
    if isinstance(figure, str):
        return figure
    if spec in ("", ","):
        return f"{figure:,.0f}" if figure.is_integer() else f"{figure:.3g}"
    return format(figure, spec)


def _check_name(name: str) -> None:
    if name not in NUMBERS and name not in WORDS:
        raise TinySQLError(
            f"there is no figure named {name}: `tinysql-tui lessons --figures` lists them"
        )
