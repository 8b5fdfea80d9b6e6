"""The loss curves, with the scoreboard and fresh samples beneath."""

from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from core.runs.metrics import History
from tinysql_tui.drawing.canvas import Canvas, Span, width_of, wrap
from tinysql_tui.drawing.palette import Ink
from tinysql_tui.drawing.plot import Curve, Level, Marker, Points, plot
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.training.scoreboard import draw_altered, draw_samples, draw_scoreboard
from tinysql_tui.panes.training.welcome import draw_welcome
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.subject import TRAINING
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import duration, figure

NO_FLOOR = 1e-9
INTACT = "All this is the intact model's."


class Loss(View):
    name, pane = "loss", TRAINING
    summary = "the loss beside the bigram's and the floor, the scoreboard, and fresh samples"
    hint = "s pause · S step · +/- pace · a scale"
    needs_model = False
    scales = 3
    other_scale = "a log scale, the loss above the floor, or a linear scale"

    def title(self, state: ViewState) -> str:
        if not (state.run.is_run or state.lm.window_losses):
            return "no history"
        measure = "loss" if state.run.is_run else "window loss"
        return (
            f"how wrong it is: {measure}{' above the floor' * self._above(state)} in nats,"
            f" {'log' if self._log(state) else 'linear'} scale"
        )

    def _above(self, state: ViewState) -> bool:
        floored = state.run.record and state.run.record.floor is not None
        return bool(floored) and state.subject.rescaled.count(self.name) == 1

    def _log(self, state: ViewState) -> bool:
        return self._above(state) or not self.rescaled(state)

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        run, palette = state.run, canvas.palette
        if not run.is_run:
            self._plot(canvas.part(0, 0, height=canvas.height - 2), state, _published(state))
            note = "Window loss is Tiny SQL GPT's own measure, so the floor does not apply to it."
            canvas.paragraph(canvas.height - 2, note, palette.dim)
            return
        if not run.history.scores:
            if run.status.alive:
                draw_welcome(canvas, run.record.settings if run.record else run.starting)
                return
            raise Unavailable(run.problem or "This run has not begun. Press s to start it.")
        shown = state.subject.model.step
        scores = [p for p in run.history.scores if shown is None or p["step"] <= shown]
        remarks, altered = _status(canvas, run, shown), None
        with suppress(Pending):
            altered = state.rescored()
        if state.subject.knockouts:
            which = "Below: the altered model, failures first." if altered else INTACT
            remarks[-1:] = [(which, palette.bad)]
        status = [(row, ink) for text, ink in remarks for row in wrap(text, canvas.width)]
        samples = max(2, (canvas.height - 4) // 4)
        y = max(5, canvas.height - samples - 2 - len(status))
        self._plot(canvas.part(0, 0, height=y), state, _losses(run.history))
        for row in status:
            canvas.line(y, row)
            y += 1
        if altered:
            draw_altered(canvas.part(0, y), *altered)
        elif scores:
            y += draw_scoreboard(canvas.part(0, y), scores)
            draw_samples(canvas.part(0, y), scores[-1]["samples"])

    def numbers(self, state: ViewState) -> Numbers:
        if not (record := state.run.record):
            return {"window_loss": _published(state)._asdict()}
        return {
            "bigram_loss": record.bigram_loss,
            "floor": record.floor,
            **asdict(state.run.history),
        }

    def _plot(self, canvas: Canvas, state: ViewState, losses: "_Losses") -> None:
        palette, record, shown = canvas.palette, state.run.record, state.subject.model.step
        curves = {
            "train": Curve(losses.train, palette.model),
            "val": Curve(losses.val, palette.warning, "•"),
        }
        last = state.run.horizon if record else losses.val[-1][0]
        if state.pinned and state.pinned is not state.run and state.pinned.record:
            curves["pinned val"] = Curve(_losses(state.pinned.history).val, palette.other, "◦")
            last = max(last, state.pinned.horizon)
        levels, markers = [], []
        if record:
            levels.append(
                Level(
                    record.bigram_loss,
                    palette.dim,
                    "╌",
                    f"bigram {record.bigram_loss:.3f}, from one token",
                )
            )
        if record and record.floor and record.floor > NO_FLOOR:  # a log scale has no zero
            levels.append(
                Level(
                    record.floor, palette.truth, "┈", f"floor {record.floor:.3f}, the best possible"
                )
            )
        if record and self._above(state):
            curves, gap = _above_the_floor(canvas, state), record.bigram_loss - (record.floor or 0)
            levels = [Level(gap, palette.dim, "╌", f"bigram {gap:.3f}")]
        if shown is not None:
            markers.append(Marker(shown, palette.warning, f"step {shown:,}"))
        pinned = state.subject.pinned
        if pinned and pinned.step is not None and state.pinned is state.run:
            markers.append(Marker(pinned.step, palette.other, "pinned"))
        if (best := state.run.overfitted_after) is not None:
            markers.append(Marker(best, palette.truth, "best snapshot"))

        legend: list[Span] = []
        for name, curve in curves.items():
            values = [y for x, y in curve.points if shown is None or x <= shown]
            text = (
                f"{curve.glyph or '─'} {name}"
                f" {figure(values[-1] if values else None, 3 + self._above(state))}  "
            )
            legend.append((text, curve.ink))
        if record and len(levels) > 1 and width_of(*legend) + 14 <= canvas.width:
            legend.append((f"┈ floor {record.floor:.3f}", palette.truth))
        canvas.line(0, *legend)
        plot(
            canvas.part(0, 1),
            list(curves.values()),
            (0, last),
            levels=levels,
            markers=markers,
            log=self._log(state),
        )


def _above_the_floor(canvas: Canvas, state: ViewState) -> dict[str, Curve]:
    """A batch's loss strays too far to show so small a gap.

    KL is the same gap, without that noise.
    """
    palette, run, pinned = canvas.palette, state.run, state.pinned
    floor = (run.record and run.record.floor) or 0
    val = tuple((p["step"], max(p["val_loss"] - floor, 1e-4)) for p in run.history.scores)
    curves = {"KL": (run, palette.model, ""), "pinned KL": (pinned, palette.other, "◦")}
    return {"val − floor": Curve(val, palette.warning, "•")} | {
        name: Curve(
            tuple((p["step"], p["kl"]) for p in one.history.scores if "kl" in p), ink, glyph
        )
        for name, (one, ink, glyph) in curves.items()
        if one and (name == "KL" or one is not run)
    }


class _Losses(NamedTuple):
    train: Points
    val: Points


def _losses(history: History) -> _Losses:
    """A step's loss on windows is not the validation's measure, so the scorer's stands in."""
    rescored = tuple((p["step"], p["train_loss"]) for p in history.scores if "train_loss" in p)
    return _Losses(
        rescored or tuple((point["step"], point["loss"]) for point in history.steps),
        tuple((point["step"], point["val_loss"]) for point in history.scores),
    )


def _published(state: ViewState) -> _Losses:
    if not (points := state.lm.window_losses):
        raise Unavailable(
            "This model file holds no training history. Press 2 to see what it predicts,"
            " or n to train a model of your own."
        )
    return _Losses(*(tuple((p["step"], p[split]) for p in points) for split in ("train", "val")))


def _status(canvas: Canvas, run: FollowedRun, shown: int | None) -> list[tuple[str, Ink]]:
    palette, status, rows = canvas.palette, run.status.state, []
    scores = [p for p in run.history.scores if shown is None or p["step"] <= shown]
    if scores and (habit := scores[-1].get("habit")):
        since = next((p["step"] for p in scores if p["habit"]["formed"]), None)
        text = (
            f"No {habit['name']} head yet: the best, {habit['head']}, scores {habit['score']:.2f}."
        )
        if habit["formed"]:
            text = (
                f"{habit['head']} is the {habit['name']} head: it scores {habit['score']:.2f}."
                f" One had formed by step {since:,}."
            )
        rows.append((text, palette.other if habit["formed"] else palette.dim))
    if problem := run.history.problem:
        rows.append((f"{problem.capitalize()}.", palette.bad))
    if (best := run.overfitted_after) is not None:
        rows.append(
            (f"Overfitting: validation was best at step {best:,}. B goes there.", palette.warning)
        )
    if status == "finished":
        took = duration(run.history.scores[-1]["seconds"])
        rows.append(
            (
                f"Finished in {took}."
                + " n starts a new run; r replays this one." * palette.key_hints,
                palette.truth,
            )
        )
    elif status == "paused":
        rows.append(("Paused. s resumes; S takes one step.", palette.warning))
    elif status == "suspended":
        rows.append(
            ("The trainer's process is suspended. In its shell, fg wakes it.", palette.warning)
        )
    elif status in ("stopped", "dead"):
        how = "Stopped" if status == "stopped" else "The trainer died"
        rows.append((f"{how} before the end. s resumes; n starts a new run.", palette.warning))
    return rows
