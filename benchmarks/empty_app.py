"""The baseline for the app: the least that Textual can do. It shows the last key."""

from textual import events
from textual.app import App, ComposeResult
from textual.widgets import Static


class Empty(App[None]):
    def compose(self) -> ComposeResult:
        yield Static("ready")

    def on_key(self, event: events.Key) -> None:
        self.query_one(Static).update(f"pressed-{event.key}")


Empty().run()
