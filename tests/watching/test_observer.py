"""What the observer records, against what the script itself worked out."""

import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
import torch

import core
from core.runs.folder import RunFolder
from tests.watching.scripts import (
    ACCUMULATING,
    ATTEND,
    BY_HAND,
    CROSS_ENTROPY,
    NO_OPTIMIZER,
    RECURRENT,
    TORCHS_OWN,
    UPDATE,
    logged,
    script,
    unwatched,
    watched,
)
from tinysql_observer import folder as folder_module
from tinysql_observer import observer as observer_module
from tinysql_observer.batches import baselines
from tinysql_observer.folder import Folder

FUSED = {
    ATTEND: "self.weights = scores.softmax(-1)\n        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)"
}
KINDS = {
    "plain": {},
    "fused attention": FUSED,
    "softmax by hand": {"scores.softmax(-1)": "scores.exp() / scores.exp().sum(-1, keepdim=True)"},
    "loss by hand": {CROSS_ENTROPY: BY_HAND},
    "accumulating": ACCUMULATING,
    "no optimizer": NO_OPTIMIZER,
    "recurrent": RECURRENT,
    "torch's own layers": TORCHS_OWN,
    "forward called": {"model(x)": "model.forward(x)"},
    "log-probabilities": {
        "self.head(x)": "self.head(x).log_softmax(-1)",
        "F.cross_entropy": "F.nll_loss",
    },
    "autocast": {
        "    logits = model(x)": "    with torch.autocast('cpu'):\n        logits = model(x)"
    },
    "a scaler": {
        "losses, measured =": "scaler = torch.amp.GradScaler('cpu')\nlosses, measured =",
        "loss.backward()\n    optimizer.step()": "scaler.scale(loss).backward()\n    scaler.step(optimizer)\n    scaler.update()",
    },
    "checkpointing": {
        "x = block(x)": "x = checkpoint(block, x, use_reentrant=True)",
        "import math,": "from torch.utils.checkpoint import checkpoint\nimport math,",
    },
    "state in the model": {
        "return self.head(x)": "self.calls = getattr(self, 'calls', 0) + 1\n        return self.head(x + torch.randn(C) * random.random() / self.calls)"
    },
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore")
def test_the_weights_are_the_same_to_the_bit_and_the_log_is_the_scripts_own(kind):
    name = script(KINDS[kind], {"= 40,": "= 21,"})
    alone, seen = unwatched(name), watched(name)
    for ours, theirs in zip(*(one["model"].parameters() for one in (alone, seen)), strict=True):
        assert ours.equal(theirs)
    steps, script_facts = logged("step"), RunFolder(Path("run")).read_record().script
    assert [point["step"] for point in steps] == list(range(1, 22))
    assert [point["loss"] for point in steps] == pytest.approx(seen["losses"], rel=1e-5)
    for split in ("train", "val"):
        found = {p["step"]: p[f"{split}_loss"] for p in logged("score") if f"{split}_loss" in p}
        wanted = {step: loss for (one, step), loss in seen["measured"].items() if one == split}
        assert found == pytest.approx(wanted, rel=1e-2 if kind == "autocast" else 1e-5)
    assert not script_facts.problems
    assert (script_facts.layers, script_facts.heads) == ((0, 0) if kind == "recurrent" else (2, 2))


@pytest.mark.parametrize(
    "kind", ["plain", "fused attention", "softmax by hand", "log-probabilities"]
)
def test_a_recording_holds_the_models_own_guesses_and_attention(kind):
    model, lm = watched(script(KINDS[kind]))["model"].eval(), core.load("run")
    assert core.snapshots("run")[0] == 0 and lm.step == 40 and lm.vocabulary[:3] == ("_", "$", " ")
    for text in lm.task.examples:
        trace = lm.trace(text[:9])
        with torch.no_grad():
            probs = model(torch.tensor([trace.ids]))[0].softmax(-1)
        assert torch.allclose(trace.probs, probs, atol=1e-5)
        weights = torch.cat([block.weights for block in model.blocks])
        assert torch.allclose(trace.attention, weights, atol=1e-5)
    with pytest.raises(core.TinySQLError, match="only the texts that were recorded"):
        lm.trace("$$$")


def test_the_gradients_norm_is_taken_before_clipping():
    clip = "norms.append(nn.utils.clip_grad_norm_(model.parameters(), 0.01).item())"
    change = {
        "    optimizer.step()": f"    {clip}\n    optimizer.step()",
        "losses, measured = ": "norms, losses, measured = [], ",
    }
    norms = watched(script(change))["norms"]
    assert [point["grad_norm"] for point in logged("step")] == pytest.approx(norms, rel=1e-4)
    assert {point["lr"] for point in logged("step")} == {3e-3}


def test_a_script_with_no_language_model_gets_its_curves():
    text = """
import torch
x = torch.randn(64, 3)
w, losses = torch.zeros(3, requires_grad=True), []
for _ in range(5):
    losses.append(loss := (x @ w - x[:, 0]).square().mean())
    loss.backward()
    with torch.no_grad():
        w -= 0.1 * w.grad
    w.grad = None
"""
    losses = watched(script(text=text))["losses"]
    assert [point["loss"] for point in logged("step")] == [loss.item() for loss in losses]
    with pytest.raises(core.TinySQLError, match="only curves"):
        core.load("run")


def test_a_fault_of_the_observers_never_reaches_the_script(monkeypatch):
    monkeypatch.setattr(observer_module, "record", lambda *_: 1 / 0)
    monkeypatch.setattr(Folder, "log", lambda *_: 1 / 0)
    assert watched(name := script())["losses"] == unwatched(name)["losses"]
    assert (
        "ZeroDivisionError" in RunFolder(Path("run")).read_record().script.problems["recording it"]
    )


@pytest.mark.parametrize(
    ("change", "names"),
    [
        (
            {"V, data =": "decode = lambda ids: ' '.join(f'w{i}' for i in ids)\nV, data ="},
            ("w0", "w1"),
        ),
        ({"itos": "secret", "words": "some"}, ("0", "1")),
        (
            {
                "itos": "secret",
                "V, data =": "stoi = {c: i for i, c in enumerate(secret)}\nV, data =",
            },
            ("_", "$"),
        ),
    ],
)
def test_tokens_are_named_by_what_the_script_has(change, names):
    watched(script(change, {"= 40,": "= 1,"}))
    lm = core.load("run")
    assert lm.vocabulary[:2] == names and ("--tokens" in "".join(lm.notes)) == (names[0] == "0")


def test_the_log_is_bounded_and_keeps_its_span(monkeypatch):
    monkeypatch.setattr(folder_module, "MOST_LOG_BYTES", 20_000)
    monkeypatch.setattr(folder_module, "KEPT_LINES", 100)
    folder, reader = Folder(Path()), RunFolder(Path()).reader()
    for start in range(1, 5000, 50):
        folder.log([{"kind": "step", "step": n, "loss": 1 / n} for n in range(start, start + 50)])
        steps = [point["step"] for point in reader.read().steps]
        assert Path("metrics.jsonl").stat().st_size <= 20_000 and steps == sorted(set(steps))
    assert steps[0] == 1 and steps[-1] >= 4950 and len(steps) >= 100


def test_memory_does_not_grow_with_the_steps():
    note = "\n    if step in (300, 899): held.append(tracemalloc.get_traced_memory()[0])"
    text = f"""
import torch, tracemalloc
model, held = torch.nn.Sequential(torch.nn.Embedding(9, 9)), []
optimizer, x = torch.optim.SGD(model.parameters(), 0.1), torch.randint(9, (2, 400))
for step in range(900):
    if step == 200: tracemalloc.start()
    loss = torch.nn.functional.cross_entropy(model(x).flatten(0, 1), x.roll(-1, 1).flatten())
{UPDATE.rstrip()}{note}
"""
    try:
        early, late = watched(script(text=text))["held"]
    finally:
        tracemalloc.stop()
    assert late - early < 150_000  # a line of the log is about 600 bytes here


def test_the_bigram_is_near_the_true_one():
    torch.manual_seed(0)
    follows = torch.rand(5, 5).pow(4)
    follows /= follows.sum(1, keepdim=True)
    read = torch.randint(5, (20_000,))
    pairs = torch.stack([read, torch.multinomial(follows[read], 1)[:, 0]])
    entropy = torch.special.entr(follows).sum(1).mean().item()
    assert baselines(pairs, 5)["bigram"] == pytest.approx(entropy, abs=0.02)


def test_a_loop_can_be_watched_from_python_with_nothing_else_of_ours_loaded():
    call = "from tinysql_tui import watch\nwatch(model, decode=lambda ids: ''.join(itos[i].upper() for i in ids))"
    check = (
        "import sys\nassert not {'core', 'textual', 'msgspec'} & set(sys.modules)\nlosses, measured"
    )
    name = script({"model = Model()": f"model = Model()\n{call}", "losses, measured": check})
    done = subprocess.run([sys.executable, name], capture_output=True, text=True, check=True)
    assert (
        "--checkpoint checkpoints" in done.stderr
        and "A" in core.load("checkpoints/watched").vocabulary
    )
    assert json.loads(Path("checkpoints/watched/status.json").read_text())["state"] == "finished"
