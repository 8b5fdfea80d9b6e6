"""The loss curves, with the scoreboard and fresh samples beneath."""

from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from core.training.metrics import History
from tinysql_tui.drawing.canvas import Canvas, Span, width_of, wrap
from tinysql_tui.drawing.palette import Ink
from tinysql_tui.drawing.plot import Curve, Level, Marker, Points, plot
from tinysql_tui.lab import Pending
from tinysql_tui.panes.training.scoreboard import draw_altered, draw_samples, draw_scoreboard
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.scene import Scene, Unavailable
from tinysql_tui.subject import TRAINING
from tinysql_tui.watch import Watch
from tinysql_tui.wording import duration, figure

INTACT = "All this is the intact model's."


class Loss(View):
    name, pane = "loss", TRAINING
    summary = "the loss beside the bigram's and the floor, the scoreboard, and fresh samples"
    hint = "s pause · S step · +/- pace · a scale"
    needs_model = False
    other_scale = "a linear or a log scale"

    def title(self, scene: Scene) -> str:
        if not (scene.watch.is_run or scene.lm.window_losses):
            return "no history"
        measure = "loss" if scene.watch.is_run else "window loss"
        return f"{measure}, {'linear' if self.rescaled(scene) else 'log'} scale"

    def draw(self, canvas: Canvas, scene: Scene) -> None:
        watch, palette = scene.watch, canvas.palette
        if not watch.is_run:
            self._plot(canvas.part(0, 0, height=canvas.height - 2), scene, _published(scene))
            note = "Window loss is Tiny SQL GPT's own measure, so the floor does not apply to it."
            canvas.paragraph(canvas.height - 2, note, palette.dim)
            return
        if not watch.history.scores:
            if watch.status.alive:
                raise Pending("Starting the trainer")
            raise Unavailable(watch.problem or "This run has not begun. Press s to start it.")
        shown = scene.subject.model.step
        scores = [p for p in watch.history.scores if shown is None or p["step"] <= shown]
        remarks, altered = _status(canvas, watch, shown), None
        with suppress(Pending):
            altered = scene.rescored()
        if scene.subject.knockouts:
            which = "Below: the altered model, failures first." if altered else INTACT
            remarks[-1:] = [(which, palette.bad)]
        status = [(row, ink) for text, ink in remarks for row in wrap(text, canvas.width)]
        samples = max(2, (canvas.height - 4) // 4)
        y = max(5, canvas.height - samples - 2 - len(status))
        self._plot(canvas.part(0, 0, height=y), scene, _losses(watch.history))
        for row in status:
            canvas.line(y, row)
            y += 1
        if altered:
            draw_altered(canvas.part(0, y), *altered)
        elif scores:
            y += draw_scoreboard(canvas.part(0, y), scores)
            draw_samples(canvas.part(0, y), scores[-1]["samples"])

    def numbers(self, scene: Scene) -> Numbers:
        if not (record := scene.watch.record):
            return {"window_loss": _published(scene)._asdict()}
        return {
            "bigram_loss": record.bigram_loss,
            "floor": record.floor,
            **asdict(scene.watch.history),
        }

    def _plot(self, canvas: Canvas, scene: Scene, losses: "_Losses") -> None:
        palette, record, shown = canvas.palette, scene.watch.record, scene.subject.model.step
        curves = {
            "train": Curve(losses.train, palette.model),
            "val": Curve(losses.val, palette.warning, "•"),
        }
        last = scene.watch.horizon if record else losses.val[-1][0]
        if scene.pinned and scene.pinned is not scene.watch and scene.pinned.record:
            curves["pinned val"] = Curve(_losses(scene.pinned.history).val, palette.other, "◦")
            last = max(last, scene.pinned.horizon)
        levels, markers = [], []
        if record:
            levels.append(
                Level(record.bigram_loss, palette.dim, "╌", f"bigram {record.bigram_loss:.3f}")
            )
        if record and record.floor is not None:
            levels.append(Level(record.floor, palette.truth, "┈", f"floor {record.floor:.3f}"))
        if shown is not None:
            markers.append(Marker(shown, palette.warning, f"step {shown:,}"))
        pinned = scene.subject.pinned
        if pinned and pinned.step is not None and scene.pinned is scene.watch:
            markers.append(Marker(pinned.step, palette.other, "pinned"))
        if (best := scene.watch.overfitted_after) is not None:
            markers.append(Marker(best, palette.truth, "best snapshot"))

        legend: list[Span] = []
        for name, curve in curves.items():
            values = [y for x, y in curve.points if shown is None or x <= shown]
            text = f"{curve.glyph or '⠒'} {name} {figure(values[-1] if values else None)}  "
            legend.append((text, curve.ink))
        if record and record.floor is not None and width_of(*legend) + 14 <= canvas.width:
            legend.append((f"┈ floor {record.floor:.3f}", palette.truth))
        canvas.line(0, *legend)
        plot(
            canvas.part(0, 1),
            list(curves.values()),
            (0, last),
            levels=levels,
            markers=markers,
            log=not self.rescaled(scene),
        )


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


def _published(scene: Scene) -> _Losses:
    if not (points := scene.lm.window_losses):
        raise Unavailable(
            "This model file holds no training history. Press 2 to see what it predicts,"
            " or n to train a model of your own."
        )
    return _Losses(*(tuple((p["step"], p[split]) for p in points) for split in ("train", "val")))


def _status(canvas: Canvas, watch: Watch, shown: int | None) -> list[tuple[str, Ink]]:
    palette, state, rows = canvas.palette, watch.status.state, []
    if steps := [p for p in watch.history.steps if shown is None or p["step"] <= shown]:
        parts = [f"rate {steps[-1]['lr']:.2g}", f"gradient norm {steps[-1]['grad_norm']:.3g}"]
        if speed := watch.tokens_a_second:
            parts.append(f"{speed:,.0f} tokens/s")
        if state == "running" and (left := watch.seconds_left) is not None:
            parts.append(f"{duration(left)} left")
        rows.append((" · ".join(parts), palette.dim))
    if (best := watch.overfitted_after) is not None:
        rows.append(
            (f"Overfitting: validation was best at step {best:,}. B goes there.", palette.warning)
        )
    if state == "finished":
        took = duration(watch.history.scores[-1]["seconds"])
        rows.append((f"Finished in {took}. n starts a new run; r replays this one.", palette.truth))
    elif state == "paused":
        rows.append(("Paused. s resumes; S takes one step.", palette.warning))
    elif state == "suspended":
        rows.append(
            ("The trainer's process is suspended. In its shell, fg wakes it.", palette.warning)
        )
    elif state in ("stopped", "dead"):
        how = "Stopped" if state == "stopped" else "The trainer died"
        rows.append((f"{how} before the end. s resumes; n starts a new run.", palette.warning))
    return rows
