"""The course, a student's answers, and a class's results."""

import csv
import io
import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest

from core.errors import TinySQLError
from core.settings import Settings
from core.tasks.source import Source
from tests.helpers import HOSTILE, controller_on, driving, inside, screen_of, showing, train
from tinysql_tui.cli.main import run as run_command
from tinysql_tui.lessons.answers import ANSWERS, AnswerFile, is_right, is_same, read_answers
from tinysql_tui.lessons.code import code_of
from tinysql_tui.lessons.finding import LESSON_RUNS, REPEATS, fresh_run_for
from tinysql_tui.lessons.lesson import CORE_PATH, SHIPPED, read_lesson
from tinysql_tui.lessons.player import Player
from tinysql_tui.lessons.results import as_text
from tinysql_tui.state import actions
from tinysql_tui.state.runs import Runs


def taken(name="quiz.toml"):
    return read_answers(ANSWERS)["lessons"][read_lesson(name).key]


def stops_of(name="quiz.toml"):
    return taken(name)["stops"]


def playing(run, name):
    controller = controller_on(run)
    controller.answers = ANSWERS
    (player := Player(read_lesson(name), controller)).begin()
    controller.update()
    return player, controller


def hand_in(**lessons):
    """As the first release wrote it."""
    Path("class").mkdir(exist_ok=True)
    stored = {name: {"done": False, "at": 1, "stops": stops} for name, stops in lessons.items()}
    content = {"tinysql_tui_answers": 1, "student": "Łucja 李", "lessons": stored}
    Path("class/a.json").write_text(json.dumps(content))


def marked(cli, *flags):
    (row,) = csv.DictReader(io.StringIO(cli("lessons", "--results", "class", *flags)))
    return row


def asked_at(name):
    return str(next(at for at, stop in enumerate(read_lesson(name).stops, 1) if stop.accept))


def test_each_lesson_gives_something_to_do_and_leads_to_the_next():
    course = list(map(read_lesson, SHIPPED))
    for lesson in course:
        assert lesson.recap and lesson.at_scale, lesson.name
        assert any(stop.goal or stop.takes_an_answer for stop in lesson.stops), lesson.name
        assert lesson.homework or lesson.name not in CORE_PATH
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
        ("0,5", "0.5", True),
        ("0,5", "5", False),
        ("0,500", "500", False),
        ("1,386", "1.3 to 1.4", True),
        ("1.000,5", "1,000.5", True),
        ("-1,95", "-2 to -1.9", True),
        ("1,2,3", "123", False),
        ("!", ".", False),
        ("NaN", "nan", True),
        ("[ 7 ]", "[7]", True),
        ("1 2", "12", False),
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
        assert stops_of() == {"1": {"answer": "city"}} and "✗ You said" in app.text
        await app.press("I")
        await app.press("i", "2", "enter")
        assert "✓ Right" in app.text and stops_of()["1"] == {"answer": "city"}
        await app.press("i")
        await app.press("i", "2", "enter")
        await app.press("i")
        await app.press("f", "f")
        await app.until("✓ Done")
        assert stops_of()["2"] == {"answer": "2"} and stops_of()["3"] == {"goal": "met"}
        assert not taken()["done"]
        await app.press("i")
        assert taken()["done"] and "like ChatGPT: it is larger" in app.text


def test_a_goal_that_the_lesson_meets_is_not_the_students(run, quiz):
    controller = controller_on(run)
    controller.answers = ANSWERS
    (player := Player(read_lesson(quiz), controller)).begin(2)
    controller.update(), player.go(1), controller.update()
    assert player.page(controller.update()).text == "✓ Done!" and stops_of() == {
        "3": {"goal": "shown"}
    }


async def test_the_list_shows_what_is_done_and_goes_on_from_there(run, cli, monkeypatch):
    AnswerFile().note("basics", 9, done=True), AnswerFile().note("loss", 3)
    assert [one["done"] for one in json.loads(cli("lessons", "--json"))][:2] == [True, False]
    begun = []
    monkeypatch.setattr(Player, "begin", lambda self, at: begun.append((self.lesson.name, at)))
    async with driving(run) as app:
        app.controller.answers = ANSWERS
        await app.press("i")
        assert [row.split()[:2] for row in app.app.screen.rows()[:2]] == [
            ["✓", "basics"],
            ["3/5", "loss"],
        ]
        await app.press("enter")
    assert begun == [("loss", 2)]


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
        file.note("forward", 4, marks={"answer": answer})
    file.note("basics", 8, done=True, marks={"goal": "met"})
    file.path.write_text(file.path.read_text().replace("\n", "\r\n"), "utf-16")
    Path("class/cut.json").write_bytes(Path("class/a", ANSWERS).read_bytes()[:60])
    Path("class/.DS_Store").write_bytes(b"\0"), Path("class/marks.csv").touch()
    printed = cli("lessons", "--results", "class")
    formula, al, zoe = csv.DictReader(io.StringIO(printed))
    assert cli.err.count("left out") == 1 and "cut.json" in cli.err and "\x1b" not in printed
    assert (formula["student"], formula["forward 4 answer"]) == ("'=1+1", "' @SUM(A1)")
    assert (zoe["student"], zoe["forward 4 answer"], zoe["basics done"]) == ("Zoë", 'x, "y"⏎z', "")
    assert [al[name] for name in ("lessons done", "goals met", "answered")] == ["1"] * 3
    assert list(al)[6:] == [
        "basics done",
        "basics 8 goal",
        "forward done",
        "forward 4 answer",
        "forward 4 right",
    ]
    assert "is not one" in refused("lessons", "--results", "nowhere")


def test_a_choice_must_be_the_very_one():
    assert is_right("from", ["FROM"], chosen=False) and not is_right("from", ["FROM"], chosen=True)


def test_two_lessons_of_one_name_keep_their_answers_apart(run, cli):
    names = ["one/basics.toml", "two/basics.toml"]
    for name, number in zip(names, "12", strict=True):
        Path(name).parent.mkdir()
        Path(name).write_text(f'[[stop]]\nquestion = "{name}?"\nanswer = "."\naccept = ["1"]')
        player, controller = playing(run, name)
        player.answer(number, controller.update())
    assert [stops_of(name)["1"]["answer"] for name in names] == ["1", "2"]
    assert "basics" not in AnswerFile().lessons()
    Path("class").mkdir(), shutil.copy(ANSWERS, "class")
    flags = "--lesson", names[0], "--lesson", names[1]
    assert marked(cli, *flags)["right"] == "1"
    Path(names[1]).write_text(Path(names[1]).read_text().replace('["1"]', '["2"]'))
    assert marked(cli, *flags)["right"] == "2"  # by the corrected key


def test_answers_that_cannot_be_read_just_now_stay_and_are_added_to_later(run, quiz, monkeypatch):
    AnswerFile().note("basics", 2)
    player, controller = playing(run, quiz)

    def busy(_):
        raise PermissionError(13, "Permission denied")

    state = controller.update()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "read_bytes", busy)
        player.answer("city", state)
    assert "cannot be saved" in controller.notice and not list(Path().glob("*.damaged*"))
    player.go(1)
    assert stops_of() == {"1": {"answer": "city"}} and "basics" in AnswerFile().lessons()


def test_a_later_versions_answers_are_left_alone():
    ANSWERS.write_text(later := '{"tinysql_tui_answers": 2}')
    with pytest.raises(TinySQLError, match="later version"):
        AnswerFile().note("basics", 2)
    assert ANSWERS.read_text() == later


def test_marks_come_from_the_lesson_and_not_from_the_students_file(quiz, cli):
    hand_in(
        mending={
            asked_at("mending"): {"answer": "Well done", "right": True},
            "999": {"right": True},
        },
        cost={asked_at("cost"): {"answer": "1,9", "right": False}},
        quiz={"1": {"answer": "city", "right": True}, "2": {"answer": "2", "right": False}},
    )
    row = marked(cli, "--lesson", quiz)
    assert [mark for title, mark in row.items() if " right" in title] == ["no", "yes"] * 2
    assert (row["right"], row["answered"]) == ("2", "4")
    assert marked(cli)["right"] == "1" and "not marked: quiz" in cli.err


def test_what_was_given_up_shown_or_left_unfinished_earns_nothing(cli):
    at = asked_at("mending")
    hand_in(mending={at: {"answer": "", "right": True}, "2": {"goal": "shown"}})
    row = marked(cli)
    assert [row[name] for name in ("lessons done", "goals met", "answered", "right")] == ["0"] * 4
    assert row[f"mending {at} answer"] == "(gave up)"


def test_the_marks_are_utf8_in_any_locale(monkeypatch):
    hand_in()
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert run_command(["lessons", "--results", "class"]) == 0
    assert "Łucja 李".encode() in out.buffer.getvalue()


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_is_a_formula_whatever_separates_them(separator):
    texts = [
        f"a{gap}{lead}{sign}1" for gap in ",;\t\n" for lead in ("", " ", '"') for sign in "=+-@"
    ]
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_ALL).writerows(["Al", as_text(text)] for text in texts)
    rows = list(csv.reader(io.StringIO(out.getvalue()), delimiter=separator))
    assert len(rows) == len(texts) and as_text("a; b, -c") == "a; b, -c"
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]


def test_a_lesson_opened_again_and_again_keeps_one_run_and_one_repeat(run, monkeypatch):
    def copied(_, settings, control, folder):
        return str(shutil.copytree(run, folder.path, dirs_exist_ok=True))

    monkeypatch.setattr(Runs, "train", copied)
    settings = Runs().follow(str(run)).settings
    first, *repeats = (Path(fresh_run_for(Runs(), settings, 0, ())) for _ in range(4))
    assert first.parent == LESSON_RUNS and repeats[-1].parent == REPEATS
    assert {path.parent for path in LESSON_RUNS.rglob("run.json")} == {first, repeats[-1]}
    assert Path(fresh_run_for(Runs(), settings, 0, [str(repeats[-1])])) != repeats[-1]


@pytest.mark.parametrize("gone", [False, True])
def test_what_is_handed_round_holds_no_row_no_folder_and_no_unseen_token(cli, tmp_path, gone):
    towns = [f"town{letter}" for letter in "abcdef"]
    with closing(sqlite3.connect(file := tmp_path / "shop.db")) as db, db:
        db.execute("CREATE TABLE sales (town TEXT, kind TEXT, qty INTEGER, note TEXT)")
        rows = [(towns[at % 6], "xy"[at % 2], at % 7, f"secret{at}") for at in range(300)]
        db.executemany("INSERT INTO sales VALUES (?, ?, ?, ?)", rows)
    run = train(tmp_path / "run", **vars(Settings(Source(db=str(file)), steps=2, size="nano")))
    query, views = "SELECT * FROM sales ;", ("bars", "map", "about", "loss", "step")
    stops = "".join(f'[[stop]]\nview = "{view}"\nprompt = "{query}"\n' for view in views)
    Path("mine.toml").write_text(f"[runs.main]\ncheckpoint = {json.dumps(str(run))}\n{stops}")
    for view in ("bars", "map"):
        cli("export", "--checkpoint", run, "--view", view, "--height", 14, "--out", view)
        numbers, picture = (Path(f"{view}.{end}").read_text("utf-8") for end in ("json", "svg"))
        assert {town in picture for town in towns if town in numbers} <= {True}
        assert json.loads(numbers)["numbers"]["next"] and not all(t in numbers for t in towns)
    if gone:
        file.unlink()
    cli("export", "--lesson", tmp_path / "mine.toml", "--out", "out/page.html")
    for view in views[:3]:
        flags = "--view", view, "--prompt", query, "--width", 400, "--out", f"out/{view}"
        cli("export", "--checkpoint", run, *flags)
    texts = {path.name: path.read_text("utf-8") for path in Path("out").iterdir()}
    texts["screen"] = inside(screen_of(showing(controller_on(run), "about"), (400, 60)))
    assert not [name for name, text in texts.items() if tmp_path.name in text]
    assert not [name for name, text in texts.items() if "secret" in text]


def test_lessons_leave_keys_out_of_what_a_handout_prints_and_ask_nothing_twice():
    stops = [stop for name in SHIPPED for stop in read_lesson(name).stops]
    assert not [stop.text for stop in stops if "press " in (stop.text + stop.question).lower()]
    questions = [stop.question for stop in stops if stop.question]
    assert len(set(questions)) == len(questions)


@pytest.mark.parametrize("name", CORE_PATH)
def test_a_core_lessons_code_fits_whole_beside_its_words(name, run):
    """On one model of our own, since only the room is tried here."""
    for stop in read_lesson(name).stops:
        if stop.code:
            words = json.dumps(re.sub(r"{.*?}", "0.000", f"{stop.text} {stop.question}"))
            Path("one.toml").write_text(f'[[stop]]\ntext = {words}\ncode = "{stop.code}"')
            screen = screen_of(playing(run, "one.toml")[1], (100, 30))
            assert all(line in screen for line in code_of(stop.code).lines), screen


def test_a_lesson_ends_at_its_exercise_and_opens_it_once(run):
    Path("mine.toml").write_text('exercises = ["mlp", "block"]\n[[stop]]\ntext = "Look."')
    player, controller = playing(run, "mine.toml")
    assert player.take_exercise() is None
    player.go(1)
    assert "write mlp and block" in player.page(controller.update()).text
    assert player.take_exercise() == ["workshop", "--at", "mlp,block"]
    assert player.take_exercise() is None


def test_a_stop_that_is_not_ready_is_not_skipped_unread(run, quiz):
    player, controller = playing(run, quiz)
    player.staged = player.arrived = False
    player.go(1)
    assert player.index == 0 and "too soon" in controller.notice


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
