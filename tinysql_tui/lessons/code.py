"""The lines of the plain GPT that a lesson shows."""

import ast
import textwrap
from functools import cache
from pathlib import Path

from core.errors import TinySQLError, did_you_mean
from tinysql_tui.state.view_state import Code

WORKSHOP = Path(__file__).parents[1] / "workshop"


@cache
def code_of(name: str, marked: str = "") -> Code:
    """Its docstring is left out, since the lesson says that."""
    source = "".join((WORKSHOP / file).read_text("utf-8") for file in ("gpt.py", "extras.py"))
    functions = {n.name: n for n in ast.parse(source).body if isinstance(n, ast.FunctionDef)}
    if not (function := functions.get(name)):
        raise TinySQLError(f"the plain GPT has no function {name}.{did_you_mean(name, functions)}")
    first = function.body[bool(ast.get_docstring(function))].lineno - 1
    body = textwrap.dedent("\n".join(source.splitlines()[first : function.end_lineno]))
    if marked not in body:
        raise TinySQLError(f"{name} has no line with {marked!r}")
    arguments = ", ".join(argument.arg for argument in function.args.args)
    return Code(f"gpt.py: {name}({arguments})", body.splitlines(), marked)
