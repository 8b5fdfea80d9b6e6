"""How each dialect of SQL writes its comments, values and names: all that splitting a file needs.

A tokenizer library cannot serve here. MySQL's DELIMITER and Postgres's COPY change how the rest of
a file is cut.
"""

import re
from functools import cache

DIALECTS = ("sqlite", "mysql", "postgres")
AUTO = "auto"

# As in SQLite, all beyond ASCII can be part of a name, apart from spaces and curly quotes.
_FOREIGN = r"[^\x00-\x7f\s\ufeff\u200b‘’“”]"
WORD = rf"(?!\d)(?:\w|{_FOREIGN})(?:[\w$]++|{_FOREIGN})*+"

_PLAIN_VALUE = r"'(?:[^']|'')*+'"
_ESCAPED_VALUE = r"'(?:[^'\\]|''|\\.)*+'"
_DOUBLE_QUOTED, _BACKTICKED = r'"(?:[^"]|"")*+"', r"`(?:[^`]|``)*+`"
_NEVER = "(?!)"
# As in dbt: a comment, a macro's definition, or the branches of an `if` after its first.
_JINJA_ASIDE = (
    r"\{#.*?#\}|\{%-?\s*macro\s.{0,50000}?endmacro\s*-?%\}"
    r"|\{%-?\s*el(?:se|if)\b.{0,20000}?(?=\{%-?\s*end(?:if|for))"
)

# A kind of lexeme, and its pattern. They are tried in this order.
_SQLITE = {
    "space": r"[\s\ufeff\u200b]+",
    "comment": rf"--[^\n]*|/\*.*?\*/|{_JINJA_ASIDE}",
    "nesting": _NEVER,
    "template": r"\{\{.{0,2000}?\}\}|\{%.{0,2000}?%\}",
    "value": rf"[xXnNbB]?{_PLAIN_VALUE}",
    "escaped": rf"[eE]{_ESCAPED_VALUE}",
    "dollars": r"\$(?P<tag>(?:[A-Za-z_]\w*)?)\$.*?\$(?P=tag)\$",
    "curly": r"‘[^‘’\n]*’|“[^“”\n]*”",
    "quoted": rf"{_DOUBLE_QUOTED}|{_BACKTICKED}|\[[^\]\n]{{1,200}}\]",
    "unclosed": r"""['"`]|/\*|\{#|\$(?:[A-Za-z_]\w*)?\$""",
    "number": r"0[xX][0-9a-fA-F]+|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?+(?!\w)",
    "word": rf"[:@$]?{WORD}|[$?]?\d\w*",
    "symbol": r"<s>|->>|->|<=|>=|<>|!=|==|\|\||<<|>>|::|\*/(?!\*)|.",
}
DIFFERENCES = {
    "sqlite": {},
    "mysql": {
        "comment": rf"(?:--(?!\S)|#(?!>>?\s*'))[^\n]*|/\*.*?\*/|{_JINJA_ASIDE}",
        "value": _NEVER,
        "escaped": rf'(?:[xXnNbB]?{_ESCAPED_VALUE}|"(?:[^"\\]|""|\\.)*+")',
        "quoted": _BACKTICKED,
    },
    "postgres": {
        "comment": rf"--[^\n]*|{_JINJA_ASIDE}",
        "nesting": r"/\*",
        "quoted": _DOUBLE_QUOTED,
    },
}


@cache
def pattern(dialect: str) -> re.Pattern[str]:
    """Matches one lexeme, in a group named for its kind."""
    kinds = _SQLITE | DIFFERENCES[dialect]
    return re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in kinds.items()), re.DOTALL)
