"""A line of typing in which nothing pasted is lost, and nothing can command the terminal."""

from textual import events
from textual.widgets import Input

from core.data.tokenizers import MAX_PROMPT_CHARACTERS
from tinysql_tui.text.printable import from_editable, to_editable


class Line(Input):
    """With `escapes`, a line break is typed as \\n. Without, as in a path, \\ is itself."""

    def __init__(
        self, text: str = "", hint: str = "", escapes: bool = False, select: bool = True
    ) -> None:
        self._escapes = escapes
        super().__init__(self._shown(text), hint, compact=True, select_on_focus=select)

    @property
    def text(self) -> str:
        return from_editable(self.value) if self._escapes else self.value.strip().strip("'\"")

    def _on_paste(self, event: events.Paste) -> None:
        """Input's own handler keeps only the first line."""
        event.prevent_default().stop()
        self.replace(self._shown(event.text), *self.selection)

    def _shown(self, text: str) -> str:
        text = text[: MAX_PROMPT_CHARACTERS + 1].replace("\r\n", "\n").replace("\r", "\n")
        return to_editable(text) if self._escapes else "".join(filter(str.isprintable, text))
