"""Finding a token, or a word of the glossary, by typing part of it."""

from core.errors import TinySQLError
from tinysql_tui.lessons.glossary import search
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.screen.dialogs.picker import ROWS, Picker
from tinysql_tui.state import actions
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit, probability


class FindDialog(Picker):
    heading = "Find a token"
    keys = "↑↓ pick · enter chooses it · esc cancels"

    def __init__(self, controller: Controller, role: str = "highlight") -> None:
        super().__init__(controller, Line(escapes=True))
        self._role = role
        if role == "rival":
            self.heading = "The rival: why not which token?"

    def rows(self) -> list[str]:
        if not (state := self.controller.update()).ready:
            return []
        found, probs = actions.matches(state, self.line.text, ROWS), state.prediction.choices.probs
        return [f"{fit(state.label(token), 24)} {probability(probs[token])}" for token in found]

    def accept(self) -> None:
        text, picked = self.line.text, self.picked

        def action(state: ViewState) -> Subject:
            if not (found := actions.matches(state, text, picked + 1)):
                raise TinySQLError(f"No token holds {text}.")
            return state.subject.but(row=None, **{self._role: found[-1]})

        if (state := self.controller.update()).ready:
            action(state)
        self.controller.act(action)


class GlossaryDialog(Picker):
    heading = "What does it mean?"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, Line(hint="a word, such as logit or bias"))

    def rows(self) -> list[str]:
        return [fit(f"{term:16} {text}", 66) for term, text in search(self.line.text).items()]

    def accept(self) -> None:
        if not (terms := list(search(self.line.text))):
            raise TinySQLError("No word matches that.")
        self.controller.term = terms[self.picked]
