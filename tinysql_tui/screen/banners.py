"""Rows that appear whenever the screen shows other than the run's own, newest model, as it is."""

from collections.abc import Iterator

from core.errors import TinySQLError
from core.model.parts import MLP
from core.stages.words import SHARES
from tinysql_tui.drawing.canvas import Canvas, width_of
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import MODE_NAMES, percent, telling

LABEL, KEYS = " ALTERED ", "U undoes · Z resets"
PARTS_NAMED = 3


def draw_banners(canvas: Canvas, state: ViewState) -> int:
    """Returns the number of rows they took."""
    palette, y = canvas.palette, 0
    if state.run.status.state == "failed":
        y = canvas.paragraph(y, f"✗ {state.run.status.message}", palette.bad)
    for note in state.lm.notes if state.ready else ():
        y = canvas.paragraph(y, note, palette.warning)
    if not (changes := " · ".join(_alterations(state))):
        return _draw_first_model(canvas, state, y) if state.base_is_pinned else y
    if state.base_is_pinned:
        changes += " · base model pinned"
    canvas.put(
        0, y, LABEL, (palette.bad if state.subject.request.altered else palette.warning).marked
    )
    beside = canvas.part(len(LABEL) + 1, 0)
    if palette.key_hints and width_of(f"{changes}  {KEYS}") > beside.width:
        changes += f" ({KEYS})"
    elif palette.key_hints:
        beside.right(y, (KEYS, palette.dim))
    return beside.paragraph(y, changes)


def _draw_first_model(canvas: Canvas, state: ViewState, y: int) -> int:
    """It is pinned unasked, so it is no alteration."""
    palette, run = canvas.palette, state.run
    name = run.settings.base_name if run.settings else ""
    text = f" marks the model before {run.stage.noun}: {name}"
    if state.ready and state.prediction.pin_problem:
        text += f": {state.prediction.pin_problem}"
    end = canvas.line(y, (" BEFORE ", palette.other.marked), text)
    if palette.key_hints:
        canvas.right(y, ("b unpins it", palette.dim), after=end + 2)
    return y + 1


def _alterations(state: ViewState) -> Iterator[str]:
    subject, sampling = state.subject, state.subject.sampling
    if subject.knockouts and state.ready:
        yield _parts_off(state)
    if push := subject.push:
        yield f"pushed {push.strength:g}× {push.site}: {push.phrase}"
    if (step := subject.model.step) is not None:
        at_first = "the base model" if state.run.base_model else "the untrained model"
        yield f"the model at step {step:,}" if step else f"{at_first}, at step 0"
    if subject.pinned and state.pinned and not state.base_is_pinned:
        text = f"pinned beside it: {state.pinned.name}"
        if subject.pinned.step is not None:
            text += f" at step {subject.pinned.step:,}"
        elif state.pinned.status.alive:
            text += f", training: step {state.pinned.history.step:,}"
        problem = state.pinned.problem or (state.ready and state.prediction.pin_problem)
        yield f"{text}: {problem}" if problem else text
    if sampling.temperature != 1:
        yield f"temperature {sampling.temperature:g}"
    if sampling.top_k:
        yield f"top-k {sampling.top_k}"
    if sampling.top_p < 1:
        yield f"top-p {sampling.top_p:g}"


def _parts_off(state: ViewState) -> str:
    """Which they are, and the score that has changed most."""
    knockouts = state.subject.knockouts
    names = ", ".join(off.part.name(state.lm.config) for off in knockouts)
    if len(knockouts) > PARTS_NAMED:
        noun = "parts" if any(off.head == MLP for off in knockouts) else "heads"
        names = f"{len(knockouts)} {noun}"
    text = f"{names} {' or '.join(dict.fromkeys(MODE_NAMES[off.mode] for off in knockouts))}"
    try:
        scores = state.rescored()
    except (Pending, TinySQLError) as pending:
        return f"{text}: {pending}"
    if not scores:
        return text
    was, now = (some.shares for some in scores)
    drops = {n: (was[n].fraction or 0) - (now[n].fraction or 0) for n in telling([was, now])[::-1]}
    if not (name := max(drops, key=drops.__getitem__, default=None)):
        return text
    return f"{text}: {SHARES[name]} {percent(was[name])} → {percent(now[name])}"
