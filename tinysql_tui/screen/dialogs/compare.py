"""Choosing what to compare: an experiment on the open run's settings, or runs that exist."""

from core.errors import TinySQLError
from core.runs.comparison import experiment
from core.runs.folder import RUNS, RunFolder
from core.settings import Settings
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.screen.dialogs.picker import Picker
from tinysql_tui.state.controller import Controller

SEEDS = 3
EXPERIMENTS = (
    "positions=learned,rotary,none",
    "norm=layer,rms,none",
    "mlp=plain,gated,none",
    "residual=yes,no",
    "copy-head=no,yes",
    "layers=1,2,4",
)


class CompareDialog(Picker):
    heading = f"Compare: this run with one setting varied, on {SEEDS} seeds"
    nothing = "enter takes setting=a,b,c, or runs' names with + between them."

    def __init__(self, controller: Controller) -> None:
        super().__init__(
            controller, Line(hint="pick one, type your own, or name runs: tiny + tiny-2")
        )

    def rows(self) -> list[str]:
        text = self.line.text
        return [] if "," in text else [row for row in EXPERIMENTS if text in row]

    def accept(self) -> None:
        text = rows[self.picked] if (rows := self.rows()) else self.line.text
        if "=" in text:
            record = self.controller.run.record
            base = record.as_chosen if record else Settings()
            self.controller.compare(
                {str(path): one for path, one in experiment(base, text, SEEDS).items()}
            )
            return
        names = [name.strip() for name in text.split("+")]
        if len(names) < 2:
            raise TinySQLError(self.nothing)
        folders = [
            RunFolder(RUNS / name) if RunFolder(RUNS / name).exists else RunFolder.named(name)
            for name in names
        ]
        self.controller.compare(
            {str(folder.path): folder.read_record().settings for folder in folders}, train=False
        )
