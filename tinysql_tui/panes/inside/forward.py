"""The forward pass, walked a stage at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import asdict
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import core
from core.analysis.stages import Stage, find_stage, stages_of, stream_after
from core.model.parts import MLP, Part
from tinysql_tui.drawing.canvas import Canvas, Span, width_of, wrap
from tinysql_tui.panes import diagram
from tinysql_tui.panes.inside.working import Pick, draw_arithmetic, draw_ids, draw_vectors
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state import actions
from tinysql_tui.state.subject import INSIDE, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit, head_name, shapes, weight

if TYPE_CHECKING:
    from torch import Tensor

    from core.analysis.walk import Walk, Working

GUESSES = 15  # the width of the guesses beside the diagram, where there is room for them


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
    on_enter = "unfold"

    def sentence(self, state: ViewState) -> str:
        stages = stages_of(state.lm.config)
        number = stages.index(_stage(state)) + 1
        return f"{state.here} through the model · stage {number} of {len(stages)}"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        place, config = _place(state), state.lm.config
        guessed: dict[int, Stage] = {}  # by row: wherever the stream has just changed
        margin = canvas.part(diagram.WIDTH, 0, GUESSES - 1)
        if canvas.width >= 64:
            roomy = canvas.width >= 110
            width = diagram.WIDTH + GUESSES * roomy
            ends = diagram.draw_diagram(
                canvas.part(0, 0, width - 1),
                stages_of(config),
                _layer(state),
                f"H{state.subject.head}",
                place.stage,
                at_stage,
            )
            guessed = {
                y: end
                for y, end in enumerate(ends)
                if roomy and end.site == stream_after(end, config)
            }
            canvas = canvas.part(width, 0)
        guesses = _guesses(state, guessed.values())
        for y, stage in guessed.items():
            _draw_guess(margin.part(0, y), state, guesses[stage.site])
        y = _draw_heading(canvas, state, place)
        arithmetic = place.working.arithmetic(place.picked)
        if state.subject.unfolded and state.subject.view == self.name:
            body = canvas.part(0, y)
            first = self.scrolled(
                canvas, state, len(arithmetic.left) + 3 + len(arithmetic.then), body.height
            )
            draw_arithmetic(body, _pick(state, place), arithmetic, first)
            return
        body = _above_the_foot(
            canvas, state, place, guesses[stream_after(place.stage, config)]
        ).part(0, y)
        if place.stage.kind == "id":
            draw_ids(body, state)
            return
        terms = min(len(arithmetic.left) + 1, 7)
        room = max(len(place.working.inputs) + 2, body.height - terms - 2 - len(arithmetic.then))
        tall = draw_vectors(body.part(0, 0, height=room), state, place.working, _pick(state, place))
        draw_arithmetic(body.part(0, tall), _pick(state, place), arithmetic)

    def numbers(self, state: ViewState) -> Numbers:
        from core.analysis.source_lines import source_lines

        walk, stage, working, index = _place(state)
        arithmetic, vocabulary, guess = (
            working.arithmetic(index),
            state.lm.vocabulary,
            _guesses(state)[stream_after(stage, state.lm.config)],
        )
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
        if stage.kind.endswith("scores") and index <= walk.at:
            layer, head = (
                (state.lm.config.layers, 0)
                if stage.layer is None
                else (stage.layer, state.subject.head)
            )
            cell = state.ask(
                "Multiplying", core.query_key, state.prediction.prompt, layer, head, index
            )
            found |= {"key_position": index, **asdict(cell)}
        return found

    def down(self, state: ViewState, places: int) -> Subject:
        if state.subject.unfolded:
            return actions.scroll(state, places)
        stages = stages_of(state.lm.config)
        return at_stage(
            state.subject,
            stages[max(0, min(stages.index(_stage(state)) + places, len(stages) - 1))],
        )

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
        return _picked(
            state.subject, working.output.axis, (index + places) % len(working.output.values)
        )


def at_stage(subject: Subject, stage: Stage) -> Subject:
    layer = subject.layer if stage.layer is None else stage.layer
    return subject.but(stage=stage.kind, layer=layer, mean=False, number=None, scroll=0)


def _layer(state: ViewState) -> int:
    return min(state.subject.layer, state.lm.config.layers - 1)


def _stage(state: ViewState) -> Stage:
    kind, layer = state.subject.stage, state.subject.layer
    if layer == state.lm.config.layers and kind in ("scores", "softmax"):
        kind = f"copy-{kind}"
    return find_stage(stages_of(state.lm.config), kind, layer)


def _place(state: ViewState) -> _Place:
    from core.analysis.walk import Walk

    subject, prediction, stage = state.subject, state.prediction, _stage(state)
    walk = state.ask(
        "Following the token", Walk, tuple(prediction.reading.ids), prediction.at, _layer(state)
    )
    copying = stage.kind.startswith("copy")
    head = (state.lm.config.layers, 0) if copying else (_layer(state), subject.head)
    weights = state.attention(prediction.at, head)
    strongest = weights.index(max(weights))
    key = strongest if subject.key is None else min(subject.key, len(walk.ids) - 1)
    working = walk.working(stage, subject.head, key)
    values = working.output.values
    number = int(values.abs().argmax()) if subject.number is None else subject.number % len(values)
    index = {"position": key, "token": state.highlight}.get(working.output.axis, number)
    return _Place(walk, stage, working, index)


def _picked(subject: Subject, axis: str, index: int) -> Subject:
    return subject.but(**{{"position": "key", "token": "highlight"}.get(axis, "number"): index})


def _pick(state: ViewState, place: _Place) -> Pick:
    axis, index = place.working.output.axis, place.picked
    name = f"{axis} {index}" if len(place.working.output.values) > 1 else place.working.output.name
    if axis in ("position", "token"):
        name = state.labels[index] if axis == "position" else state.label(index)
    return Pick(index, name, lambda subject, index: _picked(subject, axis, index))


def _draw_heading(canvas: Canvas, state: ViewState, place: _Place) -> int:
    palette, stage, working = canvas.palette, place.stage, place.working
    owner = "copy head " * stage.kind.startswith("copy")
    if stage.layer is not None:
        part = "MLP" if stage.kind.startswith(("mlp", "neurons")) else "attention"
        head = head_name(state.lm.config, stage.layer, state.subject.head)
        owner = f"{head} " if stage.by_head else f"L{stage.layer} {part} "
    name: Span = owner + stage.label, palette.warning.strong
    count = f"{working.parameters:,} parameters" if working.parameters else "no parameters"
    if stage.kind == "logits" and state.lm.config.tied:
        count = "the embedding's parameters"
    sizes = shapes([vector.shape for vector in working.inputs], working.output.shape)
    if width_of(name, sizes, count) + 4 > canvas.width:
        count = count.replace("parameters", "params")
        sizes = shapes([vector.shape for vector in working.inputs[:1]], working.output.shape)
    end = canvas.line(0, name, "  ", (sizes, palette.dim))
    canvas.right(0, (count, palette.dim), after=end + 1)
    return canvas.paragraph(1, stage.purpose) + (canvas.height > 24)


def _above_the_foot(canvas: Canvas, state: ViewState, place: _Place, guess: Tensor) -> Canvas:
    """Draw the guess so far and the source, and return what is left."""
    from core.analysis.source_lines import source_lines

    palette, tall = canvas.palette, canvas.height > 24
    lines = source_lines(place.stage.kind, state.lm.config)
    numbers = "–".join(dict.fromkeys(str(line.number) for line in (lines[0], lines[-1])))
    code = [row for line in lines for row in wrap(line.text.partition("  #")[0], canvas.width - 2)]
    code = code[: 3 if tall else 2 if canvas.height > 14 else 1]
    y = canvas.height - len(code) - 2 - tall
    final = place.stage.kind == "probs"
    spans: list[Span] = [("It says: " if final else "If it stopped here: ", palette.dim)]
    shown: dict[int, list[Span]] = {}  # the highlighted token is sure of a place
    for token in dict.fromkeys([*_likeliest(guess, 1), state.highlight, *_likeliest(guess, 5)]):
        more: list[Span] = [
            (state.label(token), palette.page.strong),
            (f" {weight(guess[token].item())}  ", palette.model),
        ]
        if not shown or width_of(*spans, *chain(*shown.values()), *more) <= canvas.width + 2:
            shown[token] = more
    spans += chain(*(shown[token] for token in sorted(shown, key=lambda one: -guess[one].item())))
    canvas.part(0, y, canvas.width + 2).line(0, *spans[:-1], (spans[-1][0].rstrip(), palette.model))
    canvas.line(y + 1 + tall, (f"{lines[0].file}:{numbers}", palette.dim))
    for below, row in enumerate(code, y + 2 + tall):
        canvas.line(below, (row, palette.other), x=2)
    return canvas.part(0, 0, height=y - tall)


def _guesses(state: ViewState, also: Iterable[Stage] = ()) -> dict[str, Tensor]:
    """For every stage outside the folded layers, so that going from one to the next is free."""
    from core.analysis.lens import guesses_from

    config = state.lm.config
    near = (stage for stage in stages_of(config) if stage.layer in (None, _layer(state)))
    sites = tuple(sorted({stream_after(stage, config) for stage in (*near, *also)}))
    return state.ask("Following the token", guesses_from, state.prediction.prompt, sites)


def _draw_guess(canvas: Canvas, state: ViewState, guess: Tensor) -> None:
    (token,) = _likeliest(guess, 1)
    p, name = guess[token].item(), fit(state.label(token), canvas.width - 5)
    canvas.put(0, 0, f"{name} {weight(p)}", canvas.palette.heat(p / 4))


def _likeliest(probs: Tensor, count: int) -> list[int]:
    return probs.topk(min(count, len(probs))).indices.tolist()


def _finite(value: float) -> float | None:
    """JSON has no word for the mask's minus infinity."""
    return value if math.isfinite(value) else None
