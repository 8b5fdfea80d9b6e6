"""Choosing a run or a model file, to open or to pin."""

import time

from core.errors import TinySQLError
from core.runs.folder import RunFolder, check_checkpoint, list_runs
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.screen.dialogs.picker import Picker
from tinysql_tui.state.controller import Controller
from tinysql_tui.text.wording import fit

MOST_RUNS = 200


class OpenDialog(Picker):
    nothing = "No run has that name: enter tries it as a path."

    def __init__(self, controller: Controller, pin: bool) -> None:
        super().__init__(
            controller, Line(hint="pick a run, or type a path or hf:distilbert/distilgpt2")
        )
        self.heading = "Pin a model to compare with" if pin else "Open"
        self._use = controller.pin if pin else controller.open
        self._runs = {run: _describe(run) for run in list_runs()[:MOST_RUNS]}

    def rows(self) -> list[str]:
        return [self._runs[run] for run in self._matching()]

    def accept(self) -> None:
        runs = self._matching()
        if not (checkpoint := str(runs[self.picked].path) if runs else self.line.text):
            raise TinySQLError("Type the path of a run or a model file.")
        check_checkpoint(checkpoint)
        self._use(checkpoint)

    def _matching(self) -> list[RunFolder]:
        text = self.line.text
        found = [run for run in self._runs if text in run.path.name]
        return sorted(found, key=lambda run: run.path.name != text)


def _describe(run: RunFolder) -> str:
    name = fit(run.path.name, 26)
    try:
        record = run.read_record()
    except (TinySQLError, OSError):
        return f"{name} cannot be read"
    began = time.strftime("%d %b %H:%M", time.localtime(record.created))
    size = fit(record.script.name, 13) if record.script else f"{record.steps:>7,} steps"
    return f"{name} {run.read_status().state:9} {size}  {began}"
