"""What both views of the next token share: the scale, and the prefix's standing."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict

from core.tasks.grammar import Standing
from core.tasks.sources import kind_of
from core.tasks.sql.database import Result
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import Ink, Palette
from tinysql_tui.panes.next_token.outcome import draw_outcome, outcome_of, outcome_sentence
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state import actions
from tinysql_tui.state.subject import NEXT_TOKEN, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import probability

Scale = Callable[[float], float]
DECADES = 6
ORDINALS = "first", "second", "third"


class ChoiceView(View):
    follows_highlight = True
    pane = NEXT_TOKEN
    hint = "↑↓ candidate · enter writes it · / find · t T temperature"
    other_scale = "a linear or a log scale"

    @property
    def scale_name(self) -> str:
        return "choices"

    @abstractmethod
    def draw_choices(self, canvas: Canvas, state: ViewState) -> None: ...

    def sentence(self, state: ViewState) -> str:
        prediction, token = state.prediction, state.highlight
        if prediction.finished:
            return outcome_sentence(state)
        if prediction.asking and not state.lm.base_model:
            return "It was taught only answers, so these guesses mean nothing. g answers."
        choices, rank = prediction.choices, int(prediction.choices.ranks[token])
        place = f"its {ORDINALS[rank]} choice" if rank < 3 else f"its choice number {rank + 1:,}"
        p = probability(choices.probs[token]).strip()
        text = f"After {state.here}, {state.word(token)} is {place}, with probability {p}"
        if prediction.asking:  # its base model may have learned something here
            return f"{text}. Its new data teaches nothing until a question has ended."
        return text + _truth(state)

    def scale_note(self, state: ViewState) -> str:
        return "log scale" if self.rescaled(state) else f"bars run from 0 to {full_bar(state):g}"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        if state.prediction.finished:
            draw_outcome(canvas, state, self)
        else:
            self.draw_choices(canvas, state)

    def hint_for(self, state: ViewState) -> str:
        if not (state.ready and state.prediction.finished and state.lm.task.catalog):
            return self.hint
        return "e asks another · ↑↓ scroll · ←→ how it chose each token"

    def numbers(self, state: ViewState) -> Numbers:
        prediction, vocabulary = state.prediction, state.lm.vocabulary
        choices, truth = prediction.choices, prediction.choices.truth
        series = {
            "next": choices.probs.tolist(),
            "drawn": choices.sampled.tolist(),
            **prediction.others,
        }
        result = outcome_of(state).result if prediction.finished else None
        if result and state.withholding:
            result = Result(result.columns, error=result.error)
        return {
            **{name: dict(zip(vocabulary, probs, strict=True)) for name, probs in series.items()},
            "truth": truth and {vocabulary[token]: p for token, p in truth.items()},
            "result": result and asdict(result),
        }

    def down(self, state: ViewState, places: int) -> Subject:
        return (
            actions.scroll(state, places)
            if state.prediction.finished
            else super().down(state, places)
        )

    def scale(self, state: ViewState) -> Scale:
        if self.rescaled(state):
            return lambda p: max(0.0, 1 + math.log10(max(p, 1e-30)) / DECADES)
        full = full_bar(state)
        return lambda p: p / full


def _truth(state: ViewState) -> str:
    """The end of a sentence on the highlighted token: what the grammar makes of it."""
    choices, source = state.prediction.choices, state.lm.task.source
    noun = kind_of(source).noun if source else "query"
    if choices.standing == Standing.HELD_OUT:
        return ". Such queries were held out of training, as a test."
    if choices.standing == Standing.NEVER:
        return f". But no {noun} in its data begins like this one."
    standing = choices.standing_of(state.highlight)
    if standing == Standing.HELD_OUT:
        return ". That is right, but was held out of training, as a test."
    if standing == Standing.NEVER:
        return f", though no {noun} in its data goes on this way."
    if not choices.truth:
        return "."
    return f". The true probability is {probability(choices.truth[state.highlight]).strip()}."


def full_bar(state: ViewState) -> float:
    """The probability that fills a bar: a round number, so an open choice is not all slivers."""
    choices = state.prediction.choices
    top = int(choices.order[0])
    longest = max(
        choices.probs[top],
        choices.sampled[top],
        *(choices.truth or {}).values(),
        state.prediction.highest_of_others,
    )
    return next((full for full in (0.02, 0.1, 0.25, 0.5) if longest <= full), 1.0)


def ink_of(palette: Palette, standing: Standing | None, p: float) -> Ink:
    if standing == Standing.NEVER:
        return palette.bad if p >= 0.01 else palette.dim
    return palette.warning if standing == Standing.HELD_OUT else palette.model
