"""An instruct model's chat template. It is a stranger's program, so it runs in a sandbox.

Jinja's sandbox keeps it from Python's objects, and a process of its own bounds its time and memory.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from core.data.tokenizers import Turn
from core.errors import TinySQLError

SECONDS, BYTES, LONGEST = 5, 1_000_000_000, 20_000
CHATS_A_SECOND = 500


class ChatPrompt(str):
    """What a template wrote. It is a whole prompt, so no start token is put in front of it."""

    def __add__(self, more: str) -> "ChatPrompt":
        return ChatPrompt(super().__add__(more))


class ChatTemplate(NamedTuple):
    source: str
    tokens: dict[str, str]  # such as eos_token

    def render(self, message: str) -> ChatPrompt:
        """The prompt that asks the model to answer `message`."""
        return ChatPrompt(self.render_all([[Turn("user", message)]])[0])

    def render_all(self, chats: Sequence[Sequence[Turn]]) -> list[str]:
        messages = [[{"role": role, "content": text} for role, text in chat] for chat in chats]
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-X", "utf8", "-m", __name__],
                input=json.dumps([self.source, self.tokens, messages]).encode(),
                capture_output=True,
                timeout=SECONDS + len(chats) // CHATS_A_SECOND,
            )
        except subprocess.TimeoutExpired:
            raise TinySQLError(f"this model's chat template ran for over {SECONDS} s") from None
        if done.returncode:
            why = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
            raise TinySQLError(f"this model's chat template failed: {why}")
        return list(json.loads(done.stdout))


def fill_in(source: str, names: dict[str, Any]) -> str:
    return str(
        _compiled(source).render(names, add_generation_prompt=True, tools=None, documents=None)
    )


@cache
def _compiled(source: str) -> Any:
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
    return sandbox.from_string(source)


def _to_json(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    """Jinja's own sorts the keys, and escapes the text for HTML."""
    layout = {name: options[name] for name in ("separators", "sort_keys") if name in options}
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **layout)


def _render() -> None:
    with suppress(ImportError, ValueError, OSError):  # not every system has the limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    source, tokens, chats = json.load(sys.stdin)
    texts = [fill_in(source, tokens | {"messages": messages}) for messages in chats]
    if any(len(text) > LONGEST + len(str(chat)) for text, chat in zip(texts, chats, strict=True)):
        sys.exit(f"it wrote more than {LONGEST:,} characters")
    json.dump([text.encode(errors="replace").decode() for text in texts], sys.stdout)


if __name__ == "__main__":
    _render()
