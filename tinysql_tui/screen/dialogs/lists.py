"""Two short lists of prompts, to probe and steer by."""

from collections.abc import Iterable

from textual.binding import Binding
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Label, Static

from tinysql_tui.panes import showing
from tinysql_tui.screen.dialogs.dialog import Dialog
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.state import asking, concepts
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState

BETWEEN = "|"
ADVICE = f"Put {BETWEEN} between prompts. Each is read at its last token, so end them alike."
_EVENTS = {
    "happy": "We won the cup, I got the job, She said yes, The baby is healthy, I passed the exam,"
    " My friends threw me a party, The sun is shining, We are going on holiday, Everyone loved my"
    " song, I found my lost dog, Our wedding was perfect, They gave me a prize",
    "sad": "We lost the cup, I lost my job, She left me, The baby is sick, I failed the exam,"
    " My friends forgot my birthday, The rain never stops, We are going to a funeral, Everyone"
    " hated my song, My old dog died, Our house burned down, They took everything",
}
MOODS = tuple(
    (mood, tuple(f"{event}, and I feel" for event in events.split(", ")))
    for mood, events in _EVENTS.items()
)


class ListsDialog(Dialog):
    BINDINGS = [
        Binding("up", "app.focus_previous", priority=True),
        Binding("down,tab", "app.focus_next", priority=True),
    ]
    heading = "Two lists of prompts"
    keys = "↑↓ field · enter probes · esc cancels"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        state = controller.update()
        in_english = state.ready and state.lm.task.tokenizer.cuts_any_text
        offered = concepts.ConceptsState.of(controller.subject).lists or (
            MOODS if in_english else (("one", ()), ("other", ()))
        )
        self._lines = [
            (Line(label), Line(f" {BETWEEN} ".join(prompts), escapes=True))
            for label, prompts in offered
        ]

    def fields(self) -> Iterable[Widget]:
        for label, prompts in self._lines:
            yield Horizontal(Label("name"), label, classes="field")
            yield Horizontal(Label("prompts"), prompts, classes="field")
        yield Static(ADVICE, markup=False)

    def accept(self) -> None:
        lists = tuple(
            (label.text, tuple(filter(None, map(str.strip, prompts.text.split(BETWEEN)))))
            for label, prompts in self._lines
        )

        def action(state: ViewState) -> Subject:
            concepts.check_lists(state, lists)
            subject = showing(state.subject, "probes")
            subject = concepts.ConceptsState.put(subject, lists=lists, fact=None, value=None)
            return asking.prompted(subject, state.lm, lists[-1][1][0])  # one to push away from

        if (state := self.controller.update()).ready:
            action(state)  # a mistake is shown while it can still be put right
        self.controller.act(action)
