import json
import shutil
from pathlib import Path

from textual import events

import core
from core.runs.folder import Control, RunFolder
from core.settings import Settings
from tests.helpers import PROMPT, controller_on, driving, same_weights, train
from tinysql_tui.panes import name_of
from tinysql_tui.screen import main
from tinysql_tui.screen.commands import COMMANDS
from tinysql_tui.state import predictor


async def test_stepping_through_generation(run, lm):
    async with driving(run) as app:
        assert app.tokens == ["<s>", *PROMPT.split()]
        await app.press("2", "space")
        assert app.tokens[-1] == "region"
        await app.press("backspace", "down", "enter")
        assert app.tokens[-1] == lm.vocabulary[lm.next_probs(PROMPT).topk(2).indices[1]]
        await app.press(
            "backspace", "slash", *"regi", "enter", "enter", "slash", ";", "enter", "enter"
        )
        assert "runs in SQLite: 8 rows" in app.text and "northeast" in app.text
        await app.press("space")
        assert app.tokens == ["<s>"]


async def test_writing_in_mid_sequence_branches_and_play_finishes(run):
    async with driving(run) as app:
        await app.press("2", "left", "left", "left", "left", "enter")
        assert app.tokens == ["<s>", *PROMPT.split()[:8]]
        await app.press("g")
        await app.until("The query is finished")
        assert app.tokens[-1] == ";"


async def test_a_mistyped_prompt_can_be_put_right(run):
    async with driving(run) as app:
        await app.press("e", *"select regio", "enter")
        assert "Did you mean region" in str(app.app.screen.query_one("#problem").content)
        await app.press("n", "enter")
        assert app.tokens == ["<s>", "SELECT", "region"]
        await app.press("e", "x", "escape")
        app.app.post_message(events.Paste("select city -- mine\r\nfrom"))
        await app.until(lambda: app.app.screen is not app.app.main)
        await app.press("enter")
        assert app.tokens == ["<s>", "SELECT", "city", "FROM"]


async def test_sampling_keys_show_what_they_cut_off(run):
    async with driving(run) as app:
        await app.press("2", "E", *"kkkkkk")
        assert "top-k 2" in app.text and app.text.count(" cut ") == 10
        await app.press(*"ttttt")
        assert (
            "temperature 0" in app.text and " 1.000 " in app.text and app.text.count(" cut ") == 11
        )


async def test_heads_are_chosen_switched_off_and_restored_exactly(run, lm):
    async with driving(run, (140, 42)) as app:
        first = app.text
        await app.press("l", "h", "h")
        assert f"L1 H2 gives {lm.trace(PROMPT).attention[1, 2, -1].max():.2f}" in app.text
        await app.press("L", "m", "x")
        assert "ALTERED  4 heads switched off: " in app.text and "before" in app.text
        await app.press("X", "m", "H", "H", "right")
        assert app.text == first


async def test_time_travel_moves_every_pane_and_a_pin_pairs_the_bars(run):
    async with driving(run, (140, 42)) as app:
        await app.press(*[","] * 13)
        untrained = core.load(run, 0)
        assert "untrained model, at step 0" in app.text and "┊ step 0" in app.text
        assert f"{untrained.next_probs(PROMPT)[untrained.token_id('region')]:.3f}" in app.text
        await app.press("b", "0")
        assert (
            "ALTERED  pinned beside it: micro at step 0" in app.text and "untrained" not in app.text
        )
        await app.press("r")
        await app.until(lambda: (app.controller.subject.model.step or 0) > 0)
        await app.press("x")
        assert not app.controller.playing and not app.controller.subject.knockouts


async def test_help_palette_export_resizing_and_the_mouse(run):
    async with driving(run) as app:
        await app.press("question_mark")
        table = app.app.screen.query_one("VerticalScroll Static").content
        listed = {str(cell).split("  ")[0] for cell in table.columns[1].cells}
        assert {command.help for command in COMMANDS.values()} <= listed
        await app.press("escape", "colon", *"sweep", "enter")
        await app.until(lambda: name_of(app.controller.subject) == "sweep")
        await app.press("w")
        assert len(json.loads(Path("exports/sweep-1.json").read_text())["numbers"]["sweep"]) == 8
        await app.pilot.resize_terminal(200, 55)
        await app.press("1")
        await app.until("2 bars: What comes next?")
        await app.pilot.click(offset=(13, 1))
        await app.until("After “region”")


async def test_a_run_from_the_form_is_paced_stepped_and_finished(run, few_queries):
    async with driving(run) as app:
        await app.press("n", "down", "left", "down", "down", "down", "left", "down", "x", "enter")
        assert "steps must be a whole number" in str(app.app.screen.query_one("#problem").content)
        await app.press("backspace", "8", "enter")
        await app.until("Paused.")
        assert "step 0/8" in app.text
        await app.press("S")
        await app.until(
            lambda: app.controller.update().ready and app.controller.update().lm.step == 1
        )
        await app.press("minus", "s")
        await app.until("n starts another")
        assert same_weights(
            app.controller.run.checkpoint, train("plain", source=few_queries, steps=8, seed=1)
        )


async def test_the_pause_key_resumes_a_stopped_run_opened_from_the_list(run, few_queries):
    train("checkpoints/half", stop_at=5, source=few_queries)
    async with driving(run) as app:
        await app.press("o", "enter")
        await app.until("Stopped before the end")
        await app.press("s")
        await app.until("✓ finished")
    assert same_weights("checkpoints/half", train("whole", source=few_queries))


async def test_a_folder_deleted_while_watched_is_reported(few_queries):
    controller = controller_on("", background=True)
    controller.new_run(Settings(few_queries, "nano", steps=100_000), Control(pace=20))
    async with driving(controller=controller) as app:
        await app.until("surprise at BY")
        folder = controller.run.folder.path
        folder.rename("going")
        shutil.rmtree("going")
        await app.until("was deleted")
        await app.until(lambda: not controller.run.trainer.running)
        await app.press("space")
        assert len(app.tokens) == 13 and not folder.exists()


async def test_a_damaged_snapshot_is_named_and_can_be_passed(run):
    folder = RunFolder(Path(shutil.copytree(run, "run")))
    steps = folder.snapshot_steps()
    folder.snapshot(steps[-2]).write_bytes(folder.snapshot(steps[-2]).read_bytes()[:-10])
    async with driving("run") as app:
        await app.press("2", ",")
        assert "damaged" in app.text
        await app.press(",")
        assert f"the model at step {steps[-3]}" in app.text and "of 155" in app.text


async def test_just_after_a_key_an_answer_is_drawn_at_once_and_news_later(run, monkeypatch):
    async with driving(run) as app:
        jobs = app.controller.jobs
        monkeypatch.setattr(main, "TYPING_SECONDS", 1000)
        jobs.make_way()
        app.controller.notice = "the answer"
        jobs.wake(True)
        await app.until("the answer")

        app.controller.notice = "the news"
        jobs.wake(False)
        await app.pilot.pause(0.05)
        assert "the news" not in app.text

        monkeypatch.setattr(main, "TYPING_SECONDS", 0.1)
        jobs.make_way()
        jobs.wake(False)
        await app.until("the news")


async def test_torch_loads_before_there_are_weights_to_need_it(run, monkeypatch):
    shutil.copytree(run, "unbegun", ignore=shutil.ignore_patterns("*.safetensors"))
    loads = []
    monkeypatch.setattr(predictor, "import_torch", lambda: loads.append("torch"))
    async with driving(controller=controller_on("unbegun", background=True)) as app:
        await app.until(lambda: loads)
        assert not app.controller.run.snapshots
