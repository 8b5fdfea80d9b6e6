import asyncio
import csv
import json
import os
import sys
import threading
import time
from contextlib import asynccontextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

import core
from core.evaluation import budget
from core.runs import runner
from core.runs.folder import RunFolder
from core.settings import Settings
from tinysql_tui import panes
from tinysql_tui.app import TinySQLApp
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import DARK
from tinysql_tui.inference.jobs import Jobs
from tinysql_tui.inference.request import ModelRef
from tinysql_tui.screen.layout import draw_screen
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.subject import Subject

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
COMMAND = os.environ.get("TINYSQL_COMMAND") or str(Path(sys.executable).with_name("tinysql-tui"))
PROMPT = "SELECT region , SUM ( qty ) FROM sales GROUP BY"
HOSTILE = "[/] [bold]x \x1b[2J \x9b31m \u202eabc <b>&"
VERSE = f"the café cat sat on the mat,\n\tand 日本 q\u0323 was that. {HOSTILE}\n" * 60
PATIENCE = 60
COLUMNS = ["name", "age", "café", "kind", "owner", "town", "size", "rank"]
PAIRS = [
    {"question": f"{verb} {a}, {b}", "context": "pets", "answer": f"SELECT {a}, {b} FROM pets"}
    for verb in ("Show", "List", "Get")
    for a in COLUMNS
    for b in COLUMNS
]


def small_scores():
    """Runs that a test starts from the command line or the app are scored in full."""
    few = budget.USUAL._replace(samples=(16, 48), kl_queries=(32, 200))
    return patch.object(budget, "USUAL", few)


def lines(path, pairs=PAIRS):
    Path(path).write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    return str(path)


def table(path, delimiter, encoding="utf-8", names=("Question", "Schema", "SQL")):
    with Path(path).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows([names, *(p.values() for p in PAIRS)])
    return path


def train(path, stop_at=None, control=None, **settings):
    """Train in this process. `stop_at` interrupts it after that step.

    Scores cost more than steps, so they are taken only at the snapshots, of which there are few.
    """
    stop = threading.Event()

    def listen(news):
        if isinstance(news, dict) and news["step"] == stop_at:
            stop.set()

    quick = {"size": "nano", "steps": 12, "threads": 1, "snapshots": 3, "sample_every": 10_000}
    settings = Settings(**quick | settings)
    with small_scores():
        runner.train(RunFolder(Path(path)), settings, stop, listen, control)
    return Path(path)


def downloaded(repository):
    """The folder of a real model, if it is in the Hub's cache. Tests download nothing."""
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(path := try_to_load_from_cache(repository, "model.safetensors"), str):
        pytest.skip(f"hf:{repository} is not downloaded")
    return Path(path).parent


def resume(path):
    with small_scores():
        return runner.train(RunFolder(Path(path)), None, threading.Event())


def same_weights(one, other):
    ours, theirs = (core.load(path).model.state_dict() for path in (one, other))
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return result


def controller_on(checkpoint, prompt=None, background=False):
    controller = Controller(Subject(ModelRef("")), Jobs(background))
    controller.open(str(checkpoint), prompt)
    return controller


def showing(controller, name):
    controller.update()
    controller.subject = panes.showing(controller.subject, name)
    return controller


def screen_of(controller, size=(80, 24), palette=DARK):
    canvas = Canvas(*size, palette)
    with controller.frame() as state:
        draw_screen(canvas, state)
    return str(canvas)


class Driver:
    """The real app, under Textual's Pilot."""

    def __init__(self, pilot, controller):
        self.pilot, self.controller, self.app = pilot, controller, pilot.app

    @property
    def text(self):
        return str(self.app.main.board.canvas)

    @property
    def tokens(self):
        return [
            self.controller.update().lm.vocabulary[index]
            for index in self.controller.subject.tokens
        ]

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.until(lambda: self.controller.settled)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (condition in self.text if isinstance(condition, str) else condition()):
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.01)
        await self.pilot.pause()


@asynccontextmanager
async def driving(checkpoint=None, size=(80, 24), controller=None):
    controller = controller or controller_on(checkpoint, background=True)
    try:
        async with TinySQLApp(controller).run_test(size=size) as pilot:
            driver = Driver(pilot, controller)
            if checkpoint:
                await driver.until(lambda: controller.subject.tokens and controller.settled)
            yield driver
    finally:
        controller.close()


def inside(screen):
    """The focused pane's text, without the borders, which name every view whatever is drawn."""
    rows = [row.split("┃")[1] for row in screen.splitlines() if row.count("┃") == 2]
    return " ".join(" ".join(rows).split())
