"""Choosing a lesson."""

from tinysql_tui.lessons.lesson import SHIPPED, Lesson, read_lesson
from tinysql_tui.lessons.player import Player
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.screen.dialogs.picker import Picker
from tinysql_tui.state.controller import Controller


class LessonDialog(Picker):
    heading = "Lessons"
    nothing = "Press enter to open that file."

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, Line(hint="pick one, or type the path of a lesson's file"))
        self._lessons = list(map(read_lesson, SHIPPED))

    def rows(self) -> list[str]:
        return [f"{lesson.name:12} {lesson.about}" for lesson in self._matching()]

    def accept(self) -> None:
        found = self._matching()
        Player(
            found[self.picked] if found else read_lesson(self.line.text), self.controller
        ).begin()

    def _matching(self) -> list[Lesson]:
        return [
            one
            for one in self._lessons
            if self.line.text.lower() in f"{one.name} {one.about}".lower()
        ]
