"""Every token of the vocabulary, likeliest first."""

import math
from functools import partial

from core.tasks.grammar import Standing
from tinysql_tui.drawing.bars import bar
from tinysql_tui.drawing.canvas import Canvas, width_of, window
from tinysql_tui.panes.next_token.choice import ChoiceView, ink_of
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit, probability

FLAGS = {Standing.NEVER: "✗ never", Standing.HELD_OUT: "◇ held out"}
LEADERS = 3
FEWEST_ROWS = 9  # of bars, before the line of kinds gives way to them


class Bars(ChoiceView):
    name = "bars"
    summary = "What comes next?"

    def draw_choices(self, canvas: Canvas, state: ViewState) -> None:
        if canvas.height > FEWEST_ROWS:
            _draw_kinds(canvas.part(0, canvas.height - 1), state)
            canvas = canvas.part(0, 0, height=canvas.height - 1)
        palette, choices, others = canvas.palette, state.prediction.choices, state.prediction.others
        each, total = 1 + len(others), len(choices.order)
        room, rank = (canvas.height - 1) // each, int(choices.ranks[state.highlight])
        # Far down the list, the likeliest stay in view to compare with.
        leaders = min(LEADERS, room // 3) if rank >= room else 0
        ranks = window(total, room - leaders, rank)
        tokens = choices.order[[*range(leaders), *ranks]].tolist()
        sampling = state.prediction.request.sampling
        reshaped = (sampling.temperature, sampling.top_k, sampling.top_p) != (1, 0, 1)

        left = 2 + min(canvas.width // 4, max(13, *(width_of(state.label(t)) for t in tokens))) + 1
        headings = ["picked", "model"] if reshaped else ["model"]
        if state.pin_label == "before" and state.lm.step and not reshaped:
            headings = ["after"]
        if choices.truth:
            headings.append("│truth")
        flags = 11 if choices.truth or choices.held_out else 0
        right = max(left + 4, canvas.width - flags - 7 * len(headings))
        end = canvas.put(
            0,
            0,
            f"{'top, ' * bool(leaders)}{ranks.start + 1:,}–{ranks.stop:,} of {total:,}",
            palette.dim,
        )
        canvas.put(right, 0, "".join(heading.rjust(7) for heading in headings), palette.dim)
        legend = [(f"{self.scale_note(state)}  ", palette.dim)]
        if reshaped:
            legend = [("░ lost to your settings  ", palette.dim)]
        canvas.part(0, 0, right).right(0, *legend, after=end + 1)

        for index, token in enumerate(tokens):
            y, chosen = 1 + index * each, token == state.highlight
            name = fit(state.label(token), left - 3)
            canvas.put(
                0, y, "▸" if chosen else "…" if 0 < leaders == index else "", palette.warning
            )
            canvas.put(2, y, name, palette.page.marked if chosen else palette.page)
            self._bar(canvas.part(left, y, right - left, 1), state, token)
            drawn = float(choices.sampled[token])
            x = canvas.put(
                right, y, ("cut" if reshaped and not drawn else probability(drawn)).rjust(7)
            )
            if reshaped:
                x = canvas.put(x, y, probability(choices.probs[token]).rjust(7), palette.dim)
            if choices.truth:
                true_p = choices.truth.get(token, 0.0)
                text = probability(true_p) if true_p else "0"
                x = canvas.put(x, y, text.rjust(7), palette.truth if true_p else palette.dim)
            if (standing := choices.standing_of(token)) in FLAGS:
                canvas.put(x + 1, y, FLAGS[standing], ink_of(palette, standing, drawn))
            for below, (name, probs) in enumerate(others.items(), y + 1):
                ink = palette.other if name == "pinned" else palette.dim
                canvas.put(4, below, state.pin_label if name == "pinned" else name, ink)
                canvas.put(left, below, bar(self.scale(state)(probs[token]), right - left), ink)
                canvas.put(right, below, probability(probs[token]).rjust(7), ink)
            canvas.on_click(0, y, canvas.width, each, partial(Subject.but, highlight=token))

    def _bar(self, canvas: Canvas, state: ViewState, token: int) -> None:
        palette, choices, scale = canvas.palette, state.prediction.choices, self.scale(state)
        own, drawn = float(choices.probs[token]), float(choices.sampled[token])
        if drawn < own * 0.999:
            canvas.put(0, 0, "░" * round(scale(own) * canvas.width), palette.dim)
        ink = ink_of(palette, choices.standing_of(token), drawn)
        filled = canvas.put(0, 0, bar(scale(drawn), canvas.width), ink)
        if true_p := (choices.truth or {}).get(token):
            x = max(0, math.ceil(scale(true_p) * canvas.width) - 1)
            on_bar = palette.page._replace(color=ink.color, reverse=True)
            canvas.put(x, 0, "│", on_bar if x < filled - 1 else palette.truth.strong)


def _draw_kinds(canvas: Canvas, state: ViewState) -> None:
    """The whole vocabulary in a line: how much goes to each kind of token."""
    sampled = state.prediction.choices.sampled
    shares = sorted(
        ((float(sampled[ids].sum()), kind) for kind, ids in state.prediction.kinds.items()),
        reverse=True,
    )
    text = " · ".join(f"{kind} {share:.0%}" for share, kind in shares if share >= 0.005)
    end = canvas.line(0, (f"by kind: {text}", canvas.palette.dim))
    doubt = f"doubt {state.prediction.choices.nats:.2f} nats"
    canvas.right(0, (doubt, canvas.palette.dim), after=end + 2)
