"""Numbers and names as both the screen and the command line spell them."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len, set_cell_size

from core.model.config import ModelConfig
from core.model.parts import Part
from core.stages.words import SHARES
from core.tasks.sql.checks import TITLES
from core.tasks.sql.database import Result
from tinysql_tui.text.printable import printable

if TYPE_CHECKING:
    from core.language_model import LanguageModel

MODE_NAMES = {"zero": "switched off", "mean": "held at its average", "even": "looking evenly"}
SHORT_HABITS = {
    "finds the SELECT column": "finds column",
    "finds the table": "finds table",
    "previous token": "prev. token",
}
WIDEST_COLUMN = 32


def fit(text: str, width: int) -> str:
    """Exactly `width` cells: padded, or cut short with …"""
    text = printable(text)
    if cell_len(text) > width > 1:
        return set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, max(width, 0))


def in_prose(label: str) -> str:
    """In quotation marks, or a token such as `to` or `,` would read as part of the sentence."""
    return f"“{label}”"


def aligned(rows: Sequence[Sequence[str]], widest: int = WIDEST_COLUMN) -> list[str]:
    """A table, as lines."""
    columns = zip(*rows, strict=True)
    widths = [min(widest, max(cell_len(printable(cell)) for cell in c)) for c in columns]
    return ["  ".join(map(fit, row, widths)).rstrip() for row in rows]


def row_count(result: Result) -> str:
    if result.timed_out:
        return str(result.stopped)
    count = f"{len(result.rows)} row{'s' * (len(result.rows) != 1)}"
    return f"{count}, {result.stopped}" if result.stopped else count


def probability(p: float) -> str:
    """Five characters."""
    return (
        f"{p:.3f}"
        if p == 0 or p >= 0.0005
        else f"{max(p, 1e-99):.0e}".replace("e-0", "e-").rjust(5)
    )


def weight(share: float) -> str:
    """Three characters."""
    return "1.0" if share >= 0.995 else f"{share:.2f}"[1:]


def percent(share: Sequence[int]) -> str:
    """Of (passed, total). It is never rounded up to 100%."""
    passed, total = share
    if not total:
        return "–"
    return "100%" if passed == total else f"{min(passed / total, 0.999):.1%}"


def telling(scores: Sequence[Mapping[str, Any]]) -> list[str]:
    """The shares worth showing. Where a grammar has a check, being novel says little."""
    names = [n for n in SHARES if any(score.get(n, (0, 0))[1] for score in scores)]
    checked = "kl" in scores[-1] or any(name in names for name in (*TITLES, "in_grammar"))
    if checked and "in_grammar" not in names and "exact" not in names:  # before any has applied
        names = [name for name in SHARES if name in (*names, *TITLES)]
    return [name for name in names if not (checked and name == "novel")]


def counted(share: Sequence[int]) -> str:
    return f"{percent(share)} ({share[0]:,}/{share[1]:,})" if share[1] else "–"


def figure(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "–"
    return f"{value:.{digits}f}" if abs(value) < 1e5 else f"{value:.2g}"


def measured(value: float | Sequence[int], digits: int = 3) -> str:
    """A number, or a share."""
    return counted(value) if isinstance(value, Sequence) else figure(value, digits)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def head_name(config: ModelConfig, layer: int, head: int | None) -> str:
    return f"L{layer} mean" if head is None else Part(layer, head).name(config)


def layer_names(config: ModelConfig) -> list[str]:
    """The places where the residual stream can be read."""
    return ["embedding", *(f"after L{layer}" for layer in range(config.layers))]


def describe(name: str, lm: "LanguageModel") -> str:
    step = "" if lm.step is None else f" at step {lm.step:,}"
    off = "".join(f", {k.part.name(lm.config)} {MODE_NAMES[k.mode]}" for k in lm.knockouts)
    return f"{name}{step}{off}\n{shape(lm.config)} · {len(lm.vocabulary):,} tokens"


def shape(config: ModelConfig) -> str:
    if hasattr(config, "has_attention"):  # of somebody else's model, no more is known
        heads = f" · {config.layers} layers × {config.heads} heads" * config.has_attention
        return (
            f"{config.parameters:,} parameters{heads} · it is given up to {config.context} tokens"
        )
    pieces = {
        "copy head": config.copy_head,
        f"{config.positions} positions": config.positions != "learned",
        f"{config.norm} norm": config.norm != "layer",
        f"{config.mlp} MLP": config.mlp != "plain",
        "no residual": not config.residual,
        "parallel blocks": config.parallel,
        f"{config.key_heads} shared keys and values": config.shared_heads > 1,
    }
    extra = "".join(f" · {name.replace('none', 'no')}" for name, has in pieces.items() if has)
    return (
        f"{config.parameters:,} parameters · {config.layers} layers × {config.heads} heads"
        f" · width {config.width} · context {config.context}{extra}"
    )


def signed(value: float) -> str:
    """With its sign, in about seven characters."""
    if math.isinf(value):
        return "-∞"
    if value == 0 or (value.is_integer() and abs(value) > 1):
        return f"{value + 0:,.0f}"
    return (
        f"{value:+.3f}"
        if 0.0005 <= abs(value) < 1000
        else f"{value:+.0e}"
        if abs(value) < 1
        else f"{value:+.0f}"
    )


def shapes(inputs: Sequence[Sequence[int]], output: Sequence[int]) -> str:
    spelled = ["×".join(map(str, shape)) for shape in (*inputs, output)]
    return f"{', '.join(spelled[:-1]) or 'text'} → {spelled[-1]}"


def amount(count: float) -> str:
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if count >= 0.9995 * size:
            return f"{count / size:.3g} {word}"
    return f"{count:,.0f}"


def in_bytes(count: float) -> str:
    for size, unit in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if count >= 0.9995 * size:
            return f"{count / size:.3g} {unit}"
    return f"{count:.0f} bytes"


def shown_path(name: str) -> str:
    """A whole path may name its user, so what is handed round has only the end of one."""
    return Path(name).name if Path(name).is_absolute() else name
