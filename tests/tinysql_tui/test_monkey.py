"""Random keys, pastes, clicks and resizes. TINYSQL_MONKEY sets how many."""

import asyncio
import os
import random
from dataclasses import replace

import pytest
from textual import events
from textual.geometry import Size
from textual.keys import _character_to_key

from core.runs.folder import Control
from core.settings import Settings
from tests.helpers import HOSTILE, PROMPT, controller_on, driving, train
from tinysql_tui.lessons.answers import ANSWERS
from tinysql_tui.lessons.player import Player
from tinysql_tui.panes import FOLDED, VIEWS
from tinysql_tui.screen.commands import COMMANDS, OnWindow
from tinysql_tui.screen.dialogs.dialog import Dialog
from tinysql_tui.screen.dialogs.leave import LeaveDialog
from tinysql_tui.screen.dialogs.picker import Picker
from tinysql_tui.state.intents import DialogName

EVENTS = int(os.environ.get("TINYSQL_MONKEY", "300"))
SEED = int(os.environ.get("TINYSQL_MONKEY_SEED", "0"))
KEYS = [key for name, command in COMMANDS.items() for key in command.keys.split() if name != "quit"]
KEYS += ["escape"] * 8 + ["v", "space", "enter", "left", "down"] * 3 + ["delete", "f5", "é"]
PASTES = [
    HOSTILE,
    PROMPT,
    "select * from sales limit 5;",
    "",
    "the cat\r\n",
    "日本",
    "'",
    "-1",
    "~x",
    "x " * 3000,
]
SIZES = [
    (20, 5),
    (40, 12),
    (41, 13),
    (80, 24),
    (119, 35),
    (120, 36),
    (200, 55),
    (200, 12),
    (40, 55),
]


def random_events(rng, size):
    roll = rng.random()
    if roll < 0.03:
        return [events.Resize(new := Size(*rng.choice(SIZES)), new)]
    if roll < 0.05:
        return [events.Paste(rng.choice(PASTES))]
    if roll < 0.15:
        x, y = rng.randrange(size.width), rng.randrange(size.height)
        kinds = [events.MouseDown, events.MouseUp] if roll < 0.13 else [events.MouseScrollDown]
        return [kind(None, x, y, 0, 0, 1, False, False, False) for kind in kinds]
    key = rng.choice(KEYS)
    return [
        events.Key(_character_to_key(key), key)
        if len(key) == 1
        else events.Key(key, " " if key == "space" else None)
    ]


async def thrash(app, rng, count):
    for _ in range(count):
        for event in random_events(rng, app.app.size):
            if isinstance(event, events.Resize):
                app.app._driver._size = tuple(event.size)
            app.app.post_message(event)
        handled = asyncio.Event()
        assert app.app.call_later(handled.set)
        await asyncio.wait_for(handled.wait(), 30)
        assert "went wrong" not in app.text
        await asyncio.sleep(rng.choice([0, 0, 0.01]))
    assert app.app.is_running and app.app.return_code is None


def start_no_more_trainers(controller, monkeypatch):
    """The forms and the lessons would otherwise start a process for nearly every visit."""
    checkpoint = controller.run.checkpoint
    monkeypatch.setattr(type(controller), "new_run", lambda *_: None)
    monkeypatch.setattr(Player, "_checkpoint", lambda *_: checkpoint)
    monkeypatch.setattr(type(controller.runs), "train", lambda *_: checkpoint)
    monkeypatch.setattr(type(controller.runs), "advance", lambda _: False)


@pytest.mark.parametrize("corpus", ["few_queries", "verse"])
async def test_no_input_raises_before_during_or_after_training(request, corpus, monkeypatch):
    rng, controller = random.Random(f"{SEED}/{corpus}"), controller_on("", background=True)
    settings = Settings(request.getfixturevalue(corpus), "nano", steps=40, copy_head=True)
    controller.new_run(settings, Control(pace=5))
    first = controller.run
    start_no_more_trainers(controller, monkeypatch)

    def finished():
        first.folder.write_control(Control())
        first.poll()
        return first.status.state == "finished"

    async with driving(controller=controller) as app:
        await thrash(app, rng, EVENTS // 3)
        await app.until(lambda: first.poll() is not None and first.snapshots)
        await thrash(app, rng, EVENTS // 3)
        await app.until(finished)
        await thrash(app, rng, EVENTS // 3)


@pytest.fixture
def rewarded(run):
    return train("rewarded", size="tiny", steps=2, batch=2, start=str(run), reward="contains:GROUP")


@pytest.fixture
def paired(verse):
    return train("paired", source=replace(verse, tokenizer="bpe"), steps=2, context=16)


@pytest.mark.parametrize("model", ["asked", "gpt2_folder", "rewarded", "paired"])
async def test_no_input_raises_in_any_view_dialog_or_lesson(request, model, monkeypatch):
    """Random keys seldom reach a pane's eighth view, so each place is gone to in turn."""
    rng, checkpoint = random.Random(f"{SEED}/{model}"), request.getfixturevalue(model)
    places = [
        *VIEWS,
        *FOLDED,
        "push",
        *(name for name, c in COMMANDS.items() if isinstance(c.action, DialogName | OnWindow)),
        "lessons",
        "basics",
    ]
    places.remove("quit")
    dialogs = set()
    async with driving(checkpoint) as app:
        app.controller.answers = ANSWERS
        start_no_more_trainers(app.controller, monkeypatch)
        for place in places:
            while app.app.screen is not app.app.main:
                await app.app.pop_screen()
            app.controller.interrupt()  # or a command would only stop the playing
            await app.app.main.action_command(place)
            dialogs.add(type(app.app.screen))
            await thrash(app, rng, EVENTS // 50)
        await app.app.main._open(DialogName.ANSWER)
        dialogs.add(type(app.app.screen))
        await thrash(app, rng, EVENTS // 50)
    others = {Picker, LeaveDialog}  # the second is only for a watched script
    assert dialogs >= {*Dialog.__subclasses__(), *Picker.__subclasses__()} - others
