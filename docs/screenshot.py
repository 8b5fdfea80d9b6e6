"""Make the README's picture: train the default model, open the real app on it, and press keys."""

import asyncio
import tempfile
import threading
from contextlib import chdir
from pathlib import Path

from core.runs.folder import RunFolder
from core.runs.runner import train
from core.runs.settings import Settings
from tinysql_tui.app import TinySQLApp
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import DARK
from tinysql_tui.drawing.svg import as_svg
from tinysql_tui.inference.jobs import Jobs
from tinysql_tui.inference.request import ModelRef
from tinysql_tui.screen.layout import draw_screen
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.subject import Subject

PICTURE = Path(__file__).resolve().with_suffix(".svg")
SIZE = (132, 40)
KEYS = [*"," * 8, "2"]  # back to a snapshot at which the model is still unsure


async def picture() -> str:
    controller = Controller(Subject(ModelRef("")), Jobs(background=False))
    controller.open("tiny")
    async with TinySQLApp(controller).run_test(size=SIZE) as pilot:
        await pilot.press(*KEYS)
    canvas = Canvas(*SIZE, DARK)  # in full colour, whatever terminal this runs in
    draw_screen(canvas, controller.update())
    return as_svg(canvas)


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    train(RunFolder(Path("tiny")), Settings(), threading.Event())
    PICTURE.write_text(asyncio.run(picture()), "utf-8")
