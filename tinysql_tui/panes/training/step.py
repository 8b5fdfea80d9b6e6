"""One training step, from the batch to the changed prediction."""

from __future__ import annotations

from typing import TYPE_CHECKING

from core.progress import Progress
from core.runs.folder import RunFolder
from core.tasks.reward_names import PYTHON
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.panes.training import step_batch, step_group, step_update
from tinysql_tui.panes.training.step_history import (
    PHASES,
    History,
    Phase,
    StepState,
    beside_the_rail,
)
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import Unavailable, ViewState

if TYPE_CHECKING:
    from core.language_model import LanguageModel
    from core.runs.next_step import NextStep

PAGES = {  # phase: (what it says, what it draws)
    "batch": (step_batch.say_batch, step_batch.draw_examples),
    "loss": (step_batch.say_loss, step_batch.draw_examples),
    "error": (step_batch.say_error, step_batch.draw_error),
    "backward": (step_update.say_backward, step_update.draw_backward),
    "update": (step_update.say_update, step_update.draw_update),
    "result": (step_update.say_result, step_update.draw_result),
}
GROUP_PAGES = PAGES | {
    "batch": (step_group.say_group, step_group.draw_group),
    "loss": (step_group.say_push, step_group.draw_push),
    "error": (step_group.say_push, step_group.draw_push),
    "result": (step_group.say_result, step_group.draw_result),
}


class Step(Phase):
    quotes_data = True
    hint = "↑↓ phase · a textbook on/off · ←→ pick · S next step · [ ] example · ,/. snapshot"

    def page(self, subject: Subject) -> View:
        return History() if StepState.of(subject).phase == "history" else self

    def rescale(self, subject: Subject) -> Subject:
        textbook = not StepState.of(subject).textbook
        return StepState.put(subject.showing(self.pane, self.name), textbook=textbook)

    def hint_for(self, state: ViewState) -> str:
        if state.run.stage.weighs_answers:
            return "↑↓ phase · [ ] group · ←→ pick · S next step · ,/. snapshot"
        return self.hint

    def sentence(self, state: ViewState) -> str:
        say, _ = (GROUP_PAGES if state.run.stage.weighs_answers else PAGES)[
            StepState.of(state.subject).phase
        ]
        return say(state, taken_step(state))

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        step, note = taken_step(state), ""
        if state.subject.request.altered:
            note = " Training uses the whole model, with nothing switched off or pushed."
        canvas = canvas.above(_difference(state, step) + note, canvas.palette.warning)
        _, draw = (GROUP_PAGES if state.run.stage.weighs_answers else PAGES)[
            StepState.of(state.subject).phase
        ]
        draw(beside_the_rail(canvas, state), state, step)

    def numbers(self, state: ViewState) -> Numbers:
        step, vocabulary = taken_step(state), state.lm.vocabulary
        if step.groups:
            return _group_numbers(step)
        before, after = step_update.probabilities(state, step)
        place = step_batch.picked(state, step).place
        error = step.probs[place] - step.target(place)
        return {
            "next_step": step.number,
            "exact": step.exact,
            "loss": step.report.loss,
            "grad_norm": step.report.grad_norm,
            "batch": [
                {
                    "tokens": [vocabulary[token] for token in example.ids],
                    "losses": example.losses,
                    "given": [vocabulary[token] for token in example.given],
                    "replayed": example.replayed,
                }
                for example in step.examples
            ],
            "error": dict(zip(vocabulary, error.tolist(), strict=True)),
            "gradients": step.gradients,
            "weights": [change._asdict() for change in step.weights],
            "before": dict(zip(vocabulary, before.tolist(), strict=True)),
            "after": dict(zip(vocabulary, after.tolist(), strict=True)),
        }

    def across(self, state: ViewState, places: int) -> Subject:
        subject = state.subject
        match StepState.of(subject).phase:
            case "backward":
                return subject.moved_head(state.lm.config, places, 0)
            case "update":
                count = len(taken_step(state).weights)
                return StepState.put(
                    subject, weight=(StepState.of(subject).weight + places) % count
                )
            case _ if state.run.stage.weighs_answers:
                return step_group.moved(state, taken_step(state), 0, places)
            case "result":
                return super().across(state, places)
        example, at, *_ = step_batch.picked(state, step := taken_step(state))
        return StepState.put(
            subject, in_batch=(example, (at + places) % len(step.examples[example].places))
        )

    def pick(self, state: ViewState, places: int) -> Subject:
        phase = StepState.of(state.subject).phase
        if state.run.stage.weighs_answers and phase not in ("backward", "update"):
            return step_group.moved(state, taken_step(state), places, 0)
        if PHASES.index(phase) > PHASES.index("error"):
            return self.across(state, places)
        example, at, *_ = step_batch.picked(state, step := taken_step(state))
        return StepState.put(state.subject, in_batch=((example + places) % len(step.examples), at))


def taken_step(state: ViewState) -> NextStep:
    if not state.run.is_run:
        raise Unavailable(
            "A model file holds no corpus or recipe. Press n to train a run of your own."
        )
    if ((state.run.record and state.run.record.plan.reward) or "").startswith(PYTHON):
        raise Unavailable(
            "This run's reward was a Python function. No file holds code, so a step cannot be"
            " marked again here."
        )
    remembered = state.run.resume_step == state.lm.step and not state.racing
    arguments = state.run.checkpoint, StepState.of(state.subject).textbook, remembered
    return state.ask("Taking the step", _take, *arguments, slow=True)


def _group_numbers(step: NextStep) -> Numbers:
    groups = [
        {
            "prompt": group.prompt,
            "tries": [
                {"answer": one.text, "times": one.times, **one.numbers}
                | {"before": one.before, "after": one.after, "outcome": step_group.outcome(one)}
                for one in group.answers
            ],
        }
        for group in step.groups
    ]
    return {
        "next_step": step.number,
        "exact": step.exact,
        **step.report.measures,
        "grad_norm": step.report.grad_norm,
        "groups": groups,
        "gradients": step.gradients,
        "weights": [change._asdict() for change in step.weights],
    }


def _take(lm: LanguageModel, run: str, textbook: bool, _: bool, progress: Progress) -> NextStep:
    from core.runs.next_step import next_step

    return next_step(lm, RunFolder.named(run), progress, textbook)


def _difference(state: ViewState, step: NextStep) -> str:
    """How the textbook's step and the trainer's differ, in the phase that is open."""
    own = StepState.of(state.subject)
    before_backward = own.phase in ("batch", "loss", "error")
    if step.groups and before_backward:
        return ""
    if step.counted and before_backward:
        if own.textbook:
            return "This is the textbook's step. Our trainer has a quicker one, which a shows."
        return (
            "Here a token's target draws on how often it comes next in all the data. Press a for"
            " the textbook's simpler one: 1 for the token that came."
        )
    if own.textbook:
        return "Textbook step. The real one also averages in past gradients, and rescales."
    if step.exact:
        return "The trainer's own step. A textbook one would be just old − rate × gradient."
    when = "The run has ended" if step.ended else "The trainer's own rule shows only when paused"
    return f"{when}, so the update here is the textbook's."
