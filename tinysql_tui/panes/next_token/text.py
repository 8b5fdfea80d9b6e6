"""What has been written, laid out to be read."""

from functools import partial
from operator import length_hint
from unicodedata import combining

from tinysql_tui.drawing.canvas import Canvas, flow, width_of, window
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.scene import Scene
from tinysql_tui.subject import NEXT_TOKEN, Subject

Word = list[tuple[int, str]]  # (position, text) of each token up to a space


class Text(View):
    name, pane = "text", NEXT_TOKEN
    summary = "all that has been written, with its line breaks"
    hint = "g plays · space samples · ←→ token"

    def title(self, scene: Scene) -> str:
        unseen = "; the dim part is out of the model's sight" if scene.reading.start else ""
        return f"the text so far{unseen}"

    def draw(self, canvas: Canvas, scene: Scene) -> None:
        palette, reading = canvas.palette, scene.reading
        cursor, lines = reading.input.cursor, _lines(scene, canvas.width, canvas.height)
        bits = dict(enumerate([0.0, *reading.trace.surprise], reading.start))
        focus = sum(line[-1][0] < cursor for line in lines)
        for y, index in enumerate(window(len(lines), canvas.height, focus)):
            x = 0
            for at, text in lines[index]:
                ink = palette.surprise(bits[at]) if at in bits else palette.dim
                canvas.on_click(x, y, width_of(text), 1, partial(Subject.at, cursor=at))
                x = canvas.put(x, y, text, ink.marked if at == cursor else ink)

    def numbers(self, scene: Scene) -> Numbers:
        return {"text": scene.lm.language.tokenizer.decode(scene.reading.input.tokens)}

    def down(self, scene: Scene, places: int) -> Subject:
        return scene.subject


def _lines(scene: Scene, width: int, height: int) -> list[Word]:
    """Around the cursor: no more tokens than could fill the pane on either side of it."""
    given, tokenizer = scene.reading.input, scene.lm.language.tokenizer
    most = width * height
    first = max(0, given.cursor // most - 1) * most  # in strides, so that lines do not shift
    paragraphs: list[list[Word]] = [[[]]]
    tokens = given.tokens[first : given.cursor + most]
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
