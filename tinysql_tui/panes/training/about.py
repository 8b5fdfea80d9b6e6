"""What this model is, what it was trained on, and how it scores."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import core
from core.errors import TinySQLError
from core.runs.record import Record
from core.stages import stage_of_model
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
    from core.runs.report import Report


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
        if report and (said := stage_of_model(lm).say_evaluated(report.to_json())):
            return said
        if not report and state.run.base_model:
            with suppress(Pending, TinySQLError):
                return moved.say(state)
        if report and (loss := report.model.val_loss) is not None:
            return (
                f"On examples set aside from training, its loss is {loss:.3f}. Guessing from the"
                f" last token alone (the bigram) gives {report.bigram.val_loss:.3f}."
            )
        if lm.is_outside:
            return f"This model has {lm.config.parameters:,} parameters, and code of its own."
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
        facts: Numbers = {"config": asdict(state.lm.config), "run": record and _shared(record)}
        if state.run.base_model:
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
                state.run.name,
                shape(state.lm.config),
                f"a vocabulary of {len(state.lm.vocabulary):,} {tokenizer.noun}",
                *state.lm.notes,
            ]
        }
        if state.lm.base_model:
            sections["Model"].append(f"trained on from {state.lm.base_model.name}")
        if source := task.source:
            files = [Path(name).name for name in source.files]
            sections["Data"] = files or ["queries drawn at random from the built-in grammar"]
            if not state.withholding:  # they quote the data, and name its place
                sections["Data"] += record.notes if record else []
                sections["Data"] += filter(None, [task.cannot_execute if task.database else None])
        if record and record.script:
            problems = [
                f"it failed at {what}: {why}" for what, why in record.script.problems.items()
            ]
            snapshots = "snapshots at steps " + ", ".join(map(str, state.run.snapshots))
            sections["Training"] = [f"by {record.script.name}", snapshots, *problems]
        elif record:
            plan = record.plan
            sections["Training"] = [
                f"{plan.recipe} recipe · {plan.steps:,} steps · batch {plan.batch}"
                f" · peak rate {plan.rate:g} · seed {plan.seed}",
                "snapshots at steps " + ", ".join(map(str, state.run.snapshots)),
                *filter(None, [record.stage.facts(plan)]),
            ]
            if speed := state.run.tokens_a_second:
                last = state.run.history.steps[-1]
                sections["Training"].append(
                    f"latest step: rate {last.get('lr', 0):.2g} · gradient norm"
                    f" {last.get('grad_norm', 0):.3g} · {speed:,.0f} tokens/s"
                )
        lines = moved.rows(canvas, state) if state.run.base_model else []
        for heading, facts in sections.items():
            lines.append((heading, canvas.palette.model.strong))
            lines += [f"  {row}" for fact in facts for row in wrap(fact, canvas.width - 2)]
        return lines


def _shared(record: Record) -> Numbers:
    """With the names of its files, and not their places. Its notes may quote the data."""
    if record.script:
        return asdict(replace(record.script, problems={}))
    settings = record.settings
    names: dict[str, Any] = {key: Path(path).name for key, path in settings.own_files.items()}
    source = settings.source.with_each_file(lambda path: Path(path).name)
    settings = replace(settings, source=source, start=record.plan.base_model, **names)
    return asdict(replace(record, settings=settings, notes=[]))
