"""Changes to the subject that depend on what the model says."""

import heapq
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress

from core.errors import TinySQLError
from core.model.parts import Part
from core.tasks.sql.lexer import unquote
from tinysql_tui.state.asking import ask, prompted
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState

MOST_TOKENS = 20_000
PLAYED_TOKENS = 1000  # where text, which has no end, stops playing


def set_prompt(state: ViewState, text: str) -> Subject:
    return prompted(state.subject, state.lm, text)


def enter_prompt(state: ViewState, text: str) -> Subject:
    """The box may have been opened before the model had loaded, and its task was known."""
    return ask(state, text) if state.lm.task.catalog else set_prompt(state, text)


def set_message(state: ViewState, text: str) -> Subject:
    return set_prompt(
        state, state.ask("Filling in the template", type(state.lm).chat, text, intact=True)
    )


def opening_prompt(state: ViewState, carried: Mapping[Sequence[str], Subject]) -> Subject:
    """`carried` holds the last model's subject, under its vocabulary."""
    if (last := carried.get(state.lm.vocabulary)) and last.tokens:
        with suppress(TinySQLError):
            question = last.question if state.lm.task.catalog else None
            return prompted(state.subject, state.lm, last.tokens).but(question=question)
    with suppress(TinySQLError):
        return set_prompt(state, state.lm.task.examples[0])
    return clear(state)


def clear(state: ViewState) -> Subject:
    return set_prompt(state, "")


def next_example(state: ViewState) -> Subject:
    now = state.subject
    examples = [set_prompt(state, text) for text in dict.fromkeys(state.lm.task.examples)]
    on_screen = (
        at
        for at, example in enumerate(examples)
        if (example.question == now.question if now.question else example.tokens == now.tokens)
    )
    return examples[(next(on_screen, -1) + 1) % len(examples)]


def sample(state: ViewState) -> Subject:
    if state.prediction.finished:
        return clear(state)
    if state.prediction.asking:
        if list(state.prediction.prompt) == state.lm.encode(""):  # it was not taught to ask
            return next_example(state)
        asked = state.lm.task.tokenizer.asked(state.prediction.prompt)
        return state.subject.rewritten(state.lm.encode(asked))
    subject = state.subject
    seed = random.Random(f"{subject.seed}/{subject.draws}").getrandbits(63)
    return _write(state, state.prediction.choices.draw(seed)).but(draws=subject.draws + 1)


def sample_until_the_end(state: ViewState) -> Subject:
    tokens = state.subject.tokens
    closed = len(tokens) > 1 and state.prediction.prompt[-1] in state.lm.task.tokenizer.ends
    ended = closed or len(tokens) % PLAYED_TOKENS == 0
    return state.subject if ended else sample(state)


def force(state: ViewState) -> Subject:
    if state.prediction.finished:
        raise TinySQLError("The query is finished: space starts another, and ⌫ takes back the ;")
    return _write(state, state.highlight)


def move_highlight(state: ViewState, places: int) -> Subject:
    choices = state.prediction.choices
    rank = max(0, min(int(choices.ranks[state.highlight]) + places, len(choices.order) - 1))
    return state.subject.but(highlight=int(choices.order[rank]))


def move_key(state: ViewState, places: int) -> Subject:
    return state.subject.but(key=max(0, min(state.key + places, state.prediction.at)))


def scroll(state: ViewState, rows: int) -> Subject:
    return state.subject.but(scroll=max(0, state.subject.scroll + rows))


def matches(state: ViewState, text: str, most: int) -> list[int]:
    """Tokens that hold `text`: whole matches, then those that start with it, likeliest first."""
    ranks, vocabulary, wanted = state.prediction.choices.ranks, state.lm.vocabulary, text.lower()
    found = [index for index, token in enumerate(vocabulary) if wanted in token.lower()]

    def closeness(index: int) -> tuple[bool, bool, bool, int]:
        bare = unquote(vocabulary[index]).strip().lower()
        return vocabulary[index] != text, bare != wanted, not bare.startswith(wanted), ranks[index]

    if len(found) > 2000:  # too many to compare closely between two keys
        exact = state.lm.task.tokenizer.ids.get(text)
        likeliest = [found[i] for i in ranks[found].argsort()[:2000]]
        found = list({*likeliest, *([] if exact is None else [exact])})
    return heapq.nsmallest(most, found, key=closeness)


def move_head(state: ViewState, layers: int = 0, heads: int = 0) -> Subject:
    return state.subject.moved_head(state.lm.config, layers, heads)


def switch_off(state: ViewState, parts: Sequence[Part]) -> Subject:
    for part in parts:
        state.lm.without(part.layer, part.head, neuron=part.neuron)  # it refuses what cannot be
    return holding(state).toggled(parts)


def holding(state: ViewState) -> Subject:
    """Fix on the token and the position in view, to follow them as the model changes."""
    if not state.ready:
        return state.subject
    return state.subject.but(highlight=state.highlight, key=state.key)


def travel(state: ViewState, direction: int) -> Subject:
    """To the snapshot before or after. After the last come the live weights."""
    steps, now = _snapshots(state), state.subject.model.step
    if now is None:
        if direction > 0:
            return state.subject
        now = (state.lm.step or 0) if state.ready else state.run.history.step
    if direction < 0:
        return holding(state).at_snapshot(max((s for s in steps if s < now), default=steps[0]))
    later = [step for step in steps if now < step < state.run.history.step]
    return holding(state).at_snapshot(min(later, default=None))


def rewind(state: ViewState) -> Subject:
    return holding(state).at_snapshot(_snapshots(state)[0])


def best_snapshot(state: ViewState) -> Subject:
    _snapshots(state)
    return holding(state).at_snapshot(state.run.best_step)


def toggle_pin(state: ViewState) -> Subject:
    subject, model = state.subject, state.subject.model
    if subject.pinned:
        return subject.but(pinned=None)
    if model.step is None and state.run.snapshots:
        model = model._replace(step=state.run.snapshots[-1])
    return subject.but(pinned=model)


def set_other_prompt(state: ViewState, text: str) -> Subject:
    from core.analysis.circuits.contrast import changes

    if not text.strip():
        return state.subject.but(other=None)
    changes(state.prediction.prompt, other := state.lm.window(text))
    return state.subject.but(other=tuple(other))


def _snapshots(state: ViewState) -> list[int]:
    if not state.run.snapshots:
        raise TinySQLError("There are no snapshots to move through: only a training run has them.")
    return state.run.snapshots


def _write(state: ViewState, token: int) -> Subject:
    lm = state.lm
    limit = MOST_TOKENS if lm.task.tokenizer.slides else lm.config.context
    if state.subject.cursor + 1 >= limit:
        raise TinySQLError(f"That is all {limit:,} tokens this model can read. Press c to clear.")
    return state.subject.written(token)
