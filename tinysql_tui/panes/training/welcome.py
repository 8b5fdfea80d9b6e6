"""What the Training pane says while torch loads."""

from functools import cache

from core.settings import Settings
from core.tasks.source import Source
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.state.followed_run import FollowedRun


def draw_welcome(canvas: Canvas, run: FollowedRun) -> None:
    palette, settings = canvas.palette, run.settings or Settings()
    canvas = canvas.part(1, 0, min(canvas.width - 2, 76))
    opening, text = run.stage.welcome(settings)
    examples = _queries() if settings.source == Source() and not settings.start else []
    y = canvas.paragraph(0, opening)
    for row, query in enumerate(examples, y + 1):
        canvas.line(row, (f"  {query}", palette.model))
    y = canvas.paragraph(y + len(examples) + 1 + bool(examples), text)
    canvas.line(y + 1, ("Starting the trainer…", palette.dim))


@cache
def _queries() -> list[str]:
    from core.tasks.sql.grammar import SQLGrammar
    from core.tasks.sql.schema import builtin_schema

    drawn = sorted(map(" ".join, SQLGrammar(builtin_schema()).sample(12, seed=3)), key=len)
    return drawn[1:9:2]
