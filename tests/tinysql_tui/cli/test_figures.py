"""Pictures for a slide: axes, comparisons, and all that `export` can set."""

import json
import re
from dataclasses import fields
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest

import core
from core.runs.comparison import compare
from core.runs.folder import RunFolder
from core.runs.metrics import MetricsReader
from tests.core.evaluation.test_measures import made_up_run
from tests.helpers import PROMPT, controller_on, inside, screen_of, showing
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.comparison import draw_comparison, verdict
from tinysql_tui.drawing.palette import DARK
from tinysql_tui.drawing.plot import Curve, Level, Marker, plot, round_values
from tinysql_tui.lessons import staging
from tinysql_tui.panes.training.findings import DoctorState
from tinysql_tui.state.subject import LocalState, Subject


@pytest.mark.parametrize(
    ("asked", "ticks"),
    [
        ((0, 110, 7), [0, 20, 40, 60, 80, 100]),
        ((0, 1, 3), [0, 0.5, 1]),
    ],
)
def test_ticks_are_round(asked, ticks):
    assert round_values(*asked) == pytest.approx(ticks)


def test_labels_that_want_one_place_are_all_whole_and_a_step_is_over_its_tick():
    canvas, points = Canvas(76, 12, DARK), ((0, 5), (100, 1))
    curves = [Curve(points, DARK.model, name=name) for name in ("first", "second", "third")]
    markers = [Marker(40, DARK.other, name) for name in ("pinned", "best snapshot")]
    plot(canvas, curves, (0, 100), levels=[Level(5, DARK.dim, "╌", "bigram")], markers=markers)
    top, *_, axis = str(canvas).splitlines()
    for label in ("first", "second", "third", "pinned", "best snapshot", "bigram"):
        assert label in str(canvas)
    assert axis.index("┴40") == top.index("┊")


def seeds(*losses, **settings):
    return [made_up_run("run", {0: 5, 10: kl}, seed=at, **settings) for at, kl in enumerate(losses)]


@pytest.mark.parametrize(
    ("rotary", "words"),
    [
        (
            (0.1, 0.2),
            "“positions: rotary” {}, by more than seeds differ.",
        ),
        (
            (0.1, 1.1),
            "“positions: rotary” {}, but by no more than seeds differ.",
        ),
        (
            (2.0,),
            "“positions: learned” {}, but one seed cannot rule out luck.",
        ),
    ],
)
def test_a_lead_is_weighed_against_the_seeds(rotary, words):
    assert verdict(compare(seeds(0.9, 1.0) + seeds(*rotary, positions="rotary"))) == words.format(
        "has the smallest gap to perfect"
    )


def test_the_headline_claims_no_lead_that_the_table_does_not_show():
    assert " tie on " in verdict(compare(seeds(0.5001) + seeds(0.5002, positions="rotary")))
    overlapping = seeds(0.1, 0.1, 0.1, 1.0) + seeds(0.9, 1.8, 1.8, 1.8, positions="rotary")
    assert "by no more than seeds differ" in verdict(compare(overlapping))


def test_labels_that_are_cut_still_differ():
    alike = {"positions": "rotary", "copy_head": True, "norm": "rms"}
    runs = seeds(1.0) + seeds(0.1, **alike) + seeds(0.01, **alike | {"norm": "layer"})
    draw_comparison(canvas := Canvas(60, 15, DARK), compare(runs))
    assert len({row[2:31] for row in str(canvas).splitlines()[-3:]}) == 3


@pytest.mark.parametrize("rows", [6, 11, 18])
@pytest.mark.parametrize(("low", "high"), [(0.62, 5.3), (0.004, 6), (1e-5, 5), (0.7, 0.9)])
def test_a_log_axis_is_even(low, high, rows):
    canvas = Canvas(40, rows, DARK)
    plot(canvas, [Curve(((0, high), (9, low)), DARK.model)], (0, 9), log=True)
    lines = enumerate(str(canvas).splitlines())
    ticks = [(y, float(line.split("┤")[0])) for y, line in lines if "┤" in line]
    gaps = [(below - y, value / less) for (y, value), (below, less) in pairwise(ticks)]
    assert gaps and all(gap == pytest.approx(gaps[0], rel=0.02) for gap in gaps)


def test_seeds_are_whiskers_and_a_run_may_lack_the_held_out_score():
    runs = seeds(0.01, 1.0) + seeds(2.0, copy_head=True)
    runs[2][2].scores[-1]["held_out"] = [3, 4]
    found, canvas = compare(runs), Canvas(76, 15, DARK)
    assert found.groups[0].ranges == [(0, 5, 5), (10, 0.01, 1.0)]
    draw_comparison(canvas, found)
    _, *picture, _, plain, copying = str(canvas).splitlines()
    assert plain.split()[7] == "–" and copying.split()[6] == "75%"
    (top,), bottom = [y for y, row in enumerate(picture) if "┬" in row], len(picture) - 2
    assert picture[bottom].index("┴") == picture[top].index("┬") and bottom - top >= 6
    assert all(f"copy head: {word}" in "".join(picture) for word in ("no", "yes"))


def test_the_last_score_counts_the_held_out_columns(copy_run):
    lm = core.load(copy_run)
    probes = lm.task.grammar.held_out_prompts
    right = sum(lm.next_probs(one.prompt).argmax() == lm.token_id(one.column) for one in probes)
    scores = MetricsReader(RunFolder(copy_run).metrics).read().scores
    assert scores[-1]["held_out"] == [right, len(probes)]


def test_several_runs_are_saved_as_one_picture(cli, refused, run, copy_run):
    for _ in range(2):
        printed = cli("compare", run, copy_run, "--json", "--picture", "a.svg", "--light")
    cli("export", "--view", "compare", "--compare", run, "--compare", copy_run, "--out", "b")
    numbers = json.loads(printed)
    for group in numbers["groups"]:  # a picture is handed round, so it names no folder
        group["runs"] = [Path(name).name for name in group["runs"]]
    for stem in "ab":
        assert json.loads(Path(f"{stem}.json").read_text())["numbers"] == numbers
        words = " ".join("".join(ElementTree.parse(f"{stem}.svg").getroot().itertext()).split())
        assert words.count("copy head: yes") >= 2
    Path("c.json").write_text(theirs := '{"view": "compare", "numbers": 1}')
    assert "would be replaced" in refused("compare", "--vary", "layers=1,2", "--picture", "c.svg")
    assert Path("c.json").read_text() == theirs and not Path("checkpoints").exists()


def test_export_reaches_every_field_of_the_subject(cli, run, monkeypatch):
    subjects = []

    def keep(state, *_):
        subjects.append(state.subject)
        return []

    monkeypatch.setattr("tinysql_tui.screen.export.export", keep)
    flags = "--view sweep --cursor 4 --layer 1 --head 1 --token qty --against price --top-k 3"
    flags += " --top-p 0.5 --off 0.0.mean --pin-step 0 --step 0"
    keys = {key: 1 for key, kind in staging.KINDS.items() if kind is staging.Count}
    keys |= {key: "true" for key, kind in staging.KINDS.items() if kind is bool and key != "finish"}
    keys |= {"search": "qty", "value": "a"}
    del keys["top_k"]  # its flag is tried instead
    keys |= {"stage": "scores", "phase": "loss", "in_batch": [1, 2], "rescaled": ["loss"]}
    keys |= {"fact": "table", "push": "{ site = 'L0.out', value = 'a' }"}
    keys["lists"] = "{ a = ['select', 'select qty'], b = ['select city', 'select age'] }"
    sets = [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]
    other = "SELECT segment , SUM"
    cli("export", "--checkpoint", run, "--compare", run, "--other", other, *flags.split(), *sets)
    (subject,), usual = subjects, Subject(None)
    same = {f.name for f in fields(Subject) if getattr(subject, f.name) == getattr(usual, f.name)}
    assert same == {
        "seed",
        "draws",
        "question",
    }  # they decide only what a key would write next, or are for `ask`
    only_by_a_key = {DoctorState}
    assert {type(one) for one in subject.local} == set(LocalState.__subclasses__()) - only_by_a_key
    for one in subject.local:
        assert not vars(one).items() & vars(type(one)()).items()
    assert (subject.sampling.top_k, subject.sampling.top_p, subject.pinned.step) == (3, 0.5, 0)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--set colour=red", "its keys are"),
        ("--set mean=perhaps", "mean takes"),
        ("--set merge=-1", ">= 0"),
        *((f"--view {name}", "view must be") for name in ("report", "gradients", "neighbours")),
        ("--set pick=any", "pick must be"),
        ("--view forward --stage any", "stage must be"),
        ("--stage scores", "forward and step"),
        ("--other select", "one length"),
        ("--compare nowhere", "does not exist"),
        ("--pin-step 999", "999"),
    ],
)
def test_export_refuses_by_the_cause(refused, run, flags, cause):
    assert cause in refused("export", "--checkpoint", run, *flags.split())


def test_the_timeline_says_when_most_of_the_change_had_come(run):
    controller = showing(controller_on(run, PROMPT), "timeline")
    token = controller.update().highlight
    ps = {s: core.load(run, s).next_probs(PROMPT)[token].item() for s in core.snapshots(run)}
    first, *_, last = ps.values()
    step = min(step for step, p in ps.items() if p > (first + last) / 2)
    said = f"rose from {first:.3f} to {last:.3f}. Most of that change had come by step {step}."
    assert said in inside(screen_of(controller))


def test_help_gives_examples_then_commands_then_flags_by_job(cli):
    text = cli("--help")
    marks = "--lesson basics", "Commands:", "Options:", "What it learns:", "--data FILE", "--lr"
    assert [text.index(mark) for mark in marks] == sorted(text.index(mark) for mark in marks)
    assert len(re.findall(r"^  --layers ", text, re.MULTILINE)) == 1
