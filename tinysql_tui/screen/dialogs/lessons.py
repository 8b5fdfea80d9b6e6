"""Choosing a lesson, and answering one's question."""

from collections.abc import Iterable

from textual.widget import Widget
from textual.widgets import Static

from core.errors import TinySQLError
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.lessons.answers import LONGEST_ANSWER, AnswerFile, name_in
from tinysql_tui.lessons.lesson import CORE_PATH, SHIPPED, Lesson, read_lesson
from tinysql_tui.lessons.player import Player
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.screen.dialogs.picker import Picker
from tinysql_tui.state.controller import Controller
from tinysql_tui.text.printable import printable

SKIP = "(give up, and be shown)"


class LessonDialog(Picker):
    """It opens on the last that was begun, or else the next, and goes on from where that was."""

    heading = "The course: ★ is its core, about an hour. The rest is optional"
    nothing = "Press enter to open that file."

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, Line(hint="pick one, or type the path of a lesson's file"))
        self._lessons = list(map(read_lesson, SHIPPED))
        self._taken = AnswerFile(controller.answers).lessons() if controller.answers else {}
        self._done = AnswerFile(controller.answers).done() if controller.answers else set()
        begun = map(name_in, reversed(self._taken))
        last = next((SHIPPED.index(name) for name in begun if name in SHIPPED), 0)
        onward = [*range(last, len(SHIPPED)), *range(last)]
        self.first = next((at for at in onward if SHIPPED[at] not in self._done), 0)

    def rows(self) -> list[str]:
        return [
            f"{self._mark(one):>4} {one.name:12}{'★' if one.name in CORE_PATH else ' '} {one.about}"
            for one in self._matching()
        ]

    def accept(self) -> None:
        found = self._matching()
        lesson = found[self.picked] if found else read_lesson(self.line.text)
        taken = self._taken.get(lesson.key)
        Player(lesson, self.controller).begin(taken["at"] - 1 if taken and not taken["done"] else 0)

    def _mark(self, lesson: Lesson) -> str:
        if lesson.name in self._done:
            return "✓"
        taken = self._taken.get(lesson.key)
        return f"{taken['at']}/{len(lesson.stops)}" if taken else ""

    def _matching(self) -> list[Lesson]:
        text = self.line.text.lower()
        found = [one for one in self._lessons if text in f"{one.name} {one.about}".lower()]
        return sorted(found, key=lambda one: not (text and one.name.startswith(text)))


class AnswerDialog(Picker):
    heading = "Your answer"

    def __init__(self, controller: Controller) -> None:
        asked = controller.guide and controller.guide.asking(controller.update())
        self._question, self._choices = asked or ("", [])
        hint = (
            "↑↓, or type its number" if self._choices else "type it, or leave it empty to give up"
        )
        super().__init__(controller, Line(hint=hint))
        self.keys = "enter answers (only the first counts) · esc goes back to look"

    def fields(self) -> Iterable[Widget]:
        yield Static(printable(self._question), markup=False)
        yield from super().fields() if self._choices else [self.line]

    def rows(self) -> list[str]:
        return list(self._matching())

    def accept(self) -> None:
        text = self.line.value.strip()
        if self._choices and not (found := list(self._matching().values())):
            raise TinySQLError("That is none of the choices.")
        if len(text) > LONGEST_ANSWER:
            raise TinySQLError(f"An answer may have at most {LONGEST_ANSWER:,} characters.")
        try:
            if guide := self.controller.guide:
                guide.answer(
                    found[self.picked] if self._choices else text, self.controller.update()
                )
        except Pending as pending:
            raise TinySQLError(f"{pending} Try again in a moment.") from None

    def _matching(self) -> dict[str, str]:
        """Each row, and the answer that it gives."""
        rows = {printable(f"{n}  {one}"): one for n, one in enumerate(self._choices, 1)} | {
            SKIP: ""
        }
        text = self.line.text.casefold()
        numbered = {row: one for row, one in rows.items() if row.startswith(f"{text}  ")}
        return numbered or {row: one for row, one in rows.items() if text in row.casefold()}
