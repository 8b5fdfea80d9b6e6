"""Every action, once. The bindings, the help and the command palette are all made from this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from core.errors import TinySQLError
from core.model.parts import MLP, Part
from tinysql_tui.panes import PANE_NAMES, VIEWS, showing, view_of, views_of
from tinysql_tui.panes.inside import steering
from tinysql_tui.panes.inside.why import open_part
from tinysql_tui.state import actions
from tinysql_tui.state.controller import Action, Controller
from tinysql_tui.state.subject import NEXT_TOKEN, TRAINING, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import MODE_NAMES

Handler = Callable[[Controller], None]
PAGE, FAR = 10, 10**9


@dataclass(frozen=True)
class Command:
    name: str
    keys: str  # separated by spaces; empty if it is only in the palette
    help: str
    action: Handler | str  # or the name of a dialog, or of a method of the main screen


def _act(action: Action) -> Handler:
    """Made in its turn, once the model has read all that came before."""
    return lambda controller: controller.act(action)


def _show(change: Callable[[Subject], Subject]) -> Handler:
    """Made at once, since it changes only how the subject is shown."""
    return lambda controller: controller.show(change)


def _tune(name: str, notches: int) -> Handler:
    return _act(lambda state: state.subject.tuned(name, notches))


def _head(layers: int, heads: int) -> Handler:
    return lambda controller: controller.act_now(
        partial(actions.move_head, layers=layers, heads=heads)
    )


def _arrow(direction: str, places: int) -> Handler:
    def action(controller: Controller) -> None:
        method = getattr(view_of(controller.subject), direction)
        controller.act(lambda state: method(state, places))

    return action


def _next_view(controller: Controller, places: int) -> None:
    names = views_of(controller.subject.pane)
    name = names[(names.index(controller.subject.view) + places) % len(names)]
    controller.subject, controller.listing_views = showing(controller.subject, name), True


def _rescale(controller: Controller) -> None:
    view, scales = view_of(controller.subject), controller.subject.rescaled
    if view is VIEWS["step"]:
        return controller.show(_other_step)
    if not view.other_scale:
        raise TinySQLError("This view has only one scale.")
    times = (scales.count(view.scale_name) + 1) % view.scales
    others = tuple(name for name in scales if name != view.scale_name)
    controller.subject = controller.subject.but(rescaled=others + (view.scale_name,) * times)


def _other_step(subject: Subject) -> Subject:
    return showing(subject, "step").but(textbook=not subject.textbook)


def _switch_off(state: ViewState) -> Subject:
    return actions.switch_off(state, view_of(state.subject).chosen_parts(state))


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


def _opens(view: str, help: str, name: str | None = None, key: str = "") -> Command:
    return Command(name or view, key, help, _show(partial(showing, name=view)))


def _asks(question: str, view: str) -> Command:
    return _opens(view, question, f"ask-{view}")


PLACES = {
    "report": "How good is it, by every measure?",
    "cost": "What does it cost to run, beside GPT-2 and a frontier model?",
    "gradients": "How hard has training pushed on each layer?",
    "neighbours": "Which tokens does it treat alike?",
    "query-key": "How is one attention score worked out?",
    "sweep": "What happens without each part?",
    "patching": "Where does the deciding word's effect travel?",
    "attribution": "What does each part add to the token's score?",
    "names": "Which fact does each neuron track?",
    "features": "What does it represent here? A sparse autoencoder",
    "probes": "Can a fact be read from the stream?",
    "steering": "What does pushing along a direction do?",
}
QUESTIONS = [
    Command("basics", "", "What is going on? Guide me from the start", _basics),
    Command("explain", "W", "What does this word or number mean? (or click it)", "explain"),
    _asks("How does it compute this?", "forward"),
    _opens("why", "Why this token?", "explain-why", "y"),
    _asks("What did it just learn? See one training step", "step"),
    _asks("Where is it looking?", "tokens"),
    _asks("What happens if I switch a part off?", "sweep"),
    _asks("When did it learn this?", "timeline"),
    Command("share", "", "How do I share this screen? Save it as a lesson", _share),
    Command("fine-tune", "", "Can it learn something new? Train this model further", "fine_tune"),
]
GROUPS: dict[str, list[Command]] = {
    "Questions": QUESTIONS,
    "Writing": [
        Command("sample", "space", "let it write the next token", _act(actions.sample)),
        Command("back", "backspace", "take a token back", _act(lambda s: s.subject.taken_back())),
        Command("force", "f", "write the highlighted token", _act(actions.force)),
        Command("play", "g", "let it write to the end (any key stops it)", _play),
        Command("edit", "e", "edit the prompt, or ask a question", "edit_prompt"),
        Command(
            "chat", "C", "send an instruct model a message, in its chat template", "edit_message"
        ),
        Command("example", "E", "next example prompt", _act(actions.next_example)),
        Command("clear", "c", "clear the prompt", _act(actions.clear)),
        Command("find", "/", "find a token or, among names, a fact", "find_token"),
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
                _show(partial(Subject.focused, pane=pane)),
            )
            for pane, name in enumerate(PANE_NAMES)
        ),
        Command("next-pane", "tab", "the next pane", _show(lambda s: s.focused((s.pane + 1) % 4))),
        Command("next-view", "v", "this pane's next view", partial(_next_view, places=1)),
        Command("last-view", "V", "its previous view", partial(_next_view, places=-1)),
        Command("scale", "a", "this view's other scale or measure", _rescale),
        Command("zoom", "z", "zoom this pane", _show(lambda s: s.but(zoomed=not s.zoomed))),
        Command(
            "left", "left", "the token before (or as the view's border says)", _arrow("across", -1)
        ),
        Command("right", "right", "the token after", _arrow("across", 1)),
        Command("up", "up", "up the bars (or as the view's border says)", _arrow("down", -1)),
        Command("down", "down", "down the bars", _arrow("down", 1)),
        Command("page-up", "pageup", "ten up", _arrow("down", -PAGE)),
        Command("page-down", "pagedown", "ten down", _arrow("down", PAGE)),
        Command("top", "home", "to the top", _arrow("down", -FAR)),
        Command("bottom", "end", "to the bottom", _arrow("down", FAR)),
        Command("last-number", "[", "the number or page before", _arrow("pick", -1)),
        Command("next-number", "]", "the number or page after", _arrow("pick", 1)),
        Command(
            "unfold",
            "",
            "more detail, where the border offers it",
            _show(lambda s: s.but(unfolded=not s.unfolded, scroll=0)),
        ),
        Command("enter", "enter", "write the highlighted token (or as the border says)", "enter"),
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
        Command("mean", "m", "the layer's mean", _show(lambda s: s.but(mean=not s.mean))),
        Command("switch-off", "x", "switch the selected part off, or on again", _act(_switch_off)),
        Command(
            "mlp-off",
            "M",
            "switch this layer's MLP off, or on again",
            _act(lambda s: actions.switch_off(s, [Part(s.subject.layer, MLP)])),
        ),
        Command(
            "restore",
            "X",
            "restore every part, and stop pushing",
            _act(lambda s: s.subject.but(knockouts=(), push=None)),
        ),
        Command(
            "mode",
            "u",
            "what off means: zero, its average, or looking evenly",
            _other_mode,
        ),
    ],
    "Concepts": [
        Command(
            "push",
            ">",
            "push along the chosen feature or fact, or push harder",
            _act(partial(steering.pushed, notches=1)),
        ),
        Command(
            "push-less",
            "<",
            "push less, until not at all",
            _act(partial(steering.pushed, notches=-1)),
        ),
        Command("lists", "", "probe and steer by two lists of your own prompts", "edit_lists"),
    ],
    "Circuits": [
        Command("rival", "R", "choose the token that why sets this one against", "find_rival"),
        Command(
            "patch", "d", "type the other prompt, that why compares yours with", "edit_other_prompt"
        ),
        Command(
            "open-part",
            "",
            "go to the chosen part",
            _act(lambda s: open_part(s, view_of(s.subject))),
        ),
        Command(
            "one-layer",
            "",
            "list one layer's neurons, or every layer's",
            _show(lambda s: s.but(one_layer=not s.one_layer, row=None)),
        ),
    ],
    "Training": [
        Command("pause", "s", "pause or resume training", lambda c: c.runs.toggle_pause(c.run)),
        Command("single-step", "S", "one training step", lambda c: c.runs.single_step(c.run)),
        Command("textbook", "", "the textbook step, or the trainer's own", _show(_other_step)),
        Command("faster", "+ =", "a faster pace", lambda c: c.runs.change_pace(c.run, 1)),
        Command("slower", "-", "a slower pace", lambda c: c.runs.change_pace(c.run, -1)),
        Command("new", "n", "start a new run", "new_run"),
        Command("reward", "", "reward this model: reinforcement learning", "reward_model"),
        Command("choose-runs", "N", "compare runs, or vary one setting", "choose_runs"),
        Command("open", "o", "open a run or a model", "open_model"),
    ],
    "Snapshots": [
        Command("earlier", ",", "an earlier snapshot", _act(partial(actions.travel, direction=-1))),
        Command("later", ".", "a later snapshot", _act(partial(actions.travel, direction=1))),
        Command("replay", "r", "replay training from step 0", _replay),
        Command(
            "live", "0", "back to the newest weights", _act(lambda s: s.subject.at_snapshot(None))
        ),
        Command(
            "best", "B", "the snapshot that scores best on unseen data", _act(actions.best_snapshot)
        ),
        Command(
            "pin", "b", "pin this snapshot to compare with, or unpin", _act(actions.toggle_pin)
        ),
        Command("pin-other", "O", "pin another run or model", "pin_model"),
    ],
    "The app": [
        Command("export", "w", "export this view as SVG and JSON", "export_view"),
        Command("glossary", "", "look up a word, such as logit or bias", "glossary"),
        Command("lessons", "i", "choose a lesson, or go to its next stop", "choose_lesson"),
        Command("student", "", "put your name on your answers, to hand them in", "name_student"),
        Command("stop-before", "I", "the lesson's previous stop", _stop_before),
        Command("braille", "", "draw plots with braille, or without", "switch_braille"),
        Command("leave", "escape", "leave the zoom or the lesson, or cancel long work", _leave),
        Command("theme", "", "switch between the light and dark themes", "switch_theme"),
        Command("palette", ": ctrl+p", "search every command", "show_palette"),
        Command("help", "?", "this help", "show_help"),
        Command("quit", "q ctrl+c", "quit, keeping the run", "leave"),
    ],
    "Views (v, or by name after :)": [
        _opens(name, f"{name}: {question}")
        for name, question in ({n: view.summary for n, view in VIEWS.items()} | PLACES).items()
    ],
}
COMMANDS = {command.name: command for group in GROUPS.values() for command in group}
