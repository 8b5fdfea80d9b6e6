"""The main screen: keys and clicks go to the controller, and the board is drawn again."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding
from textual.message import Message
from textual.screen import Screen
from textual.timer import Timer

from core.errors import TinySQLError
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import DARK, LIGHT, palette_for, plainer
from tinysql_tui.screen.board import Board
from tinysql_tui.screen.commands import COMMANDS, Command, OnWindow
from tinysql_tui.screen.layout import draw_screen
from tinysql_tui.state import actions
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.intents import DialogName
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState

if TYPE_CHECKING:
    from tinysql_tui.lessons.glossary import Place

TABS_ROW = 3
STARTING_SECONDS, LIVE_SECONDS, IDLE_SECONDS = 0.05, 0.2, 1.0  # between looks at the run folder
WARM_UP_SECONDS = 0.1  # by then the first frame is out, which loading torch would hold up
LIST_SECONDS = 2.0  # the list of views covers part of the view, so it goes by itself
TYPING_SECONDS = 0.15  # so soon after a key another is likely, and its frame will show the news


class MainScreen(Screen[None]):
    BINDINGS = [
        Binding(key.replace(",", "comma"), f"command({name!r})", priority=True)
        for name, command in COMMANDS.items()
        for key in command.keys.split()
    ]

    class Woken(Message):
        """A job or the run has something new."""

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, type(self))

    def __init__(self, controller: Controller, braille: bool = True) -> None:
        super().__init__()
        self.controller, self.board = controller, Board()
        self._braille = braille
        self._to_explain: list[str] = []
        self._look_timer: Timer | None = None
        self._play_timer: Timer | None = None
        self._look_seconds = 0.0
        self._spelling = False  # characters are played more quickly than words
        self._behind = False  # whether there is news since the last drawing began
        self._urgent = False  # whether any of it is an answer that somebody waits for
        self._news_timer: Timer | None = None

    def compose(self) -> ComposeResult:
        yield self.board

    def on_mount(self) -> None:
        self.controller.jobs.wake = self._wake
        self.redraw()
        self.set_timer(WARM_UP_SECONDS, self.controller.warm_up)

    def on_resize(self) -> None:
        self.redraw()

    def on_main_screen_woken(self) -> None:
        if self.is_active:  # the answer to a key must not wait behind news
            self.board.once_painted(self._catch_up)
        else:
            self._catch_up()

    def on_key(self) -> None:
        """A key that does nothing else still dismisses a notice and stops playing."""
        self.controller.interrupt()
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        self.controller.interrupt()
        if not self.controller.moving:  # or else the picture clicked on is already out of date
            x, y = event.screen_x, event.screen_y
            clicks = self.board.canvas.clicks_at(x, y)
            for click in clicks:
                self.controller.show(click)
            if (
                all(getattr(click, "func", None) is Subject.focused for click in clicks)
                and y != TABS_ROW
            ):
                terms = (term for row, columns, term in self._terms() if row == y and x in columns)
                self.controller.term = next(terms, None)
        self.redraw()

    async def on_mouse_scroll_up(self) -> None:
        await self.action_command("up")

    async def on_mouse_scroll_down(self) -> None:
        await self.action_command("down")

    async def on_paste(self, event: events.Paste) -> None:
        self.controller.interrupt()
        await self._open(DialogName.EDIT_PROMPT, event.text)

    async def action_command(self, name: str) -> None:
        controller = self.controller
        was_playing, term, offered = controller.playing, controller.term, controller.offering_guide
        controller.interrupt()
        if name == "explain" or (term and name in ("left", "right")):
            self.explain(term, -1 if name == "left" else 1)
        elif term and name == "find":
            await self._open(DialogName.GLOSSARY)
        elif term and name == "leave":
            pass  # it closes the explanation, and nothing else
        elif name in ("quit", "live", "undo", "normal") or not was_playing:
            try:
                await self._carry_out(COMMANDS["basics" if offered and name == "lessons" else name])
            except TinySQLError as error:
                self.controller.notice = str(error)
        self.redraw()

    async def _carry_out(self, command: Command) -> None:
        action = command.action
        asked = action if isinstance(action, OnWindow | DialogName) else action(self.controller)
        if isinstance(asked, OnWindow):
            asked.call(self)
        elif asked:
            await self._open(asked)

    def redraw(self) -> None:
        app, self._behind, self._urgent = self.app, False, False
        palette = palette_for(app.current_theme.dark, app.console.color_system, app.no_color)
        canvas = Canvas(*app.size, plainer(palette, self._braille))
        with self.controller.frame() as state:
            draw_screen(canvas, state)
        self.controller.show(lambda s: s.but(scroll=min(s.scroll, canvas.most_scroll)))
        self._spelling = state.ready and state.lm.task.tokenizer.slides
        self.board.show(canvas)
        self._set_timers()

    def explain(self, last: str | None = None, places: int = 1) -> None:
        """First the view itself, and then each term on the screen in turn."""
        from tinysql_tui.lessons.glossary import THIS_VIEW

        if last is None:  # the explanation will cover some rows, so these are noted now
            self._to_explain = list(
                dict.fromkeys([THIS_VIEW, *(place.term for place in self._terms())])
            )
        elif last not in self._to_explain:
            self._to_explain = [last, THIS_VIEW]
        terms = self._to_explain
        self.controller.term = terms[(terms.index(last) + places) % len(terms) if last else 0]

    def _terms(self) -> list["Place"]:
        from tinysql_tui.lessons.glossary import places

        return places(self.board.canvas, self.board.canvas.body_rows)

    def switch_braille(self) -> None:
        self._braille = not self._braille

    def export_view(self) -> None:
        from tinysql_tui.screen.export import export

        def action(state: ViewState) -> Subject:
            palette = plainer(DARK if self.app.current_theme.dark else LIGHT, self._braille)
            canvas = Canvas(max(80, self.size.width), max(24, self.size.height), palette)
            self.controller.notice = "Saved {} and {}".format(*export(state, canvas))
            return state.subject

        self.controller.act(action)

    def hand_over(self, arguments: list[str]) -> None:
        """Give the terminal to another of our commands, until that ends."""
        light = [] if self.app.current_theme.dark else ["--light"]
        command = [sys.executable, "-P", "-m", "tinysql_tui", *arguments, *light]
        self.controller.notice = f"To open it: tinysql-tui {' '.join(arguments)}"
        with suppress(SuspendNotSupported), self.app.suspend():
            if not subprocess.run(command, check=False).returncode:
                self.controller.notice = ""
        self.board.refresh()

    def leave(self) -> None:
        run = self.controller.run
        if run.script and run.status.alive and run.folder.output.exists() and self.is_active:
            self.call_later(self._open, DialogName.LEAVE)
        else:
            self.app.exit()

    def switch_theme(self) -> None:
        family = "ansi" if self.app.current_theme.ansi else "textual"
        self.app.theme = f"{family}-{'light' if self.app.current_theme.dark else 'dark'}"

    async def _open(self, name: DialogName, pasted: str | None = None) -> None:
        from tinysql_tui.screen.dialogs.opening import dialog_for

        dialog = dialog_for(name, self.controller, self.action_command, pasted)
        await self.app.push_screen(dialog, lambda _: self.redraw())

    def _set_timers(self) -> None:
        """Idle, the app wakes once a second and draws nothing."""
        live = (
            LIVE_SECONDS
            if self.controller.run.history.step or self.controller.run.history.scores
            else STARTING_SECONDS
        )
        if (seconds := live if self.controller.training else IDLE_SECONDS) != self._look_seconds:
            self._look_seconds = seconds
            self._look_timer = self._restart(self._look_timer, seconds, self._look)
        if self.controller.playing and not self._play_timer:
            quick = self._spelling and self.controller.playing is actions.sample_until_the_end
            self._play_timer = self._restart(None, 0.07 if quick else 0.3, self._play)
        elif self._play_timer and not self.controller.playing:
            self._play_timer.stop()
            self._play_timer = None

    def _restart(self, timer: Timer | None, seconds: float, tick: Callable[[], None]) -> Timer:
        if timer:
            timer.stop()
        return self.set_interval(seconds, tick)

    def _wake(self, urgent: bool) -> None:
        self._behind, self._urgent = True, self._urgent or urgent
        self.post_message(self.Woken())

    def _catch_up(self) -> None:
        if self._news_timer:
            self._news_timer.stop()
        wait = self.controller.jobs.key_at + TYPING_SECONDS - time.monotonic()
        if self._behind and wait > 0 and not self._urgent:
            self._news_timer = self.set_timer(wait, self._catch_up)
        elif self._behind:
            self.redraw()

    def _look(self) -> None:
        controller = self.controller
        if controller.listing_views and time.monotonic() > controller.jobs.key_at + LIST_SECONDS:
            controller.listing_views = False
            self._wake(urgent=False)
        if controller.poll():
            self._wake(urgent=False)

    def _play(self) -> None:
        self.controller.play()
        self._wake(urgent=True)
