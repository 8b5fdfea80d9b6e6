"""The workshop's screen. It watches the learner's file, and ends with True to have it trained."""

import os
import shlex
import shutil
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from textual.app import App, ComposeResult, SuspendNotSupported
from textual.binding import Binding
from textual.message import Message

from core.errors import TinySQLError
from tinysql_tui.drawing.canvas import Canvas, Span
from tinysql_tui.drawing.palette import palette_for
from tinysql_tui.screen.board import Board
from tinysql_tui.workshop import pages
from tinysql_tui.workshop.bench import Bench
from tinysql_tui.workshop.verdict import Verdict

POLL_SECONDS = 0.1
LIST_WIDTH, WIDEST_PAGE = 20, 100
GO_TO_A_LINE = "vi", "vim", "nvim", "nano", "emacs", "micro"


class WorkshopApp(App[bool]):
    TITLE = "tinysql-tui"
    ENABLE_COMMAND_PALETTE = False
    CSS = "Board { width: 100%; height: 100%; }"
    BINDINGS = [
        Binding("q,ctrl+c", "quit", priority=True),
        Binding("ctrl+z", "suspend_process"),
        Binding("up,left", "select(-1)"),
        Binding("down,right", "select(1)"),
        Binding("space,pagedown", "turn(1)"),
        Binding("pageup", "turn(-1)"),
        Binding("h", "hint"),
        Binding("e", "edit"),
        Binding("t", "train"),
        Binding("question_mark,W", "primer"),
        Binding("escape", "select(0)"),
    ]

    class Checked(Message):
        def __init__(self, outcome: list[Verdict] | TinySQLError) -> None:
            super().__init__()
            self.outcome = outcome

    def __init__(self, bench: Bench, light: bool = False) -> None:
        super().__init__(ansi_color="NO_COLOR" in os.environ or None)
        self.bench, self.board = bench, Board()
        self.palette = palette_for(not light, self.console.color_system, self.no_color)
        self._scroll = self._most_scroll = 0
        self._checked = self._stamp() if bench.verdicts else None
        self._checking = self._train_next = self._on_primer = False

    def compose(self) -> ComposeResult:
        yield self.board

    def on_mount(self) -> None:
        if self.bench.checker:
            self._look()
            self.set_interval(POLL_SECONDS, self._look)
        self.app_resume_signal.subscribe(self, lambda _: self.board.refresh())
        self.redraw()

    def on_resize(self) -> None:
        self.call_later(self.redraw)

    def on_mouse_scroll_down(self) -> None:
        self._scroll += 1
        self.redraw()

    def on_mouse_scroll_up(self) -> None:
        self._scroll -= 1
        self.redraw()

    def _stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):  # some editors save by deleting it first
            found = self.bench.path.stat()
            return found.st_mtime_ns, found.st_size
        return None

    def _look(self) -> None:
        if not self._checking and (stamp := self._stamp()) and stamp != self._checked:
            self._checked, self._checking = stamp, True
            threading.Thread(target=self._check, daemon=True).start()
            self.redraw()

    def _check(self) -> None:
        assert self.bench.checker
        try:
            self.post_message(self.Checked(self.bench.checker.check(self.bench.path)))
        except TinySQLError as error:
            self.post_message(self.Checked(error))

    def on_workshop_app_checked(self, checked: Checked) -> None:
        self._checking, self._on_primer, self._scroll = False, False, 0
        if isinstance(checked.outcome, TinySQLError):
            self.bench.notice = f"Not checked, since {checked.outcome}. Save it again."
        else:
            self.bench.take(checked.outcome)
        self.redraw()
        if self._train_next:
            self.action_train()

    def action_select(self, places: int) -> None:
        if count := len(self.bench.exercises):
            self.bench.selected, self._scroll = (self.bench.selected + places) % count, 0
        else:
            self._scroll += places
        self.bench.notice, self._on_primer = "", False
        self.redraw()

    def action_primer(self) -> None:
        self._on_primer, self._scroll = not self._on_primer, 0
        self.redraw()

    def action_turn(self, way: int) -> None:
        is_past_the_end = way > 0 and self._scroll == self._most_scroll
        self._scroll = 0 if is_past_the_end else self._scroll + way * (self.size.height - 8)
        self.redraw()

    def action_hint(self) -> None:
        bench, self._on_primer = self.bench, False
        hints = (bench.mystery or bench.exercises[bench.selected]).hints
        bench.notice = "There are no more hints." * (bench.hints[bench.selected] == len(hints))
        bench.hints[bench.selected] = min(bench.hints[bench.selected] + 1, len(hints))
        self._scroll = 10_000  # they are at the end
        self.redraw()

    def action_edit(self) -> None:
        named = os.environ.get("VISUAL") or os.environ.get("EDITOR")
        editor = shlex.split(named or shutil.which("nano") or "vi")
        line = self.bench.verdict and self.bench.verdict.line
        place = [f"+{line}"] if line and Path(editor[0]).name in GO_TO_A_LINE else []
        with suppress(SuspendNotSupported), self.suspend():
            try:
                subprocess.run([*editor, *place, str(self.bench.path.absolute())], check=False)
            except OSError:
                self.bench.notice = (
                    f"{editor[0]} cannot be run. Set EDITOR, or open the file yourself."
                )
        self.redraw()

    def action_train(self) -> None:
        """Which functions are blank must be known first."""
        if self.bench.checker:
            self._look()
        self._train_next = self._checking
        if not self._checking:
            self.exit(True)

    def redraw(self) -> None:
        bench, palette = self.bench, self.palette
        canvas = Canvas(*self.size, palette)
        end = canvas.line(0, (f" {bench.title} ", palette.model.marked), f" {bench.path}")
        body = canvas.part(0, 1, height=canvas.height - 3)
        if bench.exercises and not self._on_primer:
            states = [one.state for one in bench.verdicts] or ["todo"] * len(bench.exercises)
            if bench.verdicts:
                canvas.right(0, f"{states.count('right')} of {len(states)} right ", after=end + 1)
            rows = [(one.name, state) for one, state in zip(bench.exercises, states, strict=True)]
            pages.draw_list(body.part(0, 1, LIST_WIDTH - 1), rows, bench.selected)
            body = body.part(LIST_WIDTH - 1, 0)
        self._draw_page(body.part(0, 0, WIDEST_PAGE))
        canvas.line(canvas.height - 2, self._status())
        keys = {"t": "train it", "h": "hint", "e": "edit", "↑↓": "exercise", "?": "torch"}
        keys["q"] = "go back" if bench.wanted else "quit"
        if bench.mystery:
            del keys["↑↓"]
        spans = (((key, palette.warning), (f" {keys[key]}   ", palette.dim)) for key in keys)
        canvas.line(canvas.height - 1, *(span for pair in spans for span in pair))
        self.board.show(canvas)

    def _draw_page(self, frame: Canvas) -> None:
        bench, palette = self.bench, self.palette
        inside = frame.box(palette.faint)
        page, hints = pages.Page(inside.width, palette), bench.hints[bench.selected]
        if self._on_primer:
            frame.line(0, (" Torch in a page. ? closes it ", palette.model.strong), x=2)
            pages.write_primer(page)
        elif bench.mystery:
            pages.write_mystery(page, bench.mystery, bench.verdict, hints)
        else:
            exercise = bench.exercises[bench.selected]
            title = f" {bench.selected + 1}. {exercise.name}{' (an extra)' * exercise.is_extra} "
            frame.line(0, (title, palette.model.strong), x=2)
            pages.write_exercise(page, exercise, bench.verdict, hints)
        self._most_scroll = max(0, len(page.rows) - inside.height)
        self._scroll = max(0, min(self._scroll, self._most_scroll))
        for y, spans in enumerate(page.rows[self._scroll : self._scroll + inside.height]):
            inside.line(y, *spans)
        if self._most_scroll:
            more = "more" if self._scroll < self._most_scroll else "back to the top"
            frame.line(frame.height - 1, (f" space: {more} ", palette.warning), x=2)

    def _status(self) -> Span:
        if self._checking:
            return "Checking…", self.palette.dim
        if notice := self.bench.notice:
            return notice, (self.palette.truth if notice[0] == "✓" else self.palette.warning)
        if self.bench.mystery:
            return ""
        return (
            "Open the file in your own editor: each save is checked. New to torch? Press ?",
            self.palette.dim,
        )
