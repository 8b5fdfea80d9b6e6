"""Where a learner is: their file, its verdicts, and what they have asked to see."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tinysql_tui.workshop.checker import Checker
from tinysql_tui.workshop.syllabus import Exercise, Mystery
from tinysql_tui.workshop.verdict import Verdict


@dataclass
class Bench:
    """It holds exercises and their checker, or else a mystery."""

    path: Path
    title: str
    checker: Checker | None = None
    mystery: Mystery | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    selected: int = 0
    hints: Counter[int] = field(default_factory=Counter)  # how many are shown, for each exercise
    notice: str = ""
    wanted: list[str] = field(default_factory=list)  # the exercises to begin at

    def __post_init__(self) -> None:
        self.selected = next(iter(self._places_wanted), 0)

    @property
    def _places_wanted(self) -> list[int]:
        return [at for at, one in enumerate(self.exercises) if one.name in self.wanted]

    @property
    def exercises(self) -> list[Exercise]:
        return self.checker.exercises if self.checker else []

    @property
    def verdict(self) -> Verdict | None:
        return self.verdicts[self.selected] if self.verdicts else None

    @property
    def blanks(self) -> list[str]:
        return [one.name for one in self.verdicts if one.state == "todo"]

    def take(self, verdicts: list[Verdict]) -> None:
        """Go to what the save has broken, or else on from what it has solved."""
        before, self.verdicts = self.verdicts, verdicts
        open_ones = [at for at, one in enumerate(verdicts) if one.state != "right"]
        to_do = [at for at in self._places_wanted if at in open_ones]
        if not before:
            self.selected = next(iter(to_do or self._places_wanted or open_ones), 0)
            return
        news = [at for at, one in enumerate(verdicts) if one[:4] != before[at][:4]]
        broken = [at for at in news if verdicts[at].state == "wrong"]
        could_not_run = all(one.line is None for one in before)
        solved = [at for at in news if verdicts[at].state == "right"]
        if could_not_run:  # then every verdict is new, and only this one is news
            broken, solved = [], [at for at in solved if at == self.selected]
        self.notice = "Checked."
        if solved:
            names = ", ".join(verdicts[at].name for at in solved)
            self.notice = f"✓ {names}: right. Press t to see your GPT learn with it."
        if broken and self.selected not in broken:
            self.selected = broken[0]
        elif solved and self.selected not in open_ones:
            later = [at for at in open_ones if at > self.selected]
            self.selected = next(iter(to_do or later or open_ones), self.selected)
        if not to_do and set(solved) & set(self._places_wanted):
            self.selected = solved[0] if not broken else self.selected  # the next is not taught yet
            self.notice = f"✓ {', '.join(self.wanted)}: right. t trains with it, and q goes back."
        if solved and all(self.exercises[at].is_extra for at in open_ones):
            self.notice = "✓ The whole GPT is yours. Press t, and then try: tinysql-tui mystery"
