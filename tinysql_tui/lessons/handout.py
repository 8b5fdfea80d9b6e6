"""A lesson as one web page, which can be answered with no network."""

import base64
import hashlib
from collections.abc import Iterable
from html import escape
from pathlib import Path

from tinysql_tui.lessons.answers import LONGEST_ANSWER, LONGEST_NAME
from tinysql_tui.lessons.checking import Played
from tinysql_tui.lessons.code import code_of
from tinysql_tui.lessons.lesson import AT_SCALE, Lesson
from tinysql_tui.text.printable import printable

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="tinysql-tui">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<style>{style}</style>
"""
SAVING = f"""<section><h2>Hand it in</h2>
<p><label>Your name <input name="student" required maxlength="{LONGEST_NAME}"></label></p>
<p>Saving explains each answer that you gave, and those cannot then be changed.</p>
<button>Save my answers</button><p id="status" role="status"></p></section>
"""


def handout(lesson: Lesson, stops: Iterable[Played]) -> str:
    here = Path(__file__)
    style, script = (here.with_suffix(end).read_text("utf-8") for end in (".css", ".js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    ending = _tag("p", lesson.recap) + _tag(
        "p", lesson.at_scale and f"{AT_SCALE} {lesson.at_scale}"
    )
    command = " ".join(["tinysql-tui", *lesson.homework_command])
    return "".join(
        [
            HEAD.format(policy=policy, style=style) + _tag("title", lesson.title),
            f"<header>{_tag('h1', lesson.title)}{_tag('p', _capital(lesson.about))}</header>\n",
            f'<form data-lesson="{escape(lesson.key)}" data-stops="{len(lesson.stops)}"',
            ' autocomplete="off">\n',
            *map(_section, stops),
            SAVING + "</form>\n",
            ending and f"<section>{_tag('h2', 'What you saw')}{ending}</section>\n",
            _tag("footer", lesson.homework and f"{lesson.homework} In a terminal: {command}"),
            f"<script>{script}</script>\n",
        ]
    )


def figure_of(caption: str, svg: str) -> str:
    """Inside a page, a picture needs no namespace."""
    svg = svg.replace(' xmlns="http://www.w3.org/2000/svg"', ' role="img"', 1)
    return f"<figure>{_tag('figcaption', caption)}{svg}</figure>\n"


def _section(one: Played) -> str:
    stop = one.stop
    parts = [_tag("h2", f"{one.number}. {_capital(stop.title)}"), one.figure, _tag("p", one.text)]
    if stop.code:
        parts.append(_code(stop.code, stop.line))
    if stop.goal:  # it takes the app to meet one, so the page shows it met
        parts += [_tag("h3", "After a change"), one.figure_after, _tag("p", one.outcome)]
    if one.question:
        parts.append(_question(one))
    return f"<section>\n{''.join(parts)}</section>\n"


def _code(name: str, marked: str) -> str:
    code = code_of(name, marked)
    lines = (
        f"<mark>{escape(line)}</mark>" if marked and marked in line else escape(line)
        for line in code.lines
    )
    body = "\n".join(lines)
    return f"<figure>{_tag('figcaption', code.title)}<pre>{body}</pre></figure>\n"


def _question(one: Played) -> str:
    box = f'<input name="{one.number}" maxlength="{LONGEST_ANSWER}" aria-label="Your answer">'
    choices = "".join(
        f'<label><input type="radio" name="{one.number}" value="{escape(choice)}">'
        f" {escape(printable(choice))}</label>\n"
        for choice in one.choices
    )
    right = f"The answer is “{one.accept[0]}”." if one.accept else ""
    why = _tag("p", f"{right} {one.answer}", ' class="why" hidden')
    legend = _tag("legend", one.question)
    return f'<fieldset data-stop="{one.number}">{legend}{choices or box}{why}</fieldset>\n'


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _tag(name: str, text: str, attributes: str = "") -> str:
    return (
        f"<{name}{attributes}>{escape(printable(text.strip()))}</{name}>\n" if text.strip() else ""
    )
