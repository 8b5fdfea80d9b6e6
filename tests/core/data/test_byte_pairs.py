"""Learning byte pairs, cutting text with them, and comparing models by the byte."""

import json
import math
import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import core
from core.analysis.walk.merges import cutting
from core.data import bpe
from core.data.bpe_tokenizer import BPETokenizer
from core.model.sampling_options import Sampling
from core.tasks import source as sources
from core.tasks.loading import load_dataset
from core.tasks.source import Source
from tests.helpers import (
    FIXTURES,
    HOSTILE,
    VERSE,
    controller_on,
    driving,
    inside,
    lines,
    resume,
    same_weights,
    screen_of,
    showing,
    train,
)
from tinysql_tui.panes.next_token.tokenizer import TokenizerState

PROSE = (Path(core.__file__).parents[1] / "tinysql_tui/lessons/glossary.toml").read_text("utf-8")


def learned(text, merges):
    return BPETokenizer([top[0][0] for top in bpe.learn(text, merges)])


def by_recounting(text, merges):
    """Over the whole text, with every repeat. Of equals, `max` takes the first that was counted."""
    words, found = [[bytes([b]) for b in w.encode()] for w in bpe.WORD.findall(text)], []
    for _ in range(merges):
        counts = Counter(pair for word in words for pair in pairwise(word))
        if not counts or counts[pair := max(counts, key=counts.get)] < 2:
            break
        found.append((pair, counts[pair]))
        for word in words:
            for at in range(len(word)):
                if tuple(word[at : at + 2]) == pair:
                    word[at : at + 2] = [b"".join(pair)]
    return found, [piece for word in words for piece in word]


@pytest.fixture(scope="module")
def paired(tmp_path_factory, verse):
    source = replace(verse, tokenizer="bpe", vocabulary=270)
    return train(tmp_path_factory.mktemp("runs") / "pairs", source=source, steps=20, context=16)


def test_the_textbook_example():
    assert learned("aaabdaaabac", 3).encode("aaabdaaabac") == [258, 100, 258, 97, 99]


@pytest.mark.parametrize("seed", range(8))
def test_it_learns_what_recounting_every_pair_would(seed):
    text = "".join(random.Random(seed).choices("aaab cé\n", k=600)) if seed else PROSE[:3000]
    merges, pieces = by_recounting(text, 80)
    assert [top[0] for top in bpe.learn(text, 80, rivals=1 + seed % 3)] == merges
    tokenizer = learned(text, 80)
    assert list(map(tokenizer.bytes_of, tokenizer.cut(text))) == pieces


TOKENIZER = learned(PROSE, 300)


@given(
    st.text(min_size=1) | st.sampled_from([HOSTILE, "e\u0301 \r\n", " " * 70 + "x" * 99, "\\xe2"])
)
def test_any_text_decodes_to_itself(text):
    assert TOKENIZER.decode(TOKENIZER.encode(text)) == text


def test_it_compresses_as_the_tokenizers_library_does():
    theirs = tokenizers.ByteLevelBPETokenizer()
    theirs.train_from_iterator([PROSE], 556, show_progress=False)
    assert len(TOKENIZER.cut(PROSE)) == pytest.approx(len(theirs.encode(PROSE).ids), rel=0.02)


def test_no_merge_is_learned_from_the_text_that_validates():
    Path("a.txt").write_text("ab " * 900 + "xy " * 100)
    dataset = load_dataset(Source(("a.txt",), tokenizer="bpe"), 8)
    tokenizer, (_, val) = dataset.task.tokenizer, dataset.corpus.streams
    assert tokenizer.decode(val.tolist()) == "xy " * 100 and len(val) == 300
    assert "no other pair comes twice" in dataset.notes[1]


def test_bits_per_byte_is_the_surprise_over_the_bytes(paired, text_run):
    for run in (paired, text_run):
        lm = core.load(run)
        report, val = core.evaluate(lm, 1), lm.task.tokenizer.cut(VERSE[len(VERSE) * 9 // 10 :])
        each = len(VERSE[len(VERSE) * 9 // 10 :].encode()) / len(val)
        wanted = report.model.val_loss / math.log(2) / each
        assert each > 1.05 and report.to_json()["bits_per_byte"] == pytest.approx(wanted, rel=0.03)


def test_different_tokenizers_are_never_compared_by_loss(paired, text_run, cli):
    found = json.loads(cli("compare", paired, text_run, "--json"))
    assert found["measure"] == "bits_per_byte"
    for group, run in zip(found["groups"], (paired, text_run), strict=True):
        wanted = core.evaluate(core.load(run), 1).model.bits_per_byte
        assert group["results"]["bits_per_byte"][0] == pytest.approx(wanted, rel=0.02)
        assert "val_loss" not in group["results"]
    controller = controller_on(paired)
    controller.pin(str(text_run))
    text = inside(screen_of(controller, (119, 30)))
    assert (
        "bits per byte" in text
        and f"pinned {found['groups'][1]['results']['bits_per_byte'][0]:.3f}" in text
    )


def test_it_resumes_and_can_be_fine_tuned(paired, verse):
    source = replace(verse, tokenizer="bpe", vocabulary=270)
    train("cut", stop_at=5, source=source, steps=20, context=16)
    assert resume("cut") == "finished" and same_weights("cut", paired)
    pairs = [{"question": f"{n}", "answer": "é"} for n in range(30)]
    first = train("first", source=source, steps=2, context=40)
    tuned = core.load(
        train("tuned", source=Source(pairs=lines("p.jsonl", pairs)), start=str(first), steps=2)
    )
    assert tuned.vocabulary[:-1] == core.load(paired).vocabulary and tuned.vocabulary[-1] == "</s>"
    assert "Merge 14 of 14" in inside(screen_of(at_merge(controller_on("tuned"), 99)))


def at_merge(controller, merge):
    showing(controller, "tokenizer")
    controller.subject = TokenizerState.put(controller.subject, merge=merge)
    return controller


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tokenizer bpe", "learns from a text"),
        ("--data a.txt --tokenizer words", "characters or bpe"),
        ("--data a.txt --vocabulary 300", "goes with --tokenizer bpe"),
        ("--data a.txt --tokenizer bpe --vocabulary 100", "from 257"),
        ("--data a.txt --tokenizer bpe --from x", "keeps its own tokens"),
        ("--data big.txt --tokenizer bpe", "the limit for --tokenizer bpe"),
    ],
)
def test_what_cannot_be_done_is_refused(refused, monkeypatch, flags, message):
    monkeypatch.setattr(sources, "MOST_FOR_BPE", 10_000)
    Path("a.txt").write_text("some text " * 100), Path("big.txt").write_text("some text " * 1001)
    assert message in refused("train", *flags.split())


def test_an_open_models_merges_are_replayed_as_its_library_would_cut(gpt2_folder):
    lm, text = core.load(gpt2_folder), "the café cat sat"
    found, stored = (
        cutting(lm, lm.encode(text)),
        json.loads((gpt2_folder / "tokenizer.json").read_text()),
    )
    assert len(found.changes) > 5
    for count in (0, *found.changes):
        fewer = stored | {"model": stored["model"] | {"merges": stored["model"]["merges"][:count]}}
        ids = tokenizers.Tokenizer.from_str(json.dumps(fewer)).encode(text).ids
        assert found.after(count) == list(map(lm.task.tokenizer.bytes_of, ids))


async def test_the_view_steps_through_the_merges_with_their_counts(paired):
    ((left, right), count), *_ = by_recounting(VERSE[: len(VERSE) * 9 // 10], 1)[0]
    async with driving(paired) as app:
        await app.press(":", *"tokenizer", "enter", "down")
        await app.until(f"{count:,} █")
        assert f"Merge 1 of 14 joins “{left.decode()}” and “{right.decode()}”" in inside(app.text)
        await app.press("end")
        assert f"now {len(app.tokens)} tokens" in inside(app.text)


HINDI = "भारत एक विशाल देश है जिसमें अनेक भाषाएँ बोली जाती हैं और हिन्दी उनमें सबसे अधिक बोली जाती है"


def test_vowel_signs_stay_in_their_words():
    text = " ".join(random.Random(0).choices(HINDI.split(), k=500))
    theirs, before = tokenizers.ByteLevelBPETokenizer(), tokenizers.pre_tokenizers
    theirs.pre_tokenizer = before.Sequence(
        [before.Split(" ", "merged_with_next"), before.ByteLevel(False, use_regex=False)]
    )
    theirs.train_from_iterator([text], 356, show_progress=False)
    assert len(learned(text, 100).cut(text)) == pytest.approx(len(theirs.encode(text)), rel=0.03)


def test_an_earlier_releases_tokenizer_cuts_as_it_did():
    stored = core.load(FIXTURES / "format-1/project-1.3.0/checkpoints/bpe").tokenizer.to_json()
    stored["merges"] = [[0x95, 0xE0]]  # the end of a letter, and the start of its vowel sign
    assert BPETokenizer.from_json(stored).cut("कि") == list("कि".encode())
    assert 256 in BPETokenizer([(b"\x95", b"\xe0")]).cut("कि")


@pytest.mark.parametrize("kind", ["characters", "bpe"])
def test_the_end_of_a_text_is_one_token_that_ends_a_sample(kind, monkeypatch):
    monkeypatch.setattr("core.tasks.sources.text.CHUNK", 50)
    Path("a.txt").write_text(text := "a cat sat.<|endoftext|>" * 205)
    lm = core.load(train("run", source=Source(("a.txt",), tokenizer=kind), steps=30, context=16))
    (end,), ids = lm.tokenizer.ends, [int(i) for part in lm.dataset().corpus.streams for i in part]
    assert ids.count(end) == 205 and lm.tokenizer.decode(ids) == text
    assert not any("end" in token for token in lm.vocabulary if token != "<|endoftext|>")
    assert lm.encode("sat.<|endoftext|>")[-1] == end
    assert lm.generate("a cat", sampling=Sampling(0)) == ["a cat sat.<|endoftext|>"]
