"""Nobody gets lost: anything can be undone, and the plain screen is always a key away."""

import re
from itertools import permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import ROOT, controller_on, driving, screen_of, showing
from tests.tinysql_tui.lessons.test_lessons import lesson, playing, said
from tinysql_tui.lessons import glossary
from tinysql_tui.panes import VIEWS, name_of, views_of
from tinysql_tui.screen.commands import COMMANDS, QUESTIONS

BY_KEY = {key: command for command in COMMANDS.values() for key in command.keys.split()}
CHANGES = [*"2lhxMTk,0bEcfmz", "space", "backspace", "left", "down"]


def press(controller, *keys):
    for key in keys:
        controller.interrupt()
        (key if key in QUESTIONS else BY_KEY[key]).action(controller)
        controller.update()


def opened(run):
    controller = controller_on(run)
    controller.update()
    return controller


def test_undo_goes_back_through_every_change_and_reset_is_one_more(run):
    controller = opened(run)
    plain = controller.subject

    @settings(max_examples=25)
    @given(st.lists(st.sampled_from(CHANGES), min_size=1, max_size=12))
    def check(keys):
        seen = [plain]
        for key in (*keys, "Z"):
            press(controller, key)
            seen += [controller.subject] if controller.subject != seen[-1] else []
        assert controller.subject == plain
        for earlier in reversed(seen[:-1]):
            press(controller, "U")
            assert controller.subject == earlier

    check()


def test_undo_goes_back_to_another_model(run, text_run):
    controller = opened(run)
    press(controller, "2", "down", "down")
    before = screen_of(controller)
    controller.interrupt(), controller.open(str(text_run)), controller.update()
    press(controller, "U")
    assert screen_of(controller) == before


def test_all_that_is_altered_is_in_sight_in_every_view(run):
    controller = opened(run)
    press(controller, "b", ",", "x", "T", "k", "p")
    for name in VIEWS:
        above = " ".join(screen_of(showing(controller, name)).partition("┏")[0].split())
        for words in ("L0 H0 switched", "model at step", "pinned", "temperature", "top-k", "top-p"):
            assert words in above


def test_leaving_a_lesson_puts_back_what_was_there(run, copy_run):
    controller = opened(run)
    press(controller, "2", "space")
    mine = controller.subject
    playing(controller, lesson("temperature = 3", f"[runs.main]\ncheckpoint = '{copy_run}'"), 1)
    assert controller.update().lm.config.copy_head
    press(controller, "escape")
    assert controller.subject == mine and not controller.guide
    press(controller, "U")
    assert len(controller.subject.tokens) == len(mine.tokens) - 1


def test_an_unmet_goal_is_not_passed_over_and_a_lesson_ends_on_its_recap(run):
    stop = 'goal = "temperature > 2"\nsolution = { temperature = 3 }\ndone = "Hot."'
    controller = opened(run)
    player = playing(controller, lesson(stop, 'recap = "So."\nnext = "tour"'), 1)
    assert "i does it for you" in screen_of(controller)
    player.go(1)
    assert said(player, controller) == "✓ Hot."
    player.go(1)
    assert said(player, controller) == "So."
    player.go(1)
    assert "Tour 1/" in screen_of(controller)


def test_escape_leaves_a_zoom_and_cancels_nothing(run, monkeypatch):
    controller = opened(run)
    monkeypatch.setattr(controller, "cancel", lambda: 1 / 0)
    press(controller, "x", "z", "escape")
    assert not controller.subject.zoomed


def test_any_row_of_the_guide_works_after_any_other(run):
    guide = (ROOT / "docs" / "guide.md").read_text("utf-8")
    rows = re.findall(r"^\| (`.*?) \| .*?\| `(\w+)` \|$", guide, re.MULTILINE)
    names = {"↓": "down"}

    def keys(row):
        typed = [names.get(key, key) for key in re.findall(r"`(.+?)`", row)]
        return [QUESTIONS[int(typed[1]) - 1], *typed[2:]] if typed[0] == "?" else typed

    controller = opened(run)
    assert len(rows) >= 5
    for (first, _), (second, view) in permutations(rows, 2):
        press(controller, "Z", *keys(first), *keys(second))
        assert name_of(controller.subject) == view and not controller.notice


async def test_v_lists_the_views_and_a_word_can_be_looked_up(run):
    async with driving(run) as app:
        await app.press("v")
        assert all(VIEWS[name].summary in app.text for name in views_of(0))
        assert "▸ step" in app.text
        await app.press("W", "slash", *"chan", "enter")
        assert "One place in a token's list" in app.text


async def test_a_typed_question_is_answered(asked):
    async with driving(asked) as app:
        await app.press("e", *"Show age, name", "enter")
        await app.until("runs in SQLite: 1 row")
        assert app.tokens[-7:] == ["SELECT", "age", ",", "name", "FROM", "pets", "</s>"]


JARGON = "attention batch bias bigram bits channel circuit cosine embedding floor gradient grammar"
JARGON += " head layer logit loss mask MLP nats neuron parameters perplexity residual seed snapshot"
JARGON += " softmax token validation weight"


def test_every_term_of_the_trade_can_be_looked_up():
    for word in JARGON.split():
        (first, *_) = glossary.search(word)
        assert re.fullmatch(glossary.glossary()["terms"][first].get("match", first), word), word
