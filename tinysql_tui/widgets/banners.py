"""Rows that appear whenever the model on screen is not simply the run's own, newest one."""

from tinysql_tui.drawing.canvas import Canvas, Span
from tinysql_tui.lab import Pending
from tinysql_tui.scene import Scene
from tinysql_tui.wording import MODE_NAMES, SCORE_NAMES, head_name, percent

HEADS_NAMED = 3


def draw_banners(canvas: Canvas, scene: Scene) -> int:
    """Returns the number of rows they took."""
    palette, subject, watch, y = canvas.palette, scene.subject, scene.watch, 0
    if watch.status.state == "failed":
        y = canvas.paragraph(y, f"✗ {watch.status.message}", palette.bad)
    if subject.knockouts and scene.ready:
        _banner(
            canvas,
            y,
            (" ALTERED ", palette.bad.marked),
            _altered(scene, canvas.width),
            "X restores",
        )
        y += 1
    if (step := subject.model.step) is not None:
        steps = watch.snapshots
        place = f", {steps.index(step) + 1} of {len(steps)}" if step in steps else ""
        text = f"the model at step {step:,}{place}"
        _banner(canvas, y, (" SNAPSHOT ", palette.warning.marked), text, ", . move · 0 newest")
        y += 1
    if subject.pinned and scene.pinned:
        step, problem = subject.pinned.step, scene.ready and scene.reading.pin_problem
        text = scene.pinned.name + ("" if step is None else f" at step {step:,}")
        if step is None and scene.pinned.status.alive:
            text += f", training: step {scene.pinned.history.step:,}"
        if problem := scene.pinned.problem or problem:
            text += f": {problem}"
        _banner(canvas, y, (" PINNED ", palette.other.marked), text, "b unpins")
        y += 1
    return y


def _banner(canvas: Canvas, y: int, label: Span, text: str, keys: str) -> None:
    end = canvas.line(y, label, " ", text)
    canvas.right(y, (keys, canvas.palette.dim), after=end + 1)


def _altered(scene: Scene, width: int) -> str:
    knockouts = scene.subject.knockouts
    names = ", ".join(head_name(scene.lm.config, off.layer, off.head) for off in knockouts)
    if len(knockouts) > (HEADS_NAMED if width > 100 else 1):
        names = f"{len(knockouts)} heads"
    parts = [f"{names} {MODE_NAMES[scene.subject.knockout_mode]}"]
    try:
        scores = scene.rescored()
    except Pending as pending:
        return f"{parts[0]} · {pending}"
    for name in ("groupby_agrees", "executes") if scores else ():
        was, now = (some.shares[name] for some in scores or ())
        if (was.total or now.total) and (width > 110 or len(parts) == 1):
            title = "runs" if name == "executes" else SCORE_NAMES[name]
            parts.append(f"{title} {percent(was)} → {percent(now)} of {now.total}")
    return " · ".join(parts)
