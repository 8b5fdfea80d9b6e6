"""Typing a prompt."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from textual.widget import Widget

from tinysql_tui.inference.jobs import Pending
from tinysql_tui.screen.dialogs.dialog import Dialog
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.state import actions
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.subject import NEXT_TOKEN, TRAINING, Subject
from tinysql_tui.state.view_state import ViewState


class PromptDialog(Dialog):
    keys = "enter accepts · esc cancels · \\n is a new line"

    def __init__(
        self,
        controller: Controller,
        heading: str,
        text: str,
        use: Callable[..., Subject],
        select: bool = True,
    ) -> None:
        super().__init__(controller)
        self.heading, self._use = heading, use
        self._line = Line(text, escapes=True, select=select)

    def fields(self) -> Iterable[Widget]:
        yield self._line

    def accept(self) -> None:
        action, state = partial(self._use, text=self._line.text), self.controller.update()
        if state.ready:
            with suppress(Pending):
                action(state)  # a mistake is shown while the text can still be put right
        self.controller.act(action)
        if self._use is actions.enter_prompt:
            self.controller.act(self._answer)

    def _answer(self, state: ViewState) -> Subject:
        """A question that has just been typed is answered without being told to."""
        prediction = state.prediction
        if list(prediction.prompt) != state.lm.encode("") and (
            prediction.asking or prediction.just_asked
        ):
            self.controller.playing = actions.sample_until_the_end
            if state.subject.pane == TRAINING:  # where the answer's rows are out of sight
                return state.subject.focused(NEXT_TOKEN)
        return state.subject
