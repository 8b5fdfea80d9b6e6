"""The doctor, on one script with one bug at a time, and on healthy changes to it."""

import json
import math
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import core
from core.doctor.case import Case
from core.doctor.report import VIEW_OF, examine_folder
from core.doctor.training import rate_too_high
from core.runs.folder import RunFolder
from tests.helpers import COMMAND, VERSE, driving, lines, train
from tests.watching.scripts import (
    ACCUMULATING,
    BY_HAND,
    CROSS_ENTROPY,
    NO_OPTIMIZER,
    PADDED,
    RECURRENT,
    TORCHS_OWN,
    script,
    watched,
)

MASK = "        scores = scores.masked_fill(torch.ones(t, t).triu(1).bool(), -math.inf)\n"
BUGS = [
    ("sees-future", {MASK: ""}),
    ("sees-future", {"-math.inf)": "0)"}),
    ("sees-future", {"y.transpose(1, 2).reshape": "y.reshape"}),
    (
        "rows-mix",
        TORCHS_OWN
        | {
            "batch_first=True": "",
            "block(x, torch.ones(x.shape[1], x.shape[1]).triu(1).bool())": "block(x)",
        },
    ),
    ("rows-mix", RECURRENT | {"logits = model(x)": "logits = model(x, None)"}),
    ("rows-mix", {"return self.head(x)": "return self.head(x - x.mean(0))"}),
    ("targets-not-shifted", {"i + 1 : i + T + 1": "i : i + T"}),
    ("targets-not-shifted", {"return x, y": "return y, x"}),
    (
        "targets-shifted-twice",
        {CROSS_ENTROPY: "F.cross_entropy(logits[:, :-1].flatten(0, 1), y[:, 1:].flatten())"},
    ),
    ("loss-is-not-cross-entropy", {"logits.flatten(0, 1)": "logits.softmax(-1).flatten(0, 1)"}),
    ("loss-is-not-cross-entropy", {"self.head(x)": "self.head(x).softmax(-1)"}),
    ("loss-is-not-cross-entropy", {"y.flatten())": "y.flatten(), reduction='sum')"}),
    ("loss-is-not-cross-entropy", {"F.cross_entropy": "F.nll_loss"}),
    ("padding-counted", PADDED | {".masked_fill(rows[:, 1:] == 0, -100)": ""}),
    ("end-never-taught", PADDED | {"rows[:, 1:] == 0": "rows[:, 1:] <= 1"}),
    ("end-never-taught", PADDED | {"at == ends, 1": "at == ends, 0"}),
    ("nothing-taught", {"return x, y": "return x, torch.full_like(y, -100)"}),
    ("attention-rows-do-not-sum", {"scores.softmax(-1)": "scores.softmax(-2)"}),
    ("attention-rows-do-not-sum", {MASK: "", "scores.softmax(-1)": "scores.softmax(-1).tril()"}),
    ("gradients-pile-up", {"    optimizer.zero_grad()\n": ""}),
    ("weights-not-trained", {"    optimizer.step()\n": ""}),
    (
        "weights-not-trained",
        {
            "optimizer.zero_grad()\n    loss.backward()": "loss.backward()\n    optimizer.zero_grad()"
        },
    ),
    ("weights-not-trained", {"nn.ModuleList([Block(), Block()])": "[Block(), Block()]"}),
    ("weights-not-trained", {"self.tokens(ids)": "self.tokens(ids).detach()"}),
    ("weights-not-trained", {"AdamW(model.parameters()": "AdamW(Model().parameters()"}),
    ("not-finite", {"triu(1).bool(), -math": "triu(0).bool(), -math"}),
    ("not-finite", {"return self.head(x)": "return self.head(x.log())"}),
    ("targets-not-shifted", {"return x, y": "return x, y.T.reshape(B, T)"}),
    ("rate-too-high", {"3e-3": "1.0"}),
    ("rate-too-high", {"AdamW": "SGD", "3e-3": "50"}),
    ("rate-too-low", {"3e-3": "3e-6"}),
    ("bad-start", {"model = Model()": "model = Model()\nnn.init.normal_(model.head.weight)"}),
    (
        "same-batch",
        {'    x, y = batch("train")': "    torch.manual_seed(1)\n    x, y = batch('train')"},
    ),
    ("dropout-at-eval", {"        model.eval()\n": ""}),
    ("dropout-at-eval", {"self.drop(": "F.dropout("}),
    ("overfits", {"data[:9000]": "data[:60]", "= 40,": "= 101,", "3e-3": "1e-2"}),
]
SCHEDULE = "lr=RATE)\nschedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: n / 1e5)"
HEALTHY = {
    "plain": {},
    "by hand": {CROSS_ENTROPY: BY_HAND},
    "accumulating": ACCUMULATING,
    "no optimizer": NO_OPTIMIZER,
    "recurrent": RECURRENT,
    "torch's own layers": TORCHS_OWN,
    "padded": PADDED,
    "answers only": {"return x, y": "return x, y.masked_fill(torch.arange(T) < 12, -100)"},
    "a long warm-up from 0": {
        "lr=RATE)": SCHEDULE,
        "optimizer.step()": "optimizer.step()\n    schedule.step()",
    },
    "label smoothing": {"y.flatten())": "y.flatten(), label_smoothing=0.1)"},
    "an auxiliary loss": {
        CROSS_ENTROPY: CROSS_ENTROPY + " + 0.01 * logits.logsumexp(-1).square().mean()"
    },
    "tied": {"model = Model()": "model = Model()\nmodel.tokens.weight = model.head.weight"},
    "frozen": {"model = Model()": "model = Model()\nmodel.tokens.requires_grad_(False)"},
    "a layer that starts at zero": {
        "model = Model()": "model = Model()\nnn.init.zeros_(model.head.weight)"
    },
    "random data": {
        "V, data = len(itos), torch.tensor([itos.index(c) for c in text])": "V, data = 20, torch.randint(20, (12000,))"
    },
    "a policy": {
        CROSS_ENTROPY: "-(logits.log_softmax(-1).gather(-1, y[..., None]) * (r := torch.randn(B, 1, 1)).sub(r.mean())).mean()"
    },
    "a fast start": {"3e-3": "2e-2"},
    "a masked model": {
        MASK: "",
        "return x, y": "hidden = torch.rand(B, T) < 0.2\n    return x.masked_fill(hidden, 0), x.masked_fill(~hidden, -100)",
    },
}


def examined(*changes):
    watched(script(*changes))
    return examine_folder(RunFolder(Path("run")))


@pytest.mark.parametrize(("name", "change"), BUGS, ids=[name for name, _ in BUGS])
def test_a_bug_is_named_first_or_second(name, change):
    report = examined(change)
    assert name in [finding.name for finding in report.findings[:2]], report


@pytest.mark.parametrize(("middle", "is_found"), [(2.2, True), (0.6, False)])
def test_large_updates_that_undo_what_was_learned_are_too_high_a_rate(middle, is_found):
    losses = [4.8] + [0.5] * 100 + [middle] * 50 + [0.5] * 50
    steps = [{"step": at + 1, "loss": loss} for at, loss in enumerate(losses)]
    history = SimpleNamespace(steps=steps, step=len(steps))
    facts = {"updates": [{"size": 0.5, "share": 1.0}]}
    case = Case(None, SimpleNamespace(script="train.py"), None, history, facts)
    assert bool(rate_too_high(case)) == is_found


def test_every_finding_has_a_bug_that_tries_it():
    assert {name for name, _ in BUGS} == set(VIEW_OF)


@pytest.mark.parametrize("kind", HEALTHY)
def test_nothing_is_found_in_a_healthy_script(kind):
    report = examined(HEALTHY[kind])
    assert report.findings == [] and {"gradients-pile-up", "not-finite"} <= set(report.passed)
    assert (kind == "plain") <= (not report.not_checked)
    assert (kind == "a masked model") == ("masked" in report.not_checked.get("sees-future", ""))


def test_the_command_stops_the_script_and_names_the_line():
    name = script({MASK: "", "= 40,": "= 10**7,"})
    done = subprocess.run([COMMAND, "doctor", "--json", name], capture_output=True, timeout=200)
    report, line = (
        json.loads(done.stdout),
        Path(name).read_text().partition("softmax")[0].count("\n") + 1,
    )
    assert done.returncode == 1 and report["findings"][0]["name"] == "sees-future"
    assert f"blocks.0 (train.py:{line})" in report["findings"][0]["advice"]
    assert [path.name for path in Path().iterdir()] == [name]
    assert (
        subprocess.run([COMMAND, "doctor", script(text="1 / 0")], capture_output=True).returncode
        == 2
    )


def test_our_own_runs_are_read_too(run, cli, few_queries):
    report = json.loads(cli("doctor", "--json", "--checkpoint", run))
    assert "rate-too-high" in report["passed"] and "sees-future" in report["not_checked"]
    with pytest.raises(core.TinySQLError):
        train("hot", source=few_queries, lr=1e4)
    assert examine_folder(RunFolder(Path("hot"))).findings[0].name == "rate-too-high"


async def test_a_finding_is_in_the_loss_pane_and_a_key_goes_to_its_evidence():
    watched(script({MASK: ""}))
    async with driving("run") as app:
        assert "It can see the future. D shows why." in app.text and "uniform guess" in app.text
        await app.press("D")
        assert "Above the diagonal" in app.text and "should not move" in " ".join(app.text.split())


def test_eval_scores_another_text(text_run, cli, refused):
    Path("other.txt").write_text(text := VERSE[5:45], "utf-8")
    lm, nats = core.load(text_run), []
    ids = lm.encode(text)
    for at in range(1, len(ids)):
        nats.append(-math.log(lm.next_probs(ids[(at - 1) // 16 * 16 : at])[ids[at]]))
    found = json.loads(cli("eval", "--checkpoint", text_run, "--data", "other.txt", "--json"))
    assert found["val_loss"] == pytest.approx(sum(nats) / len(nats), abs=1e-4)
    Path("other.txt").write_text("the zebra")
    assert "'z' is not in" in refused("eval", "--checkpoint", text_run, "--data", "other.txt")


def test_eval_scores_only_the_answers_of_other_pairs(asked, cli):
    pair = {"question": "Show age, name", "context": "pets", "answer": "SELECT town FROM pets"}
    lm = core.load(asked)
    prompt = lm.tokenizer.question(pair["question"], "pets")
    ids = [*prompt, *map(lm.token_id, pair["answer"].split()), lm.tokenizer.stop]
    nats = -torch.tensor(lm.token_probs(ids, len(prompt))).log().mean()
    printed = cli("eval", "--checkpoint", asked, "--data", lines("a.jsonl", [pair]), "--json")
    assert json.loads(printed)["val_loss"] == pytest.approx(nats.item(), abs=1e-4)
    assert "a.jsonl" in cli("eval", "--checkpoint", asked, "--data", "a.jsonl")
