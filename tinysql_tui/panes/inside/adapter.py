"""A stage of the forward pass whose matrix is frozen, with a LoRA adapter beside it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from core.analysis.walk.stages import Stage
from tinysql_tui.drawing.canvas import Canvas, spread
from tinysql_tui.drawing.heat import draw_heat, largest
from tinysql_tui.panes.inside.working import Pick, draw_vectors
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import signed

if TYPE_CHECKING:
    from torch import Tensor

    from core.analysis.walk.adapter import Adapted
    from core.analysis.walk.working import Working

TALLEST, WIDEST = 8, 32  # of the frozen matrix
LABEL = 16  # columns kept for a matrix's name and shape


def of(state: ViewState, stage: Stage, working: Working, index: int) -> Adapted | None:
    from core.analysis.walk.adapter import adapted

    if not working.inputs:
        return None
    return adapted(state.lm, stage, state.subject.head, working.inputs[0].values, index)


def say(found: Adapted, pick: Pick) -> str:
    return (
        f"For {pick.name}, the frozen matrix gives {signed(found.frozen_part)}. Its adapter, two"
        f" thin, trained matrices of rank {len(found.a)}, adds {signed(found.adapter_part)}."
    )


def draw(canvas: Canvas, state: ViewState, working: Working, found: Adapted, pick: Pick) -> None:
    palette = canvas.palette
    if (spare := canvas.height - TALLEST - 3) >= 4:
        canvas = canvas.part(0, draw_vectors(canvas.part(0, 0, height=spare), state, working, pick))
    tall = max(1, min(TALLEST, canvas.height - 2))
    wide = max(LABEL, min(WIDEST, (canvas.width - LABEL - 2) // 2))
    (outputs, inputs), rank = found.frozen.shape, len(found.a)
    thin = min(LABEL - 6, max(1, round(wide * rank / inputs)))
    flat = min(tall, max(1, round(tall * rank / outputs)))
    b_at, a_at = wide + 3, wide + LABEL
    for x, name, matrix, width, height in (
        (0, "frozen", found.frozen, wide, tall),
        (b_at, "B", found.b, thin, tall),
        (a_at, "A", found.a, wide, flat),
    ):
        ink = palette.dim if name == "frozen" else palette.other
        canvas.line(0, (f"{name} {len(matrix)}×{matrix.shape[1]}", ink), x=x)
        _draw_matrix(canvas.part(x, 1, width, height), matrix)
    canvas.put(b_at - 2, 1, "+", palette.page.strong)
    canvas.put(a_at - 2, 1, "×", palette.page.strong)
    if tall > flat:
        counts = (
            f"{found.a.numel() + found.b.numel():,} trained",
            f"{found.frozen.numel():,} frozen",
        )
        for y, text in enumerate(counts[: tall - flat], 1 + max(flat, tall - 2)):
            canvas.line(y, (text, palette.dim), x=a_at)
    canvas.line(
        tall + 1,
        f"frozen {signed(found.frozen_part)} + ",
        (f"adapter {signed(found.adapter_part)}", palette.other),
        (f" = {signed(found.frozen_part + found.adapter_part)}", palette.warning.strong),
    )


def _draw_matrix(canvas: Canvas, matrix: Tensor) -> None:
    """Evenly spaced rows and columns of it, on a scale of its own."""
    if canvas.width < 1 or canvas.height < 1:
        return
    rows = spread(len(matrix), canvas.height, 0)
    columns = [x * matrix.shape[1] // canvas.width for x in range(canvas.width)]
    shown = matrix[rows][:, columns]
    draw_heat(canvas, shown, largest(shown.flatten()))
