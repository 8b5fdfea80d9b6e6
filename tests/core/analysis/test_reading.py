"""Reading on must give what a fresh pass gives, and read only what is new."""

import gc
import random
import weakref

import pytest
import torch

import core
from core.analysis import reading as readings
from core.analysis.reading import last_rows, read_on
from tests.helpers import controller_on, screen_of, showing
from tinysql_tui.panes import VIEWS
from tinysql_tui.state import actions


def close(ours, theirs):
    torch.testing.assert_close(torch.as_tensor(ours), torch.as_tensor(theirs), atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("model", ["copy_run", "gpt2_folder"])
def test_after_any_edits_to_the_prompt_it_equals_a_fresh_pass(request, model, monkeypatch):
    monkeypatch.setattr(readings, "RECENT", 6)
    monkeypatch.setattr(readings, "STRETCH", 5)
    intact, rng, ids = core.load(request.getfixturevalue(model)), random.Random(0), []
    models = [intact, intact.without("0.1.even"), intact.without("1.mlp.mean").without("0.0")]
    for _ in range(40):
        lm = rng.choice(models)
        ids = ids[: rng.choice([40, 40, len(ids) - 1, rng.randrange(30)])]
        ids += rng.choices(range(150), k=rng.choice([0, 1, 1, 14]) or not ids)
        reading, trace = read_on(lm, ids), lm.trace(ids)
        close(torch.stack(reading.logits), trace.logits)
        close(reading.surprise, trace.surprise)
        for layer, head in lm.heads:
            for at in (len(ids) // 2, len(ids) - 1):
                close(reading.attention[at][layer, head], trace.head(layer, head)[at, : at + 1])
        close(reading.gates, trace.copy_gate if lm.config.copy_head else [])

        some, count = ids[: rng.choice([99, rng.randint(1, len(ids))])], rng.randint(1, 8)
        seen, whole = last_rows(lm, some, count, "*"), lm.activations(some)
        assert list(seen) == list(whole)
        for name, value in whole.items():
            close(seen[name], value if name.endswith((".k", ".v")) else value[..., -count:, :])


@pytest.mark.parametrize("view", ["tokens", "matrix", "forward", "lens", "attribution"])
def test_the_next_token_is_the_only_one_that_is_read(gpt2_folder, view):
    controller = showing(controller_on(gpt2_folder, "the cat sat on the mat " * 8), view)
    screen_of(controller, (200, 55))
    model, read = controller.update().lm.model, []
    model.register_forward_pre_hook(lambda _, arguments: read.append(arguments[0].numel()))
    assert len(controller.subject.tokens) > readings.RECENT
    for action in (actions.sample, actions.sample, lambda state: state.subject.taken_back()):
        controller.act(action)
        screen_of(controller, (200, 55))
    assert read == [1, 1]


def test_an_earlier_prompt_and_a_closed_model_are_let_go(run):
    lm = core.load(run)
    first = weakref.ref(read_on(lm, [1, 2]).logits[-1])
    second = weakref.ref(read_on(lm, [1, 3]).logits[-1])
    assert first() is None and second() is not None
    del lm
    gc.collect()
    assert second() is None


def test_the_lenss_columns_follow_the_prompt_as_it_changes(gpt2_folder):
    controller = showing(controller_on(gpt2_folder, "the cat sat on the mat " * 5), "lens")
    for change in (lambda s: s, lambda s: s.written(7), lambda s: s.at(24), lambda s: s.written(9)):
        controller.show(change)
        state = controller.update()
        shown = VIEWS["lens"].numbers(state)["top_p"]
        fresh = core.logit_lens(core.load(gpt2_folder), state.prediction.prompt)
        close(shown, fresh.probs[:, -20:].amax(-1))
