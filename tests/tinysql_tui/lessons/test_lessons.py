import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import core
from core.errors import TinySQLError
from core.model.parts import Knockout
from core.runs.folder import list_runs
from tests.helpers import HOSTILE, PROMPT, controller_on, driving, inside, screen_of, showing, train
from tinysql_tui.drawing.palette import DARK, plainer
from tinysql_tui.lessons import figures, glossary, staging
from tinysql_tui.lessons.checking import answer_key
from tinysql_tui.lessons.lesson import SHIPPED, read_lesson
from tinysql_tui.lessons.player import Player
from tinysql_tui.lessons.sharing import share
from tinysql_tui.panes import VIEWS
from tinysql_tui.state.runs import Runs

FORMER_VIEWS = Path(__file__).parents[2] / "fixtures" / "former-views.toml"


def lesson(stop, runs=""):
    Path("mine.toml").write_text(f'{runs}\n[[stop]]\n[[stop]]\ntitle = "second"\n{stop}', "utf-8")
    return "mine.toml"


def playing(controller, name, index=0):
    player = Player(read_lesson(name), controller)
    player.begin()
    controller.update()
    player.enter(index)
    return player


def said(player, controller):
    return player.page(controller.update()).text


def test_the_shipped_lessons_are_listed_with_basics_first(cli):
    assert [one["name"] for one in json.loads(cli("lessons", "--json"))] == list(SHIPPED)
    assert SHIPPED[0] == "basics" and read_lesson("basics").stops[0].step == 0


def test_the_tour_reads_its_figures_from_the_model(run, lm, copy_run, monkeypatch):
    controller, pages = controller_on(run), []
    monkeypatch.setattr(
        type(controller.runs), "train", lambda _, settings, *__: str(copy_run) * settings.copy_head
    )
    player = playing(controller, "tour")
    for number in range(1, 10):
        assert f"Tour {number}/9" in screen_of(controller)
        pages.append(said(player, controller))
        for _ in range(2 if player.stop.goal or number == 9 else 1):
            player.go(1), controller.update()
    assert f"gives it {lm.next_probs(PROMPT).max():.1%}" in pages[4]
    loss = controller.run.history.scores[-1]["val_loss"]
    assert f"in nats: here it is {loss:.3f}" in pages[5]
    assert f"{lm.next_probs(lm.task.examples[-1])[lm.token_id('product')]:.3g}" in pages[7]
    assert re.search(r"it gives product (0\.9|1\.0)", pages[8])
    assert "That is the end" in screen_of(controller) and not controller.subject.pinned


def test_the_tour_skips_what_a_model_lacks(gpt2_folder):
    controller = controller_on(gpt2_folder)
    player = playing(controller, "tour")
    for number in range(1, 7):
        assert f"Tour {number}/6" in screen_of(controller)
        assert not said(player, controller).startswith("Stop")
        player.go(1)


def test_the_twin_differs_only_by_its_copy_head_and_noise_is_not_narrated(few_queries, monkeypatch):
    run, started = train("run", source=few_queries, recipe="classic", batch=2, steps=3), []
    monkeypatch.setattr(Runs, "_start", lambda _, run, settings, control: started.append(settings))
    controller = controller_on(run)
    assert "needs has_learned == 1" in said(playing(controller, "tour", 7), controller)
    playing(controller, "tour", 8), controller.update()
    assert started == [replace(controller.run.record.settings, copy_head=True)]


@pytest.mark.parametrize(
    ("stop", "message"),
    [
        ('text = "{los}"', "no figure named los"),
        ('text = "{p.__class__}"', "no figure named"),
        ('text = "{p:>9999999}"', "cannot be written that way"),
        ('claims = ["__import__(1)"]', "is not a claim"),
        ('claims = ["token > 3"]', "compares a word with a number"),
        ('veiw = "bars"', "Did you mean view?"),
        ('view = "bar"', "the view must be one of"),
        ('layer = "1"', "layer cannot be 1. Expected `int`, got `str`"),
        ("weight = -1", "weight cannot be -1. Expected `int` >= 0"),
        ("in_batch = [1]", "in_batch cannot be [1]. Expected `array` of length 2"),
        ('push = { site = "L0.out", feature = 1, size = 2 }', "unknown field `size`"),
        ('beside = "report"', "beside cannot be report"),
        ("pace = inf", "pace is steps a second"),
        ('run = "other"', "there is no [runs.other]"),
        ('goal = "p < 1"', "needs a solution"),
        ('claims = [""]', "is not a claim"),
        ('also = { "" = "so" }', "is not a claim"),
        ("pin_step = 3", "needs a pin"),
    ],
)
def test_a_mistake_names_its_stop(refused, stop, message):
    error = refused("lessons", "--check", lesson(stop))
    assert "stop 2 (second)" in error and message in error


@pytest.mark.parametrize(
    ("index", "view", "words"),
    [
        (0, "about", "validation loss"),
        (1, "step", "on a log scale"),
        (2, "forward", "Tokens used alike"),
        (4, "forward", "logits →"),
        (5, "step", "on a linear scale"),
    ],
)
def test_a_stored_lesson_opens_a_view_by_its_former_name(run, index, view, words):
    player = playing(controller := controller_on(run), str(FORMER_VIEWS), index)
    controller.update(), player.solve()
    assert words in inside(screen_of(controller, (120, 40))) and controller.subject.view == view


def test_a_former_name_beside_the_view_keeps_its_place():
    assert read_lesson(str(FORMER_VIEWS)).stops[3].state == {
        "view": "bars",
        "beside": ["step", "forward", "about"],
        "phase": "history",
        "stage": "embed",
    }


def test_checking_prints_the_answers_and_fails_on_a_false_claim(run, lm, cli):
    runs = f"[runs.main]\ncheckpoint = {json.dumps(str(run))}"
    stop = 'question = "How likely?"\nanswer = "{p:.4f}"\nclaims = ["likeliest == \'region\'"]'
    assert f"Answer: {lm.next_probs(PROMPT).max():.4f}" in cli(
        "lessons", "--check", lesson(stop, runs)
    )
    for stop, message in (
        ('claims = ["p < 0.1"]', "stop 2 .* a claim is false: p < 0.1"),
        ('goal = "p < 0.1"\nsolution = { layer = 1 }', "misses the goal"),
        ('prompt = "select nonsense"', "stop 2 .* nonsense"),
        ('also = { "p >= 0" = "{habit_score}" }', "stop 2 .* no habit on record"),
        ('pin = "main"\npin_step = 4', "pinned run kept no snapshot at step 4"),
        ("step = 4", "kept no snapshot at step 4"),
        ('other = "select city"\nview = "why"', "one length, not of 12 and 3 tokens"),
    ):
        with pytest.raises(TinySQLError, match=message):
            list(answer_key(read_lesson(lesson(stop, runs))))


def test_a_pin_is_of_the_step_that_is_named(run, cli):
    step = core.snapshots(run)[3]
    stop = f'pin = "main"\npin_step = {step}\ntoken = "region"\ntext = "it had {{pinned:.5f}}"'
    said = cli("lessons", "--check", lesson(stop, f"[runs.main]\ncheckpoint = '{run}'"))
    then = core.load(run, step)
    assert f"it had {then.next_probs(PROMPT)[then.token_id('region')]:.5f}" in said


def test_a_run_takes_its_settings_as_their_flags_spell_them(refused):
    Path("v.txt").write_text("text")
    runs = '[runs.main]\nno-residual = true\nno-tied = false\ncopy-head = true\ndata = "v.txt"'
    settings = read_lesson(lesson("", runs)).runs["main"].settings
    assert (settings.residual, settings.tied, settings.copy_head) == (False, True, True)
    for key in ("data", "pairs", "db", "task", "checkpoint"):
        refused("lessons", "--check", lesson("", f'[runs.main]\n{key} = "a\\u0000b"'))


def test_a_goal_is_checked_against_the_model(run, lm):
    controller = controller_on(run)
    stop = 'text = "Go."\ngoal = "groupby_agrees < 0.5"\nsolution = { layer = 0 }'
    player = playing(controller, lesson(stop), 1)
    assert said(player, controller) == "Go."
    controller.subject = controller.subject.but(knockouts=tuple(Knockout(*h) for h in lm.heads))
    assert said(player, controller) == "✓ Done!"


def test_a_lesson_asks_before_a_download(run, refused):
    controller = controller_on(run)
    name = lesson("", '[runs.main]\ncheckpoint = "hf:some/model"')
    assert "download" in said(playing(controller, name), controller)
    assert controller.subject.model.checkpoint == str(run)
    assert "--download" in refused("lessons", "--check", name)


def test_a_saved_screen_is_retrained_elsewhere_and_comes_back_the_same(verse, cli, monkeypatch):
    Path("here").mkdir()
    shutil.copy(verse.paths[0], "here/verse.txt")
    monkeypatch.chdir("here")
    run = train(
        "run", source=replace(verse, data=("verse.txt",)), steps=20, context=16, snapshots=5
    )
    controller = controller_on(run)
    controller.subject = controller.subject.at_snapshot(controller.run.snapshots[-3])
    wanted = {"prompt": HOSTILE[:14], "cursor": 9, "view": "matrix", "head": 1, "off": ["0.0.mean"]}
    state = controller.update()
    controller.subject = staging.staged(
        state, state.subject, wanted | {"temperature": 0.7, "mode": "even"}
    )
    before, path = inside(screen_of(controller)), share(controller.update(), Path("exports"))
    shutil.copytree(".", "../there", ignore=shutil.ignore_patterns("run"))
    monkeypatch.chdir("../there")
    cli("lessons", "--check", path)
    again = controller_on("")
    try:
        playing(again, str(path)), again.update()
        again.guide = None
        assert inside(screen_of(again)) == before and again.update().lm.step == state.lm.step
        assert again.subject.but(model=0) == controller.subject.but(model=0)
    finally:
        again.close()
    assert list_runs() == []  # a lesson's runs are kept apart


def test_the_glossary_covers_every_view_and_quotes_only_real_figures():
    entries = glossary.glossary()
    assert set(entries["views"]) == set(VIEWS)
    for entry in (*entries["views"].values(), *entries["terms"].values()):
        figures.check_text(entry.get("now", ""))
        assert re.compile(entry.get("match", "")).groups == 0


async def test_a_term_is_explained_by_key_and_by_click_and_found_by_a_students_word(run):
    async with driving(run) as app:
        await app.press("W")
        assert "How wrong the model's guesses are" in app.text
        await app.press("right")
        assert "This one has 124,032." in " ".join(app.text.split())
        await app.press("escape")
        y, row = next((y, row) for y, row in enumerate(app.text.splitlines()) if "floor" in row)
        await app.pilot.click(offset=(row.index("floor") + 1, y))
        assert f"It is {app.controller.run.record.floor:.3f}" in " ".join(app.text.split())
        await app.press(":", *"backprop", "enter")
        assert app.controller.subject.view == "step"
        await app.press("?", "3")
        assert app.controller.subject.view == "forward"


def test_plots_can_do_without_braille_and_figures_without_furniture(run, cli):
    controller, braille = showing(controller_on(run), "loss"), re.compile("[\u2801-\u28ff]")
    assert braille.search(screen_of(controller))
    plain = screen_of(controller, palette=plainer(DARK, braille=False))
    assert not braille.search(plain) and "▄" in plain
    cli("export", "--checkpoint", run, "--view", "matrix", "--bare", "--out", "slide")
    picture = Path("slide.svg").read_text("utf-8")
    assert "region" in picture and not any(word in picture for word in ("┃", "Training", "enter"))


def test_the_matrix_names_its_columns_on_one_row(run):
    assert PROMPT in inside(screen_of(showing(controller_on(run), "matrix")))
