"""A comparison of runs: its curves on one plot, above its table. The command line prints it too."""

import math
import re
from itertools import cycle

from core.runs.comparison import Comparison, Group, Spread
from core.stages import MEASURES, measure
from core.stages.words import COMMON, SHARES
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.plot import Curve, plot
from tinysql_tui.text.wording import aligned, figure, in_prose

GLYPHS = "●▲■◆○△□◇"
LOWEST = 1e-5  # a log scale has no zero


def verdict(found: Comparison) -> str:
    """Which is best, and whether chance alone could have put it there."""
    if len(found.groups) == len(found.groups[0].runs) == 1:
        return "There is only one run here, so nothing to compare it with yet."
    if len(found.groups) == 1:
        return "These runs differ only in their seeds, so what differs between them is luck."
    ended = [group for group in found.groups if found.measure in group.results]
    if (
        len(ended) < 2
        and found.measure == "bits_per_byte"
        and not any(g.unfinished for g in found.groups)
    ):
        return (
            "Their tokens differ, so losses do not compare. `eval` gives each one's bits per byte."
        )
    if len(ended) < 2:
        return "Too few of these runs have finished to say which is best."
    best, second, *_ = _ranked(ended, found.measure)
    ours, theirs = best.results[found.measure], second.results[found.measure]
    if min(len(group.runs) - group.unfinished for group in (best, second)) < 2:
        how = "but one seed cannot rule out luck"
    elif abs(theirs.mean - ours.mean) > max(ours.high - ours.low, theirs.high - theirs.low):
        how = "by more than seeds differ"
    else:
        how = "but by no more than seeds differ"
    text = f"{in_prose(_name(best))} {measure(found.measure).winner}, {how}."
    for name in _checks(found):
        ranked = _ranked([group for group in ended if name in group.results], name)
        if len({group.results[name].mean for group in ranked}) > 1:
            return f"{text} {in_prose(_name(ranked[0]))} {measure(name).winner}."
    return text


def _ranked(groups: list[Group], name: str) -> list[Group]:
    higher = measure(name).higher_is_better
    return sorted(groups, key=lambda group: group.results[name].mean, reverse=higher)


def _checks(found: Comparison) -> list[str]:
    """What could make the best run look bad: its stage's other measures first."""
    losses = "kl", "val_loss", "bits_per_byte"
    names = [name for name, one in MEASURES.items() if one.winner and name not in losses]
    return [name for name in reversed(names) if name != found.measure]


def draw_comparison(canvas: Canvas, found: Comparison, log: bool = True) -> None:
    palette, (heading, *rows) = canvas.palette, _table(found, canvas.width - 2)
    top = max(min(6, canvas.height // 2), canvas.height - len(rows) - 1)
    if measure(found.measure).higher_is_better:  # it may be 0 or less
        log = False
    lowest = LOWEST if log else -math.inf
    caption = f"{measure(found.measure).title}, {'log' if log else 'linear'} scale"
    if any(group.ranges for group in found.groups):
        caption += " · whiskers and brackets span the seeds"
    canvas.line(0, (caption, palette.dim))
    canvas.line(top, (heading, palette.dim), x=2)
    inks = cycle([palette.model, palette.warning, palette.truth, palette.other, palette.bad])
    curves = []
    for y, (group, glyph, ink) in enumerate(zip(found.groups, cycle(GLYPHS), inks, strict=False)):
        canvas.line(top + 1 + y, (f"{glyph} ", ink), rows[y])
        means = tuple((step, max(mean, lowest)) for step, mean in group.curve)
        whiskers = [(step, max(low, lowest), max(high, lowest)) for step, low, high in group.ranges]
        curves.append(Curve(means, ink, glyph, f" {_name(group)}", whiskers))
    last = max(group.steps for group in found.groups)
    plot(canvas.part(0, 1, height=top - 1), curves, (0, last), log=log)


def _table(found: Comparison, width: int) -> list[str]:
    """As many columns as fit, the most telling first."""
    groups = found.groups
    columns = {"": [_name(group) for group in groups], "seeds": [_seeds(group) for group in groups]}
    present = dict.fromkeys(name for group in groups for name in group.results)
    own = [name for name in MEASURES if name not in COMMON]
    for name in (found.measure, *own, "held_out", "exact", "rows_match", *SHARES, *present):
        if name in present and not name.endswith("_before"):
            columns[measure(name).title] = [_cell(name, group) for group in groups]
    scores = list(columns)[4:]
    if len({group.steps for group in groups}) > 1:
        columns["steps"] = [f"{group.steps:,}" if group.steps else "–" for group in groups]
    columns["parameters"] = [f"{g.parameters:,}" if g.parameters else "–" for g in groups]
    while True:
        lines = aligned([list(columns), *zip(*columns.values(), strict=True)], widest=width // 2)
        if len(columns) <= 3 or max(map(len, lines)) <= width:
            return lines
        del columns[scores.pop() if scores else list(columns)[-1]]


def _name(group: Group) -> str:
    return re.sub(r"(\w+)=", lambda setting: setting[1].replace("_", " ") + ": ", group.label)


def _seeds(group: Group) -> str:
    done = len(group.runs) - group.unfinished
    return f"{done}/{len(group.runs)}" if group.unfinished else str(done or "–")


def _cell(name: str, group: Group) -> str:
    text = _spread(name, group.results.get(name))
    if before := group.results.get(f"{name}_before"):
        return f"{figure(before.mean)} → {text}"
    return text


def _spread(name: str, spread: Spread | None) -> str:
    if spread is None:
        return "–"
    digits = 4 if spread.mean < 0.1 else 3
    mean, low, high = (f"{v:.0%}" if measure(name).is_share else figure(v, digits) for v in spread)
    return mean if low == high else f"{mean} ({low.removesuffix('%')}–{high.removesuffix('%')})"
