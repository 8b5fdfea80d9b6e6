"""Rows that appear whenever the model on screen is not simply the run's own, newest one."""

from core.errors import TinySQLError
from core.model.parts import MLP
from tinysql_tui.drawing.canvas import Canvas, Span
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import MODE_NAMES, SCORE_NAMES, percent, telling

HEADS_NAMED = 3


def draw_banners(canvas: Canvas, state: ViewState) -> int:
    """Returns the number of rows they took."""
    palette, subject, run, y = canvas.palette, state.subject, state.run, 0
    if run.status.state == "failed":
        y = canvas.paragraph(y, f"✗ {run.status.message}", palette.bad)
    if state.ready and state.lm.notes:
        _banner(canvas, y, (" NOTE ", palette.warning.marked), state.lm.notes[0], "")
        y += 1
    if subject.knockouts and state.ready:
        _banner(
            canvas,
            y,
            (" ALTERED ", palette.bad.marked),
            _altered(state, canvas.width),
            "X restores",
        )
        y += 1
    if (step := subject.model.step) is not None:
        steps = run.snapshots
        place = f", {steps.index(step) + 1} of {len(steps)}" if step in steps else ""
        text = f"the model at step {step:,}{' (untrained)' * (step == 0)}{place}"
        _banner(canvas, y, (" SNAPSHOT ", palette.warning.marked), text, ", . move · 0 newest")
        y += 1
    if subject.pinned and state.pinned:
        step, problem = subject.pinned.step, state.ready and state.prediction.pin_problem
        text = state.pinned.name + ("" if step is None else f" at step {step:,}")
        if step is None and state.pinned.status.alive:
            text += f", training: step {state.pinned.history.step:,}"
        if problem := state.pinned.problem or problem:
            text += f": {problem}"
        _banner(canvas, y, (" PINNED ", palette.other.marked), text, "b unpins")
        y += 1
    return y


def _banner(canvas: Canvas, y: int, label: Span, text: str, keys: str) -> None:
    end = canvas.line(y, label, " ", text)
    canvas.right(y, (keys * canvas.palette.key_hints, canvas.palette.dim), after=end + 1)


def _altered(state: ViewState, width: int) -> str:
    knockouts = state.subject.knockouts
    names = ", ".join(off.part.name(state.lm.config) for off in knockouts)
    if len(knockouts) > (HEADS_NAMED if width > 100 else 1):
        names = (
            f"{len(knockouts)} {'parts' if any(off.head == MLP for off in knockouts) else 'heads'}"
        )
    parts = [f"{names} {' or '.join(dict.fromkeys(MODE_NAMES[off.mode] for off in knockouts))}"]
    try:
        scores = state.rescored()
    except (Pending, TinySQLError) as pending:
        return f"{parts[0]} · {pending}"
    for name in telling([some.shares for some in scores])[::-1] if scores else ():
        was, now = (some.shares[name] for some in scores or ())
        if (was.total or now.total) and (width > 110 or len(parts) == 1):
            title = "runs" if name == "executes" else SCORE_NAMES[name]
            parts.append(f"{title} {percent(was)} → {percent(now)} of {now.total}")
    return " · ".join(parts)
