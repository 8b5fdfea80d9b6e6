"""Conversations, as OpenAI's `messages` and ShareGPT's `conversations` hold them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

ASKERS, ANSWERERS = ("user", "human", "prompter"), ("assistant", "gpt", "chatgpt", "model", "bot")
# A record has one whole conversation or, as in TRL, a prompt and its completion.
CHAT_FIELDS = ("messages", "conversations", "conversation", "prompt", "completion")


class Turn(NamedTuple):
    role: str
    text: str | None  # None if it is not all text, as a picture or a call to a tool is not


def is_chat(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and ("role" in first or {"from", "value"} <= first.keys())


def holds_chat(record: dict[str, Any]) -> list[str]:
    """The fields that hold its turns."""
    names = [name for name in CHAT_FIELDS if is_chat(record.get(name))]
    return names if names == ["prompt", "completion"] else names[:1]


def turns_of(record: dict[str, Any]) -> Iterator[Turn]:
    if isinstance(record.get("system"), str):
        yield Turn("system", record["system"])
    for name in holds_chat(record):
        for turn in record[name]:
            if not isinstance(turn, dict):
                yield Turn("", None)
                continue
            role = str(turn.get("role") or turn.get("from")).casefold()
            yield Turn(role, _text(turn.get("content", turn.get("value"))))


def _text(content: Any) -> str | None:
    if not isinstance(content, list):
        return content if isinstance(content, str) else None
    parts: list[Any] = [part.get("text") if isinstance(part, dict) else part for part in content]
    return "".join(parts) if all(isinstance(part, str) for part in parts) else None


def usual_role(role: str) -> str:
    """As chat templates name it."""
    if role in ASKERS:
        return "user"
    return "assistant" if role in ANSWERERS else role
