"""What `loss` shows of a reward run: the reward, beside what is really wanted."""

from collections.abc import Sequence

from core.runs.folder import Record
from core.runs.metrics import Point
from tinysql_tui.drawing.canvas import Canvas, Span
from tinysql_tui.drawing.palette import Ink
from tinysql_tui.drawing.plot import Curve, Level, Marker, plot
from tinysql_tui.panes.training.scoreboard import Entry, draw_entries, share_entry
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.rewards import WANTED, fraction, hacking_notice, is_hacked, wanted_in
from tinysql_tui.text.wording import figure

NO_LOSS = "There is no falling loss: it never sees a right answer, only a score."


def say(record: Record, scores: Sequence[Point]) -> str:
    first, last, name = scores[0], scores[-1], wanted_in(scores[0])
    text = f"The first model's mean reward is {first['reward']:.2f}."
    if last["step"]:
        text = f"Mean reward went from {first['reward']:.2f} to {last['reward']:.2f}."
    if record.optimum is not None:
        return f"{text} At β = {record.settings.beta:g}, the best model earns {record.optimum:.2f}."
    if name == "first_try" and last["step"]:
        was, now = fraction(first, name), fraction(last, name)
        return f"{text} It was right on {was:.0%} of unseen questions, and now is on {now:.0%}."
    if name == "first_try":
        return f"{text} It is right on {fraction(first, name):.0%} of unseen questions."
    return text


def remark(canvas: Canvas, scores: Sequence[Point]) -> tuple[str, Ink]:
    if is_hacked(scores):
        return hacking_notice(scores), canvas.palette.bad.strong
    return NO_LOSS, canvas.palette.dim


def draw_curves(canvas: Canvas, state: ViewState, record: Record, fitted: bool) -> None:
    """Unless it is `fitted` to the curves, the scale is from 0 to 1."""
    palette, history, shown = canvas.palette, state.run.history, state.subject.model.step
    curves = {"reward": Curve(_series(history.scores), palette.model, "•")}
    if name := wanted_in(history.scores[0]):
        points = tuple((point["step"], fraction(point, name)) for point in history.scores)
        curves[WANTED[name]] = Curve(points, palette.warning, "▲")
    if state.pinned and state.pinned is not state.run:
        curves["pinned"] = Curve(_series(state.pinned.history.scores), palette.other, "◦")
    legend: list[Span] = []
    for title, curve in curves.items():
        values = [y for x, y in curve.points if shown is None or x <= shown]
        legend.append(
            (f"{curve.glyph} {title} {figure(values[-1] if values else None, 2)}  ", curve.ink)
        )
    settings = f"{record.settings.reward}, β = {record.settings.beta:g}"
    canvas.right(0, (settings, palette.dim), after=canvas.line(0, *legend))
    levels = []
    if record.optimum is not None:
        levels.append(Level(record.optimum, palette.truth, "┈", f"{record.optimum:.3f} is best"))
    within = all(0 <= y <= 1 for curve in curves.values() for _, y in curve.points)
    plot(
        canvas.part(0, 1),
        list(curves.values()),
        (0, state.run.horizon),
        levels=levels,
        markers=[] if shown is None else [Marker(shown, palette.warning, f"step {shown:,}")],
        y_range=(0, 1) if within and not fitted else None,
    )


def draw_scores(canvas: Canvas, scores: Sequence[Point]) -> int:
    """Returns the number of rows it took."""
    last, farthest = scores[-1], max(1.0, *(point["distance"] for point in scores))
    distances = [point["distance"] / farthest for point in scores]
    different, tries = last.get("different", (0, 0))
    entries = [
        Entry("from first model (KL)", f"{max(0, last['distance']):.2f} nats", distances),
        Entry(
            "different answers",
            f"{different} in {tries}",
            [fraction(p, "different") for p in scores],
        ),
    ]
    if last.get("executes", (0, 0))[1]:
        entries.append(share_entry(scores, "executes"))
    return draw_entries(canvas, entries)


def _series(points: Sequence[Point]) -> tuple[tuple[float, float], ...]:
    return tuple((point["step"], point["reward"]) for point in points if "reward" in point)
