"""A comparison of runs: its curves on one plot, above its table. The command line prints it too."""

import math
import re
from itertools import cycle
from os.path import commonprefix

from core.runs.comparison import Comparison, Group, Spread
from core.stages import MEASURES, measure
from core.stages.words import COMMON, SHARES
from tinysql_tui.drawing.canvas import Canvas, width_of
from tinysql_tui.drawing.plot import AXIS_WIDTH, Curve, plot
from tinysql_tui.text.wording import aligned, figure, fit, in_prose

GLYPHS = "●▲■◆○△□◇"
LOWEST = 1e-5  # a log scale has no zero


def verdict(found: Comparison) -> str:
    """Which is best, and whether chance alone could have put it there."""
    if len(found.groups) == len(found.groups[0].runs) == 1:
        return "There is only one run here, so nothing to compare it with yet."
    if len(found.groups) == 1:
        return "These runs differ only in their seeds, so what differs between them is luck."
    if "tokens" in found.differing:
        return "These runs have different tokens, so a lower loss need not be a better model."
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
    best, *others = _ranked(ended, found.measure)
    if _is_tie(ended, found.measure):
        text = f"{_quoted(best)} and {_quoted(others[0])} tie on {measure(found.measure).title}."
    else:
        how = _against_luck(best, others, found.measure)
        among = "Of those that finished, " if len(ended) < len(found.groups) else ""
        text = f"{among}{_quoted(best)} {measure(found.measure).winner}, {how}."
    if name := _check(found):
        text += f" {_quoted(_ranked(found.groups, name)[0])} {measure(name).winner}."
    return text


def _against_luck(best: Group, others: list[Group], name: str) -> str:
    if min(len(group.runs) - group.unfinished for group in (best, others[0])) < 2:
        return "but one seed cannot rule out luck"
    ours = best.results[name]
    for theirs in (group.results[name] for group in others):
        overlap = ours.low <= theirs.high and theirs.low <= ours.high
        spread = max(ours.high - ours.low, theirs.high - theirs.low)
        if overlap or abs(theirs.mean - ours.mean) <= spread:
            return "but by no more than seeds differ"
    return "by more than seeds differ"


def _ranked(groups: list[Group], name: str) -> list[Group]:
    scored, higher = [g for g in groups if name in g.results], measure(name).higher_is_better
    return sorted(scored, key=lambda group: group.results[name].mean, reverse=higher)


def _is_tie(groups: list[Group], name: str) -> bool:
    """Whether the table shows no one of them ahead."""
    leaders = _ranked(groups, name)[:2]
    return len({_spread(name, group.results[name]).split()[0] for group in leaders}) < 2


def _check(found: Comparison) -> str | None:
    """What could make the best run look bad: its stage's other measures first."""
    told = found.measure, "kl", "val_loss", "bits_per_byte"
    names = [name for name, one in MEASURES.items() if one.winner and name not in told]
    names = [name for name in names if _is_shown(name, found)]
    return next((name for name in reversed(names) if not _is_tie(found.groups, name)), None)


def _is_shown(name: str, found: Comparison) -> bool:
    """The held-out pairs matter only to someone who is trying a copy head."""
    return name != "held_out" or "copy_head" in found.differing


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
    curves, names = [], _labels(found.groups, (canvas.width - AXIS_WIDTH) // 3 - 1)
    for y, (group, glyph, ink) in enumerate(zip(found.groups, cycle(GLYPHS), inks, strict=False)):
        canvas.line(top + 1 + y, (f"{glyph} ", ink), rows[y])
        means = tuple((step, max(mean, lowest)) for step, mean in group.curve)
        whiskers = [(step, max(low, lowest), max(high, lowest)) for step, low, high in group.ranges]
        curves.append(Curve(means, ink, glyph, f" {names[y]}", whiskers))
    last = max(group.steps for group in found.groups)
    plot(canvas.part(0, 1, height=top - 1), curves, (0, last), log=log)


def _table(found: Comparison, width: int) -> list[str]:
    """As many columns as fit, the most telling first."""
    groups = found.groups
    check, names = _check(found), _labels(groups, width // 2)
    heading = "" if names[0] == _name(groups[0]) else ", ".join(found.differing).replace("_", " ")
    columns = {heading: names, "seeds": [_seeds(group) for group in groups]}
    present = dict.fromkeys(name for group in groups for name in group.results)
    own = [name for name in MEASURES if name not in COMMON]
    for name in (found.measure, check, *own, "held_out", "exact", "rows_match", *SHARES, *present):
        if name and name in present and _is_shown(name, found) and not name.endswith("_before"):
            columns[measure(name).title] = [_cell(name, group) for group in groups]
    scores = list(columns)[4:]
    if len({group.steps for group in groups}) > 1:
        columns["steps"] = [f"{group.steps:,}" if group.steps else "–" for group in groups]
    columns["parameters"] = [f"{g.parameters:,}" if g.parameters else "–" for g in groups]
    while True:
        lines = aligned([list(columns), *zip(*columns.values(), strict=True)], widest=width // 2)
        if len(columns) <= 3 + bool(check) or max(map(len, lines)) <= width:
            return lines
        del columns[scores.pop() if scores else list(columns)[-1]]


def _name(group: Group) -> str:
    return re.sub(r"(\w+)=", lambda setting: setting[1].replace("_", " ") + ": ", group.label)


def _quoted(group: Group) -> str:
    return in_prose(_name(group))


def _labels(groups: list[Group], width: int) -> list[str]:
    """Whole if they fit. If not, their values from where those differ, and never two alike."""
    if all(width_of(_name(group)) <= width for group in groups):
        return [_name(group) for group in groups]
    values = [re.sub(r"\w+=", "", group.label) for group in groups]
    same = commonprefix(values) if len(groups) > 1 else ""  # noqa: RUF071 (they are not paths)
    if same and max(map(width_of, values)) > width:
        values = ["…" + value.removeprefix(same) for value in values]
    if len({fit(value, width) for value in values}) < len(values):
        values = [f"{number}. {value}" for number, value in enumerate(values, 1)]
    return [fit(value, width).rstrip() for value in values]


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
