"""A lesson as a web page, answered in a real browser with no network."""

import csv
import io
import shutil
from pathlib import Path

import pytest

from tests.helpers import PROMPT
from tinysql_tui.lessons.answers import ANSWERS

MARKUP = '"><img src=x onerror=alert(1)></script>'
QUIET = "background-networking", "component-update", "sync", "quic"


@pytest.fixture
def page():
    """It fails a test whose page asks for anything, raises an error or opens an alert."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium on the PATH")
    with playwright.sync_playwright() as tools:
        flags = [f"--disable-{name}" for name in QUIET]
        page = tools.chromium.launch(executable_path=chromium, args=flags).new_page(offline=True)
        troubles = []
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", troubles.append)
        page.on("request", lambda one: one.url.endswith("page.html") or troubles.append(one.url))
        yield page
        assert not troubles


def hand_out(cli, page, lesson):
    cli("export", "--lesson", lesson, "--out", "page.html")
    page.goto(Path("page.html").absolute().as_uri())


def hand_in(cli, page, lesson, name):
    page.get_by_label("Your name").fill(name)
    with page.expect_download() as saving:
        page.get_by_role("button").click()
    saving.value.save_as(Path("class", saving.value.suggested_filename))
    printed = cli("lessons", "--results", "class", "--lesson", lesson)
    (row,) = csv.DictReader(io.StringIO(printed))
    return row


def test_a_handout_is_answered_saved_and_marked(quiz, lm, cli, page):
    hand_out(cli, page, quiz)
    shown = page.inner_text("body")
    assert f"<script>alert(1)</script> It gives {lm.next_probs(PROMPT).max():.3f}." in shown
    assert "A <quiz>" in shown and "must repeat" not in shown and "Press space" not in shown
    page.get_by_label("city").check()
    page.get_by_label("Your answer").fill(" 2.0")
    page.get_by_label("Your answer").press("Enter")
    page.reload()
    row = hand_in(cli, page, quiz, "Łucja 李")
    assert [mark for title, mark in row.items() if " right" in title] == ["no", "yes"]
    assert (row["student"], row["lessons done"], row["goals met"]) == ("Łucja 李", "1", "0")
    page.reload()
    assert "must repeat" in page.inner_text("body") and page.get_by_label("city").is_disabled()
    assert not ANSWERS.exists()


def test_a_question_left_open_is_not_explained(quiz, cli, page):
    hand_out(cli, page, quiz)
    page.get_by_label("region").check()
    row = hand_in(cli, page, quiz, "Al")
    assert (row["answered"], row["right"], row["lessons done"]) == ("1", "1", "0")
    assert "Count them" not in page.inner_text("body")


def test_a_teachers_and_a_students_text_stay_text(quiz, cli, page):
    quoted = MARKUP.replace('"', '\\"')
    lesson = Path(quiz).read_text().replace('"city"', f'"{quoted}"').replace("A <quiz>", quoted)
    Path(quiz).write_text(lesson)
    hand_out(cli, page, quiz)
    page.get_by_label("onerror").check()
    page.get_by_label("Your answer").fill(MARKUP)
    row = hand_in(cli, page, quiz, MARKUP)
    assert [cell for title, cell in row.items() if title.endswith(" answer")] == [MARKUP] * 2
    assert row["student"] == page.title() == MARKUP and not page.locator("img").count()


def test_only_a_page_of_our_own_is_replaced(quiz, cli, refused):
    for _ in range(2):
        cli("export", "--lesson", quiz, "--out", "out/quiz.html")
    with Path("out/quiz.html").open("a") as page:
        page.write("my own note")
    assert "would be replaced" in refused("export", "--lesson", quiz, "--out", "out/quiz.html")
    assert "name it .html" in refused("export", "--lesson", quiz, "--out", "quiz.pdf")
