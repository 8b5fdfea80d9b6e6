"""A push along a feature or a fact: what it does here, how often it works, and what it breaks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinysql_tui.drawing.bars import bar
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.inside.concept_page import ConceptPage
from tinysql_tui.panes.view import Numbers, PagedState
from tinysql_tui.state import concepts
from tinysql_tui.state.subject import INSIDE, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import fit, probability

if TYPE_CHECKING:
    from core.analysis.concepts.steering import Trial
    from core.share import Share

TOKEN, WANTED_SHOWN = 14, 4


class Steering(ConceptPage):
    hint = "[ ] page · > harder · < less · space or g writes · X stops pushing"

    def sentence(self, state: ViewState) -> str:
        try:
            wanted, trial = trial_on_screen(state)
        except Pending:
            return "A direction is added to the stream at every token. No weight is changed."
        if not trial.works.total:
            return "No token belongs to this alone, so there is no way to count how often it works."
        tokens = ", ".join(map(token_label, wanted[:WANTED_SHOWN])) + "…" * (
            len(wanted) > WANTED_SHOWN
        )
        return (
            f"This push wins it over to {tokens} on {_percent(trial.works)} of {trial.works.total}"
            f" fresh prompts. A random one of the same length does on {_percent(trial.at_random)}."
        )

    def draw_page(self, canvas: Canvas, state: ViewState) -> None:
        palette = canvas.palette
        try:
            trials, chosen = concepts.trials_of(state)[1], trial_on_screen(state)[1]
        except Pending as pending:
            trials, chosen = [], None
            canvas.line(canvas.height - 2, (str(pending), palette.dim))
        top = max(3, min(12, canvas.height - len(concepts.STRENGTHS) - 2))
        _draw_guesses(canvas.part(0, 0, height=top), state)
        runs = any(trial.runs.total for trial in trials)
        if trials:
            canvas.line(top + 1, (f"push works random{' valid' * runs}  it writes", palette.dim))
        for y, trial in enumerate(trials, top + 2):
            ink = palette.page.marked if trial is chosen else palette.page
            marks = f"{_percent(trial.works):>6}{_percent(trial.at_random):>7}"
            marks += f"{_percent(trial.runs):>6}" * runs
            broken = runs and 2 * trial.runs.passed < trial.runs.total
            sample = f"  {trial.sample}", palette.bad if broken else palette.model
            canvas.line(y, (f"{trial.strength:3g}×", ink), marks, sample)

    def numbers(self, state: ViewState) -> Numbers:
        wanted, trials = concepts.trials_of(state)
        return {"wanted": wanted, "trials": [trial._asdict() for trial in trials]}

    def down(self, state: ViewState, places: int) -> Subject:
        return pushed(state, 1 if places > 0 else -1)


def pushed(state: ViewState, notches: int) -> Subject:
    """Harder or less. With no push yet, to the page where one is chosen."""
    subject, push = state.subject, state.subject.push
    if not push and notches < 0:
        raise Unavailable("Nothing is being pushed.")
    if not push:
        return PagedState.put(subject.showing(INSIDE, ConceptPage.name), page="probes")
    if notches > 0:
        strength = min((s for s in concepts.STRENGTHS if s > push.strength), default=push.strength)
    else:
        strength = max((s for s in concepts.STRENGTHS if s < push.strength), default=0)
    return subject.but(push=push._replace(strength=strength) if strength else None)


def trial_on_screen(state: ViewState) -> tuple[list[str], Trial]:
    (wanted, trials), push = concepts.trials_of(state), state.subject.push
    return wanted, next(trial for trial in trials if push and trial.strength == push.strength)


def _draw_guesses(canvas: Canvas, state: ViewState) -> None:
    palette, choices = canvas.palette, state.prediction.choices
    if not (before := state.prediction.others.get("before")):
        return
    was, rows = max(range(len(before)), key=before.__getitem__), canvas.height - 1
    tokens = choices.order[:rows].tolist()
    tokens = tokens if was in tokens else [*tokens[:-1], was]
    width = min(44, (canvas.width - TOKEN) // 2)
    canvas.line(
        0, (fit(f"after {state.here}", TOKEN) + "before".ljust(width) + "pushed", palette.dim)
    )
    for y, token in enumerate(tokens, 1):
        canvas.put(0, y, fit(state.label(token), TOKEN - 1))
        now = choices.sampled[token].item()
        for x, p, ink in (
            (TOKEN, before[token], palette.other),
            (TOKEN + width, now, palette.model),
        ):
            canvas.line(y, f"{probability(p)} ", (bar(p, width - 8), ink), x=x)


def _percent(share: Share) -> str:
    return "–" if share.fraction is None else f"{share.fraction:.0%}"
