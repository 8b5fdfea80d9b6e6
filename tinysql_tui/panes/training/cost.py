"""The page of `about` that says what a token costs, here and in larger models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from core.errors import TinySQLError, Unavailable
from tinysql_tui.drawing.canvas import Canvas, Span, wrap
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state import actions
from tinysql_tui.state.subject import TRAINING, LocalState, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import amount, in_bytes

if TYPE_CHECKING:
    from core.analysis.walk.cost import Cost, Timing

COMPARED_AT = 1000  # tokens
NOTE = (
    "An operation is a multiplication or an addition. The last three are as a server would keep"
    " their caches, at two bytes a number; here it takes four."
)


@dataclass(frozen=True)
class AboutState(LocalState):
    costs: bool = False  # whether this page is the open one

    def after_showing(self, pane: int) -> LocalState:
        return AboutState() if pane == TRAINING else self


class Costs(View):
    name, pane = "about", TRAINING
    summary = "What does it cost?"
    hint = "] the model · ←→ token · ↑↓ scroll"

    def require(self, state: ViewState) -> None:
        if state.lm.is_outside:
            raise Unavailable(
                "What this model costs depends on its inside, which it does not offer."
            )

    def sentence(self, state: ViewState) -> str:
        whole, count = cost_here(state), len(state.prediction.prompt)
        return (
            f"Reading token {count:,} takes {amount(whole.operations)} operations, for"
            f" {amount(whole.parameters)} parameters. The cache now holds {in_bytes(whole.cache)}."
        )

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette = canvas.palette
        try:
            took = timing_of(state)
            timed = (
                f"Writing {took.samples * took.written} tokens after prompts of {took.prompt}:"
                f" {1000 * took.cached:,.0f} ms with the cache, and {1000 * took.uncached:,.0f} ms"
                " without."
            )
        except (Pending, TinySQLError) as reason:
            timed = str(reason)
        lines: list[Span] = [(row, palette.truth) for row in wrap(timed, canvas.width)]
        lines += [""] * (2 - len(lines))
        for heading, rows in _tables(state).items():
            lines.append((f"{heading:21}parameters    operations     cache", palette.model.strong))
            lines += [_row(name, cost) for name, cost in rows.items() if any(cost)]
        lines += [(row, palette.dim) for row in wrap(NOTE, canvas.width)]
        self.draw_scrolled(canvas, state, lines)

    def numbers(self, state: ViewState) -> Numbers:
        tables = zip(("parts", "by_length", "compared"), _tables(state).values(), strict=True)
        found = {key: {name: cost._asdict() for name, cost in rows.items()} for key, rows in tables}
        return found | {"timing": timing_of(state)._asdict()}

    def down(self, state: ViewState, places: int) -> Subject:
        return actions.scroll(state, places)

    def pick(self, state: ViewState, places: int) -> Subject:
        return AboutState.put(state.subject, costs=False).but(scroll=0)


def cost_here(state: ViewState) -> Cost:
    from core.analysis.walk.cost import total

    return total(_parts(state, len(state.prediction.prompt)))


def timing_of(state: ViewState) -> Timing:
    from core.analysis.walk.cost import timing

    return state.ask("Timing it", timing, slow=True, intact=True)


def _parts(state: ViewState, tokens: int) -> dict[str, Cost]:
    from core.analysis.walk.cost import costs_of

    return state.ask("Counting", costs_of, tokens, intact=True)


def _tables(state: ViewState) -> dict[str, dict[str, Cost]]:
    from core.analysis.walk.cost import PUBLISHED, costs, total

    config, count = state.lm.config, len(state.prediction.prompt)
    lengths = sorted({1, count, config.context})
    models = {"this model": config} | PUBLISHED
    return {
        f"Token {count:,}, by part": _parts(state, count),
        "As the prompt grows": {f"token {n:,}": total(_parts(state, n)) for n in lengths},
        f"At token {COMPARED_AT:,}": {
            name: total(costs(one, COMPARED_AT, served=True)) for name, one in models.items()
        },
    }


def _row(name: str, cost: Cost) -> str:
    parameters, operations = (amount(count) if count else "" for count in cost[:2])
    cache = in_bytes(cost.cache) if cost.cache else ""
    return f"  {name:15}{parameters:>14}{operations:>14}{cache:>10}"
