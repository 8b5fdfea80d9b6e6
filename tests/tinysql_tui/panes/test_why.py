"""What the story of `why` says, against the model itself."""

import re
import threading

import pytest

import core
from core.analysis.circuits import search as circuits
from tests.helpers import PROMPT, controller_on, inside, screen_of, showing, wait_for
from tinysql_tui.screen.commands import COMMANDS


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
    edges = core.circuit(lm, PROMPT).edges
    last = max((edge for edge in edges if edge.target == "logit"), key=lambda edge: edge.effect)
    assert f"→ {last.source} → the answer" in story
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
