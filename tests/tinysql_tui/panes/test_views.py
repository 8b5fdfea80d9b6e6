import re
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

import core
from core.errors import TinySQLError
from core.model.parts import Part
from core.progress import with_pauses
from tests.helpers import HOSTILE, PROMPT, controller_on, inside, screen_of, showing, wait_for
from tests.tinysql_tui.staged import staged
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import DARK, NO_COLOR
from tinysql_tui.inference import jobs as jobs_module
from tinysql_tui.inference import prediction
from tinysql_tui.inference.jobs import Jobs, Pending
from tinysql_tui.screen.layout import draw_screen
from tinysql_tui.state import actions
from tinysql_tui.text.printable import from_editable, printable, to_editable
from tinysql_tui.text.wording import percent, weight


def test_the_bars_show_the_models_numbers_beside_the_truth(run, lm):
    screen = screen_of(showing(controller_on(run, "select region"), "bars"))
    probs = lm.next_probs("SELECT region")
    assert re.search(rf"▸ , .*│ *{probs.max():.3f}  0\.613", screen)
    assert re.search(rf"FROM .*{probs[lm.token_id('FROM')]:.3f}  0\.387", screen)
    assert "✗ never" in screen and "of 155" in screen


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("select product ,", "◇ held out"),
        ("select product , sum", "were held out of training"),
        ("from", "no query in its data begins like"),
    ],
)
def test_the_three_standings_are_worded_apart(run, prompt, words):
    controller = showing(controller_on(run, prompt), "bars")
    controller.act(lambda state: state.subject.but(highlight=state.lm.token_id("SUM")))
    screen = inside(screen_of(controller))
    assert words in screen and "invalid" not in screen


@pytest.mark.parametrize("size", [(80, 24), (120, 36)])
def test_all_155_tokens_are_on_the_map_to_be_clicked(run, size):
    controller, canvas = showing(controller_on(run), "map"), Canvas(*size, NO_COLOR)
    draw_screen(canvas, controller.update())
    clicks = [click for x in range(120) for y in range(36) for click in canvas.clicks_at(x, y)]
    assert {click(controller.subject).highlight for click in clicks} == {None, *range(155)}


def test_the_matrix_shows_the_heads_weights_and_the_mask(run, lm):
    rows = screen_of(showing(controller_on(run), "matrix")).splitlines()
    (row,) = [row for row in rows if row.startswith("┃ SUM")]
    weights = lm.trace(PROMPT).attention[0, 0, 4, :5].tolist()
    assert row.split()[2:-1] == [*map(weight, weights), *"╱" * 7]


def test_a_long_sequence_scrolls_to_the_cursor(run):
    controller = controller_on(run, "select " + "region , " * 30 + "qty")
    assert "row 63" in screen_of(showing(controller, "matrix"))
    assert "▲now" in screen_of(showing(controller, "tokens"))


def test_a_view_that_cannot_apply_says_why(gpt2_folder):
    for why, keys in {
        "no earlier snapshots": {"view": "timeline"},
        "holds none": {"view": "step", "phase": "history"},
        "no training history": {"view": "loss"},
    }.items():
        assert why in inside(screen_of(staged(controller_on(gpt2_folder), **keys)))


def test_text_has_visible_spaces_and_no_truth(text_run):
    screen = screen_of(showing(controller_on(text_run, "a 日\n"), "bars"))
    assert "a␣日⏎" in screen and "truth" not in screen


@pytest.mark.parametrize(("lane", "waits"), [("slow", True), ("quick", False)])
def test_only_slow_work_stands_still_after_a_key(lane, waits, monkeypatch):
    jobs, slept, ended = Jobs(), [], threading.Event()
    monkeypatch.setattr(
        jobs_module, "time", SimpleNamespace(monotonic=lambda: 5.0, sleep=slept.append)
    )

    def work(_):
        for item in with_pauses(range(2)):
            if item == 0:
                jobs.make_way()
        ended.set()

    with suppress(Pending):
        jobs.ask(lane, "Working", "question", None, work)
    wait_for(ended.is_set)
    jobs.close()
    assert slept == pytest.approx([jobs_module.RIGHT_OF_WAY] * waits)


def test_slow_work_reports_progress_and_is_dropped_when_nobody_wants_it():
    jobs, ended = Jobs(), threading.Event()

    def endless(progress):
        try:
            while not ended.wait(0.001):
                progress(0.5)
        finally:
            ended.set()

    def progress_shown():
        jobs.begin_frame()
        with pytest.raises(Pending) as pending:
            jobs.ask("slow", "Working", "question", None, endless)
        jobs.end_frame()
        return str(pending.value) == "Working… 50%"

    wait_for(progress_shown)
    jobs.begin_frame()
    jobs.end_frame()
    assert ended.wait(30) and not jobs.busy


def test_the_other_prompt_must_be_as_long(run):
    with pytest.raises(TinySQLError, match="not of 12 and 2"):
        actions.set_other_prompt(controller_on(run).update(), "select")


def test_wide_characters_never_spill_over():
    canvas = Canvas(5, 1, DARK)
    canvas.put(0, 0, "日本語")
    canvas.put(1, 0, "e\u0301")
    assert str(canvas) == " e\u0301本"


def test_any_text_survives_editing_and_a_score_is_never_rounded_up():
    text = HOSTILE + "\n\t\r\\n 日\U000e0001"
    assert to_editable(text).isprintable() and from_editable(to_editable(text)) == text
    assert [percent(share) for share in ((4999, 5000), (5, 5), (0, 0))] == ["99.9%", "100%", "–"]


def test_keys_are_answered_while_newer_weights_load(run, monkeypatch):
    controller = controller_on(run, background=True)
    wait_for(lambda: "surprise at BY" in screen_of(controller) and controller.settled)
    old, loaded, load = controller.update().lm, threading.Event(), prediction.load
    monkeypatch.setattr(prediction, "load", lambda *args: loaded.wait(60) and load(*args))
    controller.run.revision = "newer"
    controller.act(lambda state: state.subject.taken_back())
    wait_for(lambda: "surprise at GROUP" in screen_of(controller))
    assert controller.update().lm is old
    loaded.set()
    wait_for(lambda: controller.update().lm is not old)
    controller.close()


def test_a_model_that_would_not_open_is_tried_again(run, tmp_path):
    controller, later = controller_on(run), tmp_path / "later.safetensors"
    controller.open(str(later))
    assert "exist" in screen_of(controller)
    controller.open(str(run))
    screen_of(controller)
    later.write_bytes(next((run / "snapshots").iterdir()).read_bytes())
    controller.open(str(later))
    assert "of 155" in screen_of(controller)


def test_with_a_head_off_the_training_pane_shows_what_broke(run, lm):
    controller = showing(controller_on(run), "loss")
    controller.act(lambda state: state.subject.toggled([Part(*head) for head in lm.heads]))
    screen = screen_of(controller)
    before, after = controller.update().rescored()
    assert after.shares["executes"].passed < before.shares["executes"].passed
    assert (
        f"{percent(before.shares['executes'])} → {percent(after.shares['executes'])} of 500"
        in screen
    )
    assert "failures first" in screen and "✓ SELECT" not in screen


def test_written_text_can_be_read_beyond_the_context(text_run, verse):
    written = verse.paths[0].read_text("utf-8")[:150]
    screen = screen_of(showing(controller_on(text_run, written), "text"), (110, 30))
    for line in written.split("\n"):
        assert f"┃ {printable(line)}" in screen
    assert "out of the model's sight" in inside(screen)


def test_a_character_of_several_tokens_is_read_as_one(gpt2_folder):
    assert "┃ naïve ☃ " in screen_of(showing(controller_on(gpt2_folder, "naïve ☃"), "text"))


def test_drawing_changes_no_subject_and_makes_no_action(run):
    controller, made = showing(controller_on(run), "about"), []
    controller.subject = subject = controller.subject.but(scroll=99)
    state = controller.update()
    controller.act(made.append)
    draw_screen(Canvas(140, 42, DARK), state)
    assert controller.subject == subject and not made


def test_a_quick_analysis_does_not_wait_behind_a_slow_one(run):
    controller, freed = controller_on(run, background=True), threading.Event()
    wait_for(lambda: "surprise at BY" in screen_of(controller))

    def slow(lm, progress):
        freed.wait(60)

    def quick_answer():
        with suppress(Pending):
            controller.update().ask("Waiting", slow, slow=True)
        with suppress(Pending):
            return controller.update().ask("Comparing", core.neighbours, 0)

    assert wait_for(quick_answer) and controller.jobs.busy
    freed.set()
    controller.close()


def test_what_is_kept_is_weighed():
    jobs = Jobs(background=False)
    for size in (150_000_000, 140_000_000, 10):
        jobs.begin_frame()
        jobs.ask("slow", "", size, None, lambda _, size=size: SimpleNamespace(nbytes=size))
    jobs.begin_frame()
    jobs.end_frame()
    kept = [
        jobs.ask("slow", "", size, None, lambda _: None) for size in (150_000_000, 140_000_000, 10)
    ]
    assert list(map(bool, kept)) == [False, True, True]


def test_the_text_names_the_token_that_was_least_expected(run, lm):
    trace = lm.trace(PROMPT)
    given = {token: trace.probs[at, trace.ids[at + 1]] for at, token in enumerate(trace.tokens[1:])}
    token = min(given, key=given.get)
    said = f"least expected is “{token}”, to which it gave {given[token]:.3f}"
    assert said in inside(screen_of(showing(controller_on(run), "text")))
