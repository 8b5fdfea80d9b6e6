import csv
import json
from pathlib import Path

import pytest

from tinysql_tui.workshop.mysteries import train_and_judge, write_mystery
from tinysql_tui.workshop.syllabus import changed, read_syllabus

SYLLABUS = read_syllabus()
# What the doctor finds in each. It only trains, so it cannot see the last, which is in sampling.
FOUND = [
    *("targets-not-shifted", "sees-future", "rate-too-low", "same-batch", "end-never-taught"),
    *("rate-too-high", "loss-is-not-cross-entropy", "padding-counted", "targets-shifted-twice"),
    *("sees-future", "gradients-pile-up", "bad-start", "attention-rows-do-not-sum", "sees-future"),
]


def edited(number, *changes):
    path = write_mystery(number, Path(f"in/ada/mystery-{number}"), SYLLABUS)
    path.write_text(changed(path.read_text("utf-8"), changes), "utf-8")
    return path


@pytest.mark.parametrize(("number", "finding"), list(enumerate(FOUND, 1)))
def test_each_is_recognised(number, finding):
    verdict = train_and_judge(edited(number, ("STEPS = 300", "STEPS = 60")))
    assert (verdict.state, verdict.mistake) == ("wrong", finding)


def test_a_bug_in_sampling_shows_in_the_queries():
    assert len(SYLLABUS.mysteries) == len(FOUND) + 1
    verdict = train_and_judge(edited(len(FOUND) + 1))
    assert verdict.state == "wrong" and verdict.message.startswith("0 of the 10 queries")


def test_a_mend_that_is_not_ours_counts_and_is_marked(cli):
    """The targets stay unshifted where the bug is, and are shifted by their caller."""
    edited(1, ("= make_targets(ids)", "= make_targets(ids.roll(-1, 1))"))
    (ada,) = csv.DictReader(cli("lessons", "--results", "in", "--run-code").splitlines())
    assert (ada["student"], ada["mystery 1 right"]) == ("ada", "yes")


def test_the_command_never_overwrites(cli, refused):
    assert json.loads(cli("mystery", "--list", "--json")) == list(range(1, len(FOUND) + 2))
    assert [cli("mystery").strip() for _ in range(2)] == [
        str(Path(f"mystery-{number}/gpt.py")) for number in (1, 2)
    ]
    path = Path("mystery-1/gpt.py")
    path.write_text(mine := path.read_text("utf-8") + "# my notes\n", "utf-8")
    cli("mystery", 1)
    assert "is not mystery 3" in refused("mystery", 3, "--out", "mystery-1")
    assert path.read_text("utf-8") == mine
    assert "from 1 to" in refused("mystery", 99)
