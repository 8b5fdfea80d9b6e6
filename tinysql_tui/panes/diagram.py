"""The whole model as a diagram, with the residual stream as its spine and one layer opened up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise, product
from typing import NamedTuple

from core.analysis.walk.stages import Stage
from tinysql_tui.drawing.canvas import Canvas, Span, window
from tinysql_tui.state.subject import LocalState, Subject

WIDTH = 22
# Stages that share a row when there are too few rows for one each.
_ROWS = (
    "id embed",
    "q k v",
    "norm-q norm-k",
    "turn-q turn-k",
    "scores mask",
    "softmax values",
    "attn-out attn-add",
    "mlp-up mlp-linear neurons",
    "mlp-down mlp-add",
    "final-norm logits",
    "copy-scores copy-softmax",
)
_ROW_OF = {kind: row for row in _ROWS for kind in row.split()}
_SPINE = {"id": "●", "embed": "●", "position": "⊕", "final-norm": "║", "logits": "║", "probs": "▼"}
_BROKEN = {"╟─╮": "╙", "║ │": " ", "⊕─╯": "╓"}  # with no residual, all goes through each part


class Row(NamedTuple):
    spine: str
    heading: str
    stages: Sequence[Stage]
    folded: bool = False  # whether it stands for whole layers


@dataclass(frozen=True)
class ForwardState(LocalState):
    stage: str = "id"
    number: int | None = None  # of the stage's output; None is the largest


def at_stage(subject: Subject, stage: Stage) -> Subject:
    layer = subject.layer if stage.layer is None else stage.layer
    subject = ForwardState.put(subject, stage=stage.kind, number=None)
    return subject.but(layer=layer, mean=False, scroll=0)


def draw_diagram(
    canvas: Canvas, stages: list[Stage], layer: int, head: str, chosen: Stage | None
) -> list[Stage]:
    """Returns the last stage of each row that was drawn."""
    palette = canvas.palette
    for share_rows, fold_many in product((False, True), repeat=2):
        rows = _rows(stages, layer, head, share_rows, fold_many)
        if len(rows) <= canvas.height:
            break
    unbroken = all(stage.label != "replace" for stage in stages)
    focus = next((y for y, row in enumerate(rows) if chosen in row.stages), 0)
    shown = [rows[at] for at in window(len(rows), canvas.height, focus)]
    for y, row in enumerate(shown):
        spine = row.spine[0] if unbroken else _BROKEN.get(row.spine, row.spine[0])
        x = canvas.put(0, y, spine, palette.model.strong)
        canvas.put(x, y, row.spine[1:], palette.dim)
        x = canvas.put(4, y, row.heading, palette.dim if row.folded else palette.page.strong)
        canvas.on_click(0, y, x, 1, partial(at_stage, stage=row.stages[0]))
        for stage in () if row.folded else row.stages:
            span: Span = stage.label, palette.warning.marked if stage == chosen else palette.page
            canvas.on_click(x, y, len(stage.label), 1, partial(at_stage, stage=stage))
            x = canvas.line(y, span, x=x) + 1
    return [row.stages[-1] for row in shown]


def _rows(
    stages: list[Stage], opened: int, head: str, share_rows: bool, fold_many: bool
) -> list[Row]:
    def group(stage: Stage) -> object:
        if stage.layer not in (None, opened):
            return (stage.layer or 0) < opened if fold_many else stage.layer, "folded"
        return _ROW_OF.get(stage.kind, stage.kind) if share_rows else stage.kind

    groups = [list(some) for _, some in groupby(stages, group)]
    return [_row(some, before[-1], opened, head) for before, some in pairwise([stages, *groups])]


def _row(stages: list[Stage], before: Stage, opened: int, head: str) -> Row:
    first, last = stages[0], stages[-1]
    if first.layer not in (None, opened):
        name = f"layers {first.layer}–{last.layer}"
        if first.layer == last.layer:
            name = f"layer {first.layer}"
        return Row("╟─", name, stages, folded=True)
    if first.kind.startswith("copy"):
        return Row("║", "" if len(stages) > 1 else "copy ", stages)
    if first.layer is None:
        return Row(_SPINE[first.kind], "", stages)
    in_mlp = first.kind.startswith(("mlp", "neurons"))
    if before.layer != opened or (in_mlp and not before.kind.startswith(("mlp", "neurons"))):
        beside = in_mlp and before.kind == "attn-out"  # a parallel block has not yet added
        return Row("╟─┤" if beside else "╟─╮", f"L{opened} {'MLP' if in_mlp else head} ", stages)
    return Row("⊕─╯" if last.kind.endswith("-add") else "║ │", "", stages)
