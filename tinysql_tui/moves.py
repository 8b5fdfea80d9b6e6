"""Changes to the subject that depend on what the model says. Each takes a scene."""

import heapq
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress

from core.data.lexer import unquote
from core.errors import TinySQLError
from tinysql_tui.scene import Scene
from tinysql_tui.subject import Subject

MOST_TOKENS = 20_000
PLAYED_TOKENS = 1000  # where text, which has no end, stops playing


def set_prompt(scene: Scene, text: str) -> Subject:
    return scene.subject.with_tokens(scene.lm.encode(text))


def opening_prompt(scene: Scene, carried: Mapping[Sequence[str], Sequence[int]]) -> Subject:
    """`carried` holds the last model's tokens, under its vocabulary."""
    for prompt in (carried.get(scene.lm.vocabulary), scene.lm.language.examples[0]):
        if prompt:
            with suppress(TinySQLError):
                return scene.subject.with_tokens(scene.lm.encode(prompt))
    return clear(scene)


def clear(scene: Scene) -> Subject:
    return set_prompt(scene, "")


def next_example(scene: Scene) -> Subject:
    examples = [tuple(scene.lm.encode(text)) for text in dict.fromkeys(scene.lm.language.examples)]
    tokens = scene.subject.tokens
    at = examples.index(tokens) + 1 if tokens in examples else 0
    return scene.subject.with_tokens(examples[at % len(examples)])


def sample(scene: Scene) -> Subject:
    if scene.reading.finished:
        return clear(scene)
    subject = scene.subject
    seed = random.Random(f"{subject.seed}/{subject.draws}").getrandbits(63)
    return _write(scene, scene.reading.choices.draw(seed)).but(draws=subject.draws + 1)


def sample_until_the_end(scene: Scene) -> Subject:
    tokens = scene.subject.tokens
    closed = len(tokens) > 1 and scene.reading.prompt[-1] == scene.lm.language.tokenizer.end
    ended = closed or len(tokens) % PLAYED_TOKENS == 0
    return scene.subject if ended else sample(scene)


def force(scene: Scene) -> Subject:
    if scene.reading.finished:
        raise TinySQLError("The query is finished: space starts another, and ⌫ takes back the ;")
    return _write(scene, scene.highlight)


def move_highlight(scene: Scene, places: int) -> Subject:
    choices = scene.reading.choices
    rank = max(0, min(int(choices.ranks[scene.highlight]) + places, len(choices.order) - 1))
    return scene.subject.but(highlight=int(choices.order[rank]))


def move_key(scene: Scene, places: int) -> Subject:
    return scene.subject.but(key=max(0, min(scene.key + places, scene.reading.at)))


def scroll(scene: Scene, rows: int) -> Subject:
    return scene.subject.but(scroll=max(0, scene.subject.scroll + rows))


def matches(scene: Scene, text: str, most: int) -> list[int]:
    """Tokens that hold `text`: whole matches, then those that start with it, likeliest first."""
    ranks, vocabulary, wanted = scene.reading.choices.ranks, scene.lm.vocabulary, text.lower()
    found = [index for index, token in enumerate(vocabulary) if wanted in token.lower()]

    def closeness(index: int) -> tuple[bool, bool, bool, int]:
        bare = unquote(vocabulary[index]).strip().lower()
        return vocabulary[index] != text, bare != wanted, not bare.startswith(wanted), ranks[index]

    if len(found) > 2000:  # too many to compare closely between two keys
        exact = scene.lm.language.tokenizer.ids.get(text)
        likeliest = [found[i] for i in ranks[found].argsort()[:2000]]
        found = list({*likeliest, *([] if exact is None else [exact])})
    return heapq.nsmallest(most, found, key=closeness)


def move_head(scene: Scene, layers: int = 0, heads: int = 0) -> Subject:
    return scene.subject.moved_head(scene.lm.config, layers, heads)


def switch_off(scene: Scene) -> Subject:
    layer, head = scene.head
    heads = range(scene.lm.config.heads) if head is None else [head]
    return holding(scene).toggled([(layer, head) for head in heads])


def holding(scene: Scene) -> Subject:
    """Fix on the token and the position in view, to follow them as the model changes."""
    if not scene.ready:
        return scene.subject
    return scene.subject.but(highlight=scene.highlight, key=scene.key)


def travel(scene: Scene, direction: int) -> Subject:
    """To the snapshot before or after. After the last come the live weights."""
    steps, now = _snapshots(scene), scene.subject.model.step
    if now is None:
        if direction > 0:
            return scene.subject
        now = (scene.lm.step or 0) if scene.ready else scene.watch.history.step
    if direction < 0:
        return holding(scene).at_snapshot(max((s for s in steps if s < now), default=steps[0]))
    later = [step for step in steps if now < step < scene.watch.history.step]
    return holding(scene).at_snapshot(min(later, default=None))


def rewind(scene: Scene) -> Subject:
    return holding(scene).at_snapshot(_snapshots(scene)[0])


def best_snapshot(scene: Scene) -> Subject:
    _snapshots(scene)
    return holding(scene).at_snapshot(scene.watch.best_step)


def toggle_pin(scene: Scene) -> Subject:
    subject, model = scene.subject, scene.subject.model
    if subject.pinned:
        return subject.but(pinned=None)
    if model.step is None and scene.watch.snapshots:
        model = model._replace(step=scene.watch.snapshots[-1])
    return subject.but(pinned=model)


def set_other_prompt(scene: Scene, text: str) -> Subject:
    ours, theirs = scene.reading.prompt, scene.lm.window(text)
    if len(ours) != len(theirs):
        raise TinySQLError(
            f"Change just one token: this has {len(theirs)}, and the prompt {len(ours)}."
        )
    changed = [at for at in range(len(ours)) if ours[at] != theirs[at]]
    if len(changed) != 1:
        raise TinySQLError(f"Change just one token: this changes {len(changed)}.")
    return scene.subject.but(swap=(scene.reading.start + changed[0], theirs[changed[0]]))


def _snapshots(scene: Scene) -> list[int]:
    if not scene.watch.snapshots:
        raise TinySQLError("There are no snapshots to move through: only a training run has them.")
    return scene.watch.snapshots


def _write(scene: Scene, token: int) -> Subject:
    lm = scene.lm
    limit = MOST_TOKENS if lm.language.tokenizer.slides else lm.config.context
    if scene.subject.cursor + 1 >= limit:
        raise TinySQLError(f"That is all {limit:,} tokens this model can read. Press c to clear.")
    return scene.subject.written(token)
