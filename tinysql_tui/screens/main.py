"""The main screen: keys and clicks go to the workbench, and the board is drawn again."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.message import Message
from textual.screen import Screen
from textual.timer import Timer

from core.errors import TinySQLError
from tinysql_tui import moves
from tinysql_tui.commands import COMMANDS
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import DARK, LIGHT, palette_for
from tinysql_tui.lab import Pending
from tinysql_tui.layout import draw_screen
from tinysql_tui.panes import VIEWS
from tinysql_tui.panes.inside.patching import other_prompt
from tinysql_tui.scene import Scene
from tinysql_tui.subject import INSIDE, NEXT_TOKEN, Subject
from tinysql_tui.widgets.board import Board
from tinysql_tui.workbench import Workbench

LIVE_SECONDS, IDLE_SECONDS = 0.2, 1.0  # between looks at the run folder


class MainScreen(Screen[None]):
    """Dialogs are imported when first opened, so that the first frame does not wait for them."""

    BINDINGS = [
        Binding(key.replace(",", "comma"), f"command({name!r})", priority=True)
        for name, command in COMMANDS.items()
        for key in command.keys.split()
    ]

    class Woken(Message):
        """The lab or the run has something new."""

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, type(self))

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self.bench, self.board = bench, Board()
        self._look_timer: Timer | None = None
        self._play_timer: Timer | None = None
        self._looking_closely = False
        self._behind = False  # whether there is news since the last drawing began

    def compose(self) -> ComposeResult:
        yield self.board

    def on_mount(self) -> None:
        self.bench.lab.wake = self._wake
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def on_main_screen_woken(self) -> None:
        if self.is_active:  # the answer to a key must not wait behind news
            self.board.once_painted(self._catch_up)
        else:
            self._catch_up()

    def on_key(self) -> None:
        """A key that does nothing else still dismisses a notice and stops playing."""
        self.bench.interrupt()
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        self.bench.interrupt()
        if not self.bench.moving:  # or else the picture clicked on is already out of date
            for click in self.board.canvas.clicks_at(event.screen_x, event.screen_y):
                self.bench.show(click)
        self.redraw()

    async def on_mouse_scroll_up(self) -> None:
        await self.action_command("up")

    async def on_mouse_scroll_down(self) -> None:
        await self.action_command("down")

    async def on_paste(self, event: events.Paste) -> None:
        await self.edit_prompt(event.text)

    async def action_command(self, name: str) -> None:
        was_playing = self.bench.playing
        self.bench.interrupt()
        if name in ("quit", "live") or not was_playing:
            try:
                if opening := COMMANDS[name].action(self):
                    await opening
            except TinySQLError as error:
                self.bench.notice = str(error)
        self.redraw()

    def redraw(self) -> None:
        app, self._behind = self.app, False
        palette = palette_for(app.current_theme.dark, app.console.color_system, app.no_color)
        canvas = Canvas(*app.size, palette)
        draw_screen(canvas, self.bench)
        self.board.show(canvas)
        self._set_timers()

    def edit_prompt(self, text: str | None = None) -> Awaitable[object]:
        from tinysql_tui.screens.prompt import PromptDialog

        scene = self.bench.scene()
        if text is None and scene.ready:
            text = scene.lm.language.tokenizer.decode(scene.subject.tokens)
        return self._open(PromptDialog(self.bench, "Prompt", text or "", moves.set_prompt))

    def edit_other_prompt(self) -> Awaitable[object]:
        from tinysql_tui.screens.prompt import PromptDialog

        self.bench.show(lambda subject: subject.showing(INSIDE, "patching"))
        scene, text = self.bench.scene(), ""
        with suppress(Pending):
            decode = scene.lm.language.tokenizer.decode
            text = decode(scene.reading.prompt)
            text = decode(other_prompt(scene))
        title = "The other prompt: it must differ in one token"
        return self._open(
            PromptDialog(self.bench, title, text, moves.set_other_prompt, select=False)
        )

    def find_token(self) -> Awaitable[object]:
        from tinysql_tui.screens.find import FindDialog

        if not VIEWS[self.bench.subject.view].follows_highlight:
            self.bench.show(partial(Subject.focused, pane=NEXT_TOKEN))
        return self._open(FindDialog(self.bench))

    def new_run(self) -> Awaitable[object]:
        from tinysql_tui.screens.new_run import NewRunDialog

        return self._open(NewRunDialog(self.bench))

    def choose_model(self, pin: bool) -> Awaitable[object]:
        from tinysql_tui.screens.open_model import OpenDialog

        return self._open(OpenDialog(self.bench, pin))

    def show_help(self) -> Awaitable[object]:
        from tinysql_tui.screens.help import HelpDialog

        return self._open(HelpDialog(self.bench))

    def show_palette(self) -> Awaitable[object]:
        from tinysql_tui.screens.palette import PaletteDialog

        return self._open(PaletteDialog(self.bench, self.action_command))

    def export_view(self) -> None:
        from tinysql_tui.export import export

        def move(scene: Scene) -> Subject:
            palette = DARK if self.app.current_theme.dark else LIGHT
            canvas = Canvas(max(80, self.size.width), max(24, self.size.height), palette)
            self.bench.notice = "Saved {} and {}".format(*export(scene, canvas))
            return scene.subject

        self.bench.move(move)

    def switch_theme(self) -> None:
        family = "ansi" if self.app.current_theme.ansi else "textual"
        self.app.theme = f"{family}-{'light' if self.app.current_theme.dark else 'dark'}"

    def _open(self, dialog: Screen[None]) -> Awaitable[object]:
        return self.app.push_screen(dialog, lambda _: self.redraw())

    def _set_timers(self) -> None:
        """Idle, the app wakes once a second and draws nothing."""
        if self._look_timer is None or self._looking_closely != self.bench.training:
            self._looking_closely = self.bench.training
            seconds = LIVE_SECONDS if self._looking_closely else IDLE_SECONDS
            self._look_timer = self._restart(self._look_timer, seconds, self._look)
        if self.bench.playing and not self._play_timer:
            self._play_timer = self._restart(None, self.bench.play_seconds, self._play)
        elif self._play_timer and not self.bench.playing:
            self._play_timer.stop()
            self._play_timer = None

    def _restart(self, timer: Timer | None, seconds: float, tick: Callable[[], None]) -> Timer:
        if timer:
            timer.stop()
        return self.set_interval(seconds, tick)

    def _wake(self) -> None:
        self._behind = True
        self.post_message(self.Woken())

    def _catch_up(self) -> None:
        if self._behind:
            self.redraw()

    def _look(self) -> None:
        if self.bench.poll():
            self._wake()

    def _play(self) -> None:
        self.bench.play()
        self._wake()
