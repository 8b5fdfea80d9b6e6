"""Make the README's recording: train its path, open the real app on each run, and press keys."""

import asyncio
import re
import tempfile
from contextlib import chdir
from pathlib import Path

import core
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
SIZE = (120, 36)
RUNS = {
    "tiny": {},
    "forum": {"task": "forum"},
    "ask-from-forum": {"start": "forum", "task": "ask", "records": 7000},
    "rewarded": {
        "start": "ask-from-forum",
        "reward": "right-rows",
        "beta": 0,
        "batch": 128,
        "group": 4,
    },
}
# For each run: keys, and the seconds for which their result is shown.
SCENES = {
    "tiny": [("," * 5, 1.2), *[(".", 0.7)] * 4, ("0", 1.5), ("2  ", 2.0), ("Ey", 3.0)],
    "ask-from-forum": [("Z", 3.0)],
    "rewarded": [("Z", 3.0), ("eWhich city has the most customers?\n", 5.0)],
}
KEY_NAMES = {" ": "space", "\n": "enter"}


async def frames() -> list[tuple[str, float]]:
    controller, shown = Controller(Subject(ModelRef("")), Jobs(background=False)), []
    controller.open("tiny")
    async with TinySQLApp(controller).run_test(size=SIZE) as pilot:
        for run, scenes in SCENES.items():
            controller.open(run)
            for keys, seconds in scenes:
                await pilot.press(*(KEY_NAMES.get(key, key) for key in keys))
                canvas = Canvas(*SIZE, DARK)  # in full colour, whatever terminal this runs in
                draw_screen(canvas, controller.update())
                shown.append((as_svg(canvas), seconds))
    return shown


def animated(shown: list[tuple[str, float]]) -> str:
    """Where it cannot move, the last frame is what shows."""
    total, began, layers = sum(seconds for _, seconds in shown), 0.0, []
    for picture, seconds in shown:
        picture = re.sub(r'<defs>.*</defs>| clip-path="[^"]*"', "", picture, flags=re.S)
        times = f"0;{began / total:.4f};{min(1, (began + seconds) / total):.4f}"
        switch = f'<animate attributeName="display" values="none;inline;none" keyTimes="{times}"'
        layers.append(
            f'<g>{switch} calcMode="discrete" dur="{total:g}s"'
            f' repeatCount="indefinite"/>{picture}</g>'
        )
        began += seconds
    return f"{shown[0][0].splitlines()[0]}\n{''.join(layers)}</svg>\n"


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    for name, settings in RUNS.items():
        core.train(name, **settings)
    PICTURE.write_text(animated(asyncio.run(frames())), "utf-8")
