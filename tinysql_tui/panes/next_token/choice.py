"""What both views of the next token share: the scale, the prefix's standing, and result rows."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict

from core.data.database import Result
from core.data.truth import Standing
from tinysql_tui import moves
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import Ink, Palette
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.scene import Scene
from tinysql_tui.subject import NEXT_TOKEN, Subject
from tinysql_tui.wording import aligned, row_count

Scale = Callable[[float], float]
DECADES = 6
OFF_THE_GRAMMAR = {
    Standing.HELD_OUT: "This prefix is held out: training never saw it, so there is no truth here.",
    Standing.NEVER: "The grammar never generates this prefix, so there is no truth here.",
}


class ChoiceView(View):
    follows_highlight = True
    pane = NEXT_TOKEN
    hint = "↑↓ candidate · enter writes it · / find · t k p sampling"
    other_scale = "a linear or a log scale"

    @abstractmethod
    def draw_choices(self, canvas: Canvas, scene: Scene) -> None: ...

    def title(self, scene: Scene) -> str:
        if scene.reading.finished:
            return "the finished query"
        after = f"after {scene.here} · doubt {scene.reading.choices.bits:.2f} bits"
        return (
            f"{after} · {'log scale' if self.rescaled(scene) else f'full bar {full_bar(scene):g}'}"
        )

    def draw(self, canvas: Canvas, scene: Scene) -> None:
        standing, y = scene.reading.choices.standing, 0
        if scene.reading.finished:
            self._draw_result(canvas, scene)
            return
        if standing in OFF_THE_GRAMMAR:
            y = canvas.paragraph(0, OFF_THE_GRAMMAR[standing], canvas.palette.warning)
        self.draw_choices(canvas.part(0, y), scene)

    def numbers(self, scene: Scene) -> Numbers:
        reading, vocabulary = scene.reading, scene.lm.vocabulary
        choices, truth = reading.choices, reading.choices.truth
        series = {
            "next": choices.probs.tolist(),
            "drawn": choices.sampled.tolist(),
            **reading.others,
        }
        result = _result(scene) if reading.finished else None
        return {
            **{name: dict(zip(vocabulary, probs, strict=True)) for name, probs in series.items()},
            "truth": truth and {vocabulary[token]: p for token, p in truth.items()},
            "result": result and asdict(result),
        }

    def down(self, scene: Scene, places: int) -> Subject:
        return (
            moves.scroll(scene, places) if scene.reading.finished else super().down(scene, places)
        )

    def scale(self, scene: Scene) -> Scale:
        if self.rescaled(scene):
            return lambda p: max(0.0, 1 + math.log10(max(p, 1e-30)) / DECADES)
        full = full_bar(scene)
        return lambda p: p / full

    def _draw_result(self, canvas: Canvas, scene: Scene) -> None:
        palette, result, standing = canvas.palette, _result(scene), scene.reading.choices.standing
        if result is None:
            y = canvas.paragraph(
                0, f"Not run: {scene.lm.language.cannot_execute}.", palette.warning
            )
        elif result.error:
            y = canvas.paragraph(0, f"✗ SQLite says: {result.error}", palette.bad)
        else:
            y = canvas.paragraph(0, f"✓ Runs in SQLite: {row_count(result)}.", palette.truth)
        known = f"This query is {standing}. " if standing else ""
        y = canvas.paragraph(y, f"{known}Press space for a new one.", palette.dim) + 1
        if result and result.columns:
            heading, *rows = aligned([result.columns, *result.rows])
            canvas.line(y, (heading, palette.model.strong))
            first = self.scrolled(scene, len(rows), canvas.height - y - 1)
            for below, row in enumerate(rows[first : first + canvas.height], y + 1):
                canvas.line(below, row)


def full_bar(scene: Scene) -> float:
    """The probability that fills a bar: a round number, so an open choice is not all slivers."""
    choices, others = scene.reading.choices, scene.reading.others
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


def _result(scene: Scene) -> Result | None:
    language = scene.lm.language
    if not (database := language.database) or language.cannot_execute:
        return None
    sql = language.tokenizer.decode(scene.reading.prompt)
    return scene.lab.ask(
        "sql", "Running the query", (database, sql), None, lambda _: database.run(sql)
    )
