"""The whole model as a diagram, with the residual stream as its spine and one layer opened up."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from core.analysis.stages import Stage
from tinysql_tui.drawing.canvas import Canvas, Span, window
from tinysql_tui.state.subject import Subject

WIDTH = 21
# Stages that share a row when there are too few rows for one each.
_ROWS = (
    "id embed",
    "q k v",
    "scores mask",
    "softmax values",
    "attn-out attn-add",
    "mlp-up neurons",
    "mlp-down mlp-add",
    "final-norm logits",
    "copy-scores copy-softmax copy-gate",
)
_ROW_OF = {kind: row for row in _ROWS for kind in row.split()}
_SPINE = {"id": "●", "embed": "●", "position": "⊕", "final-norm": "║", "logits": "║", "probs": "▼"}


class Row(NamedTuple):
    spine: str
    heading: str
    stages: Sequence[Stage]
    folded: bool = False  # whether it stands for whole layers


def draw_diagram(
    canvas: Canvas,
    stages: list[Stage],
    layer: int,
    head: str,
    chosen: Stage | None,
    click: Callable[..., Subject],
    beside: Callable[[Canvas, Stage], None] | None = None,
) -> None:
    """`beside` draws, to the right of each row, something about the row's last stage."""
    palette = canvas.palette
    layouts = (_rows(stages, layer, head, *how) for how in ((0, 0), (0, 1), (1, 0), (1, 1)))
    rows = next((rows for rows in layouts if len(rows) <= canvas.height), None)
    rows = rows or _rows(stages, layer, head, 1, 1)
    focus = next((y for y, row in enumerate(rows) if chosen in row.stages), 0)
    for y, at in enumerate(window(len(rows), canvas.height, focus)):
        row = rows[at]
        x = canvas.put(0, y, row.spine[0], palette.model.strong)
        canvas.put(x, y, row.spine[1:], palette.dim)
        x = canvas.put(4, y, row.heading, palette.dim if row.folded else palette.page.strong)
        canvas.on_click(0, y, x, 1, partial(click, stage=row.stages[0]))
        for stage in () if row.folded else row.stages:
            span: Span = stage.label, palette.warning.marked if stage == chosen else palette.page
            canvas.on_click(x, y, len(stage.label), 1, partial(click, stage=stage))
            x = canvas.line(y, span, x=x) + 1
        if beside:
            beside(canvas.part(WIDTH, y, height=1), row.stages[-1])


def _rows(
    stages: list[Stage], opened: int, head: str, share_rows: int, fold_many: int
) -> list[Row]:
    def group(stage: Stage) -> object:
        if stage.layer not in (None, opened):
            return (stage.layer or 0) < opened if fold_many else stage.layer, "folded"
        return _ROW_OF.get(stage.kind, stage.kind) if share_rows else stage.kind

    return [_row(list(some), opened, head) for _, some in groupby(stages, group)]


def _row(stages: list[Stage], opened: int, head: str) -> Row:
    first, last = stages[0], stages[-1]
    if first.layer not in (None, opened):
        names = f"L{first.layer}" + f"–L{last.layer}" * (first.layer != last.layer)
        return Row("╟─", f"{names} attn, MLP", stages, folded=True)
    if first.kind.startswith("copy"):
        return Row("║", "" if len(stages) > 1 else "copy ", stages)
    if first.layer is None:
        return Row(_SPINE[first.kind], "", stages)
    if first.kind.endswith("-norm"):
        return Row("╟─╮", f"L{opened} {head if first.kind == 'attn-norm' else 'MLP'} ", stages)
    return Row("⊕─╯" if last.kind.endswith("-add") else "║ │", "", stages)
