"""Make the README's picture: train the default model, open the real app on it, and press keys."""

import asyncio
import tempfile
import threading
from contextlib import chdir
from pathlib import Path

from core.training.run_folder import RunFolder
from core.training.runner import train
from core.training.settings import Settings
from tinysql_tui.app import TinySQLApp
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import DARK
from tinysql_tui.export import as_svg
from tinysql_tui.lab import Lab
from tinysql_tui.layout import draw_screen
from tinysql_tui.subject import ModelRef, Subject
from tinysql_tui.workbench import Workbench

PICTURE = Path(__file__).resolve().with_suffix(".svg")
SIZE = (132, 40)
KEYS = [*"," * 8, "2"]  # back to a snapshot at which the model is still unsure


async def picture() -> str:
    bench = Workbench(Subject(ModelRef("")), Lab(background=False))
    bench.open("tiny")
    async with TinySQLApp(bench).run_test(size=SIZE) as pilot:
        await pilot.press(*KEYS)
    canvas = Canvas(*SIZE, DARK)  # in full colour, whatever terminal this runs in
    draw_screen(canvas, bench)
    return as_svg(canvas)


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    train(RunFolder(Path("tiny")), Settings(), threading.Event())
    PICTURE.write_text(asyncio.run(picture()), "utf-8")
