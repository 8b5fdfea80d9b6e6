"""A comparison of runs: its curves on one plot, above its table. The command line prints it too."""

from core.runs.comparison import Comparison, Spread
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import Ink
from tinysql_tui.drawing.plot import Curve, plot
from tinysql_tui.text.wording import SCORE_NAMES, aligned, figure

GLYPHS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
MEASURES = {"kl": "loss above the floor (KL), in nats", "val_loss": "validation loss, in nats"}


def draw_comparison(canvas: Canvas, found: Comparison, log: bool = True) -> None:
    palette, lines = canvas.palette, table(found, canvas.width)
    inks: list[Ink] = [
        palette.model,
        palette.warning,
        palette.truth,
        palette.other,
        palette.bad,
        palette.page,
    ]
    marks = [(GLYPHS[at % len(GLYPHS)], inks[at % len(inks)]) for at in range(len(found.groups))]
    canvas = canvas.above(differences(found), palette.dim)
    top = max(min(6, canvas.height // 2), canvas.height - len(lines))
    canvas.line(0, (f"{MEASURES[found.measure]}, {'log' if log else 'linear'} scale", palette.dim))
    curves = [
        Curve(tuple((step, max(value, 1e-5)) for step, value in group.curve), ink, glyph)
        for group, (glyph, ink) in zip(found.groups, marks, strict=True)
    ]
    plot(
        canvas.part(0, 1, height=top - 1),
        curves,
        (0, max(group.steps for group in found.groups)),
        log=log,
    )
    for y, (line, mark) in enumerate(zip(lines, [("", palette.dim), *marks], strict=True), top):
        canvas.line(
            y, (line[:2], mark[1].strong), (line[2:], palette.page if mark[0] else palette.dim)
        )


def table(found: Comparison, width: int) -> list[str]:
    """As many columns as fit.

    A figure is the mean over the seeds, with the lowest and the highest.
    """
    names = list(dict.fromkeys(name for group in found.groups for name in group.results))
    names.sort(
        key=lambda name: (name != found.measure, name in ("val_loss", "novel"), name == "executes")
    )
    titles = SCORE_NAMES | {"kl": "KL", "val_loss": "val loss"}
    one = found.differing[0] if len(found.differing) == 1 else ""
    rows = [[f"  {one}", "seeds", *(titles.get(name, name) for name in names), "parameters"]]
    for at, group in enumerate(found.groups):
        done = len(group.runs) - group.unfinished
        rows.append(
            [
                f"{GLYPHS[at % len(GLYPHS)]} {group.label.removeprefix(f'{one}=')}",
                f"{done}/{len(group.runs)}" if group.unfinished else str(done),
                *(_spread(name, group.results.get(name)) for name in names),
                f"{group.parameters:,}",
            ]
        )
    while len(rows[0]) > 3 and max(map(len, aligned(rows, widest=60))) > width:
        rows = [row[:-2] + row[-1:] if len(row) > 5 else row[:-1] for row in rows]
    return aligned(rows, widest=60)


def differences(found: Comparison) -> str:
    which = ", ".join(name.replace("_", "-") for name in found.differing)
    text = f"They differ only in {which or 'their seeds'}."
    if sum(len(group.runs) for group in found.groups) == 1:
        return "There is only this run. In the app, N chooses others to set beside it."
    if len({group.steps for group in found.groups}) == 1:
        text += f" Each has {found.groups[0].steps:,} steps."
    return text + " Figures are mean (lowest–highest)." * any(
        len(group.runs) > 1 for group in found.groups
    )


def _spread(name: str, spread: Spread | None) -> str:
    if spread is None:
        return "–"
    share = name not in MEASURES
    mean, low, high = (
        f"{100 * v:.0f}" if share else figure(v, 4 if v < 0.1 else 3) for v in spread
    )
    return mean + "%" * share + (f" ({low}–{high})" if low != high else "")
