"""What both views of the next token share: the scale, the prefix's standing, and result rows."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict

from core.tasks.grammar import Standing
from core.tasks.sql.database import Result
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import Ink, Palette
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state import actions
from tinysql_tui.state.subject import NEXT_TOKEN, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import aligned, row_count

Scale = Callable[[float], float]
DECADES = 6
OFF_THE_GRAMMAR = {
    Standing.HELD_OUT: "This prefix is held out: training never saw it, so there is no truth here.",
    Standing.NEVER: "The grammar never generates this prefix, so there is no truth. ⌫ goes back.",
}


class ChoiceView(View):
    follows_highlight = True
    pane = NEXT_TOKEN
    hint = "↑↓ candidate · enter writes it · / find · t k p sampling"
    other_scale = "a linear or a log scale"

    @property
    def scale_name(self) -> str:
        return "choices"

    @abstractmethod
    def draw_choices(self, canvas: Canvas, state: ViewState) -> None: ...

    def title(self, state: ViewState) -> str:
        if state.prediction.finished:
            return f"the finished {_noun(state)}"
        doubt = f" · doubt {state.prediction.choices.bits:.2f} bits" * (
            state.subject.pane == self.pane
        )
        return f"what comes after {state.here}?{doubt}"

    def scale_note(self, state: ViewState) -> str:
        return "log scale" if self.rescaled(state) else f"bars run from 0 to {full_bar(state):g}"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        standing, y = state.prediction.choices.standing, 0
        if state.prediction.finished:
            self._draw_result(canvas, state)
            return
        if state.prediction.asking:
            text = (
                "It was taught only answers, so these guesses mean nothing. Space ends the question"
                f" with {state.lm.task.mark}"
            )
            y = canvas.paragraph(0, text, canvas.palette.warning)
        elif standing == Standing.NEVER and state.lm.task.mark:
            text = (
                "It knows only its own wordings, and this is not one"
                " of them, so there is no truth here."
            )
            y = canvas.paragraph(0, text, canvas.palette.warning)
        elif standing in OFF_THE_GRAMMAR:
            y = canvas.paragraph(0, OFF_THE_GRAMMAR[standing], canvas.palette.warning)
        self.draw_choices(canvas.part(0, y), state)

    def numbers(self, state: ViewState) -> Numbers:
        prediction, vocabulary = state.prediction, state.lm.vocabulary
        choices, truth = prediction.choices, prediction.choices.truth
        series = {
            "next": choices.probs.tolist(),
            "drawn": choices.sampled.tolist(),
            **prediction.others,
        }
        result = _result(state) if prediction.finished else None
        return {
            **{name: dict(zip(vocabulary, probs, strict=True)) for name, probs in series.items()},
            "truth": truth and {vocabulary[token]: p for token, p in truth.items()},
            "result": result and asdict(result),
        }

    def down(self, state: ViewState, places: int) -> Subject:
        return (
            actions.scroll(state, places)
            if state.prediction.finished
            else super().down(state, places)
        )

    def scale(self, state: ViewState) -> Scale:
        if self.rescaled(state):
            return lambda p: max(0.0, 1 + math.log10(max(p, 1e-30)) / DECADES)
        full = full_bar(state)
        return lambda p: p / full

    def _draw_result(self, canvas: Canvas, state: ViewState) -> None:
        palette, result, standing = (
            canvas.palette,
            _result(state),
            state.prediction.choices.standing,
        )
        source = state.lm.task.source
        if result is None and source and source.task and not state.lm.task.database:
            y = 0
        elif result is None:
            y = canvas.paragraph(0, f"Not run: {state.lm.task.cannot_execute}.", palette.warning)
        elif result.error:
            y = canvas.paragraph(0, f"✗ SQLite says: {result.error}", palette.bad)
        else:
            y = canvas.paragraph(0, f"✓ Runs in SQLite: {row_count(result)}.", palette.truth)
        again = (
            "Press e to ask another, or E for an example."
            if state.lm.task.mark
            else "Press space for a new one."
        )
        known = f"This {_noun(state)} is {standing}. " if standing else ""
        y = canvas.paragraph(y, f"{known}{again}", palette.dim) + 1
        if result and result.columns:
            heading, *rows = aligned([result.columns, *result.rows])
            canvas.line(y, (heading, palette.model.strong))
            first = self.scrolled(canvas, state, len(rows), canvas.height - y - 1)
            for below, row in enumerate(rows[first : first + canvas.height], y + 1):
                canvas.line(below, row)


def full_bar(state: ViewState) -> float:
    """The probability that fills a bar: a round number, so an open choice is not all slivers."""
    choices, others = state.prediction.choices, state.prediction.others
    top = int(choices.order[0])
    longest = max(
        choices.probs[top],
        choices.sampled[top],
        *(choices.truth or {}).values(),
        *map(max, others.values()),
    )
    return next((full for full in (0.02, 0.1, 0.25, 0.5) if longest <= full), 1.0)


def ink_of(palette: Palette, standing: Standing | None, p: float) -> Ink:
    if standing == Standing.NEVER:
        return palette.bad if p >= 0.01 else palette.dim
    return palette.warning if standing == Standing.HELD_OUT else palette.model


def _noun(state: ViewState) -> str:
    return "answer" if state.lm.task.mark else "query"


def _result(state: ViewState) -> Result | None:
    task = state.lm.task
    if not (database := task.database) or task.cannot_execute:
        return None
    sql = task.tokenizer.answer_in(state.prediction.prompt)
    return state.jobs.ask(
        "sql", "Running the query", (database, sql), None, lambda _: database.run(sql)
    )
