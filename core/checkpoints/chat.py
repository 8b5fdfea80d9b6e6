"""An instruct model's chat template. It is a stranger's program, so it runs in a sandbox.

Jinja's sandbox keeps it from Python's objects, and a process of its own bounds its time and memory.
"""

import json
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from core.errors import TinySQLError

SECONDS, BYTES, LONGEST = 5, 1_000_000_000, 20_000


class ChatPrompt(str):
    """What a template wrote. It is a whole prompt, so no start token is put in front of it."""

    def __add__(self, more: str) -> "ChatPrompt":
        return ChatPrompt(super().__add__(more))


class ChatTemplate(NamedTuple):
    source: str
    tokens: dict[str, str]  # such as eos_token

    def render(self, message: str) -> ChatPrompt:
        """The prompt that asks the model to answer `message`."""
        names = self.tokens | {"messages": [{"role": "user", "content": message}]}
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-X", "utf8", "-m", __name__],
                input=json.dumps([self.source, names]).encode(),
                capture_output=True,
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise TinySQLError(f"this model's chat template ran for over {SECONDS} s") from None
        if done.returncode:
            why = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
            raise TinySQLError(f"this model's chat template failed: {why}")
        return ChatPrompt(done.stdout.decode())


def fill_in(source: str, names: dict[str, Any]) -> str:
    """With all that `transformers` offers a template, since that is what they are written for."""
    from jinja2 import nodes
    from jinja2.ext import Extension, loopcontrols
    from jinja2.parser import Parser
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Generation(Extension):
        """`{% generation %}` marks the assistant's words for training, and changes no text."""

        tags = {"generation"}

        def parse(self, parser: Parser) -> nodes.Node:
            next(parser.stream)
            return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols]
    )
    sandbox.filters["tojson"] = _to_json
    sandbox.globals |= {
        "raise_exception": sys.exit,
        "strftime_now": lambda format: datetime.now().strftime(format),
    }
    template = sandbox.from_string(source)
    return template.render(names, add_generation_prompt=True, tools=None, documents=None)


def _to_json(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    """Jinja's own sorts the keys, and escapes the text for HTML."""
    layout = {name: options[name] for name in ("separators", "sort_keys") if name in options}
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **layout)


def _render() -> None:
    with suppress(ImportError, ValueError, OSError):  # not every system has the limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    text = fill_in(*json.load(sys.stdin))
    if len(text) > LONGEST:
        sys.exit(f"it wrote more than {LONGEST:,} characters")
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    _render()
