"""One training step, from the batch to the changed prediction."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from core.progress import Progress
from core.runs.folder import RunFolder
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.panes.training import step_batch, step_update
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import PHASES, TRAINING, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import signed

if TYPE_CHECKING:
    from core.language_model import LanguageModel
    from core.runs.next_step import NextStep

RAIL = 15
PAGES = dict(
    zip(
        PHASES,
        (
            *(step_batch.draw_batch, step_batch.draw_losses, step_batch.draw_error),
            *(step_update.draw_backward, step_update.draw_update, step_update.draw_result),
        ),
        strict=True,
    )
)


class Step(View):
    name, pane = "step", TRAINING
    fills = True
    summary = "What happens in one step of training?"
    hint = "↑↓ phase · ←→ pick · S next step · [ ] example · ,/. snapshot"
    on_enter = "down"

    def sentence(self, state: ViewState) -> str:
        step = taken_step(state)
        return f"from step {step.number - 1:,} to {step.number:,}, tried on a copy"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        step, palette = taken_step(state), canvas.palette
        notes = ["Training uses the whole model, with nothing switched off."] * bool(
            state.subject.knockouts
        )
        if not step.exact and state.subject.phase in ("update", "result"):
            why = (
                "The run has ended"
                if step.ended
                else "The optimizer's memory here is no longer stored"
            )
            notes.append(f"{why}, so this is a plain gradient step, not the trainer's own.")
        if canvas.width >= 60:
            _draw_rail(canvas.part(0, 0, RAIL - 1), state, step)
            canvas = canvas.part(RAIL, 0)
        PAGES[state.subject.phase](canvas.above(" ".join(notes), palette.warning), state, step)

    def numbers(self, state: ViewState) -> Numbers:
        step, vocabulary = taken_step(state), state.lm.vocabulary
        before, after = step_update.probabilities(state, step)
        place = step_batch.picked(state, step).place
        error = step.probs[place] - step.target(place)
        return {
            "next_step": step.number,
            "exact": step.exact,
            "loss": step.report.loss,
            "grad_norm": step.report.grad_norm,
            "batch": [
                {"tokens": [vocabulary[token] for token in example.ids], "losses": example.losses}
                for example in step.examples
            ],
            "error": dict(zip(vocabulary, error.tolist(), strict=True)),
            "gradients": step.gradients,
            "weights": [change._asdict() for change in step.weights],
            "before": dict(zip(vocabulary, before.tolist(), strict=True)),
            "after": dict(zip(vocabulary, after.tolist(), strict=True)),
        }

    def down(self, state: ViewState, places: int) -> Subject:
        at = PHASES.index(state.subject.phase) + places
        return state.subject.but(phase=PHASES[max(0, min(at, len(PHASES) - 1))])

    def across(self, state: ViewState, places: int) -> Subject:
        subject, step = state.subject, taken_step(state)
        match subject.phase:
            case "backward":
                return subject.moved_head(state.lm.config, places, 0)
            case "update":
                return subject.but(weight=(subject.weight + places) % len(step.weights))
            case "result":
                return super().across(state, places)
        example, at, _ = step_batch.picked(state, step)
        return subject.but(in_batch=(example, (at + places) % len(step.examples[example].places)))

    def pick(self, state: ViewState, places: int) -> Subject:
        if PHASES.index(state.subject.phase) > PHASES.index("error"):
            return self.across(state, places)
        example, at, _ = step_batch.picked(state, step := taken_step(state))
        return state.subject.but(in_batch=((example + places) % len(step.examples), at))


def taken_step(state: ViewState) -> NextStep:
    if not state.run.is_run:
        raise Unavailable(
            "A model file holds no corpus or recipe. Press n to train a run of your own."
        )
    remembered = state.run.resume_step == state.lm.step and not state.racing
    return state.ask("Taking the step", _take, state.run.checkpoint, remembered, slow=True)


def _take(lm: LanguageModel, checkpoint: str, _: bool, progress: Progress) -> NextStep:
    from core.runs.next_step import next_step

    return next_step(lm, RunFolder.named(checkpoint), progress)


def _draw_rail(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    palette, tokens = canvas.palette, sum(len(example.places) for example in step.examples)
    figures = (
        f"{tokens:,} tokens",
        f"{step.report.loss:.3f} nats",
        "guess−target",
        f"norm {step.report.grad_norm:.3g}",
        f"rate {step.rate:.2g}",
        f"Δloss {signed(step.losses[1] - step.losses[0])}",
    )
    pitch = max(1, min(4, (canvas.height + 1) // len(PHASES)))
    for index, (phase, figure) in enumerate(zip(PHASES, figures, strict=True)):
        y, chosen = index * pitch, phase == state.subject.phase
        for below in range(y + 1, y + pitch if index < len(PHASES) - 1 else 0):
            canvas.put(0, below, "│", palette.faint)
        canvas.put(0, y, "●" if chosen else "○", palette.model)
        canvas.put(2, y, phase, palette.warning.marked if chosen else palette.page)
        if pitch > 1:
            canvas.put(2, y + 1, figure, palette.dim)
        canvas.on_click(0, y, canvas.width, pitch, partial(Subject.but, phase=phase))
