"""What a key does, as a value that a view or a command can hold."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Protocol

from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState

Action = Callable[[ViewState], Subject]


class Owner(Protocol):
    """The controller, which a view may not import, since it can start a trainer."""

    def act(self, action: Action) -> None: ...
    def show(self, change: Callable[[Subject], Subject]) -> None: ...


@dataclass(frozen=True)
class Act:
    """Made in its turn, once the model has read all that came before."""

    action: Action

    def __call__(self, owner: Owner) -> None:
        owner.act(self.action)


@dataclass(frozen=True)
class Show:
    """Made at once, since it changes only how the subject is shown."""

    change: Callable[[Subject], Subject]

    def __call__(self, owner: Owner) -> None:
        owner.show(self.change)


class DialogName(StrEnum):
    """Dialogs are imported when first opened, so that the first frame does not wait for them."""

    ANSWER = auto()
    CHOOSE_LESSON = auto()
    CHOOSE_RUNS = auto()
    EDIT_LISTS = auto()
    EDIT_MESSAGE = auto()
    EDIT_OTHER_PROMPT = auto()
    EDIT_PROMPT = auto()
    FIND_RIVAL = auto()
    FIND_TOKEN = auto()
    FINE_TUNE = auto()
    GLOSSARY = auto()
    LEAVE = auto()
    NAME_STUDENT = auto()
    NEW_RUN = auto()
    OPEN_MODEL = auto()
    PIN_MODEL = auto()
    REWARD_MODEL = auto()
    SHOW_HELP = auto()
    SHOW_PALETTE = auto()


Intent = Act | Show | DialogName
