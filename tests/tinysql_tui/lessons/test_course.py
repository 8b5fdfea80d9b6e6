"""The course, a student's answers, a class's results, and a lesson as a page."""

import csv
import io
import json
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import pytest

from core.errors import TinySQLError
from tests.helpers import HOSTILE, PROMPT, controller_on, driving
from tinysql_tui.lessons.answers import ANSWERS, AnswerFile, is_same, read_answers
from tinysql_tui.lessons.lesson import SHIPPED, read_lesson
from tinysql_tui.lessons.player import Player
from tinysql_tui.state import actions

QUIZ = """
title = "A <quiz>"
recap = "That was all."
at_scale = "it is larger."
[runs.main]
checkpoint = {run}
[[stop]]
view = "bars"
text = "<script>alert(1)</script> It gives {{p:.3f}}."
question = "Which comes next?"
choices = ["city", "{{likeliest}}"]
accept = ["{{likeliest}}"]
answer = "It must repeat the column."
[[stop]]
question = "How many layers?"
accept = ["{{layers}}"]
answer = "Count them."
[[stop]]
view = "bars"
goal = "here == ';'"
solution = {{ finish = true }}
"""


@pytest.fixture
def quiz(run):
    Path("quiz.toml").write_text(QUIZ.format(run=json.dumps(str(run))))
    return "quiz.toml"


def stops_of(lesson="quiz"):
    return read_answers(ANSWERS)["lessons"][lesson]["stops"]


def test_each_lesson_gives_something_to_do_and_leads_to_the_next():
    course = list(map(read_lesson, SHIPPED))
    for lesson in course:
        assert lesson.recap and lesson.at_scale, lesson.name
        assert any(stop.goal for stop in lesson.stops), lesson.name
    assert all(one.next == after.name for one, after in pairwise(course)) and not course[-1].next


@pytest.mark.parametrize(
    ("typed", "right", "same"),
    [
        (" Two. ", "two", True),
        ("1.0", "1", True),
        ("1,000", "1000", True),
        ("12", "1", False),
        ("1.95", "1.8 to 2.1", True),
        ("3", "1.8 to 2.1", False),
        ("", "no", False),
    ],
)
def test_a_typed_answer_is_marked_by_its_sense(typed, right, same):
    assert is_same(typed, right) == same


async def test_answers_are_saved_as_they_are_given_and_only_the_first_counts(run, quiz):
    async with driving(run) as app:
        app.controller.answers = ANSWERS
        Player(read_lesson(quiz), app.controller).begin()
        await app.press("x", "X")
        await app.until("Which comes next?")
        await app.press("i", "1", "enter")
        assert stops_of() == {"1": {"answer": "city", "right": False}} and "✗ You said" in app.text
        await app.press("I")
        await app.press("i", "2", "enter")
        assert "✓ Right" in app.text and stops_of()["1"]["right"] is False
        await app.press("i")
        await app.press("i", "2", "enter")
        await app.press("i")
        await app.press("f", "f")
        await app.until("✓ Done")
        assert stops_of()["2"] == {"answer": "2", "right": True} and stops_of()["3"] == {
            "goal": "met"
        }
        assert not AnswerFile().lessons()["quiz"]["done"]
        await app.press("i")
        assert AnswerFile().lessons()["quiz"]["done"] and "like ChatGPT: it is larger" in app.text


def test_a_goal_that_the_lesson_meets_is_not_the_students(run, quiz):
    controller = controller_on(run)
    controller.answers = ANSWERS
    (player := Player(read_lesson(quiz), controller)).begin(2)
    controller.update(), player.go(1), controller.update()
    assert player.page(controller.update()).text == "✓ Done!" and stops_of() == {
        "3": {"goal": "shown"}
    }


async def test_the_list_shows_what_is_done_and_goes_on_from_there(run, cli, monkeypatch):
    AnswerFile().note("basics", 9, done=True), AnswerFile().note("tokenizer", 3)
    assert [one["done"] for one in json.loads(cli("lessons", "--json"))][:2] == [True, False]
    begun = []
    monkeypatch.setattr(Player, "begin", lambda self, at: begun.append((self.lesson.name, at)))
    async with driving(run) as app:
        app.controller.answers = ANSWERS
        await app.press("i")
        assert [row.split()[:2] for row in app.app.screen.rows()[:2]] == [
            ["✓", "basics"],
            ["3/5", "tokenizer"],
        ]
        await app.press("enter")
    assert begun == [("tokenizer", 2)]


def test_a_goal_may_make_the_stops_own_claims_false_and_stays_met(run):
    stop = """claims = ["likeliest == 'region'"]\ntext = "Go."\ngoal = "here == ';'"\n"""
    stop += "solution = { finish = true }"
    Path("mine.toml").write_text(f"[[stop]]\n{stop}")
    controller, said = controller_on(run), []
    (player := Player(read_lesson("mine.toml"), controller)).begin()
    for action in (lambda state: state.subject, actions.force, actions.force, actions.clear):
        controller.update(), controller.act(action)
        said.append(player.page(controller.update()).text)
    assert said == ["Go.", "Go.", "✓ Done!", "✓ Done!"]


def test_a_second_student_does_not_take_over_the_firsts_answers():
    (file := AnswerFile()).note("basics", 4, marks={"answer": "No"})
    file.name_student("Zoë")
    with pytest.raises(TinySQLError, match="holds the answers of Zoë"):
        file.name_student("Sam")


def test_a_students_damaged_file_is_kept():
    ANSWERS.write_text("{ my notes")
    AnswerFile().note("basics", 2)
    assert Path("lesson-answers.damaged-1").read_text() == "{ my notes"
    assert AnswerFile().lessons()["basics"]["at"] == 2


def test_a_class_becomes_one_table_in_which_text_stays_text(cli, refused):
    for folder, name, answer in (
        ("a", "Zoë", 'x, "y"\nz'),
        ("b/c", "=1+1", " @SUM(A1)"),
        ("d", "Al", HOSTILE),
    ):
        Path("class", folder).mkdir(parents=True)
        (file := AnswerFile(Path("class", folder, ANSWERS))).name_student(name)
        file.note("forward", 4, marks={"answer": answer, "right": name == "Al"})
    file.note("basics", 8, done=True, marks={"goal": "met"})
    file.path.write_text(file.path.read_text().replace("\n", "\r\n"), "utf-16")
    Path("class/cut.json").write_bytes(Path("class/a", ANSWERS).read_bytes()[:60])
    Path("class/.DS_Store").write_bytes(b"\0"), Path("class/marks.csv").touch()
    printed = cli("lessons", "--results", "class")
    formula, al, zoe = csv.DictReader(io.StringIO(printed))
    assert cli.err.count("left out") == 1 and "cut.json" in cli.err and "\x1b" not in printed
    assert (formula["student"], formula["forward 4 answer"]) == ("'=1+1", "' @SUM(A1)")
    assert (zoe["student"], zoe["forward 4 answer"], zoe["basics done"]) == ("Zoë", 'x, "y"⏎z', "")
    assert [al[name] for name in ("lessons done", "goals met", "answered", "right")] == ["1"] * 4
    assert list(al)[6:] == [
        "basics done",
        "basics 8 goal",
        "forward done",
        "forward 4 answer",
        "forward 4 right",
    ]
    assert "is not one" in refused("lessons", "--results", "nowhere")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.shown, self.folded, self.depth = set(), set(), "", "", 0
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag), self.attributes.update(dict(attributes))
        self.depth += tag == "details"

    def handle_endtag(self, tag):
        self.depth -= tag == "details"

    def handle_data(self, text):
        self.folded += text * self.depth
        self.shown += text * (not self.depth)


def test_a_lesson_becomes_one_page_with_its_answers_folded_away(quiz, lm, cli, refused):
    cli("export", "--lesson", quiz, "--out", "out/quiz.html")
    cli("export", "--lesson", quiz, "--out", "out/quiz.html")  # its own page may be replaced
    page = Page(text := Path("out/quiz.html").read_text("utf-8"))
    assert text.count("<svg") == 3 and "http" not in text.replace("http-equiv", "")
    assert not page.tags & {"script", "link", "img"} and not page.attributes & {
        "src",
        "href",
        "open",
    }
    assert f"<script>alert(1)</script> It gives {lm.next_probs(PROMPT).max():.3f}." in page.shown
    assert "Which comes next?" in page.shown and "A <quiz>" in page.shown
    assert "must repeat" in page.folded and "must repeat" not in page.shown
    assert not ANSWERS.exists()
    Path("out/quiz.html").write_text(text + "my own note", "utf-8")
    assert "would be replaced" in refused("export", "--lesson", quiz, "--out", "out/quiz.html")
    assert "name it .html" in refused("export", "--lesson", quiz, "--out", "quiz.pdf")


@pytest.mark.parametrize(
    ("stop", "message"),
    [
        ('accept = ["1"]', "go with a question"),
        ('question = "?"\nanswer = "!"\nchoices = ["a"]', "from 2 to 9"),
        (
            'question = "?"\nanswer = "!"\nchoices = ["a", "b"]\naccept = ["c"]',
            "some of the choices",
        ),
    ],
)
def test_a_question_that_cannot_be_marked_is_refused(refused, stop, message):
    Path("mine.toml").write_text(f"[[stop]]\n{stop}")
    assert message in refused("lessons", "--check", "mine.toml")
