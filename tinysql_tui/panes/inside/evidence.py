"""The pages behind the story of `why`: three ways to ask what each part is worth."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import core
from core.model.parts import MLP, Part
from tinysql_tui.drawing.bars import bar_range, signed_bar
from tinysql_tui.drawing.canvas import Canvas, centred, spread, width_of, window
from tinysql_tui.drawing.heat import ink_on
from tinysql_tui.panes.view import Listing, Numbers, Paged
from tinysql_tui.state.intents import Act, Intent, Show
from tinysql_tui.state.subject import INSIDE, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.circuit import swapped
from tinysql_tui.text.wording import MODE_NAMES, layer_names

if TYPE_CHECKING:
    from core.analysis.circuits import attribution, patching

NAMES, WIDEST = 10, 10  # columns for a layer's name, and at most for a token
PAGES = {
    "": "story",
    "sweep": "sweep: needed?",
    "patching": "patching: where?",
    "attribution": "attribution: who adds?",
}

BLUNTER = (
    "The story asks which parts carry the word; this asks which it cannot lose. Both hold: a"
    " carrier may have a stand-in, and a vital part another job."
)
DIRECT = "Only what goes straight to the answer: a part that works through later ones adds little."


class Row(NamedTuple):
    name: str
    figures: str
    size: float  # of its bar


class Page(Paged):
    """The story is one too."""

    name, pane, pages = "why", INSIDE, PAGES
    summary = "Why this token?"
    follows_highlight = True

    def draw_rows(self, canvas: Canvas, rows: list[Row], shown: range, chosen: int = -1) -> None:
        page, sizes = canvas.palette.page, [row.size for row in rows]
        low, high = bar_range(sizes)
        width = max((len(row.figures) for row in rows), default=0)
        for y, at in enumerate(shown):
            name, figures, size = rows[at]
            canvas.put(0, y, *((f"▸ {name}", page.marked) if at == chosen else (f"  {name}", page)))
            x = canvas.put(13, y, figures.rjust(width)) + 2
            signed_bar(canvas.part(x, y, canvas.width - x - 2), 0, size, low, high)
        self.show_scrolling(canvas, shown, len(rows))


class Sweep(Page, Listing):
    scale_name = "sweep"
    hint = "[ ] page · ↑↓ part · enter switches off · u in what way · a against a rival"
    other_scale = "the probability, or the lead over a rival"

    def enter(self) -> Intent:
        return Act(self.switch_off)

    def sentence(self, state: ViewState) -> str:
        token, part = state.word(state.highlight), self.parts(state)[0].name(state.lm.config)
        what = f"the probability of {token}"
        if self.versus(state):
            what = f"the logit of {token} less that of {state.word(state.rival)}"
        before, after = _change(self.effects(state)[0])
        how = MODE_NAMES[state.subject.knockout_mode]
        return f"At worst, with {part} {how}, {what} goes from {before:z.3f} to {after:z.3f}."

    def parts(self, state: ViewState) -> list[Part]:
        return [Part(e.layer, MLP if e.head == MLP else int(e.head)) for e in self.effects(state)]

    def effects(self, state: ViewState) -> list[patching.HeadEffect]:
        arguments = state.prediction.prompt, state.highlight, state.subject.knockout_mode
        rival = state.rival if self.versus(state) else None
        doing = "Switching off each part"
        return state.ask(doing, core.sweep_heads, *arguments, slow=True, against=rival, mlps=True)

    def draw_page(self, canvas: Canvas, state: ViewState) -> None:
        parts, chosen, rows = self.parts(state), self.row(state), []
        for part, (before, after) in zip(parts, map(_change, self.effects(state)), strict=True):
            change = "off" if state.is_part_off(part) else f"{after - before:+z.3f}"
            figures = f"{after:z7.3f} {change:>7}"
            rows.append(Row(part.name(state.lm.config), figures, after - before))
        canvas = canvas.part(0, canvas.paragraph(0, BLUNTER, canvas.palette.dim))
        canvas.line(0, ("  without       left  change", canvas.palette.dim))
        shown = window(len(rows), canvas.height - 1, chosen)
        self.draw_rows(canvas.part(0, 1), rows, shown, chosen)
        for y, at in enumerate(shown, 1):
            canvas.on_click(0, y, canvas.width, 1, partial(self.on_row, row=at, part=parts[at]))

    def numbers(self, state: ViewState) -> Numbers:
        effects = [asdict(effect) for effect in self.effects(state)]
        return {
            "sweep": [effect for effect in effects if effect["head"] != MLP],
            "mlps": [effect for effect in effects if effect["head"] == MLP],
            "against": state.lm.vocabulary[state.rival] if self.versus(state) else None,
        }


def _change(effect: patching.HeadEffect) -> tuple[float, float]:
    if effect.difference_before is None or effect.difference_after is None:
        return effect.before, effect.after
    return effect.difference_before, effect.difference_after


class Patching(Page):
    scale_name = "patching"
    hint = "[ ] page · enter by part or place · d other prompt · a measure · l layer"
    other_scale = "a share of the effect, or the probability"

    def enter(self) -> Intent:
        return Show(Subject.with_other_fold)

    def sentence(self, state: ViewState) -> str:
        found = _patching(state)
        change = f"With {swapped(found.tokens, found.other)}"
        if state.subject.unfolded:
            name, _, share = max(self._rows(state), key=lambda row: row.size)
            return f"{change}, {name} carries the most: {share:z.0%} of the effect."
        for layer, row in enumerate(self._places(state)):
            if self._cell(state, found, row[-1])[1] > 0.5:
                when = f"by the end of L{layer - 1}" if layer else "from the start"
                return f"{change}, the change has reached the last token, {state.here}, {when}."
        return f"{change}, most of the effect never passes through the last token, {state.here}."

    def draw_page(self, canvas: Canvas, state: ViewState) -> None:
        what = "the probability then" if self.rescaled(state) else "how far the answer follows"
        one = "part's output" if state.subject.unfolded else "token's stream, at one layer,"
        note = f"One {one} is copied in from the other prompt. This is {what}:"
        canvas = canvas.part(0, canvas.paragraph(0, note, canvas.palette.dim))
        if state.subject.unfolded:  # those that matter most, for or against
            rows = sorted(self._rows(state), key=lambda row: -abs(row.size))[: canvas.height]
            self.draw_rows(canvas, rows, range(len(rows)))
        else:
            self._draw_places(canvas, state)

    def numbers(self, state: ViewState) -> Numbers:
        return {"layers": layer_names(state.lm.config), **asdict(_patching(state))}

    def _cell(self, state: ViewState, found: patching.Patching, value: float) -> tuple[str, float]:
        """As it is shown, and as a share of the way from this prompt's value to the other's."""
        if self.rescaled(state):
            return f"{value:.2f}", (found.p - value) / (found.p - found.p_other or 1e-9)
        share = (found.difference - value) / (found.difference - found.difference_other or 1e-9)
        return "·" if abs(share) < 0.005 else f"{share:.0%}", share

    def _places(self, state: ViewState) -> list[list[float]]:
        return _patching(state).patched if self.rescaled(state) else _patching(state).differences

    def _rows(self, state: ViewState) -> list[Row]:
        found = _patching(state)
        values = found.parts if self.rescaled(state) else found.part_differences
        return [Row(name, *self._cell(state, found, value)) for name, value in values.items()]

    def _draw_places(self, canvas: Canvas, state: ViewState) -> None:
        palette, found, values = canvas.palette, _patching(state), self._places(state)
        names, labels = layer_names(state.lm.config), state.labels[: len(found.tokens)]
        changed = [at for at, token in enumerate(found.tokens) if token != found.other[at]]
        widths = [min(WIDEST, max(4, width_of(label))) + 1 for label in labels]
        columns, x = _that_fit(widths, changed[0], canvas.width - NAMES), NAMES
        layers = spread(len(names), canvas.height - 2, state.subject.layer + 1)
        tall = max(1, min(3, (canvas.height - 2) // len(names)))
        for row, layer in enumerate(layers):
            canvas.put(0, 2 + row * tall, names[layer], palette.dim)
        for at in columns:
            width = widths[at] - 1
            canvas.put(x, 1, centred(labels[at], width), palette.page.strong)
            if at in changed:
                canvas.put(x, 0, state.label(state.lm.token_id(found.other[at])), palette.other)
            if at and at - 1 not in columns:
                canvas.put(x - 1, 1, "…", palette.warning)
            for row, layer in enumerate(layers):
                text, share = self._cell(state, found, values[layer][at])
                for y, line in enumerate([text, "", ""][:tall], 2 + row * tall):
                    canvas.put(x, y, line.center(width), ink_on(palette, share, 1))
            x += widths[at]


def _that_fit(widths: list[int], changed: int, room: int) -> list[int]:
    """The first change and the last token matter most, then those between, then those before."""
    last = len(widths) - 1
    wanted = sorted(
        range(len(widths)), key=lambda at: (at < changed, min(abs(at - changed), last - at))
    )
    used = accumulate(widths[at] for at in wanted)
    return sorted(at for at, total in zip(wanted, used, strict=True) if total <= room)


def _patching(state: ViewState) -> patching.Patching:
    if not state.other:
        raise Unavailable("No one word was found to decide it. Press d to type another prompt.")
    arguments = state.prediction.prompt, state.other, state.highlight
    return state.ask("Patching", core.patch, *arguments, slow=True, against=state.rival)


class Attribution(Page):
    scale_name = "attribution"
    hint = "[ ] page · ←→ token · ↑↓ candidate · a against a rival · R which"
    other_scale = "against the average token, or against a rival"

    def sentence(self, state: ViewState) -> str:
        parts = self._attribution(state).parts
        most = max(parts, key=parts.__getitem__)
        other = state.word(state.rival) if self.versus(state) else "the average token"
        return (
            f"The logit of {state.word(state.highlight)}, less that of {other}, is"
            f" {sum(parts.values()):+z.2f}. Of that sum, {most} adds the most: {parts[most]:+z.2f}."
        )

    def draw_page(self, canvas: Canvas, state: ViewState) -> None:
        found = self._attribution(state)
        canvas = canvas.above(found.note, canvas.palette.warning)
        canvas = canvas.part(0, canvas.paragraph(0, DIRECT, canvas.palette.dim))
        parts = sorted(found.parts.items(), key=lambda part: -abs(part[1]))
        if len(parts) > canvas.height:  # what is shown must still add up
            rest = [value for _, value in parts[max(0, canvas.height - 1) :]]
            parts[-len(rest) :] = [(f"{len(rest)} others", sum(rest))]
        rows = [Row(name, f"{value:+z.2f}", value) for name, value in parts]
        self.draw_rows(canvas, rows, range(len(rows)))

    def numbers(self, state: ViewState) -> Numbers:
        return asdict(self._attribution(state))

    def _attribution(self, state: ViewState) -> attribution.Attribution:
        arguments = state.prediction.prompt, state.highlight
        rival = state.rival if self.versus(state) else None
        return state.ask("Splitting the logit", core.attribute, *arguments, against=rival)
