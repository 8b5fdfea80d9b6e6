"""A lesson as one web page, which needs no network and no script."""

from collections.abc import Iterable
from html import escape

from tinysql_tui.lessons.checking import Played
from tinysql_tui.lessons.lesson import AT_SCALE, Lesson, read_lesson
from tinysql_tui.text.printable import printable

HEAD = """<!doctype html>
<html lang="en">
<meta name="generator" content="tinysql-tui">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 17px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 42rem;
  margin: 0 auto; padding: 1rem; overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
header p, footer { color: #566170 }
figure { margin: 0; border: 1px solid #a9b1bc; border-radius: 6px; background: #fcfcfa }
figcaption { padding: .4rem .6rem; font-size: .9rem; font-weight: 600 }
svg { display: block; width: 100% }
.question { font-weight: 600 } .lines { display: none }
details { border-left: 3px solid #00795a; padding-left: .7rem } summary { color: #00795a }
@media print {
  body { font-size: 10.5pt; max-width: none; padding: 0 }
  section { break-inside: avoid } figure { max-width: 10.5cm }
  figcaption { font-size: 8pt } p, ol { margin: .4rem 0 }
  h2 { margin-top: 1rem } details:not([open]) { display: none }
  .lines { display: block; height: 2rem; border-bottom: 1px solid #a9b1bc }
}
</style>
"""


def handout(lesson: Lesson, stops: Iterable[Played]) -> str:
    sections = [_section(number, one) for number, one in enumerate(stops, 1)]
    ending = _tag("p", lesson.recap) + _tag(
        "p", lesson.at_scale and f"{AT_SCALE} {lesson.at_scale}"
    )
    following = lesson.next and f"The next lesson is “{read_lesson(lesson.next).title}”."
    return "".join(
        [
            HEAD + _tag("title", lesson.title),
            f"<header>{_tag('h1', lesson.title)}{_tag('p', _capital(lesson.about))}</header>\n",
            *sections,
            ending and f"<section>{_tag('h2', 'What you saw')}{ending}</section>\n",
            _tag("footer", f"{following} The keys that are named here work in tinysql-tui."),
        ]
    )


def figure_of(caption: str, svg: str) -> str:
    """Inside a page, a picture needs no namespace."""
    svg = svg.replace(' xmlns="http://www.w3.org/2000/svg"', ' role="img"', 1)
    return f"<figure>{_tag('figcaption', caption)}{svg}</figure>\n"


def _section(number: int, one: Played) -> str:
    parts = [_tag("h2", f"{number}. {_capital(one.stop.title)}"), one.figure, _tag("p", one.text)]
    if one.question:
        parts.append(_tag("p", one.question, ' class="question"'))
        choices = "".join(_tag("li", choice) for choice in one.choices)
        parts.append(f"<ol>{choices}</ol>" if choices else '<div class="lines"></div>')
        parts.append(_folded("Answer", one.answer))
    if one.solution:
        parts.append(_folded("One way to do it", one.solution))
    return f"<section>\n{''.join(parts)}</section>\n"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _folded(summary: str, text: str) -> str:
    return f"<details>{_tag('summary', summary)}{_tag('p', text)}</details>\n"


def _tag(name: str, text: str, attributes: str = "") -> str:
    """All text reaches the page through this."""
    return (
        f"<{name}{attributes}>{escape(printable(text.strip()))}</{name}>\n" if text.strip() else ""
    )
