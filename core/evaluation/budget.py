"""How much is measured. An open model takes about a second for each 500 tokens."""

from typing import NamedTuple

from core.language_model import LanguageModel


class Budget(NamedTuple):
    # In a score while it trains: (a quick one along the way, the last).
    validation_share: float = 1.0  # of --eval-batches
    samples: tuple[int, int] = (32, 500)
    written_answers: tuple[int, int] = (12, 500)  # of those; the others take just one pass
    kl_queries: tuple[int, int] = (96, 2000)
    text_length: int = 60
    judged_samples: tuple[int, int] = (256, 1024)  # where a reward judges them
    # Of a base model.
    old_examples: tuple[int, int] = (256, 4000)  # to measure on, and to replay
    surveyed: tuple[int, int] = (6000, 512)  # samples to judge first: with no questions, and with
    # In `eval`.
    most_evaluated: int = 10_000  # records, windows of text, or samples
    passes: tuple[int, int] = (300, 20)  # questions, and answers to each
    at_once: int = 640  # samples


USUAL = Budget()
SPARING = Budget(
    validation_share=1 / 16,
    samples=(2, 12),
    written_answers=(1, 3),
    text_length=20,
    judged_samples=(16, 16),
    old_examples=(12, 64),
    surveyed=(64, 64),
    most_evaluated=100,
    passes=(8, 16),
    at_once=32,
)


def budget_for(lm: LanguageModel) -> Budget:
    """Whoever trains a large model from random weights has time for its scores."""
    return SPARING if lm.config.is_large and lm.base_model else USUAL
