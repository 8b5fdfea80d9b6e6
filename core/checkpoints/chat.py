"""An instruct model's chat template. It is a stranger's program, so it runs in a sandbox.

Jinja's sandbox keeps it from Python's objects, and a process of its own bounds its time and memory.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from core.errors import TinySQLError

SECONDS, BYTES, LONGEST = 5, 1_000_000_000, 20_000


class ChatTemplate(NamedTuple):
    source: str
    tokens: dict[str, str]  # such as eos_token

    def render(self, message: str) -> str:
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
        return done.stdout.decode()


def _render() -> None:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    with suppress(ImportError, ValueError, OSError):  # not every system has the limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    source, names = json.load(sys.stdin)
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.globals |= {
        "raise_exception": sys.exit,
        "strftime_now": lambda form: time.strftime(form),
    }
    text = sandbox.from_string(source).render(names, add_generation_prompt=True)
    if len(text) > LONGEST:
        sys.exit(f"it wrote more than {LONGEST:,} characters")
    sys.stdout.buffer.write(text.encode(errors="replace"))


if __name__ == "__main__":
    _render()
