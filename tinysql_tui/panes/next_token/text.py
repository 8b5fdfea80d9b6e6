"""What has been written, laid out to be read."""

import math
from functools import partial
from operator import length_hint
from unicodedata import combining

from tinysql_tui.drawing.canvas import Canvas, flow, width_of, window
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import NEXT_TOKEN, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import in_prose, probability

Word = list[tuple[int, str]]  # (position, text) of each token up to a space


class Text(View):
    name, pane = "text", NEXT_TOKEN
    summary = "What has it written?"
    hint = "g writes on · space one token · ←→ token"

    def sentence(self, state: ViewState) -> str:
        prediction = state.prediction
        nats = {at: one for at, one in enumerate(prediction.surprises) if one is not None}
        text = "It has nothing to be surprised by yet."
        if nats:
            most = max(nats, key=nats.__getitem__)
            p = probability(math.exp(-nats[most])).strip()
            word = in_prose(state.labels[most])
            text = f"The token it least expected is {word}, to which it gave {p}."
        return f"{text} The dim part is out of the model's sight." if prediction.start else text

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, prediction = canvas.palette, state.prediction
        cursor, lines = prediction.request.cursor, _lines(state, canvas.width, canvas.height)
        nats = dict(enumerate(prediction.surprises, prediction.start))
        focus = sum(line[-1][0] < cursor for line in lines)
        for y, index in enumerate(window(len(lines), canvas.height, focus)):
            x = 0
            for at, text in lines[index]:
                ink = palette.surprise(nats[at] or 0) if at in nats else palette.dim
                canvas.on_click(x, y, width_of(text), 1, partial(Subject.at, cursor=at))
                x = canvas.put(x, y, text, ink.marked if at == cursor else ink)

    def numbers(self, state: ViewState) -> Numbers:
        return {"text": state.lm.task.tokenizer.decode(state.prediction.request.tokens)}

    def down(self, state: ViewState, places: int) -> Subject:
        return state.subject


def _lines(state: ViewState, width: int, height: int) -> list[Word]:
    """Around the cursor: no more tokens than could fill the pane on either side of it."""
    request, tokenizer = state.prediction.request, state.lm.task.tokenizer
    most = width * height
    first = max(0, request.cursor // most - 1) * most  # in strides, so that lines do not shift
    paragraphs: list[list[Word]] = [[[]]]
    tokens = request.tokens[first : request.cursor + most]
    unread = iter(tokens)
    for text in tokenizer.stream(unread):  # a character of several tokens belongs to the last
        at, words = first + len(tokens) - length_hint(unread) - 1, paragraphs[-1]
        if words[-1] and (text[0] == " " != text[-1] or len(words[-1]) >= width // 2):
            words.append([])
        accented = words[-1].pop()[1] if words[-1] and combining(text[0]) else ""
        words[-1].append((at, accented + text.replace("\n", " ")))
        if "\n" in text:
            paragraphs.append([[]])
        elif text[-1] == " ":
            words.append([])
    lines = []
    for words in paragraphs:
        widths = [width_of(*(text for _, text in word)) for word in words]
        lines += [[part for at in line for part in words[at]] for line in flow(widths, width)]
    return [line for line in lines if line]
