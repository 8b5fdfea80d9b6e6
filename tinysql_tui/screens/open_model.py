"""Choosing a run or a model file, to open or to pin."""

import time
from collections.abc import Iterable

from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import OptionList, Static

from core.errors import TinySQLError
from core.training.run_folder import RunFolder, check_checkpoint, list_runs
from tinysql_tui.screens.dialog import Dialog
from tinysql_tui.screens.line import Line
from tinysql_tui.wording import fit
from tinysql_tui.workbench import Workbench

MOST_RUNS = 200


class OpenDialog(Dialog):
    BINDINGS = [Binding("up", "pick(-1)", priority=True), Binding("down", "pick(1)", priority=True)]
    keys = "↑↓ pick a run · enter accepts · esc cancels"

    def __init__(self, bench: Workbench, pin: bool) -> None:
        super().__init__(bench)
        self.heading = "Pin a model to compare with" if pin else "Open"
        self._use, self._runs = bench.pin if pin else bench.open, list_runs()[:MOST_RUNS]
        self._line = Line(hint="or type a path, or hf:distilbert/distilgpt2")
        self._list = OptionList(*(Content(_describe(run)) for run in self._runs), compact=True)
        self._list.can_focus = False
        self._list.highlighted = 0 if self._runs else None

    def fields(self) -> Iterable[Widget]:
        yield self._list if self._runs else Static("There are no runs in checkpoints/ yet.")
        yield self._line

    def action_pick(self, places: int) -> None:
        if self._list.highlighted is not None:
            self._list.highlighted = (self._list.highlighted + places) % len(self._runs)

    async def on_option_list_option_selected(self) -> None:
        self._line.clear()
        await self.action_accept()

    def accept(self) -> None:
        picked = self._list.highlighted
        checkpoint = self._line.text or ("" if picked is None else str(self._runs[picked].path))
        if not checkpoint:
            raise TinySQLError("Type the path of a run or a model file.")
        check_checkpoint(checkpoint)
        self._use(checkpoint)


def _describe(run: RunFolder) -> str:
    try:
        record = run.read_record()
    except (TinySQLError, OSError):
        return f"{fit(run.path.name, 26)} cannot be read"
    began = time.strftime("%d %b %H:%M", time.localtime(record.created))
    return f"{fit(run.path.name, 26)} {run.read_status().state:9} {record.steps:>7,} steps  {began}"
