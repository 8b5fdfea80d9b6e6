"""The loss curves, with the scoreboard and fresh samples beneath."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import NamedTuple

from core.runs.folder import Record
from core.runs.metrics import History, Point
from core.tasks.sources import kind_of
from tinysql_tui.drawing.canvas import Canvas, Span, wrap
from tinysql_tui.drawing.palette import Ink
from tinysql_tui.drawing.plot import Curve, Level, Marker, Points, plot
from tinysql_tui.inference.jobs import Cancelled, Pending
from tinysql_tui.panes.training import reward
from tinysql_tui.panes.training.scoreboard import draw_altered, draw_samples, draw_scoreboard
from tinysql_tui.panes.training.welcome import draw_welcome
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.subject import TRAINING
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import duration, figure

NO_FLOOR = 1e-9
FORGOTTEN = 0.2  # nats added to the old loss: a token is then a fifth less likely, on average
OWN_WORDINGS = "These scores are on the grammar's own wordings."
INTACT = "All this was measured with nothing switched off or pushed."


class Loss(View):
    name, pane = "loss", TRAINING
    summary = "Is it learning?"
    hint = "s pause · S one step · +/- pace · a scale"
    needs_model = False
    scales = 3
    other_scale = "a log scale, the loss above the floor, or a linear scale"

    def sentence(self, state: ViewState) -> str:
        if not state.run.is_run:
            loss = _published(state).val[-1][1]
            return f"Its loss (how surprised it is by each next token) ended at {loss:.2f}."
        record, scores = state.run.record, _scores_so_far(state)
        if not record or not scores:
            return ""
        if state.run.rewarded:
            return reward.say(record, scores)
        if "old_loss" in scores[0]:
            return _new_and_old(state, scores[0], scores[-1], record.settings.replay > 0)
        first, last = scores[0]["val_loss"], scores[-1]
        text = f"Untrained, its loss (how surprised it is by each next token) is {first:.2f}."
        if last["step"]:
            text = (
                f"By step {last['step']:,} its loss (how surprised it is by each next token) has"
                f" gone from {first:.2f} to {last['val_loss']:.2f}."
            )
        return text if record.floor is None else f"{text} Perfect would be {record.floor:.2f}."

    def _above(self, state: ViewState) -> bool:
        floored = state.run.record and state.run.record.floor is not None
        return bool(floored) and state.subject.rescaled.count(self.name) == 1

    def _log(self, state: ViewState) -> bool:
        if state.run.first_model:  # a log scale would flatten the rise of the old loss
            return self.rescaled(state)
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
                draw_welcome(canvas, run)
                return
            raise Unavailable(run.problem or "This run has not begun. Press s to start it.")
        scores = _scores_so_far(state)
        remarks, altered = _status(canvas, run, scores), None
        with suppress(Pending, Cancelled):
            altered = state.rescored()
        if state.subject.request.altered:
            how = "with those parts off" if state.subject.knockouts else "when pushed"
            which = f"Below: what it writes {how}, failures first." if altered else INTACT
            remarks[-1:] = [(which, palette.bad)]
        if run.rewarded:
            remarks.insert(0, reward.remark(canvas, scores))
        elif _on_its_own_wordings(run):
            remarks.append((OWN_WORDINGS + " e tries yours." * palette.key_hints, palette.dim))
        status = [(row, ink) for text, ink in remarks for row in wrap(text, canvas.width)]
        samples = max(1 if run.rewarded else 2, (canvas.height - 6) // 4)
        y = max(5, canvas.height - samples - 2 - len(status))
        if run.rewarded and run.record:
            reward.draw_curves(canvas.part(0, 0, height=y), state, run.record, self.rescaled(state))
        else:
            self._plot(canvas.part(0, 0, height=y), state, _losses(run.history))
        for row in status:
            canvas.line(y, row)
            y += 1
        if altered:
            draw_altered(canvas.part(0, y), *altered)
        elif scores:
            y += (reward.draw_scores if run.rewarded else draw_scoreboard)(
                canvas.part(0, y), scores
            )
            draw_samples(canvas.part(0, y), scores[-1]["samples"])

    def numbers(self, state: ViewState) -> Numbers:
        if not (record := state.run.record):
            return {"window_loss": _published(state)._asdict()}
        return {
            "bigram_loss": record.bigram_loss,
            "floor": record.floor,
            "optimum": record.optimum,
            **asdict(state.run.history),
        }

    def _plot(self, canvas: Canvas, state: ViewState, losses: "_Losses") -> None:
        palette, record, shown = canvas.palette, state.run.record, state.subject.model.step
        curves = {
            "train": Curve(losses.train, palette.model),
            "validation": Curve(losses.val, palette.warning, "•"),
        }
        scores = state.run.history.scores
        if old := tuple((p["step"], p["old_loss"]) for p in scores if "old_loss" in p):
            curves["new data"] = curves.pop("validation")
            curves["own writing" if _own_writing(state) else "old data"] = Curve(
                old, palette.bad, "▲"
            )
        unit = 1.0
        last = state.run.horizon if record else losses.val[-1][0]
        if state.pinned and state.pinned is not state.run and state.pinned.record:
            curves["pinned"] = Curve(_losses(state.pinned.history).val, palette.other, "◦")
            if record and not record.cuts_text_as(state.pinned.record):
                curves, unit = _by_the_byte(curves, record, state.pinned.record)
            last = max(last, state.pinned.horizon)
        levels, markers = [], []
        if record:
            label = f"{unit * record.bigram_loss:.3f} by the last token alone (bigram)"
            levels.append(Level(unit * record.bigram_loss, palette.dim, "╌", label))
        if record and record.floor and record.floor > NO_FLOOR:  # a log scale has no zero
            label = f"{record.floor:.3f} is perfect (floor)"
            levels.append(Level(record.floor, palette.truth, "┈", label))
        if record and self._above(state):
            curves, gap = _above_the_floor(canvas, state), record.bigram_loss - (record.floor or 0)
            levels = [Level(gap, palette.dim, "╌", f"bigram {gap:.3f}")]
        if shown is not None:
            markers.append(Marker(shown, palette.warning, f"step {shown:,}"))
        pinned = state.subject.pinned
        elsewhere = state.pinned is not state.run or state.first_is_pinned
        if pinned and pinned.step is not None and not elsewhere:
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
        note = "log scale" if self._log(state) else "linear scale"
        if unit != 1:
            note = "bits per byte"
        if len(levels) > 1 and min((y for _, y in losses.train), default=9) < levels[1].value:
            note = "a lucky batch dips under the floor"
        canvas.right(0, (note, palette.dim), after=canvas.line(0, *legend))
        plot(
            canvas.part(0, 1),
            list(curves.values()),
            (0, last),
            levels=levels,
            markers=markers,
            log=self._log(state),
        )


def _by_the_byte(
    curves: dict[str, Curve], ours: Record, theirs: Record
) -> tuple[dict[str, Curve], float]:
    """And what one of our nats comes to. Where either scale is unknown, only ours is drawn."""
    if not (ours.bits_per_byte and theirs.bits_per_byte):
        return {name: curve for name, curve in curves.items() if name != "pinned"}, 1.0
    scales = dict.fromkeys(curves, ours.bits_per_byte) | {"pinned": theirs.bits_per_byte}
    scaled = {
        name: replace(curve, points=tuple((x, scales[name] * y) for x, y in curve.points))
        for name, curve in curves.items()
    }
    return scaled, ours.bits_per_byte


def _on_its_own_wordings(run: FollowedRun) -> bool:
    source = run.record.settings.source if run.record else None
    return bool(source and source.task and kind_of(source).answers_english)


def _own_writing(state: ViewState) -> bool:
    """Whether that stands in for the first model's data."""
    return bool(state.ready and state.lm.first and state.lm.first.own_writing)


def _new_and_old(state: ViewState, first: Point, last: Point, replays: bool) -> str:
    old = "its own writing" if _own_writing(state) else "the old data"
    if not last["step"]:
        return (
            f"Before fine-tuning, its loss (its surprise at each token) is {last['val_loss']:.2f}"
            f" on the new data, and {last['old_loss']:.2f} on {old}."
        )
    risen = last["old_loss"] - first["old_loss"]
    verdict = "It has forgotten a little." if risen > FORGOTTEN / 4 else "It has hardly forgotten."
    if risen > FORGOTTEN:
        verdict = f"It forgot: press n, and replay {'more' if replays else 'some'} old data."
    return (
        f"Loss on the new data went from {first['val_loss']:.2f} to {last['val_loss']:.2f}, and on"
        f" {old} from {first['old_loss']:.2f} to {last['old_loss']:.2f}. {verdict}"
    )


def _above_the_floor(canvas: Canvas, state: ViewState) -> dict[str, Curve]:
    """A batch's loss strays too far to show so small a gap.

    KL is the same gap, without that noise.
    """
    palette, run, pinned = canvas.palette, state.run, state.pinned
    floor = (run.record and run.record.floor) or 0
    val = tuple((p["step"], max(p["val_loss"] - floor, 1e-4)) for p in run.history.scores)
    curves = {"KL": (run, palette.model, ""), "pinned KL": (pinned, palette.other, "◦")}
    return {"validation − floor": Curve(val, palette.warning, "•")} | {
        name: Curve(
            tuple((p["step"], p["kl"]) for p in one.history.scores if "kl" in p), ink, glyph
        )
        for name, (one, ink, glyph) in curves.items()
        if one and (name == "KL" or one is not run)
    }


def _scores_so_far(state: ViewState) -> list[Point]:
    shown = state.subject.model.step
    return [p for p in state.run.history.scores if shown is None or p["step"] <= shown]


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


def _status(canvas: Canvas, run: FollowedRun, scores: list[Point]) -> list[tuple[str, Ink]]:
    palette, status, rows = canvas.palette, run.status.state, []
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
                + (" n starts a new run; r replays this one." if palette.key_hints else ""),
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
