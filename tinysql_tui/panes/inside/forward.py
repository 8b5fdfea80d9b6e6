"""The forward pass, walked a stage at a time."""

from __future__ import annotations

import math
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import core
from core.analysis.walk.stages import Stage, find_stage, stages_of, stream_after
from core.model.parts import MLP, Part
from tinysql_tui.drawing.canvas import Canvas, wrap
from tinysql_tui.panes import diagram
from tinysql_tui.panes.diagram import ForwardState, at_stage
from tinysql_tui.panes.inside import adapter, stage_words
from tinysql_tui.panes.inside.working import (
    Pick,
    draw_arithmetic,
    draw_ids,
    draw_neighbours,
    draw_vectors,
    nearest,
)
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state import actions
from tinysql_tui.state.intents import Intent, Show
from tinysql_tui.state.subject import INSIDE, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import head_name, weight

if TYPE_CHECKING:
    from torch import Tensor

    from core.analysis.walk.working import Walk, Working

ROOM_FOR_SOURCE = 14  # rows


class _Place(NamedTuple):
    walk: Walk
    stage: Stage
    working: Working
    picked: int  # the index of the output number that is explained


class Forward(View):
    name, pane = "forward", INSIDE
    follows_highlight = fills = True
    summary = "How does a token become a guess?"
    hint = "↑↓ stage · [ ] number · ←→ token · enter all terms · l/h head"

    def enter(self) -> Intent:
        return Show(Subject.with_other_fold)

    def sentence(self, state: ViewState) -> str:
        walk, stage, working, index = place = _place(state)
        if found := adapter.of(state, stage, working, index):
            return adapter.say(found, _pick(state, place))
        if stage.kind.endswith("-add"):
            return stage_words.say_addition(state, stage, _guesses(state))
        return stage_words.say(state, walk, stage, working)

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        place, stages = _place(state), stages_of(state.lm.config)
        if canvas.width >= 64:
            left, head = canvas.part(0, 0, diagram.WIDTH - 1), f"H{state.subject.head}"
            diagram.draw_diagram(left, stages, _layer(state), head, place.stage)
            for y in range(canvas.height):
                canvas.put(left.width, y, "┊", canvas.palette.faint)
            canvas = canvas.part(diagram.WIDTH + 1, 0)
        body = canvas.part(0, _draw_heading(canvas, state, place))
        arithmetic, pick = place.working.arithmetic(place.picked), _pick(state, place)
        if state.subject.unfolded and state.subject.view == self.name:
            rows = len(arithmetic.left) + 3 + len(arithmetic.then)
            draw_arithmetic(body, pick, arithmetic, self.scrolled(canvas, state, rows, body.height))
            return
        if canvas.height >= ROOM_FOR_SOURCE:
            body = _above_the_source(body, state, place.stage)
        if canvas.height >= ROOM_FOR_SOURCE or not place.stage.by_head:
            body = _above_the_guess(body, state, place.stage)
        if place.stage.kind == "id":
            draw_ids(body, state)
            return
        if found := adapter.of(state, place.stage, place.working, place.picked):
            adapter.draw(body, state, place.working, found, pick)
            return
        # The sum keeps room for one term and the rest, even if the inputs' strips must go.
        spare = body.height - 2 - len(arithmetic.then)
        terms = 7 if place.stage.kind == "embed" else min(len(arithmetic.left) + 1, 7)
        room = max(len(place.working.inputs) + 2, spare - terms)
        room = max(2, min(room, spare - len(arithmetic.terms(2 if arithmetic.bias is None else 3))))
        body = body.part(0, draw_vectors(body.part(0, 0, height=room), state, place.working, pick))
        if place.stage.kind == "embed":
            draw_neighbours(body, state)
        else:
            draw_arithmetic(body, pick, arithmetic)

    def numbers(self, state: ViewState) -> Numbers:
        from core.analysis.walk.source_lines import source_lines

        walk, stage, working, index = _place(state)
        arithmetic, vocabulary = working.arithmetic(index), state.lm.vocabulary
        guess = _guesses(state)[stream_after(stage, state.lm.config)]
        vectors = [
            {"name": v.name, "shape": v.shape, "values": list(map(_finite, v.values.tolist()))}
            for v in (*working.inputs, working.output)
        ]
        found: Numbers = {
            "stage": stage.kind,
            "stage_layer": stage.layer,
            "purpose": stage.purpose,
            "parameters": working.parameters,
            "inputs": vectors[:-1],
            "output": vectors[-1],
            "index": index,
            "terms": [t._asdict() | {"value": _finite(t.value)} for t in arithmetic.terms()],
            "then": [{"operation": how, "value": _finite(value)} for how, value in arithmetic.then],
            "guess": {vocabulary[token]: guess[token].item() for token in _likeliest(guess, 10)},
            "source": [line._asdict() for line in source_lines(stage.kind, state.lm.config)],
        }
        if parts := adapter.of(state, stage, working, index):
            found |= {"frozen": parts.frozen_part, "adapter": parts.adapter_part}
        if stage.kind == "embed":
            tokens = state.highlight, state.prediction.prompt[-1]
            found["neighbours"] = {vocabulary[one]: dict(nearest(state, one)) for one in tokens}
        if stage.kind.endswith("scores") and index <= walk.at:
            arguments = state.prediction.prompt, *_head(state, stage), index
            cell = state.ask("Multiplying", core.query_key, *arguments)
            found |= {"key_position": index, **asdict(cell)}
        return found

    def down(self, state: ViewState, places: int) -> Subject:
        if state.subject.unfolded:
            return actions.scroll(state, places)
        stages = stages_of(state.lm.config)
        at = stages.index(_stage(state)) + places
        return at_stage(state.subject, stages[max(0, min(at, len(stages) - 1))])

    def chosen_parts(self, state: ViewState) -> list[Part]:
        _, stage, working, index = _place(state)
        if stage.kind.startswith("copy"):
            return [Part(state.lm.config.layers, 0)]
        if stage.layer is None or not stage.kind.startswith(("mlp", "neurons")):
            return super().chosen_parts(state)
        return [Part(stage.layer, MLP, index if working.output.axis == "neuron" else None)]

    def pick(self, state: ViewState, places: int) -> Subject:
        _, _, working, index = _place(state)
        if working.output.axis == "token":
            return actions.move_highlight(state, places)
        index = (index + places) % len(working.output.values)
        return _picked(state.subject, working.output.axis, index)


def showing_scores(subject: Subject) -> Subject:
    return ForwardState.put(subject.showing(INSIDE, Forward.name), stage="scores").but(mean=False)


def _head(state: ViewState, stage: Stage) -> tuple[int, int]:
    if stage.kind.startswith("copy"):
        return state.lm.config.layers, 0
    return _layer(state), state.subject.head


def _layer(state: ViewState) -> int:
    return min(state.subject.layer, state.lm.config.layers - 1)


def _stage(state: ViewState) -> Stage:
    kind, layer = ForwardState.of(state.subject).stage, state.subject.layer
    if layer == state.lm.config.layers and kind in ("scores", "softmax"):
        kind = f"copy-{kind}"
    return find_stage(stages_of(state.lm.config), kind, layer)


def _place(state: ViewState) -> _Place:
    from core.analysis.walk.working import Walk

    subject, prediction, stage = state.subject, state.prediction, _stage(state)
    ids = tuple(prediction.reading.ids)
    walk = state.ask("Following the token", Walk, ids, prediction.at, _layer(state))
    weights = state.attention(prediction.at, _head(state, stage))
    strongest = weights.index(max(weights))
    key = strongest if subject.key is None else min(subject.key, len(walk.ids) - 1)
    working = walk.working(stage, subject.head, key)
    values = working.output.values
    sizes = values if working.output.axis == "neuron" else values.abs()  # a neuron fires above 0
    chosen = ForwardState.of(subject).number
    number = int(sizes.argmax()) if chosen is None else chosen % len(values)
    index = {"position": key, "token": state.highlight}.get(working.output.axis, number)
    return _Place(walk, stage, working, index)


def _picked(subject: Subject, axis: str, index: int) -> Subject:
    if axis in ("position", "token"):
        return subject.but(key=index) if axis == "position" else subject.but(highlight=index)
    return ForwardState.put(subject, number=index)


def _pick(state: ViewState, place: _Place) -> Pick:
    axis, index = place.working.output.axis, place.picked
    name = f"{axis} {index}" if len(place.working.output.values) > 1 else place.working.output.name
    if axis in ("position", "token"):
        name = state.labels[index] if axis == "position" else state.label(index)
    return Pick(index, name, partial(_picked, axis=axis))


def _draw_heading(canvas: Canvas, state: ViewState, place: _Place) -> int:
    palette, stage, working = canvas.palette, place.stage, place.working
    name = stage.label
    if stage.by_head or stage.kind.startswith("copy"):
        name = f"{head_name(state.lm.config, *_head(state, stage))} {name}"
    elif stage.layer is not None:
        name = f"L{stage.layer} {'attn' if stage.kind.startswith('attn') else 'MLP'} {name}"
    size = len(working.output.values)
    made = f" → {size:,} numbers" if size > 1 else " → one number"
    count = f"{working.parameters:,} parameters" if working.parameters else "no parameters"
    if stage.kind in ("q", "k", "v"):
        count += ", in all heads"
    if stage.kind == "logits" and state.lm.config.tied:
        count = "the embedding's parameters"
    end = canvas.line(0, (name, palette.warning.strong), (made, palette.dim))
    canvas.right(0, (count, palette.dim), after=end + 1)
    return canvas.paragraph(1, stage.purpose) + (canvas.height > 24)


def _above_the_source(canvas: Canvas, state: ViewState, stage: Stage) -> Canvas:
    from core.analysis.walk.source_lines import source_lines

    lines = source_lines(stage.kind, state.lm.config)
    code = [row for line in lines for row in wrap(line.text.partition("  #")[0], canvas.width - 2)]
    if canvas.height < 20:  # where to find it must do
        code = []
    y = canvas.height - len(code[:3]) - 1
    canvas.line(y, (f"The code: {lines[0].file}:{lines[0].number}", canvas.palette.dim))
    for below, row in enumerate(code, y + 1):
        canvas.line(below, (row, canvas.palette.other), x=2)
    return canvas.part(0, 0, height=y)


def _above_the_guess(canvas: Canvas, state: ViewState, stage: Stage) -> Canvas:
    palette, y = canvas.palette, canvas.height - 1
    guess = _guesses(state)[stream_after(stage, state.lm.config)]
    opening = "It says:" if stage.kind == "probs" else "If it stopped here:"
    x = canvas.put(0, y, opening, palette.dim)
    for token in dict.fromkeys([*_likeliest(guess, canvas.width // 20), state.highlight]):
        name, p = f" {state.label(token)}", f" {weight(guess[token].item())}"
        x = canvas.line(y, (name, palette.page.strong), (p, palette.model), x=x)
    return canvas.part(0, 0, height=y)


def _guesses(state: ViewState) -> dict[str, Tensor]:
    """For every stage outside the folded layers, so that going from one to the next is free."""
    from core.analysis.walk.lens import guesses_from

    config = state.lm.config
    near = (stage for stage in stages_of(config) if stage.layer in (None, _layer(state)))
    sites = tuple(sorted({stream_after(stage, config) for stage in near}))
    return state.ask("Following the token", guesses_from, state.prediction.prompt, sites)


def _likeliest(probs: Tensor, count: int) -> list[int]:
    return probs.topk(min(count, len(probs))).indices.tolist()


def _finite(value: float) -> float | None:
    """JSON has no word for the mask's minus infinity."""
    return value if math.isfinite(value) else None
