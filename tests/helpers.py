import asyncio
import os
import sys
import threading
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import torch

import core
from core.training import runner
from core.training.run_folder import RunFolder
from core.training.settings import Settings
from tinysql_tui.app import TinySQLApp
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import DARK
from tinysql_tui.lab import Lab
from tinysql_tui.layout import draw_screen
from tinysql_tui.panes import VIEWS
from tinysql_tui.subject import ModelRef, Subject
from tinysql_tui.workbench import Workbench

COMMAND = os.environ.get("TINYSQL_COMMAND") or str(Path(sys.executable).with_name("tinysql-tui"))
PROMPT = "SELECT region , SUM ( qty ) FROM sales GROUP BY"
HOSTILE = "[/] [bold]x \x1b[2J \x9b31m \u202eabc <b>&"
VERSE = f"the café cat sat on the mat,\n\tand 日本 q\u0323 was that. {HOSTILE}\n" * 60
PATIENCE = 60


def train(path, stop_at=None, control=None, **settings):
    """Train in this process. `stop_at` interrupts it after that step."""
    stop = threading.Event()

    def listen(news):
        if isinstance(news, dict) and news["step"] == stop_at:
            stop.set()

    settings = Settings(**{"size": "nano", "steps": 12, "threads": 1} | settings)
    runner.train(RunFolder(Path(path)), settings, stop, listen, control)
    return Path(path)


def downloaded(repository):
    """The folder of a real model, if it is in the Hub's cache. Tests download nothing."""
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(path := try_to_load_from_cache(repository, "model.safetensors"), str):
        pytest.skip(f"hf:{repository} is not downloaded")
    return Path(path).parent


def resume(path):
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


def bench_on(checkpoint, prompt=None, background=False):
    bench = Workbench(Subject(ModelRef("")), Lab(background))
    bench.open(str(checkpoint), prompt)
    return bench


def showing(bench, name):
    bench.scene()
    bench.show(lambda subject: subject.showing(VIEWS[name].pane, name))
    return bench


def screen_of(bench, size=(80, 24), palette=DARK):
    canvas = Canvas(*size, palette)
    draw_screen(canvas, bench)
    return str(canvas)


class Driver:
    """The real app, under Textual's Pilot."""

    def __init__(self, pilot, bench):
        self.pilot, self.bench, self.app = pilot, bench, pilot.app

    @property
    def text(self):
        return str(self.app.main.board.canvas)

    @property
    def tokens(self):
        return [self.bench.scene().lm.vocabulary[index] for index in self.bench.subject.tokens]

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.until(lambda: self.bench.settled)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (condition in self.text if isinstance(condition, str) else condition()):
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.01)
        await self.pilot.pause()


@asynccontextmanager
async def driving(checkpoint=None, size=(80, 24), bench=None):
    bench = bench or bench_on(checkpoint, background=True)
    try:
        async with TinySQLApp(bench).run_test(size=size) as pilot:
            driver = Driver(pilot, bench)
            if checkpoint:
                await driver.until(lambda: bench.subject.tokens and bench.settled)
            yield driver
    finally:
        bench.close()
