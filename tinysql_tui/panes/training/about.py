"""What this model is, what it was trained on, and how it scores."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

import core
from core.errors import TinySQLError
from tinysql_tui.drawing.canvas import Canvas, Span, wrap
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.training import moved
from tinysql_tui.panes.training.cost import AboutState, Costs
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state import actions
from tinysql_tui.state.intents import Intent, Show
from tinysql_tui.state.subject import TRAINING, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.report import report_lines
from tinysql_tui.text.wording import shape

if TYPE_CHECKING:
    from core.evaluation.report import Report


class About(View):
    name, pane = "about", TRAINING
    summary = "What is this model, and how good is it?"
    hint = "enter its scores, or back · ] its costs · ↑↓ scroll"

    def enter(self) -> Intent:
        return Show(Subject.with_other_fold)

    def page(self, subject: Subject) -> View:
        return Costs() if AboutState.of(subject).costs else self

    def pick(self, state: ViewState, places: int) -> Subject:
        return AboutState.put(state.subject, costs=True).but(scroll=0)

    def sentence(self, state: ViewState) -> str:
        lm, report = state.lm, self._report(state)
        if report and state.run.rewarded and report.passes.questions:
            return (
                f"On unseen questions it is right {report.passes.pass_at_1:.0%} of the time at the"
                f" first try, and {report.passes.pass_at_16:.0%} within 16 tries."
            )
        if report and report.old_loss is not None and report.model.val_loss is not None:
            return (
                f"On new examples set aside from training, its loss is {report.model.val_loss:.3f}."
                f" On old ones it is {report.old_loss:.3f}, and the first model's was"
                f" {report.old_loss_before:.3f}."
            )
        if not report and state.run.first_model:
            with suppress(Pending, TinySQLError):
                return moved.say(state)
        if report and (loss := report.model.val_loss) is not None:
            return (
                f"On examples set aside from training, its loss is {loss:.3f}. Guessing from the"
                f" last token alone (the bigram) gives {report.bigram.val_loss:.3f}."
            )
        layers = "1 layer" if lm.config.layers == 1 else f"{lm.config.layers} layers"
        age = "" if lm.step is None else f", after {lm.step:,} steps of training"
        return f"This is a transformer of {layers} and {lm.config.parameters:,} parameters{age}."

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        if report := self._report(state):
            heading = canvas.palette.model.strong
            scores = report_lines(report, canvas.width)
            lines = [(line.text, heading) if line.heading else line.text for line in scores]
        else:
            lines = self._facts(canvas, state)
        self.draw_scrolled(canvas, state, lines)

    def numbers(self, state: ViewState) -> Numbers:
        record, report = state.run.record, self._report(state)
        facts: Numbers = {"config": asdict(state.lm.config), "run": record and asdict(record)}
        if state.run.first_model:
            facts["moved"] = moved.movement(state)
        return facts | report.to_json() if report else facts

    def down(self, state: ViewState, places: int) -> Subject:
        return actions.scroll(state, places)

    def _report(self, state: ViewState) -> Report | None:
        wanted = state.subject.unfolded and state.subject.view == self.name
        return state.ask("Evaluating", core.evaluate, slow=True) if wanted else None

    def _facts(self, canvas: Canvas, state: ViewState) -> list[Span]:
        task, record = state.lm.task, state.run.record
        tokenizer = getattr(task.tokenizer, "inner", task.tokenizer)  # without its question's frame
        sections = {
            "Model": [
                state.run.checkpoint,
                shape(state.lm.config),
                f"a vocabulary of {len(state.lm.vocabulary):,} {tokenizer.noun}",
                *state.lm.notes,
            ]
        }
        if state.lm.first:
            sections["Model"].append(f"fine-tuned from {state.lm.first.name}")
        if source := task.source:
            files = source.files
            sections["Data"] = (files or ["queries drawn at random from the built-in grammar"]) + (
                record.notes if record else []
            )
            if task.database and task.cannot_execute:
                sections["Data"].append(task.cannot_execute)
        if record:
            settings = record.settings
            sections["Training"] = [
                f"{settings.recipe} recipe · {record.steps:,} steps · batch {settings.batch}"
                f" · peak rate {settings.lr:g} · seed {settings.seed}",
                "snapshots at steps " + ", ".join(map(str, state.run.snapshots)),
            ]
            if settings.reward:
                sections["Training"].append(
                    f"reward {settings.reward} · β {settings.beta:g} · {settings.group} tries at"
                    " each prompt"
                )
            if settings.replay:
                sections["Training"].append(f"{settings.replay:.0%} of each batch is replayed")
            if speed := state.run.tokens_a_second:
                last = state.run.history.steps[-1]
                sections["Training"].append(
                    f"latest step: rate {last['lr']:.2g} · gradient norm"
                    f" {last['grad_norm']:.3g} · {speed:,.0f} tokens/s"
                )
        lines = moved.rows(canvas, state) if state.run.first_model else []
        for heading, facts in sections.items():
            lines.append((heading, canvas.palette.model.strong))
            lines += [f"  {row}" for fact in facts for row in wrap(fact, canvas.width - 2)]
        return lines
