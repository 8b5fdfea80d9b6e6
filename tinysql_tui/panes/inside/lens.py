"""The logit lens: what the model would predict if it stopped after each layer."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import core
from tinysql_tui.drawing.bars import bar
from tinysql_tui.drawing.canvas import Canvas, spread
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import INSIDE, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit, layer_names, probability, weight

if TYPE_CHECKING:
    from torch import Tensor

POSITIONS = 20  # before the cursor: as many as the widest pane has room for
DIMMED = 0.25  # most guesses are sure ones, and a wall of the brightest colour is hard to read
NAMES, CHOSEN = 11, 16  # the widths of the first column and the last
KEY = "Each cell is what it would guess next if it stopped there, and how sure."

_Column = tuple[list[int], list[float]]  # each layer's best guess after a prefix, and its chance
_COLUMNS: WeakKeyDictionary[core.LanguageModel, dict[tuple[int, ...], _Column]] = (
    WeakKeyDictionary()
)


class _Guesses(NamedTuple):
    tokens: list[list[int]]  # [layer][position]: the likeliest
    probs: list[list[float]]
    at_cursor: Tensor  # [layer, V]
    note: str | None


class Lens(View):
    name, pane = "lens", INSIDE
    follows_highlight = True
    summary = "At which layer is the answer known?"

    def sentence(self, state: ViewState) -> str:
        guesses, word = _guesses(state), state.word(state.highlight)
        best = [layer[-1] for layer in guesses.tokens]
        if best[-1] != state.highlight:
            return f"After {state.here}, the last layer guesses {state.word(best[-1])}, not {word}."
        wrong = [at for at, token in enumerate(best) if token != state.highlight]
        if not wrong:
            return f"After {state.here}, {word} is the best guess before any layer, and stays so."
        return (
            f"After {state.here}, it is layer {wrong[-1]} that changes the best guess from"
            f" {state.word(best[wrong[-1]])} to {word}, and it stays so to the end."
        )

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, guesses, names = canvas.palette, _guesses(state), layer_names(state.lm.config)
        canvas = canvas.above(guesses.note, palette.warning).above(KEY, palette.dim)
        tall = 2 if canvas.height > 2 * len(names) else 1
        narrowest = 8 if tall == 2 else 11
        room = canvas.width - NAMES - CHOSEN
        count = max(1, min(len(guesses.tokens[0]), room // narrowest))
        cell = max(narrowest, min(14, room // count))
        right, cursor = NAMES + count * cell + 1, state.prediction.at

        canvas.put(0, 0, "token read", palette.dim)
        for back in range(count):
            x, name = right - 1 - (back + 1) * cell, fit(state.labels[cursor - back], cell - 1)
            canvas.put(x, 0, name, palette.page.strong if back else palette.page.marked)
            move = partial(Subject.at, cursor=state.subject.cursor - back)
            canvas.on_click(x, 0, cell, canvas.height, move)
        canvas.line(0, (state.word(state.highlight), palette.warning), x=right)
        layers = spread(len(names), (canvas.height - 1) // tall, state.subject.layer + 1)
        for row, layer in enumerate(layers):
            y = 1 + row * tall
            canvas.put(0, y, names[layer], palette.dim)
            for back in range(count):
                x, p = right - 1 - (back + 1) * cell, guesses.probs[layer][-1 - back]
                label = state.label(guesses.tokens[layer][-1 - back])
                texts = [label, weight(p)] if tall == 2 else [f"{fit(label, cell - 5)} {weight(p)}"]
                for below, text in enumerate(texts, y):
                    canvas.put(x, below, fit(text, cell - 1), palette.heat(p * DIMMED))
            p = guesses.at_cursor[layer, state.highlight].item()
            length = bar(p, min(24, canvas.width - right - 6))
            canvas.line(y, f"{probability(p)} ", (length, palette.model), x=right)

    def numbers(self, state: ViewState) -> Numbers:
        guesses, vocabulary = _guesses(state), state.lm.vocabulary
        return {
            "layers": layer_names(state.lm.config),
            "first_position": len(state.prediction.prompt) - len(guesses.tokens[0]),
            "top": [[vocabulary[token] for token in layer] for layer in guesses.tokens],
            "top_p": guesses.probs,
            "p": guesses.at_cursor[:, state.highlight].tolist(),
            "note": guesses.note,
        }


def _guesses(state: ViewState) -> _Guesses:
    return state.ask("Reading each layer", _read_layers, state.prediction.prompt)


def _read_layers(lm: core.LanguageModel, prompt: tuple[int, ...]) -> _Guesses:
    """Each column takes a pass over the vocabulary for every layer, so the last ones are kept."""
    prefixes = [prompt[: at + 1] for at in range(len(prompt))[-POSITIONS:]]
    columns = _COLUMNS.get(lm, {})
    first = next(prefix for prefix in prefixes if prefix not in columns or prefix == prompt)
    lens = core.logit_lens(lm, prompt, count := len(prompt) + 1 - len(first))
    best = lens.probs.transpose(0, 1).max(-1)
    new = zip(best.indices.tolist(), best.values.tolist(), strict=True)
    columns = columns | dict(zip(prefixes[-count:], new, strict=True))
    columns = _COLUMNS[lm] = {prefix: columns[prefix] for prefix in prefixes}
    tokens, probs = (
        [list(layer) for layer in zip(*part, strict=True)]
        for part in zip(*columns.values(), strict=True)
    )
    return _Guesses(tokens, probs, lens.probs[:, -1].clone(), lens.note)
