"""What this model is, what it was trained on, and what was left out."""

from dataclasses import asdict

from tinysql_tui.drawing.canvas import Canvas, Span, wrap
from tinysql_tui.panes.view import Numbers, Page
from tinysql_tui.scene import Scene
from tinysql_tui.subject import TRAINING
from tinysql_tui.wording import shape


class About(Page):
    name, pane = "about", TRAINING
    summary = "the model's shape, its data, its settings, and what was left out"

    def title(self, scene: Scene) -> str:
        return "about this model"

    def lines(self, canvas: Canvas, scene: Scene) -> list[Span]:
        language, record = scene.lm.language, scene.watch.record
        sections = {
            "Model": [
                scene.watch.checkpoint,
                shape(scene.lm.config),
                f"a vocabulary of {len(scene.lm.vocabulary):,} {language.tokenizer.kind}",
            ]
        }
        if source := language.source:
            files = [*source.data, *filter(None, [source.db])]
            sections["Data"] = (files or ["the built-in grammar"]) + (
                record.notes if record else []
            )
            if language.database and language.cannot_execute:
                sections["Data"].append(language.cannot_execute)
        if record:
            settings = record.settings
            sections["Training"] = [
                f"{settings.recipe} recipe · {record.steps:,} steps · batch {settings.batch}"
                f" · rate {settings.lr:g} · seed {settings.seed}",
                "snapshots at steps " + ", ".join(map(str, scene.watch.snapshots)),
            ]
        lines: list[Span] = []
        for heading, facts in sections.items():
            lines.append((heading, canvas.palette.model.strong))
            lines += [f"  {row}" for fact in facts for row in wrap(fact, canvas.width - 2)]
        return lines

    def numbers(self, scene: Scene) -> Numbers:
        record = scene.watch.record
        return {"config": asdict(scene.lm.config), "run": record and asdict(record)}
