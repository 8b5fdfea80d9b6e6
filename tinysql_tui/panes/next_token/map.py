"""The whole vocabulary at once: an upright bar for each token, grouped by kind."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from core.tasks.grammar import Standing
from tinysql_tui.drawing.bars import column
from tinysql_tui.drawing.canvas import Canvas, width_of
from tinysql_tui.panes.next_token.choice import ChoiceView, Scale, ink_of
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import probability

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

MOST_BANDS = 3
NAMED = 4  # of the likeliest tokens get their names beside their bars, where there is room


class _Stretch(NamedTuple):
    """Part of one kind's bars, on one band."""

    kind: str
    bars: range
    band: int
    x: int


class Map(ChoiceView):
    name = "map"
    summary = "What chance has every token, all at once?"
    hint = "←→ neighbour · ↑↓ by rank · enter writes it"

    def draw_choices(self, canvas: Canvas, state: ViewState) -> None:
        palette, choices, token = canvas.palette, state.prediction.choices, state.highlight
        size, _ = _layout(_counts(state), canvas.width)
        legend = (
            f"each bar adds up {size:,} tokens"
            if size > 1
            else f"all {len(choices.order):,} tokens"
        )
        if choices.truth:
            legend += " · beneath: the truth, or × if it is 0"
        legend += f" · {self.scale_note(state)}"
        for name, probs in state.prediction.others.items():
            legend += f" · {name}: {probability(probs[token]).strip()}"
        draw_map(canvas.part(0, canvas.paragraph(0, legend, palette.dim)), state, self.scale(state))

    def across(self, state: ViewState, places: int) -> Subject:
        tokens = [token for ids in state.lm.task.groups.values() for token in ids]
        return state.subject.but(
            highlight=tokens[(tokens.index(state.highlight) + places) % len(tokens)]
        )


def draw_map(canvas: Canvas, state: ViewState, scale: Scale) -> None:
    palette, choices = canvas.palette, state.prediction.choices
    size, stretches = _layout(_counts(state), canvas.width)
    pitch = max(2, canvas.height // (stretches[-1].band + 1))
    marked = pitch > 2  # whether there is a row for the truth
    tall = pitch - 1 - marked
    named: list[tuple[int, int, int]] = []
    for kind, bars, band, left in stretches:
        ids = state.prediction.kinds[kind][bars.start * size : bars.stop * size]
        y = band * pitch
        canvas.put(left, y + pitch - 1, "─" * len(bars), palette.faint)
        marker = None
        for place, (token, p, chosen) in enumerate(_bars(state, ids, size)):
            x, some = left + place, slice(place * size, (place + 1) * size)
            standing = choices.standing_of(token)
            ink = palette.warning.strong if chosen else ink_of(palette, standing, p)
            glyphs = column(scale(p), tall)
            for row, glyph in enumerate(glyphs, y):
                if glyph != " ":
                    canvas.put(x, row, glyph, palette.faint if ink == palette.dim else ink)
            if marked and standing == Standing.IN_GRAMMAR and choices.truth:
                true_p = sum(choices.truth.get(other, 0) for other in ids[some].tolist())
                canvas.put(x, y + tall, column(scale(true_p), 1)[0], palette.truth)
            elif marked and standing:
                canvas.put(
                    x,
                    y + tall,
                    *(
                        ("×", palette.faint)
                        if standing == Standing.NEVER
                        else ("◇", palette.warning)
                    ),
                )
            if chosen:
                marker = place
            if tall > 2 and scale(p) > 0.2 and choices.ranks[token] < NAMED:
                named.append((token, x, y + max(0, min(glyphs.count(" "), tall - 2))))
            canvas.on_click(x, y, 1, pitch, partial(Subject.but, highlight=token))
        _name(canvas.part(left, y + pitch - 1), kind, marker)
    for token, x, y in sorted(named, key=lambda entry: choices.ranks[entry[0]]):
        label = f"{state.label(token)} "
        places = ((x + 1, y), (x - width_of(label), y))
        if free := [(x, y) for x, y in places if canvas.is_blank(x, y, width_of(label))]:
            canvas.put(*free[0], label)


def _name(canvas: Canvas, kind: str, marker: int | None) -> None:
    """Under a stretch of bars. The name moves aside for the marker, and has room kept for that."""
    covered = marker is not None and marker < len(kind)
    canvas.put((marker or 0) + 1 if covered else 0, 0, kind, canvas.palette.dim)
    if marker is not None:
        canvas.put(marker, 0, "▲", canvas.palette.warning)


def _bars(
    state: ViewState, ids: "NDArray[np.int64]", size: int
) -> Iterator[tuple[int, float, bool]]:
    """For each `size` tokens: the likeliest, their total, and whether one is highlighted."""
    import numpy as np

    grid = np.append(ids, np.full(-len(ids) % size, -1)).reshape(-1, size)
    probs = state.prediction.choices.sampled[grid] * (grid >= 0)
    likeliest = grid[np.arange(len(grid)), probs.argmax(1)]
    chosen = (grid == state.highlight).any(1)
    return zip(likeliest.tolist(), probs.sum(1).tolist(), chosen.tolist(), strict=True)


def _counts(state: ViewState) -> tuple[tuple[str, int], ...]:
    return tuple((kind, len(ids)) for kind, ids in state.prediction.kinds.items())


@lru_cache(maxsize=8)
def _layout(counts: tuple[tuple[str, int], ...], width: int) -> tuple[int, list[_Stretch]]:
    """The fewest tokens to a bar that fit the bands, and where each kind's bars go."""
    width = max(width, 30)
    total = sum(tokens for _, tokens in counts)
    for size in count(max(1, total // (MOST_BANDS * width))):
        stretches, band, x = [], 0, 0
        for kind, tokens in counts:
            done, bars = 0, -(-tokens // size)
            while done < bars:
                if x + len(kind) + min(len(kind), bars - done) > width:
                    band, x = band + 1, 0
                taken = min(bars - done, width - x)
                stretches.append(_Stretch(kind, range(done, done + taken), band, x))
                done, x = done + taken, x + max(taken, len(kind) + min(taken, len(kind))) + 1
        if band < MOST_BANDS + (size == 1) or size >= total:
            return size, stretches
    raise AssertionError
