"""Bars and sparklines."""

from collections.abc import Sequence

from tinysql_tui.drawing.canvas import Canvas

_ACROSS, _UP = " ▏▎▍▌▋▊▉█", " ▁▂▃▄▅▆▇█"


def bar(fraction: float, width: int) -> str:
    """As long as it needs to be, to an eighth of a cell."""
    whole, eighths = divmod(round(_clamp(fraction) * max(width, 0) * 8), 8)
    return "█" * whole + _ACROSS[eighths].strip()


def column(fraction: float, height: int) -> str:
    """An upright bar from the top row down. Even zero leaves a sliver."""
    whole, eighths = divmod(max(1, round(_clamp(fraction) * height * 8)), 8)
    return (_UP[eighths].strip() + "█" * whole).rjust(height) if height > 0 else ""


def column_rows(fractions: Sequence[float], height: int) -> list[str]:
    """Upright bars side by side, as rows from the top down."""
    eighths = [round(fraction * height * 8) for fraction in fractions]
    bars = {level: column(level / height / 8, height) for level in set(eighths)}
    return list(map("".join, zip(*map(bars.__getitem__, eighths), strict=True)))


def sparkline(fractions: Sequence[float | None], width: int) -> str:
    """The whole series, stretched or thinned to at most `width`."""
    if not fractions or width < 1:
        return ""
    if len(fractions) > width:
        step = (len(fractions) - 1) / max(1, width - 1)
        fractions = [fractions[round(index * step)] for index in range(width)]
    return "".join(" " if value is None else column(value, 1)[0] for value in fractions)


def progress_bar(canvas: Canvas, x: int, y: int, width: int, fraction: float) -> int:
    done = round(_clamp(fraction) * width)
    x = canvas.put(x, y, "━" * done, canvas.palette.model)
    return canvas.put(x, y, "─" * (width - done), canvas.palette.faint)


def bar_range(values: Sequence[float], least: float = 1) -> tuple[float, float]:
    """For `signed_bar`. It spans at least `least`, so that nothing slight looks large."""
    low = min([0, *values])
    return low, max([low + least, *values])


def signed_bar(canvas: Canvas, y: int, value: float, low: float, high: float) -> None:
    """Across the canvas, from a zero line placed so that `low` and `high` both fit."""
    low, high = min(low, 0), max(high, 0)
    scale = (canvas.width - 1) / ((high - low) or 1)
    zero = round(-low * scale)
    canvas.put(zero, y, "│", canvas.palette.faint)
    if value >= 0:
        canvas.put(
            zero + 1,
            y,
            bar(value * scale / max(canvas.width, 1), canvas.width),
            canvas.palette.model,
        )
    else:
        whole, half = divmod(round(-value * scale * 2), 2)
        canvas.put(zero - whole - half, y, "▐" * half + "█" * whole, canvas.palette.warning)


def _clamp(fraction: float) -> float:
    return min(1.0, max(0.0, fraction))
