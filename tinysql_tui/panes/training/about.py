"""What this model is, what it was trained on, and what was left out."""

from dataclasses import asdict

from tinysql_tui.drawing.canvas import Canvas, Span, wrap
from tinysql_tui.panes.view import Numbers, Page
from tinysql_tui.state.subject import TRAINING
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import shape


class About(Page):
    name, pane = "about", TRAINING
    summary = "the model's shape, its data, its settings, and what was left out"

    def title(self, state: ViewState) -> str:
        return "about this model"

    def lines(self, canvas: Canvas, state: ViewState) -> list[Span]:
        task, record = state.lm.task, state.run.record
        sections = {
            "Model": [
                state.run.checkpoint,
                shape(state.lm.config),
                f"a vocabulary of {len(state.lm.vocabulary):,} {task.tokenizer.kind}",
                *state.lm.notes,
            ]
        }
        if source := task.source:
            files = source.files
            sections["Data"] = (files or ["the built-in grammar"]) + (
                record.notes if record else []
            )
            if task.database and task.cannot_execute:
                sections["Data"].append(task.cannot_execute)
        if record:
            settings = record.settings
            sections["Training"] = [
                f"{settings.recipe} recipe · {record.steps:,} steps · batch {settings.batch}"
                f" · rate {settings.lr:g} · seed {settings.seed}",
                "snapshots at steps " + ", ".join(map(str, state.run.snapshots)),
            ]
            if speed := state.run.tokens_a_second:
                last = state.run.history.steps[-1]
                sections["Training"].append(
                    f"latest step: rate {last['lr']:.2g} · gradient norm"
                    f" {last['grad_norm']:.3g} · {speed:,.0f} tokens/s"
                )
        lines: list[Span] = []
        for heading, facts in sections.items():
            lines.append((heading, canvas.palette.model.strong))
            lines += [f"  {row}" for fact in facts for row in wrap(fact, canvas.width - 2)]
        return lines

    def numbers(self, state: ViewState) -> Numbers:
        record = state.run.record
        return {"config": asdict(state.lm.config), "run": record and asdict(record)}
