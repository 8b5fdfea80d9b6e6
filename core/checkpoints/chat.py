"""An instruct model's chat template. It is a stranger's program, so it runs in a sandbox.

Jinja's sandbox keeps it from Python's objects, and a process of its own bounds its time and memory.
"""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from subprocess import PIPE, Popen, TimeoutExpired
from types import SimpleNamespace
from typing import Any, NamedTuple

from core.checkpoints.tokenizer_files import import_extra
from core.data.tokenizers import Turn
from core.errors import TinySQLError

SECONDS, BYTES, LONGEST = 5, 1_000_000_000, 20_000
CHATS_A_SECOND = 500
# Always the date, so that a prompt is the same on any day. It is the default in Llama 3's template.
TODAY = datetime(2024, 7, 26)


class ChatPrompt(str):
    """What a template wrote. It is a whole prompt, so no start token is put in front of it."""

    def __add__(self, more: str) -> "ChatPrompt":
        return ChatPrompt(super().__add__(more))


class ChatTemplate(NamedTuple):
    source: str
    variables: dict[str, Any]  # such as eos_token

    def render(self, message: str) -> ChatPrompt:
        """The prompt that asks the model to answer `message`."""
        return ChatPrompt(self.render_all([[Turn("user", message)]])[0])

    def render_all(self, chats: Sequence[Sequence[Turn]]) -> list[str]:
        messages = [[{"role": role, "content": text} for role, text in chat] for chat in chats]
        request = json.dumps([self.source, self.variables, messages]).encode()
        command = [sys.executable, "-P", "-X", "utf8", "-m", __name__]
        with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as child:
            try:
                assert child.stdout
                child.stdout.readline()  # the time that its imports take is not the template's
                texts, errors = child.communicate(request, SECONDS + len(chats) // CHATS_A_SECOND)
            except TimeoutExpired:
                raise TinySQLError(f"this model's chat template ran for over {SECONDS} s") from None
            finally:
                child.kill()
        if child.returncode:
            why = errors.decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise TinySQLError(f"this model's chat template failed: {why}")
        return list(json.loads(texts))


def _render() -> None:
    import psutil

    # A tokenizer with no vocabulary can fill in a template, and does without the import of torch.
    tokenizer = import_extra("transformers").PreTrainedTokenizerBase()
    templates = import_extra("transformers.utils.chat_template_utils")
    templates.datetime = SimpleNamespace(now=lambda: TODAY)  # it takes no function as a variable
    with suppress(ImportError, ValueError, OSError):  # not every system has the limit
        import resource

        limit = psutil.Process().memory_info().vms + BYTES
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    print(flush=True)
    source, variables, chats = json.load(sys.stdin)
    texts = tokenizer.apply_chat_template(
        chats, chat_template=source, add_generation_prompt=True, tokenize=False, **variables
    )
    if any(len(text) > LONGEST + len(str(chat)) for text, chat in zip(texts, chats, strict=True)):
        sys.exit(f"it wrote more than {LONGEST:,} characters")
    json.dump([text.encode(errors="replace").decode() for text in texts], sys.stdout)


if __name__ == "__main__":
    _render()
