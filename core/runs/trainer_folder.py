"""The output folder of Hugging Face's `Trainer`, read as a run. Nothing is written to it."""

import json
import math
from pathlib import Path
from typing import Any

from core.checkpoints.header import TRAINER_STATE, damaged
from core.runs.folder import RunFolder, Status
from core.runs.metrics import History, LogReader, Point
from core.runs.record import Record, Script

NAMES = {"loss": "loss", "learning_rate": "lr", "grad_norm": "grad_norm"}


class TrainerFolder(RunFolder):
    offset = 0

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._look()

    def _look(self) -> None:
        names = (one.parent.name for one in self.path.glob(f"checkpoint-*/{TRAINER_STATE}"))
        self._steps = sorted(int(n[11:]) for n in names if n[11:].isdecimal())
        if self._steps:
            self.record_file = self.snapshot(self._steps[-1]) / TRAINER_STATE
        own = self.path / TRAINER_STATE  # saved at the very end. A checkpoint has one too
        if own.is_file() and not self.path.name.startswith("checkpoint-"):
            self.record_file = own

    @property
    def exists(self) -> bool:
        self._look()
        return self.record_file.name == TRAINER_STATE

    def read_record(self) -> Record:
        script = Script(name="Hugging Face's Trainer")
        return Record.of_script(script, 0.0, self._state()["max_steps"])

    def snapshot(self, step: int) -> Path:
        path = self.path / f"checkpoint-{step}"
        return path if step in self._steps else self.path

    def snapshot_steps(self) -> list[int]:
        """The finished model may lie in the folder itself."""
        has_own = any(
            (self.path / name).is_file() for name in ("config.json", "adapter_config.json")
        )
        return sorted({*self._steps, *[self._state()["max_steps"]] * has_own})

    def read_status(self) -> Status:
        state = self._state()
        is_done = max([state["global_step"], *self.snapshot_steps()]) >= state["max_steps"]
        return Status("finished" if is_done else "stopped")

    def mark_watched(self) -> None:
        pass

    def reader(self) -> LogReader:
        return self

    def read(self) -> History:
        state, history = self._state(), History()
        self.offset = len(state["log_history"])
        for entry in state["log_history"]:
            numbers = {
                k: v for k, v in entry.items() if type(v) in (int, float) and math.isfinite(v)
            }
            point: Point = {"step": int(numbers.get("step", 0)), "seconds": 0.0}
            if "loss" in numbers:
                history.steps.append(point | {NAMES[k]: numbers[k] for k in NAMES if k in numbers})
            for name in [k for k in numbers if k.startswith("eval_") and k.endswith("_loss")][:1]:
                history.scores.append(point | {"val_loss": numbers[name]})
        return history

    def _state(self) -> dict[str, Any]:
        try:
            state = json.loads(self.record_file.read_bytes())
            steps = {name: int(state[name]) for name in ("max_steps", "global_step")}
            return steps | {"log_history": [dict(entry) for entry in state["log_history"]]}
        except (ValueError, KeyError, TypeError, OverflowError):
            raise damaged(self.record_file, "it does not describe a Trainer's run") from None
