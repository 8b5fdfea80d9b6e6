"""What the Training pane says while torch loads."""

from functools import cache

from core.tasks.reward_names import earned_by
from core.tasks.source import Source
from core.tasks.sources import kind_of
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.state.followed_run import FollowedRun


def draw_welcome(canvas: Canvas, run: FollowedRun) -> None:
    palette, source = canvas.palette, run.settings and run.settings.source
    canvas = canvas.part(1, 0, min(canvas.width - 2, 76))
    if source == Source():
        what, examples = "write database queries like these:", _queries()
    elif source and kind_of(source).answers_english:
        what, examples = "answer questions about the tables, in SQL.", []
    else:
        what, examples = f"predict {(source and source.name) or 'its data'}, a token at a time.", []
    opening = f"A small GPT is about to start from random numbers, and learn to {what}"
    if run.first_model:
        data = (source and source.name) or "SQL"
        opening = f"A copy of {run.first_name} is about to be trained further, on {data}."
        examples = []
    if reward := run.settings and run.settings.reward:
        opening = f"A copy of {run.first_name} is about to be rewarded for an answer that"
        opening += f" {earned_by(reward)}."
    y = canvas.paragraph(0, opening)
    for row, query in enumerate(examples, y + 1):
        canvas.line(row, (f"  {query}", palette.model))
    text = (
        "Nobody tells it the rules. It guesses each next word, and is nudged when it is"
        " wrong. A curve here will show its error falling."
    )
    if run.first_model:
        text = (
            "This is fine-tuning. One curve here will show its error on the new data, and another"
            " its error on what it knew before. If that one rises, it is forgetting."
        )
    if reward:
        text = (
            "This is reinforcement learning. It is shown no answers: it tries each prompt several"
            " times, and its better tries are made likelier. A curve here will show the reward."
        )
    y = canvas.paragraph(y + len(examples) + 1 + bool(examples), text)
    canvas.line(y + 1, ("Starting the trainer…", palette.dim))


@cache
def _queries() -> list[str]:
    from core.tasks.sql.grammar import SQLGrammar
    from core.tasks.sql.schema import builtin_schema

    drawn = sorted(map(" ".join, SQLGrammar(builtin_schema()).sample(12, seed=3)), key=len)
    return drawn[1:9:2]
