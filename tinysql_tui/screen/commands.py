"""Every action, once. The bindings, the help and the command palette are all made from this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from core.doctor.report import VIEW_OF
from core.model.parts import MLP, Part
from tinysql_tui.panes import FOLDED, PANE_NAMES, VIEWS, showing, view_of, views_of
from tinysql_tui.panes.inside import steering
from tinysql_tui.panes.inside.concept_page import Pushing
from tinysql_tui.panes.inside.why import open_part
from tinysql_tui.panes.training.findings import DoctorState
from tinysql_tui.panes.view import View
from tinysql_tui.state import actions, concepts
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.intents import Act, DialogName, Show
from tinysql_tui.state.subject import NEXT_TOKEN, TRAINING, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import MODE_NAMES

Handler = Callable[[Controller], "DialogName | OnWindow | None"]  # it may ask for either
PAGE, FAR = 10, 10**9


class Window(Protocol):
    """What only the main screen can do."""

    def explain(self) -> None: ...
    def export_view(self) -> None: ...
    def hand_over(self, arguments: list[str]) -> None: ...
    def leave(self) -> None: ...
    def switch_braille(self) -> None: ...
    def switch_theme(self) -> None: ...


class OnWindow(NamedTuple):
    call: Callable[[Window], None]


@dataclass(frozen=True)
class Command:
    name: str
    keys: str  # separated by spaces; empty if it is only in the palette
    help: str
    action: Handler | DialogName | OnWindow


def _tune(name: str, notches: int) -> Handler:
    return Act(lambda state: state.subject.tuned(name, notches))


def _head(layers: int, heads: int) -> Handler:
    return lambda controller: controller.act_now(
        partial(actions.move_head, layers=layers, heads=heads)
    )


def _in_view(action: Callable[[View, ViewState], Subject]) -> Handler:
    """The view is the one that had the focus when the key was pressed."""

    def handle(controller: Controller) -> None:
        view = view_of(controller.subject)
        controller.act(lambda state: action(view.for_run(state), state))

    return handle


def _across(places: int) -> Handler:
    return _in_view(lambda view, state: view.across(state, places))


def _down(places: int) -> Handler:
    return _in_view(lambda view, state: view.down(state, places))


def _pick(places: int) -> Handler:
    return _in_view(lambda view, state: view.pick(state, places))


def _enter(controller: Controller) -> DialogName | None:
    intent = view_of(controller.subject).enter()
    return intent if isinstance(intent, DialogName) else intent(controller)


def _next_view(controller: Controller, places: int) -> None:
    names = views_of(controller.subject.pane)
    name = names[(names.index(controller.subject.view) + places) % len(names)]
    controller.subject, controller.listing_views = showing(controller.subject, name), True


def _push(state: ViewState) -> Subject:
    view = view_of(state.subject)
    return view.push(state) if isinstance(view, Pushing) else steering.pushed(state, 1)


def _other_mode(controller: Controller) -> None:
    controller.show(Subject.with_other_mode)
    how = MODE_NAMES[controller.subject.knockout_mode]
    controller.notice = f"A part that you press x on is now {how}."


def _play(controller: Controller) -> None:
    controller.act(
        lambda state: actions.clear(state) if state.prediction.finished else state.subject
    )
    if controller.subject.pane == TRAINING:  # where the guesses and the result are out of sight
        controller.show(partial(Subject.focused, pane=NEXT_TOKEN))
    controller.playing = actions.sample_until_the_end


def _replay(controller: Controller) -> None:
    controller.act(actions.rewind)
    controller.playing = partial(actions.travel, direction=1)


def _leave(controller: Controller) -> None:
    """One thing at a time, from the innermost."""
    subject = controller.subject
    if subject.zoomed or (subject.unfolded and not controller.guide):
        controller.subject = subject.but(zoomed=False, unfolded=False)
    elif controller.guide:
        controller.guide.leave()
    elif not controller.cancel() and subject.view == "why":
        controller.subject = showing(subject, "why")


def _basics(controller: Controller) -> None:
    from tinysql_tui.lessons.lesson import read_lesson
    from tinysql_tui.lessons.player import Player

    Player(read_lesson("basics"), controller).begin()


def _lessons(controller: Controller) -> DialogName | OnWindow | None:
    if not controller.guide:
        return DialogName.CHOOSE_LESSON
    if controller.guide.asking(controller.update()):
        return DialogName.ANSWER
    if arguments := controller.guide.take_exercise():
        return OnWindow(lambda window: window.hand_over(arguments))
    controller.guide.go(1)
    return None


def _stop_before(controller: Controller) -> None:
    if controller.guide:
        controller.guide.go(-1)


def _share(controller: Controller) -> None:
    from tinysql_tui.lessons.sharing import share
    from tinysql_tui.screen.export import EXPORTS

    def action(state: ViewState) -> Subject:
        controller.notice = (
            f"Saved. Open it anywhere with: tinysql-tui --lesson {share(state, EXPORTS)}"
        )
        return state.subject

    controller.act(action)


def _doctor(controller: Controller) -> None:
    """To each finding's evidence in turn."""
    asked, findings = DoctorState.of(controller.subject).asked, controller.run.findings
    controller.subject = DoctorState.put(controller.subject, asked=asked + 1)
    if not findings:
        controller.notice = "The doctor has found nothing wrong so far."
        return
    finding = findings[asked % len(findings)]
    view = VIEW_OF[finding.name] if controller.run.snapshots else "loss"
    controller.subject = showing(controller.subject, view)
    controller.notice = " ".join(finding[1:])


def _opens(view: str, help: str, name: str | None = None, key: str = "") -> Command:
    return Command(name or view, key, help, Show(partial(showing, name=view)))


def _asks(question: str, view: str) -> Command:
    return _opens(view, question, f"ask-{view}")


QUESTIONS = [
    Command("basics", "", "What is going on? Guide me from the start", _basics),
    Command(
        "explain",
        "W",
        "What does this word or number mean? (or click it)",
        OnWindow(lambda w: w.explain()),
    ),
    _asks("How does it compute this?", "forward"),
    _opens("why", "Why this token?", "explain-why", "y"),
    _asks("What did it just learn? See one training step", "step"),
    _asks("Where is it looking?", "tokens"),
    _asks("What happens if I switch a part off?", "sweep"),
    _asks("When did it learn this?", "timeline"),
    Command("share", "", "How do I share this screen? Save it as a lesson", _share),
    Command(
        "fine-tune",
        "",
        "Can it learn something new? Train this model further",
        DialogName.FINE_TUNE,
    ),
]
GROUPS: dict[str, list[Command]] = {
    "Questions": QUESTIONS,
    "Writing": [
        Command("sample", "space", "let it write the next token", Act(actions.sample)),
        Command("back", "backspace", "take a token back", Act(lambda s: s.subject.taken_back())),
        Command("force", "f", "write the highlighted token", Act(actions.force)),
        Command("play", "g", "let it write to the end (any key stops it)", _play),
        Command("edit", "e", "edit the prompt, or ask a question", DialogName.EDIT_PROMPT),
        Command(
            "chat",
            "C",
            "send an instruct model a message, in its chat template",
            DialogName.EDIT_MESSAGE,
        ),
        Command("example", "E", "next example prompt", Act(actions.next_example)),
        Command("clear", "c", "clear the prompt", Act(actions.clear)),
        Command("find", "/", "find a token or, among names, a fact", DialogName.FIND_TOKEN),
    ],
    "Moving about": [
        Command("undo", "U", "undo the last change, any number of times", Controller.undo),
        Command(
            "normal", "Z", "back to normal: the plain screen, nothing altered", Controller.reset
        ),
        *(
            Command(
                f"pane-{pane + 1}",
                str(pane + 1),
                f"the {name} pane",
                Show(partial(Subject.focused, pane=pane)),
            )
            for pane, name in enumerate(PANE_NAMES)
        ),
        Command("next-pane", "tab", "the next pane", Show(lambda s: s.focused((s.pane + 1) % 4))),
        Command("next-view", "v", "this pane's next view", partial(_next_view, places=1)),
        Command("last-view", "V", "its previous view", partial(_next_view, places=-1)),
        Command(
            "scale",
            "a",
            "this view's other scale or measure",
            Show(lambda s: view_of(s).rescale(s)),
        ),
        Command("zoom", "z", "zoom this pane", Show(lambda s: s.but(zoomed=not s.zoomed))),
        Command("left", "left", "the token before (or as the view's border says)", _across(-1)),
        Command("right", "right", "the token after", _across(1)),
        Command("up", "up", "up the bars (or as the view's border says)", _down(-1)),
        Command("down", "down", "down the bars", _down(1)),
        Command("page-up", "pageup", "ten up", _down(-PAGE)),
        Command("page-down", "pagedown", "ten down", _down(PAGE)),
        Command("top", "home", "to the top", _down(-FAR)),
        Command("bottom", "end", "to the bottom", _down(FAR)),
        Command("last-number", "[", "the number or page before", _pick(-1)),
        Command("next-number", "]", "the number or page after", _pick(1)),
        Command(
            "unfold", "", "more detail, where the border offers it", Show(Subject.with_other_fold)
        ),
        Command("enter", "enter", "write the highlighted token (or as the border says)", _enter),
    ],
    "Sampling": [
        Command(
            "cooler", "t", "lower the temperature (0 takes the likeliest)", _tune("temperature", -1)
        ),
        Command("hotter", "T", "raise the temperature", _tune("temperature", 1)),
        Command("lower-k", "k", "lower top-k", _tune("top_k", -1)),
        Command("raise-k", "K", "raise top-k, until it is off", _tune("top_k", 1)),
        Command("lower-p", "p", "lower top-p", _tune("top_p", -1)),
        Command("raise-p", "P", "raise top-p, until it is off", _tune("top_p", 1)),
    ],
    "Heads and other parts": [
        Command("next-layer", "l", "next layer", _head(1, 0)),
        Command("last-layer", "L", "previous layer", _head(-1, 0)),
        Command("next-head", "h", "next head", _head(0, 1)),
        Command("last-head", "H", "previous head", _head(0, -1)),
        Command("mean", "m", "the layer's mean", Show(lambda s: s.but(mean=not s.mean))),
        Command(
            "switch-off",
            "x",
            "switch the selected part off, or on again",
            Act(lambda s: view_of(s.subject).switch_off(s)),
        ),
        Command(
            "mlp-off",
            "M",
            "switch this layer's MLP off, or on again",
            Act(lambda s: actions.switch_off(s, [Part(s.subject.layer, MLP)])),
        ),
        Command(
            "restore",
            "X",
            "restore every part, and stop pushing",
            Act(lambda s: s.subject.but(knockouts=(), push=None)),
        ),
        Command(
            "mode",
            "u",
            "what off means: zero, its average, or looking evenly",
            _other_mode,
        ),
    ],
    "Concepts": [
        Command("push", ">", "push along the chosen feature or fact, or push harder", Act(_push)),
        Command(
            "push-less",
            "<",
            "push less, until not at all",
            Act(partial(steering.pushed, notches=-1)),
        ),
        Command(
            "lists", "", "probe and steer by two lists of your own prompts", DialogName.EDIT_LISTS
        ),
    ],
    "Circuits": [
        Command(
            "rival", "R", "choose the token that why sets this one against", DialogName.FIND_RIVAL
        ),
        Command(
            "patch",
            "d",
            "type the other prompt, that why compares yours with",
            DialogName.EDIT_OTHER_PROMPT,
        ),
        Command(
            "open-part",
            "",
            "go to the chosen part",
            Act(lambda s: open_part(s, view_of(s.subject))),
        ),
        Command(
            "one-layer",
            "",
            "list one layer's neurons, or every layer's",
            Show(concepts.with_other_layers),
        ),
    ],
    "Training": [
        Command("pause", "s", "pause or resume training", lambda c: c.runs.toggle_pause(c.run)),
        Command("single-step", "S", "one training step", lambda c: c.runs.single_step(c.run)),
        Command(
            "textbook", "", "the textbook step, or the trainer's own", Show(VIEWS["step"].rescale)
        ),
        Command("doctor", "D", "what is wrong with this run? Go to the evidence", _doctor),
        Command("faster", "+ =", "a faster pace", lambda c: c.runs.change_pace(c.run, 1)),
        Command("slower", "-", "a slower pace", lambda c: c.runs.change_pace(c.run, -1)),
        Command("new", "n", "start a new run", DialogName.NEW_RUN),
        Command("reward", "", "reward this model: reinforcement learning", DialogName.REWARD_MODEL),
        Command("choose-runs", "N", "compare runs, or vary one setting", DialogName.CHOOSE_RUNS),
        Command("open", "o", "open a run or a model", DialogName.OPEN_MODEL),
    ],
    "Snapshots": [
        Command("earlier", ",", "an earlier snapshot", Act(partial(actions.travel, direction=-1))),
        Command("later", ".", "a later snapshot", Act(partial(actions.travel, direction=1))),
        Command("replay", "r", "replay training from step 0", _replay),
        Command(
            "live", "0", "back to the newest weights", Act(lambda s: s.subject.at_snapshot(None))
        ),
        Command(
            "best", "B", "the snapshot that scores best on unseen data", Act(actions.best_snapshot)
        ),
        Command("pin", "b", "pin this snapshot to compare with, or unpin", Act(actions.toggle_pin)),
        Command("pin-other", "O", "pin another run or model", DialogName.PIN_MODEL),
    ],
    "The app": [
        Command(
            "export", "w", "export this view as SVG and JSON", OnWindow(lambda w: w.export_view())
        ),
        Command("glossary", "", "look up a word, such as logit or bias", DialogName.GLOSSARY),
        Command("lessons", "i", "choose a lesson, or go to its next stop", _lessons),
        Command(
            "student", "", "put your name on your answers, to hand them in", DialogName.NAME_STUDENT
        ),
        Command("stop-before", "I", "the lesson's previous stop", _stop_before),
        Command(
            "braille",
            "",
            "draw plots with braille, or without",
            OnWindow(lambda w: w.switch_braille()),
        ),
        Command("leave", "escape", "leave the zoom or the lesson, or cancel long work", _leave),
        Command(
            "theme",
            "",
            "switch between the light and dark themes",
            OnWindow(lambda w: w.switch_theme()),
        ),
        Command("palette", ": ctrl+p", "search every command", DialogName.SHOW_PALETTE),
        Command("help", "?", "this help", DialogName.SHOW_HELP),
        Command("quit", "q ctrl+c", "quit, keeping the run", OnWindow(lambda w: w.leave())),
    ],
    "Views (v, or by name after :)": [
        _opens(name, f"{name}: {place.summary}") for name, place in (VIEWS | FOLDED).items()
    ],
}
COMMANDS = {command.name: command for group in GROUPS.values() for command in group}
