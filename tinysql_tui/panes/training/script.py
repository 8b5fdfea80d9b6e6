"""What the Training pane shows only of a watched script: its own output, and its first batch."""

import re

from tinysql_tui.drawing.canvas import Canvas, Span, flow, width_of
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state import actions
from tinysql_tui.state.subject import TRAINING, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import in_prose

MOST_LINES, SHOWN_BYTES = 2000, 200_000
COLOURS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
IGNORED = -100


class Output(View):
    name, pane, needs_model = "loss", TRAINING, False
    hint = "enter the curves · ↑↓ scroll · s pause"

    def sentence(self, state: ViewState) -> str:
        assert state.run.script
        waiting = state.run.status.alive and not state.run.history.steps
        text = f"This is what {state.run.script.name} has printed."
        return text + " A curve will appear here at its first training step." * waiting

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        """It scrolls up from the end."""
        wanted = canvas.height + state.subject.scroll + 50
        width = max(1, canvas.width)
        lines = output_of(state)[-wanted:]
        rows = [line[at : at + width] for line in lines for at in range(0, len(line) or 1, width)]
        end = len(rows) - self.scrolled(canvas, state, len(rows), canvas.height)
        for y, row in enumerate(rows[max(0, end - canvas.height) : end]):
            canvas.line(y, row)

    def numbers(self, state: ViewState) -> Numbers:
        raise Unavailable("A script's output may name your files, so it is not exported.")

    def down(self, state: ViewState, places: int) -> Subject:
        return actions.scroll(state, -places)


def output_of(state: ViewState) -> list[str]:
    """As a terminal would leave it: a progress bar's last drawing, and no colours."""
    try:
        with state.run.folder.output.open("rb") as file:
            file.seek(max(0, file.seek(0, 2) - SHOWN_BYTES))
            text = COLOURS.sub("", file.read().decode(errors="replace"))
    except OSError:
        return ["Its output is wherever it was started."]
    lines = text.rstrip().split("\n")[-MOST_LINES:]
    return [line.rstrip("\r").rpartition("\r")[2].expandtabs() for line in lines]


class Batch(View):
    name, pane, quotes_data = "step", TRAINING, True
    hint = "↑↓ scroll"

    def sentence(self, state: ViewState) -> str:
        ids, targets = self.numbers(state).values()
        taught = [pair for row in zip(ids, targets, strict=True) for pair in zip(*row, strict=True)]
        if not (taught := [pair for pair in taught if pair[1] != IGNORED]):
            return "This is its first batch. No token in it has a target that counts in the loss."
        read, target = (in_prose(state.label(token)) for token in taught[0])
        return (
            f"This is its first batch. Under each token is its target: after {read} it is taught to"
            f" write {target}. Is each the token that comes next?"
        )

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette = canvas.palette
        lines: list[list[Span]] = []
        for ids, targets in zip(*self.numbers(state).values(), strict=True):
            read = [state.label(token) for token in ids]
            taught = ["–" if token == IGNORED else state.label(token) for token in targets]
            widths = [max(map(width_of, pair)) + 1 for pair in zip(read, taught, strict=True)]
            for line in flow(widths, canvas.width - 8):
                above: list[Span] = [("reads   ", palette.dim)]
                below: list[Span] = [("target  ", palette.dim)]
                for at in line:
                    is_next = ids[at + 1 : at + 2] in ([], [targets[at]])
                    ink = palette.truth if is_next else palette.bad
                    above.append(_padded(read[at], widths[at]))
                    below.append(
                        (
                            _padded(taught[at], widths[at]),
                            palette.dim if targets[at] == IGNORED else ink,
                        )
                    )
                lines += [above, below]
            lines.append([])
        note = "Green: the next token. Red: another. – counts for nothing in the loss."
        canvas = canvas.above(note, palette.dim)
        first = self.scrolled(canvas, state, len(lines), canvas.height)
        for y, spans in enumerate(lines[first : first + canvas.height]):
            canvas.line(y, *spans)

    def numbers(self, state: ViewState) -> Numbers:
        if "ids" not in (found := state.run.facts.get("targets", {})):
            raise Unavailable("No batch of this script's has been seen with its targets.")
        return {"ids": found["ids"], "targets": found["targets"]}

    def down(self, state: ViewState, places: int) -> Subject:
        return actions.scroll(state, places)


def _padded(label: str, width: int) -> str:
    return label + " " * (width - width_of(label))
