"""What the workshop's screen shows: a list of exercises, and a page about one."""

import math
import re
from collections.abc import Sequence

from tinysql_tui.drawing.canvas import Canvas, Span, width_of, window, wrap
from tinysql_tui.drawing.palette import PLAIN, Ink, Palette
from tinysql_tui.workshop import primer
from tinysql_tui.workshop.mysteries import HEALTHY
from tinysql_tui.workshop.syllabus import Exercise, Mystery, signature
from tinysql_tui.workshop.verdict import Numbers, Verdict

MARKS = {"todo": "·", "wrong": "✗", "right": "✓"}
LETTERS = {
    "B": "rows in the batch",
    "H": "heads",
    "T": "tokens in a row",
    "V": "tokens in the vocabulary",
    "C": "numbers for a token",
    "D": "numbers for a head",
}


class Page:
    """Rows of spans, wrapped to a width."""

    def __init__(self, width: int, palette: Palette) -> None:
        self.width, self.palette = width, palette
        self.rows: list[list[Span]] = []

    def text(self, text: str, ink: Ink = PLAIN, indent: int = 0) -> None:
        """What is between backticks is a name in the code."""
        is_code = False
        for row in wrap(text, self.width - indent):
            spans: list[Span] = [" " * indent]
            for number, part in enumerate(row.split("`")):
                is_code ^= number > 0
                spans.append((part, self.palette.model if is_code and ink == PLAIN else ink))
            self.rows.append(spans)

    def verbatim(self, text: str, ink: Ink = PLAIN) -> None:
        for line in text.splitlines():
            self.rows += [["  ", (row, ink)] for row in wrap(line, self.width - 2)]

    def gap(self) -> None:
        if self.rows and self.rows[-1]:
            self.rows.append([])

    def hints(self, hints: Sequence[str], shown: int) -> None:
        for number, hint in enumerate(hints[:shown], 1):
            self.gap()
            self.text(f"Hint {number} of {len(hints)}", self.palette.warning)
            self.text(hint)

    def numbers(self, numbers: Numbers) -> None:
        """Theirs and the right ones, coloured by size. Each that differs has a *."""
        self.text(f"Your numbers, {numbers.about}:", self.palette.dim)
        values = [value for row in (*numbers.yours, *numbers.right) for value in row]
        most = max((abs(value) for value in values if math.isfinite(value)), default=0) or 1
        pairs = (
            pair
            for rows in zip(numbers.yours, numbers.right, strict=True)
            for pair in zip(*rows, strict=False)
        )
        digits = 2 if any(not abs(mine - right) < 0.02 for mine, right in pairs) else 4
        digits *= not all(float(value).is_integer() for value in values)
        size = max((len(_number(value, digits)) for value in values), default=0)

        def cells(row: list[float], right: list[float]) -> list[Span]:
            spans: list[Span] = []
            for at, value in enumerate(row):
                same = at < len(right) and math.isclose(
                    value, right[at], rel_tol=1e-3, abs_tol=1e-4
                )
                heat = self.palette.heat((abs(value) / most) ** 2 / 2) if digits else PLAIN
                spans.append((" " + _number(value, digits).rjust(size), heat))
                spans.append((" ", heat) if same else ("*", self.palette.bad.strong))
            return spans

        yours = list(map(cells, numbers.yours, numbers.right))
        right = list(map(cells, numbers.right, numbers.right))
        titles = ("yours", self.palette.bad), ("right", self.palette.truth)
        half = max(6, width_of(*yours[0]))
        if len(yours) > 1 and 2 * half + 3 <= self.width:
            self.rows.append([" ", titles[0], " " * (half - 2), titles[1]])
            self.rows += [[*a, "   ", *b] for a, b in zip(yours, right, strict=True)]
            return
        for title, rows in zip(titles, (yours, right), strict=True):
            if len(rows) > 1:
                self.gap()
            self.rows += [[title if not y else " " * 5, " ", *row] for y, row in enumerate(rows)]


def _number(value: float, digits: int) -> str:
    return f"{value:.2g}" if abs(value) >= 1e4 else f"{value + 0.0:.{digits}f}"


def write_exercise(page: Page, exercise: Exercise, verdict: Verdict | None, hints: int) -> None:
    palette = page.palette
    if verdict and verdict.state == "wrong":
        page.text(f"✗ {verdict.message}", palette.bad)
        if verdict.numbers:
            page.gap()
            page.numbers(verdict.numbers)
    elif verdict and verdict.state == "right":
        page.text("✓ Yours is right.", palette.truth)
    elif verdict and verdict.message:
        page.text(f"{verdict.message} Add one that begins:", palette.warning)
        page.verbatim(signature(exercise))
    if verdict and verdict.printed:
        page.gap()
        page.text("It printed:", palette.dim)
        page.verbatim("\n".join(verdict.printed.splitlines()[:6]))
    page.gap()
    page.text(exercise.purpose)
    page.gap()
    where = f", at line {verdict.line}" if verdict and verdict.line else ""
    page.text(f"Write {exercise.name}{where}", palette.warning)
    page.text(exercise.task)
    page.verbatim(exercise.shapes, palette.model)
    used = dict.fromkeys(re.findall(r"\b[BHTVCD]\b", exercise.shapes))
    page.verbatim(" · ".join(f"{letter}: {LETTERS[letter]}" for letter in used), palette.dim)
    if example := exercise.example:
        page.gap()
        page.text("For example", palette.warning)
        page.verbatim(example.shown or example.call, palette.model)
        page.verbatim(f"→ {example.gives}", palette.truth)
        page.text(example.why)
    page.hints(exercise.hints, hints)


def write_primer(page: Page) -> None:
    palette = page.palette
    page.text(primer.OPENING)
    page.gap()
    page.text(primer.GIVEN, palette.model)
    page.gap()
    for code, gives, meaning in primer.IDIOMS:
        row: list[Span] = [(code.ljust(27), palette.model), (f"→ {gives:20}", palette.truth)]
        if width_of(*row, meaning) <= page.width:
            page.rows.append([*row, meaning])
        else:
            page.rows += [row, [(f"  {meaning}", palette.dim)]]


def write_mystery(page: Page, mystery: Mystery, verdict: Verdict | None, hints: int) -> None:
    palette = page.palette
    if verdict and verdict.state == "right":
        page.text(f"✓ Mended. {verdict.message}", palette.truth)
        page.gap()
        page.text(mystery.answer)
        page.gap()
        page.text("For another, quit and run `tinysql-tui mystery`.")
        return
    if verdict:
        page.text(f"✗ Not mended yet. {verdict.message}", palette.bad)
        page.gap()
    page.text(
        "This GPT has one bug. It runs with no error, as most broken models do. A healthy one's"
        f" loss falls from 5 to about {HEALTHY}, and most of its queries are then whole."
        " (Its floor is a little under the course's, since it also guesses an easy <end> token.)"
    )
    page.gap()
    page.text(
        "Press `t`, and watch it train. `1`, `2` and `3` are its loss, its guesses and its"
        " attention, and `v` changes a pane's view. `q` comes back here."
    )
    page.gap()
    page.text(
        "Mend the file, in your editor or with `e`. Press `t` again, let it finish, and come back"
        " to be told if it is mended."
    )
    page.gap()
    page.text("Stuck? `h` gives a hint. In the panes, `D` asks the doctor, who may give it away.")
    page.hints(mystery.hints, hints)


def draw_list(canvas: Canvas, rows: Sequence[tuple[str, str]], selected: int) -> None:
    """Each row is a name and a state."""
    palette = canvas.palette
    inks = {"todo": palette.dim, "wrong": palette.bad, "right": palette.truth}
    for y, at in enumerate(window(len(rows), canvas.height, selected)):
        name, state = rows[at]
        ink = inks[state]
        canvas.line(y, (f"{MARKS[state]} {name}", ink.marked if at == selected else ink))
