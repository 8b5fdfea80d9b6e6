"""Which dialog a command opens, and on what."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from core.errors import TinySQLError
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.lessons.answers import ANSWERS, AnswerFile
from tinysql_tui.panes import showing, view_of
from tinysql_tui.screen.dialogs.compare import CompareDialog
from tinysql_tui.screen.dialogs.dialog import Dialog
from tinysql_tui.screen.dialogs.find import FindDialog, GlossaryDialog
from tinysql_tui.screen.dialogs.help import HelpDialog
from tinysql_tui.screen.dialogs.leave import LeaveDialog
from tinysql_tui.screen.dialogs.lessons import AnswerDialog, LessonDialog
from tinysql_tui.screen.dialogs.lists import ListsDialog
from tinysql_tui.screen.dialogs.new_run import NewRunDialog
from tinysql_tui.screen.dialogs.open_model import OpenDialog
from tinysql_tui.screen.dialogs.palette import PaletteDialog
from tinysql_tui.screen.dialogs.prompt import PromptDialog
from tinysql_tui.screen.dialogs.question import QuestionDialog
from tinysql_tui.state import actions
from tinysql_tui.state.concepts import ConceptsState
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.intents import DialogName
from tinysql_tui.state.subject import NEXT_TOKEN, Subject
from tinysql_tui.state.view_state import ViewState


def dialog_for(
    name: DialogName,
    controller: Controller,
    run: Callable[[str], Awaitable[None]],
    pasted: str | None,
) -> Dialog:
    dialogs: dict[DialogName, Callable[[], Dialog]] = {
        DialogName.EDIT_PROMPT: lambda: _prompt(controller, pasted),
        DialogName.EDIT_OTHER_PROMPT: lambda: _other_prompt(controller),
        DialogName.EDIT_MESSAGE: lambda: PromptDialog(
            controller, "Message", "", actions.set_message
        ),
        DialogName.EDIT_LISTS: lambda: ListsDialog(controller),
        DialogName.FIND_TOKEN: lambda: _find_token(controller),
        DialogName.FIND_RIVAL: lambda: FindDialog(controller, "rival"),
        DialogName.GLOSSARY: lambda: GlossaryDialog(controller),
        DialogName.CHOOSE_LESSON: lambda: LessonDialog(controller),
        DialogName.ANSWER: lambda: AnswerDialog(controller),
        DialogName.NAME_STUDENT: lambda: _student(controller),
        DialogName.CHOOSE_RUNS: lambda: CompareDialog(controller),
        DialogName.LEAVE: lambda: LeaveDialog(controller),
        DialogName.NEW_RUN: lambda: NewRunDialog(controller),
        DialogName.FINE_TUNE: lambda: NewRunDialog(controller, further=True),
        DialogName.REWARD_MODEL: lambda: NewRunDialog(controller, further=True, reward=True),
        DialogName.OPEN_MODEL: lambda: OpenDialog(controller, pin=False),
        DialogName.PIN_MODEL: lambda: OpenDialog(controller, pin=True),
        DialogName.SHOW_HELP: lambda: HelpDialog(controller, run),
        DialogName.SHOW_PALETTE: lambda: PaletteDialog(controller, run),
    }
    return dialogs[name]()


def _prompt(controller: Controller, text: str | None) -> Dialog:
    state = controller.update()
    if state.ready and (catalog := state.lm.task.catalog):
        typed = state.subject.question and f"{state.subject.question}?"
        return QuestionDialog(controller, catalog, text or typed or "")
    if text is None and state.ready:
        text = state.lm.task.tokenizer.decode(state.subject.tokens)
    return PromptDialog(controller, "Prompt", text or "", actions.enter_prompt)


def _other_prompt(controller: Controller) -> Dialog:
    if controller.subject.view not in ("why", "neurons"):
        controller.subject = showing(controller.subject, "patching")
    state, text = controller.update(), ""
    with suppress(Pending, TinySQLError):
        decode = state.lm.task.tokenizer.decode
        text = decode(state.prediction.prompt)
        text = decode(state.other or state.prediction.prompt)
    title = "The other prompt: as many tokens, some of them changed"
    return PromptDialog(controller, title, text, actions.set_other_prompt, select=False)


def _student(controller: Controller) -> Dialog:
    def name(state: ViewState, text: str) -> Subject:
        AnswerFile(path := controller.answers or ANSWERS).name_student(text)
        controller.notice = f"Your answers are saved in {path}. That is the file to hand in."
        return state.subject

    return PromptDialog(controller, "Your name, as your teacher knows it", "", name)


def _searched(state: ViewState, text: str) -> Subject:
    return ConceptsState.put(state.subject, search=text.strip()).but(row=None)


def _find_token(controller: Controller) -> Dialog:
    if view_of(controller.subject).searches:
        title = "Search by fact, such as table or a word. Empty lists them all"
        return PromptDialog(
            controller, title, ConceptsState.of(controller.subject).search, _searched
        )
    if not view_of(controller.subject).follows_highlight:
        controller.subject = controller.subject.focused(NEXT_TOKEN)
    return FindDialog(controller)
