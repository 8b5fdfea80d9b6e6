"""Whatever curves a run's stage reports, with its scoreboard and fresh samples beneath."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import NamedTuple

from core.runs.metrics import History, Point
from core.runs.record import Record
from core.stages import measure
from core.stages.words import Line, Log, value_of
from tinysql_tui.drawing.canvas import Canvas, Span, wrap
from tinysql_tui.drawing.palette import Ink, Palette
from tinysql_tui.drawing.plot import Curve, Level, Marker, Points, plot
from tinysql_tui.inference.jobs import Cancelled, Pending
from tinysql_tui.panes.training import findings, scoreboard
from tinysql_tui.panes.training.script import Output
from tinysql_tui.panes.training.welcome import draw_welcome
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state import actions
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.intents import Act, Intent
from tinysql_tui.state.subject import TRAINING
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import duration, figure

OWN_WORDINGS = "These scores are on the grammar's own wordings."
INTACT = "All this was measured with nothing switched off or pushed."
PLOT_ROWS = 12  # ten, with its legend and its axis


class Chart(NamedTuple):
    curves: dict[str, Curve]
    lines: list[Line]
    last: float  # step
    log: bool
    quantity: str
    note: str = ""
    digits: int = 3
    y_range: tuple[float, float] | None = None


class Loss(View):
    name, pane = "loss", TRAINING
    summary = "Is it learning?"
    hint = "s pause · S one step · +/- pace · a scale"
    needs_model = False
    scales = 3
    other_scale = "a log scale, the loss above the floor, or a linear scale"

    def for_run(self, state: ViewState) -> View:
        run, subject = state.run, state.subject
        if not (run.script and run.folder.output.exists()):
            return self
        comes_first = not run.history.steps or run.status.state == "failed"
        return Output() if comes_first != (subject.unfolded and subject.view == self.name) else self

    def hint_for(self, state: ViewState) -> str:
        return f"enter its output · {self.hint}" if state.run.script else self.hint

    def enter(self) -> Intent:
        return Act(lambda s: s.subject.with_other_fold() if s.run.script else actions.force(s))

    def sentence(self, state: ViewState) -> str:
        if not state.run.is_run:
            loss = _published(state)["validation"][-1][1]
            return f"Its loss (how surprised it is by each next token) ended at {loss:.2f}."
        log = log_so_far(state)
        return state.run.stage.sentence(log) if log and (log.scores or state.run.script) else ""

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        run, palette = state.run, canvas.palette
        if not run.is_run:
            _draw_plot(canvas.part(0, 0, height=canvas.height - 2), state)
            note = "Window loss is Tiny SQL GPT's own measure, so the floor does not apply to it."
            canvas.paragraph(canvas.height - 2, note, palette.dim)
            return
        if not (
            run.record and (log := log_so_far(state)) and (log.scores or (run.script and log.steps))
        ):
            if run.status.alive:
                draw_welcome(canvas, run)
                return
            raise Unavailable(run.problem or "This run has not begun. Press s to start it.")
        remarks, altered = _remarks(palette, run, log), None
        with suppress(Pending, Cancelled):
            altered = state.rescored()
        if state.subject.request.altered:
            how = "with those parts off" if state.subject.knockouts else "when pushed"
            which = f"Below: what it writes {how}, failures first." if altered else INTACT
            remarks[-1:] = [(which, palette.bad)]
        if found := findings.remark(state, palette.key_hints):
            remarks.insert(0, (found, palette.bad.strong))
        if run.record.answers_english and run.record.settings.source.task:
            remarks.append((OWN_WORDINGS + " e tries yours." * palette.key_hints, palette.dim))
        status = [(row, ink) for text, ink in remarks for row in wrap(text, canvas.width)]
        points = (log.steps or [{}]) if run.script else log.scores
        names = scoreboard.on_the_board(points, run.stage.board)
        board, samples = scoreboard.board_height(names), max(1, (canvas.height - 6) // 4)
        least = PLOT_ROWS if canvas.height >= PLOT_ROWS + 4 else 5
        y = max(least, canvas.height - samples - max(2, board) - len(status))
        _draw_plot(canvas.part(0, 0, height=y), state)
        for row in status:
            canvas.line(y, row)
            y += 1
        if altered and not state.withholding:
            scoreboard.draw_altered(canvas.part(0, y), *altered)
        else:
            scoreboard.draw_scoreboard(canvas.part(0, y), points, names)
            sampled = [score for score in log.scores if "samples" in score]
            if run.script:  # it has one sample at each snapshot
                written = [
                    {"text": f"step {p['step']:,}: {s['text']}"}
                    for p in sampled
                    for s in p["samples"]
                ]
                scoreboard.draw_samples(canvas.part(0, y + board), written[::-1])
            elif sampled:
                scoreboard.draw_samples(canvas.part(0, y + board), sampled[-1]["samples"])

    def numbers(self, state: ViewState) -> Numbers:
        if not (record := state.run.record):
            train, val = _published(state).values()
            return {"window_loss": {"train": train, "val": val}}
        baselines = {name: getattr(record, name) for name in ("bigram_loss", "floor", "optimum")}
        return baselines | asdict(state.run.history) | {"scores": _scores(state)}


def chart_of(state: ViewState, palette: Palette) -> Chart:
    run, pinned, record, rescaled = (
        state.run,
        state.pinned,
        state.run.record,
        Loss().rescaled(state),
    )
    if not record:
        curves, last = _inked(palette, _published(state)), state.lm.window_losses[-1]["step"]
        return Chart(curves, [], last, not rescaled, "window loss")
    log, goal = record.log(run.history.scores), run.stage.goal(record.plan)
    series = {label: _series(run.history, n) for n, label in run.stage.curves(log).items()}
    curves, lines, last = _inked(palette, series), run.stage.lines(log), run.horizon
    note, digits = run.stage.facts(record.plan), 3
    on_log = run.stage.log_scale != rescaled
    if goal == "val_loss":
        note = "log scale" if on_log else "linear scale"
    if pinned and pinned is not run and pinned.record:
        curves["pinned"] = Curve(_series(pinned.history, goal), palette.other, "◦")
        last = max(last, pinned.horizon)
        if goal == "val_loss" and not record.cuts_text_as(pinned.record):
            curves, lines, note = _by_the_byte(curves, lines, record, pinned.record, note)
    best = next((line.value for line in lines if line.is_best), 0)
    if goal == "val_loss" and min((y for _, y in series["train"]), default=best) < best:
        note = "a lucky batch dips under the floor"
    above = state.subject.rescaled.count(Loss.name) == 1 and record.floor is not None
    if above and goal == "val_loss":
        curves, on_log, digits, note = _above_the_floor(palette, state), True, 4, "log scale"
        lines = [Line((record.bigram_loss or 0) - (record.floor or 0), "bigram", False)]
    values = [y for curve in curves.values() for _, y in curve.points]
    on_log = on_log and goal == "val_loss" and min(values, default=1) > 0
    whole = measure(goal).higher_is_better and all(0 <= y <= 1 for y in values)
    y_range = (0, 1) if whole and not rescaled else None
    unit = note if note == "bits per byte" else "loss (nats)"
    quantity = unit if goal == "val_loss" else measure(goal).title
    return Chart(curves, lines, last, on_log, quantity, note, digits, y_range)


def log_so_far(state: ViewState) -> Log | None:
    """Up to the snapshot on screen."""
    record, shown = state.run.record, state.subject.model.step
    scores = [p for p in _scores(state) if shown is None or p["step"] <= shown]
    steps = [p for p in state.run.history.steps if shown is None or p["step"] <= shown]
    return record.log(scores, steps) if record else None


def _scores(state: ViewState) -> list[Point]:
    """An export is handed round, and a sample quotes its question, or the base model's data."""
    if not state.exporting:
        return state.run.history.scores
    hidden: Point = {"samples": []} if state.withholding else {}
    return [
        {name: value for name, value in score.items() if name != "old_sample"} | hidden
        for score in state.run.history.scores
    ]


def _draw_plot(canvas: Canvas, state: ViewState) -> None:
    curves, lines, last, log, _, note, digits, y_range = chart_of(state, canvas.palette)
    palette, shown, pinned = canvas.palette, state.subject.model.step, state.subject.pinned
    levels = [
        Level(
            value, *((palette.truth, "┈") if best else (palette.dim, "╌")), f"{value:.3f} {label}"
        )
        for value, label, best in lines
    ]
    markers = [] if shown is None else [Marker(shown, palette.warning, f"step {shown:,}")]
    elsewhere = state.pinned is not state.run or state.base_is_pinned
    if pinned and pinned.step is not None and not elsewhere:
        markers.append(Marker(pinned.step, palette.other, "pinned"))
    if (best_step := state.run.overfitted_after) is not None:
        markers.append(Marker(best_step, palette.truth, "best snapshot"))
    legend: list[Span] = []
    for name, curve in curves.items():
        values = [y for x, y in curve.points if shown is None or x <= shown]
        value = figure(values[-1] if values else None, digits)
        legend.append((f"{curve.glyph or '─'} {name} {value}  ", curve.ink))
    canvas.right(0, (note, palette.dim), after=canvas.line(0, *legend))
    area, drawn = canvas.part(0, 1), list(curves.values())
    plot(area, drawn, (0, last), levels=levels, markers=markers, y_range=y_range, log=log)


def _series(history: History, name: str) -> Points:
    """From the scores or, if they do not have it, from the steps."""
    for points in (history.scores, history.steps):
        if found := [(p["step"], y) for p in points if (y := value_of(p, name)) is not None]:
            return tuple(found)
    return ()


def _inked(palette: Palette, series: dict[str, Points]) -> dict[str, Curve]:
    looks = (palette.model, ""), (palette.warning, "•"), (palette.bad, "▲"), (palette.truth, "■")
    return {name: Curve(series[name], *look) for name, look in zip(series, looks, strict=False)}


def _by_the_byte(
    curves: dict[str, Curve], lines: list[Line], ours: Record, theirs: Record, note: str
) -> tuple[dict[str, Curve], list[Line], str]:
    """Where either scale is unknown, only ours is drawn."""
    if not (ours.bits_per_byte and theirs.bits_per_byte):
        return {name: curve for name, curve in curves.items() if name != "pinned"}, lines, note
    scales = dict.fromkeys(curves, ours.bits_per_byte) | {"pinned": theirs.bits_per_byte}
    scaled = {
        name: replace(curve, points=tuple((x, scales[name] * y) for x, y in curve.points))
        for name, curve in curves.items()
    }
    lines = [line._replace(value=ours.bits_per_byte * line.value) for line in lines]
    return scaled, lines, "bits per byte"


def _above_the_floor(palette: Palette, state: ViewState) -> dict[str, Curve]:
    """A batch's loss strays too far to show so small a gap. KL is that gap without the noise."""
    run, pinned = state.run, state.pinned
    floor = (run.record and run.record.floor) or 0
    val = tuple((x, max(y - floor, 1e-4)) for x, y in _series(run.history, "val_loss"))
    curves = {"validation − floor": Curve(val, palette.warning, "•")}
    curves["KL"] = Curve(_series(run.history, "kl"), palette.model)
    if pinned and pinned is not run:
        curves["pinned KL"] = Curve(_series(pinned.history, "kl"), palette.other, "◦")
    return curves


def _published(state: ViewState) -> dict[str, Points]:
    if not (points := state.lm.window_losses):
        raise Unavailable(
            "This model file holds no training history. Press 2 to see what it predicts,"
            " or n to train a model of your own."
        )
    splits = {"train": "train", "validation": "val"}
    return {name: tuple((p["step"], p[key]) for p in points) for name, key in splits.items()}


def _remarks(palette: Palette, run: FollowedRun, log: Log) -> list[tuple[str, Ink]]:
    rows = [
        (text, palette.bad.strong if is_warning else palette.dim)
        for text, is_warning in run.stage.remarks(log)
    ]
    if problem := run.history.problem:
        rows.append((f"{problem.capitalize()}.", palette.bad))
    if (best := run.overfitted_after) is not None:
        text = f"Overfitting: validation was best at step {best:,}. B goes there."
        rows.append((text, palette.warning))
    if run.status.state == "finished":
        seconds = max(
            point["seconds"] for point in (*run.history.steps[-1:], *run.history.scores[-1:])
        )
        text = f"Finished in {duration(seconds)}." if seconds else "Finished."
        keys = " r replays it." if run.script else " r replays it; n starts another."
        keys = keys if palette.key_hints and run.snapshots else ""
        return [*rows, (text + keys, palette.truth)]
    waiting = {
        "paused": "Paused. s resumes; S takes one step.",
        "suspended": "The trainer's process is suspended. In its shell, fg wakes it.",
        "stopped": "Stopped before the end. s resumes; n starts a new run.",
        "dead": "The trainer died before the end. s resumes; n starts a new run.",
    }
    if run.script:
        waiting |= {"stopped": "It was stopped.", "dead": "Its process has gone."}
    return rows + [(text, palette.warning) for s, text in waiting.items() if s == run.status.state]
