"""Colours. Every value that a colour shows is also carried by a glyph or a number."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from rich.style import Style


class Ink(NamedTuple):
    """`None` is the page's own colour."""

    color: str | None = None
    background: str | None = None
    bold: bool = False
    reverse: bool = False

    @property
    def strong(self) -> "Ink":
        return self._replace(bold=True)

    @property
    def marked(self) -> "Ink":
        return self._replace(bold=True, reverse=True)


PLAIN = Ink()


@dataclass(frozen=True, eq=False)
class Palette:
    page: Ink = PLAIN
    dim: Ink = PLAIN
    faint: Ink = PLAIN
    model: Ink = PLAIN  # what the model says
    truth: Ink = PLAIN
    other: Ink = PLAIN  # a second model, to compare with
    warning: Ink = PLAIN
    bad: Ink = PLAIN
    ramp: tuple[Ink, ...] = (PLAIN, PLAIN, PLAIN.strong, PLAIN.marked, PLAIN.marked)
    braille: bool = True  # or else plots are drawn in blocks, which more fonts have
    key_hints: bool = True

    @property
    def smooth(self) -> bool:
        """Whether the ramp has enough steps to draw a picture with."""
        return len(self.ramp) > 8

    def heat(self, value: float) -> Ink:
        """For 0 to 1. The square root spends more of the ramp on small values."""
        return self.ramp[round(math.sqrt(min(1.0, max(0.0, value))) * (len(self.ramp) - 1))]

    def surprise(self, nats: float) -> Ink:
        if nats < math.log(16):
            return PLAIN if nats < math.log(2) else self.model
        return self.warning if nats < math.log(256) else self.bad.strong


def _ramp(stops: list[str], text: str, inverse: str, flip_at: float) -> tuple[Ink, ...]:
    """Lightness changes steadily along it, so it reads the same to colour-blind eyes."""
    colours, inks = [bytes.fromhex(stop) for stop in stops], []
    for step in range(16):
        place = step / 15 * (len(stops) - 1)
        low = min(int(place), len(stops) - 2)
        pairs = zip(colours[low], colours[low + 1], strict=True)
        mixed = bytes(round(a + (b - a) * (place - low)) for a, b in pairs)
        inks.append(Ink(inverse if step / 15 >= flip_at else text, f"#{mixed.hex()}"))
    return tuple(inks)


def _indexed(low: list[int], high: list[int], text: int, inverse: int) -> tuple[Ink, ...]:
    return tuple(Ink(f"color({inverse if n in high else text})", f"color({n})") for n in low + high)


def _palette(page: Ink, colours: str, ramp: tuple[Ink, ...]) -> Palette:
    dim, faint, model, truth, other, warning, bad = map(Ink, colours.split())
    return Palette(page, dim, faint, model, truth, other, warning, bad, ramp)


DARK = _palette(
    Ink("#dde3ea", "#12151b"),
    "#8f9bab #4a5463 #5cb8ff #5fd7a7 #c9a0ff #ffc857 #ff7b72",
    _ramp(["1b2029", "1f3f6e", "2f7fb8", "7cc7e0", "f2f6c8"], "#dde3ea", "#10141a", 0.58),
)
LIGHT = _palette(
    Ink("#1c2430", "#fcfcfa"),
    "#566170 #a9b1bc #0b62c4 #00795a #7b3fc4 #9a5b00 #c4221a",
    _ramp(["eff2f5", "c3dcf2", "79b0e0", "2a6db8", "0b2a66"], "#1c2430", "#ffffff", 0.65),
)
# Rounded to the 256 colours, those ramps wander in hue and lightness.
DARK_256 = replace(
    DARK, ramp=_indexed([234, 17, 18, 19, 25, 26], [39, 75, 117, 153, 195, 230], 231, 16)
)
LIGHT_256 = replace(
    LIGHT, ramp=_indexed([255, 195, 153, 117, 111, 75], [26, 25, 19, 18, 17], 16, 231)
)
DARK_16 = _palette(
    Ink("bright_white", "black"),
    "white bright_black bright_cyan bright_green bright_magenta bright_yellow bright_red",
    (PLAIN, PLAIN, Ink("bright_white", "blue"), Ink("black", "cyan"), Ink("black", "bright_white")),
)
LIGHT_16 = _palette(
    Ink("black", "bright_white"),
    "bright_black white blue green magenta yellow red",
    (PLAIN, PLAIN, Ink("black", "bright_cyan"), Ink("black", "cyan"), Ink("bright_white", "blue")),
)
NO_COLOR = Palette()


def palette_for(dark: bool, color_system: str | None, no_color: bool) -> Palette:
    if no_color or color_system is None:
        return NO_COLOR
    if color_system in ("standard", "windows"):
        return DARK_16 if dark else LIGHT_16
    if color_system == "256":
        return DARK_256 if dark else LIGHT_256
    return DARK if dark else LIGHT


@cache
def plainer(palette: Palette, braille: bool, key_hints: bool = True) -> Palette:
    return replace(palette, braille=braille, key_hints=key_hints)


@cache
def style_of(ink: Ink, page: Ink) -> Style:
    return Style(
        color=ink.color or page.color,
        bgcolor=ink.background or page.background,
        bold=ink.bold or None,
        reverse=ink.reverse or None,
    )
