"""Every action, once. The bindings, the help and the command palette are all made from this."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from tinysql_tui import moves, tour
from tinysql_tui.panes import PANE_NAMES, VIEWS, views_of
from tinysql_tui.subject import Subject
from tinysql_tui.workbench import Move, Workbench

if TYPE_CHECKING:
    from tinysql_tui.screens.main import MainScreen

Action = Callable[["MainScreen"], Awaitable[object] | None]
PAGE, FAR = 10, 10**9


@dataclass(frozen=True)
class Command:
    name: str
    keys: str  # separated by spaces; empty if it is only in the palette
    help: str
    action: Action


def _bench(action: Callable[[Workbench], None]) -> Action:
    return lambda screen: action(screen.bench)


def _move(move: Move) -> Action:
    """Made in its turn, once the model has read all that came before."""
    return lambda screen: screen.bench.move(move)


def _show(change: Callable[[Subject], Subject]) -> Action:
    """Made at once, since it changes only how the subject is shown."""
    return lambda screen: screen.bench.show(change)


def _tune(name: str, notches: int) -> Action:
    return _move(lambda scene: scene.subject.tuned(name, notches))


def _head(layers: int, heads: int) -> Action:
    return _bench(
        lambda bench: bench.move_now(partial(moves.move_head, layers=layers, heads=heads))
    )


def _arrow(direction: str, places: int) -> Action:
    def action(screen: MainScreen) -> None:
        method = getattr(VIEWS[screen.bench.subject.view], direction)
        screen.bench.move(lambda scene: method(scene, places))

    return action


def _enter(screen: MainScreen) -> Awaitable[object] | None:
    return COMMANDS[VIEWS[screen.bench.subject.view].on_enter].action(screen)


def _next_view(subject: Subject, places: int) -> Subject:
    names = views_of(subject.pane)
    return subject.showing(subject.pane, names[(names.index(subject.view) + places) % len(names)])


def _rescale(bench: Workbench) -> None:
    if VIEWS[bench.subject.view].other_scale:
        bench.show(lambda subject: subject.but(rescaled=subject.rescaled ^ {subject.pane}))
    else:
        bench.notice = "This view has only one scale."


def _play(bench: Workbench) -> None:
    bench.move(lambda scene: moves.clear(scene) if scene.reading.finished else scene.subject)
    bench.playing = moves.sample_until_the_end


def _replay(bench: Workbench) -> None:
    bench.move(moves.rewind)
    bench.playing = partial(moves.travel, direction=1)


def _leave(bench: Workbench) -> None:
    bench.tour_step = None
    bench.show(lambda subject: subject.but(zoomed=False))


GROUPS: dict[str, list[Command]] = {
    "Writing": [
        Command("sample", "space", "sample the next token", _move(moves.sample)),
        Command("back", "backspace", "take a token back", _move(lambda s: s.subject.taken_back())),
        Command("force", "f", "write the highlighted token", _move(moves.force)),
        Command("play", "g", "play to the end (any key stops it)", _bench(_play)),
        Command("edit", "e", "edit the prompt", lambda screen: screen.edit_prompt()),
        Command("example", "E", "next example prompt", _move(moves.next_example)),
        Command("clear", "c", "clear the prompt", _move(moves.clear)),
        Command("find", "/", "find a token", lambda screen: screen.find_token()),
    ],
    "Moving about": [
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
        Command("next-view", "v", "this pane's next view", _show(partial(_next_view, places=1))),
        Command("last-view", "V", "its previous view", _show(partial(_next_view, places=-1))),
        Command(
            "scale", "a", "its other scale (log, or without the first token)", _bench(_rescale)
        ),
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
    "Heads": [
        Command("next-layer", "l", "next layer", _head(1, 0)),
        Command("last-layer", "L", "previous layer", _head(-1, 0)),
        Command("next-head", "h", "next head", _head(0, 1)),
        Command("last-head", "H", "previous head", _head(0, -1)),
        Command("mean", "m", "the layer's mean", _show(lambda s: s.but(mean=not s.mean))),
        Command(
            "switch-off", "x", "switch the selected head off, or on again", _move(moves.switch_off)
        ),
        Command("restore", "X", "restore every head", _move(lambda s: s.subject.but(knockouts=()))),
        Command(
            "mode",
            "u",
            "switch off by zeroing, or by making attention even",
            _bench(Workbench.other_mode),
        ),
        Command(
            "patch", "", "patch from another prompt", lambda screen: screen.edit_other_prompt()
        ),
    ],
    "Training": [
        Command("pause", "s", "pause or resume training", _bench(lambda b: b.watch.toggle_pause())),
        Command("step", "S", "one training step", _bench(lambda b: b.watch.single_step())),
        Command("faster", "+ =", "a faster pace", _bench(lambda b: b.watch.change_pace(1))),
        Command("slower", "-", "a slower pace", _bench(lambda b: b.watch.change_pace(-1))),
        Command("new", "n", "start a new run", lambda screen: screen.new_run()),
        Command(
            "open", "o", "open a run or a model", lambda screen: screen.choose_model(pin=False)
        ),
    ],
    "Snapshots": [
        Command("earlier", ",", "an earlier snapshot", _move(partial(moves.travel, direction=-1))),
        Command("later", ".", "a later snapshot", _move(partial(moves.travel, direction=1))),
        Command("replay", "r", "replay training from step 0", _bench(_replay)),
        Command(
            "live", "0", "back to the newest weights", _move(lambda s: s.subject.at_snapshot(None))
        ),
        Command(
            "best", "B", "the snapshot with the best validation loss", _move(moves.best_snapshot)
        ),
        Command("pin", "b", "pin this snapshot to compare with, or unpin", _move(moves.toggle_pin)),
        Command(
            "pin-other",
            "O",
            "pin another run or model",
            lambda screen: screen.choose_model(pin=True),
        ),
    ],
    "The app": [
        Command(
            "export", "w", "export this view as SVG and JSON", lambda screen: screen.export_view()
        ),
        Command(
            "tour", "i", "take the tour, or go to its next stop", _bench(partial(tour.go, places=1))
        ),
        Command("tour-back", "I", "the tour's previous stop", _bench(partial(tour.go, places=-1))),
        Command("leave", "escape", "leave the tour or the zoom", _bench(_leave)),
        Command(
            "theme",
            "",
            "switch between the light and dark themes",
            lambda screen: screen.switch_theme(),
        ),
        Command(
            "palette",
            ": ctrl+p",
            "search every command",
            lambda screen: screen.show_palette(),
        ),
        Command("help", "?", "this help", lambda screen: screen.show_help()),
        Command("quit", "q ctrl+c", "quit, keeping the run", lambda screen: screen.app.exit()),
    ],
    "Views (v, or by name after :)": [
        Command(
            name,
            "",
            f"{name}: {view.summary}",
            _show(partial(Subject.showing, pane=view.pane, view=name)),
        )
        for name, view in VIEWS.items()
    ],
}
COMMANDS = {command.name: command for group in GROUPS.values() for command in group}
