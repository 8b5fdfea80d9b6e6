"""What the story of `why` says, against the model itself."""

import re
import threading

import pytest

import core
from core.analysis.circuits import search as circuits
from core.analysis.circuits.paths import Edge, Gaze
from tests.helpers import PROMPT, controller_on, inside, screen_of, showing, wait_for
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import DARK
from tinysql_tui.panes.inside.evidence import Row, Sweep
from tinysql_tui.screen.commands import COMMANDS
from tinysql_tui.text import circuit as words


def story_of(controller):
    return inside(screen_of(controller, (160, 42)))


def test_the_story_is_true_of_the_model_and_the_command_tells_the_same(run, lm, cli):
    story = story_of(showing(controller_on(run, PROMPT), "why"))
    new, old, choice = re.search(
        r"had “(\w+)” in place of “(\w+)”, it would pick “(\w+)”", story
    ).groups()
    assert lm.vocabulary[lm.next_probs(PROMPT.replace(old, new)).argmax()] == choice
    layer, head, at, seen = re.search(
        r"▸ L(\d) H(\d) \d+% At “(\S+)” it looked back at “(\S+)”", story
    ).groups()
    trace = lm.trace(PROMPT)
    weights = trace.head(int(layer), int(head))[trace.tokens.index(at)]
    assert trace.tokens[1 + weights[1:].argmax()] == seen
    for paragraph in cli("why", "--checkpoint", run).split("\n\n"):
        assert " ".join(paragraph.split()) in story.replace("▸ ", "")
    assert f"other <s> {PROMPT.replace('region', 'segment')} → segment" in story


def test_it_does_not_claim_a_change_that_the_model_would_not_make(run, lm, cli):
    other = PROMPT.replace("qty", "price")
    assert lm.vocabulary[lm.next_probs(other).argmax()] == "region"
    told = " ".join(cli("why", "--checkpoint", run, "--other", other).split())
    assert "would pick" not in told and ("would still pick" in told or "no difference" in told)


@pytest.mark.parametrize(
    ("prompt", "change", "reason"),
    [
        (f"{PROMPT} region ;", lambda subject, _: subject, "is finished"),
        ("select", lambda subject, _: subject, "too close to explain"),
        (PROMPT, lambda subject, _: subject.at_snapshot(0), "untrained"),
        (PROMPT, lambda subject, lm: subject.but(highlight=lm.token_id("city")), "no choice of"),
    ],
)
def test_with_nothing_to_explain_enter_leads_to_something(run, lm, prompt, change, reason):
    controller = showing(controller_on(run, prompt), "why")
    controller.subject = change(controller.subject, lm)
    assert reason in story_of(controller) and "carried" not in story_of(controller)
    COMMANDS["open-part"].action(controller)
    assert "These parts carried it" in story_of(controller)


def test_an_open_question_is_ended_by_enter(asked):
    controller = showing(controller_on(asked), "why")
    controller.subject = controller.subject.at(2)
    assert "has not ended" in story_of(controller)
    COMMANDS["open-part"].action(controller)
    assert controller.update().prediction.just_asked


def test_it_is_told_as_it_is_found_and_keys_work_meanwhile(run, lm, monkeypatch):
    allowed, whole = threading.Semaphore(0), circuits.find_circuit

    def held_back(*arguments, **options):
        for draft in whole(*arguments, **options):
            allowed.acquire()
            yield draft

    monkeypatch.setattr(circuits, "find_circuit", held_back)
    controller = controller_on(run, PROMPT, background=True)
    wait_for(lambda: story_of(controller) and controller.subject.tokens)
    showing(controller, "why")
    added = core.attribute(lm, PROMPT, "region").parts
    second = sorted((name for name in added if name[0] == "L"), key=added.get)[-2]
    wait_for(lambda: "A first estimate" in story_of(controller))
    COMMANDS["down"].action(controller)
    assert f"▸ {second} {added[second]:+.1f}" in story_of(controller)
    for news in ("would pick", "carried it", "Proof", "fresh prompts"):
        assert news not in story_of(controller) and "esc stops" in story_of(controller)
        allowed.release()
        wait_for(lambda news=news: news in story_of(controller))
    controller.close()


def test_the_route_goes_where_the_story_says_that_each_part_passed_it():
    head, early, late = parts = ["L0 H0", "L0 MLP", "L1 MLP"]
    edges = [("tokens", head, 0.5), (head, early, 0.4), (early, late, 0.07)]
    edges += [(early, "logit", 0.22), (late, "logit", 0.29)]
    found = circuits.Circuit(
        *(["a", "b"], ["c", "b"], "a", "c", 5, -5, False, "c"),
        effects=dict(zip(parts, (0.5, 0.4, 0.3), strict=True)),
        parts=parts,
        edges=[Edge(*edge) for edge in edges],
        gazes={head: Gaze(1, 0, 1), early: Gaze(1, None, None), late: Gaze(1, None, None)},
    )
    assert words.route(found) == "Main route: the changed word → L0 H0 → L0 MLP → the answer"
    assert words.deed(found, early).endswith("from L0 H0, and passed that to the answer.")


@pytest.mark.parametrize(("effect", "cells"), [(-0.008, 0), (-0.5, 20), (-3, 40)])
def test_a_slight_effect_has_a_slight_bar(effect, cells):
    canvas = Canvas(58, 1, DARK)  # 40 cells are left for the bar
    Sweep().draw_rows(canvas, [Row("L0 H0", "", effect)], range(1))
    assert str(canvas).count("█") == cells
