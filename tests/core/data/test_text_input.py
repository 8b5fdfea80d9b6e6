import unicodedata
from pathlib import Path

import numpy as np
import pytest

import core
from core.data.files import MAX_TEXT_BYTES
from core.errors import TinySQLError
from core.tasks.loading import load_dataset
from core.tasks.source import Source
from tests.helpers import VERSE, same_weights, train

SAVED = {
    "crlf": VERSE.replace("\n", "\r\n").encode(),
    "cr": VERSE.replace("\n", "\r").encode(),
    "bom": VERSE.encode("utf-8-sig"),
    "decomposed": unicodedata.normalize("NFD", VERSE).encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_text_trains_the_same_model_however_it_was_saved(how, verse):
    Path("saved.txt").write_bytes(SAVED[how])
    saved = train("saved", source=Source(("saved.txt",)), steps=2, context=8)
    assert same_weights(saved, train("clean", source=verse, steps=2, context=8))


def test_another_encoding_is_named_and_then_read(refused):
    Path("old.txt").write_bytes("un café noir\n".encode("cp1252") * 80)
    message = refused("train", "--data", "old.txt")
    assert "old.txt" in message and "--encoding" in message
    assert "é" in load_dataset(Source(("old.txt",), encoding="cp1252"), 8).task.tokenizer.ids


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b" \r\n", "is empty"),
        (b"\x89PNG\0\0", "binary"),
        (b"a\0b", "binary"),
        (b"hello", "too short"),
    ],
)
def test_each_unusable_file_has_its_own_message(content, cause, refused):
    Path("file.txt").write_bytes(content)
    assert cause in refused("train", "--data", "file.txt")
    assert not list(Path("checkpoints").iterdir())


def test_a_file_past_the_limit_is_refused_unread(refused):
    with Path("huge.txt").open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1_000_000)
    assert "past the limit of 256 MB" in refused("train", "--data", "huge.txt")


def test_the_corpus_is_held_a_byte_a_character(verse):
    train_split, val_split = load_dataset(verse, 8).corpus.streams
    assert train_split.dtype == np.uint8 and len(train_split) + len(val_split) == len(VERSE)


def test_a_downloaded_book_has_no_carriage_returns_left(reference):
    assert (
        "\r" not in load_dataset(Source((str(reference / "apology.txt"),)), 64).task.tokenizer.ids
    )


def test_the_context_slides_and_an_unknown_character_is_named(text_run):
    lm = core.load(text_run)
    assert "".join(lm.trace(VERSE[:100]).tokens) == VERSE[84:100]
    assert len(lm.generate("the", tokens=50)[0]) == 53
    with pytest.raises(TinySQLError, match=r"'T' is not in .* Did you mean 't'"):
        lm.trace("The")


def test_the_model_can_overfit_a_tiny_text():
    line = "a quick brown fox jumps over the lazy dog. "
    Path("fox.txt").write_text(line * 20)
    lm = core.load(train("run", source=Source(("fox.txt",)), steps=120, context=16))
    assert lm.generate("a quick", tokens=79, sampling=core.Sampling(0)) == [line * 2]
