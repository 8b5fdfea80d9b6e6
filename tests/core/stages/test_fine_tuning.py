"""Training a model further: whole or through an adapter, on any data, from any model."""

import json
import random
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch.nn import functional as F

import core
from core.checkpoints.snapshot import read_tensors
from core.data.batches import pack_examples
from core.data.corpus import Example
from core.runs import base_model
from core.runs.folder import RunFolder
from core.runs.metrics import MetricsReader
from core.runs.next_step import next_step
from core.runs.start import begin
from core.settings import Settings
from core.tasks.source import Source
from core.training.plan import Pace
from tests.core.analysis.test_walk import check_every_sum
from tests.helpers import PAIRS, PROMPT, lines, resume, same_weights, small_scores, train

SOUNDS = [
    {"question": f"{ask} {animal}", "answer": sound}
    for animal, sound in (("cat", "the mat"), ("café", "that, and that"))
    for ask in ("say", "sat on", "and the", "what of", "was that", "on a")
]
TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)


def further(path, first, source, **settings):
    usual = {"size": "tiny", "steps": 4, "batch": 4, "snapshots": 2, "eval_batches": 1}
    return train(path, source=source, start=str(first), **usual | settings)


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def sources(verse, few_queries):
    pairs = Source(pairs=lines("sounds.jsonl", SOUNDS))
    return {"pairs": pairs, "text": verse, "queries": few_queries}


@pytest.fixture
def instruct(gpt2_folder):
    folder = Path(shutil.copytree(gpt2_folder, "instruct"))
    settings = {"chat_template": TEMPLATE, "eos_token": "<|endoftext|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


@pytest.mark.parametrize(
    ("model", "data", "lora"),
    [
        ("run", "pairs", None),
        ("run", "text", 2),
        ("copy_run", "queries", None),
        ("asked", "queries", 2),
        ("text_run", "pairs", 2),
        ("text_run", "text", None),
        ("gpt2_folder", "pairs", None),
        ("gpt2_folder", "pairs", 2),
        ("gpt2_folder", "text", 2),
    ],
)
def test_it_starts_as_the_first_model_and_resumes_to_the_same_bits(
    request, sources, model, data, lora
):
    first = request.getfixturevalue(model)
    if (model, data) == ("text_run", "pairs"):  # its context is too short for any question
        first = train("wide", source=sources["text"], steps=2)
    before, theirs, source = files(first), core.load(first), sources[data]
    options = {"lora": lora, "replay": 0.3, "dropout": 0.1}
    stopped = further("stopped", first, source, stop_at=2, **options)
    shown = next_step(core.load(stopped), RunFolder(stopped))
    assert resume(stopped) == "finished"
    assert same_weights(stopped, further("whole", first, source, **options))
    logged = MetricsReader(stopped / "metrics.jsonl").read().steps[2]["loss"]
    assert shown.exact and shown.report.loss == pytest.approx(logged)

    ours, count = core.load(stopped, 0), len(theirs.vocabulary)
    assert ours.vocabulary[:count] == theirs.vocabulary and files(first) == before
    ids = theirs.encode(theirs.task.examples[0])[-12:]
    expected = F.pad(theirs.trace(ids).probs, (0, len(ours.vocabulary) - count))
    torch.testing.assert_close(ours.trace(ids).probs, expected, atol=1e-5, rtol=0)
    assert not core.load(stopped).trace(ids).probs.allclose(expected, atol=1e-5)


def test_only_answers_are_in_the_loss_and_packing_changes_nothing(lm):
    examples = [Example((0, 5, 6, 7, 8), 3), Example((0, 5, 6, 9), 1), Example((0, 4, 4), 2)] * 2
    nats = [
        -lm.next_probs(ids[:at])[ids[at]].log()
        for ids, first in examples
        for at in range(first, len(ids))
    ]
    batch = pack_examples(examples)
    for only in (None, batch.wanted):
        logits = lm.run(batch.ids, positions=batch.positions, visible=batch.visible, only=only)
        assert batch.cross_entropy(logits).item() == pytest.approx(sum(nats).item() / len(nats))


def test_it_learns_to_answer_and_forgets_unless_the_old_data_is_replayed(run, lm, cli):
    source, found = Source(pairs=lines("pets.jsonl")), {}
    for replay in (0, 0.25):
        tuned = further(f"run-{replay}", run, source, steps=100, batch=16, replay=replay)
        found[replay] = json.loads(cli("eval", "--checkpoint", tuned, "--json", "--n", 20))
        assert found[replay]["exact_seen"] > 0.8
    old = core.load(tuned).base_model.examples
    by_hand = [-lm.trace(ids[:-1]).probs[range(len(ids) - 1), ids[1:]].log() for ids, _ in old]
    before = found[0]["old_loss_before"]
    assert before == pytest.approx(torch.cat(by_hand).mean().item(), abs=1e-4)
    assert found[0]["old_loss"] > before + 1 and found[0.25]["old_loss"] < before + 0.3


def test_a_share_of_each_batch_is_the_first_models_own(run, sources):
    start = begin(Settings(sources["pairs"], start=str(run), replay=0.1, batch=4))
    stop = start.lm.token_id(";")
    batches = [start.batch(start.lm.model, step, random.Random(step)) for step in range(1, 51)]
    assert sum(ids[-1] == stop for batch in batches for ids in batch.records) == 20


def test_lora_moves_only_its_adapter_and_the_new_words(run, lm, sources):
    shutil.copytree(run, "first")
    tuned = further("tuned", "first", sources["pairs"], lora=2, replay=0.25, stop_at=2, decay=1)
    shutil.rmtree("first")
    assert resume(tuned) == "finished" and core.evaluate(core.load(tuned), 2).more["old_loss"]
    now, then = (core.load(tuned, step).model.state_dict() for step in (4, 0))
    for name, old in lm.model.state_dict().items():
        assert now[name][: len(old)].equal(old)
    assert not now["token_embedding"].equal(then["token_embedding"])
    changes = [now[name] @ now[name[:-1] + "a"] for name in now if name.endswith("lora_b")]
    assert [torch.linalg.matrix_rank(change) for change in changes] == [2] * 8


def test_the_analyses_see_the_adapter(run, sources):
    lm = core.load(further("tuned", run, sources["queries"], lora=2, lr=0.05))
    check_every_sum(lm, lm.encode(PROMPT), 9)
    found = core.attribute(lm, PROMPT, "region")
    assert sum(found.parts.values()) == pytest.approx(found.logit - found.mean_logit, abs=1e-4)
    whole = further("merged", "tuned", sources["queries"], steps=1)
    torch.testing.assert_close(core.load(whole, 0).next_probs(PROMPT), lm.next_probs(PROMPT))


def test_on_an_open_model_only_the_adapter_is_stored_and_its_base_is_checked(gpt2_folder, sources):
    base = Path(shutil.copytree(gpt2_folder, "base"))
    snapshot = RunFolder(further("tuned", base, sources["pairs"], lora=2)).snapshot(4)
    assert all("lora" in name for name in read_tensors(snapshot)[0])
    whole = further("whole", base, sources["pairs"])
    weights = safetensors.torch.load_file(base / "model.safetensors")
    weights["transformer.ln_f.bias"][0] += 1
    safetensors.torch.save_file(weights, base / "model.safetensors")
    with pytest.raises(core.TinySQLError, match="base, which has changed"):
        core.load("tuned")
    shutil.rmtree(base)
    with pytest.raises(core.TinySQLError, match="base, is gone"):
        core.load("tuned")
    assert core.load(whole).generate("the café", tokens=0) == ["the café"]


def test_a_model_that_asks_itself_a_second_question_is_judged_on_the_first(gpt2_folder, sources):
    tokenizer = begin(Settings(sources["pairs"], start=str(gpt2_folder))).lm.task.tokenizer
    asked = tokenizer.question("the cat")
    ids = [*asked, *tokenizer.inner.cut(" sat\nQuestion: on\nAnswer: a mat")]
    assert tokenizer.answer_in(tokenizer.one_answer(ids, len(asked))) == "sat\nQuestion: on"


def test_no_example_comes_twice_before_most_have_come_once(run):
    pairs = [{"question": f"say {n}", "answer": "SELECT"} for n in range(110)]
    start = begin(Settings(Source(pairs=lines("many.jsonl", pairs)), start=str(run), batch=5))
    drawn = [
        ids for step in range(1, 11) for ids in start.batch(start.lm.model, step, random).records
    ]
    assert len(set(drawn)) == 50


def test_a_chat_is_taught_in_the_models_own_template_and_it_learns_to_stop(instruct):
    import transformers

    def chat(pair):
        said = zip(("system", "user", "assistant"), ("the", *pair.values()), strict=True)
        return [{"role": role, "content": text} for role, text in said]

    source = Source(pairs=lines("chats.jsonl", [{"messages": chat(pair)} for pair in SOUNDS]))
    theirs = transformers.AutoTokenizer.from_pretrained(instruct)
    corpus = begin(Settings(source, start=str(instruct))).dataset.corpus
    assert {*corpus.train, *corpus.val} == {
        tuple(theirs.apply_chat_template(chat(pair))["input_ids"]) for pair in SOUNDS
    }
    ids, first = corpus.example(0, 0)
    assert theirs.decode(ids[first:]) in [pair["answer"] + "<|endoftext|>" for pair in SOUNDS]
    lm = core.load(further("tuned", instruct, source, steps=80, batch=8))
    assert sum(lm.answer(pair["question"]) == pair["answer"] for pair in SOUNDS) >= 11


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--layers 4", "--layers cannot change"),
        ("--size tiny", "--size cannot change"),
        ("--copy-head", "--copy-head cannot change"),
        ("--context 32", "context = 64"),
        ("--replay 1", "from 0 to below 1"),
        ("--lora 0", "--lora must be"),
    ],
)
def test_a_flag_that_contradicts_the_first_model_is_refused_by_name(run, refused, flags, cause):
    assert cause in refused("train", "--from", run, *flags.split())
    assert not list(Path().glob("checkpoints/*"))


def test_lora_needs_a_first_model_and_is_suggested_when_memory_is_short(run, refused, monkeypatch):
    assert "name one with --from" in refused("train", "--lora", 8)
    monkeypatch.setattr(base_model, "machine_memory", lambda: 2e6)
    assert "Try --lora 8" in refused("train", "--from", run, "--size", "micro")


def test_a_notebook_trains_on_some_of_the_records_and_sees_its_progress(run, capsys, monkeypatch):
    monkeypatch.setattr("tqdm.std.time", lambda: 0.0)  # a run that ends before the bar's redraw
    with small_scores():
        lm = core.train("mine", start=run, pairs=Path(lines("pets.jsonl")), records=5, steps=3)
    assert lm.step == 3 and "3/3" in capsys.readouterr().err
    shown = next_step(core.load("mine", 0), RunFolder(Path("mine")))
    assert len({example.given + example.ids for example in shown.examples}) == 5 < len(PAIRS)
    for settings, cause in (({"step": 1}, "Did you mean steps"), ({"pairs": 3}, "cannot be 3")):
        with pytest.raises(core.TinySQLError, match=cause):
            core.train("other", **settings)


def test_by_default_every_pair_is_read_and_a_note_says_how_many(gpt2_folder, monkeypatch):
    monkeypatch.setattr("core.stages.fine_tune.WHOLE", Pace(3, 4, 0.001))
    pairs = [{"question": f"say {n}", "answer": "the mat"} for n in range(100)]
    source = Source(pairs=lines("many.jsonl", pairs))

    def read(**settings):
        stage = begin(Settings(source=source, start=str(gpt2_folder), **settings))
        steps = range(1, stage.plan.steps + 1)
        batches = [stage.batch(stage.lm.model, step, random.Random(0)) for step in steps]
        stage.survey()
        met = {ids for batch in batches for ids in batch.records} & {*stage.corpus.train}
        return len(met), len(stage.corpus.train), stage.dataset.notes[-1]

    for replay in (0.0, 0.3):
        met, count, note = read(replay=replay)
        assert met == count > 50 and f"all {count} training" in note
    monkeypatch.setattr("core.runs.planning.MOST_STEPS", 10)
    met, count, note = read()
    assert met == 40 and f"only 40 of the {count}" in note
