"""Ids, text, chat prompts and stop tokens, for each family of tokenizer, against `transformers`."""

import json
from typing import Any, NamedTuple

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import processors

import core
from core.checkpoints.chat import ChatPrompt, fill_in
from core.checkpoints.subwords import read_tokenizer
from core.checkpoints.tokenizer_files import read_tokenizer_files
from tests.helpers import downloaded
from tests.tokenizer_families import (
    CORPUS,
    FAMILIES,
    MARKS,
    SIZE,
    sentencepiece,
    whole,
    write_files,
)

PIECES = [*MARKS, *CORPUS[-1].split(" "), " ", "  ", "\n", "\r\n", "the", "e\u0301", "▁", "'", "&"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), min_size=1, max_size=8).map("".join)
SHAPE = {
    "hidden_size": 16,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
SHAPE |= {"num_key_value_heads": 2, "vocab_size": SIZE, "bos_token_id": 1, "eos_token_id": 3}


class Both(NamedTuple):
    folder: Any
    ours: Any
    theirs: Any


@pytest.fixture(scope="module", params=FAMILIES)
def both(request, tmp_path_factory):
    import transformers

    folder, (kind, files) = tmp_path_factory.mktemp("family"), FAMILIES[request.param]
    config = transformers.AutoConfig.for_model(kind, **SHAPE)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    write_files(folder, files())
    return Both(folder, core.load(folder), transformers.AutoTokenizer.from_pretrained(folder))


def asking(message):
    return [{"role": "user", "content": message}]


def check_ids_and_text(ours, theirs, text):
    start, ids = theirs("").input_ids, theirs(text, add_special_tokens=False).input_ids
    if start and ids[:1] == start:  # typed by hand, it is not doubled
        assert ours.encode(text) == ids
        ids = ids[1:]
    elif ids:
        assert ours.encode(text) == theirs(text).input_ids
    assert ours.decode(start + ids) == theirs.decode(ids)


@settings(max_examples=40)
@given(TEXTS)
@example("it's 2024 or  12\n\n 3 (the cafe\u0301).\n Ġ")
@example("a".join(MARKS) + " the")
def test_ids_and_text(both, text):
    check_ids_and_text(both.ours.task.tokenizer, both.theirs, text)


def test_every_token_reads_the_same(both):
    for index in range(len(both.theirs)):
        ids = [*both.theirs("the").input_ids[-1:], index]
        assert both.ours.task.tokenizer.decode(ids) == both.theirs.decode(ids)


@settings(max_examples=8)
@given(TEXTS)
@example("the <é> & 'it'")
def test_chat_prompts(both, message):
    """Filled in here, since a process for each would be slow."""
    config = json.loads((both.folder / "config.json").read_text())
    files = read_tokenizer_files(both.folder, SIZE, config)
    prompt = ChatPrompt(fill_in(files.template, files.named | {"messages": asking(message)}))
    theirs = both.theirs.apply_chat_template
    assert prompt == theirs(asking(message), add_generation_prompt=True, tokenize=False)
    assert both.ours.encode(prompt) == theirs(asking(message), add_generation_prompt=True).input_ids


@pytest.mark.parametrize("both", ["tinyllama", "llama 3"], indirect=True)
def test_chat_reaches_the_model_as_it_was_written(both, cli):
    ids = both.theirs.apply_chat_template(asking("the é"), add_generation_prompt=True).input_ids
    prompt = both.ours.chat("the é")
    assert both.ours.encode(prompt) == ids
    assert both.ours.encode(prompt + "\n")[: len(ids) - 1] == ids[:-1]
    shown = cli("explain", "--checkpoint", both.folder, "--chat", "--prompt", "the é", "--json")
    assert json.loads(shown)["tokens"] == [both.ours.vocabulary[index] for index in ids]


def test_stop_tokens(both):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(both.folder)
    stops = model.generation_config.eos_token_id
    assert list(both.ours.task.tokenizer.ends) == (stops if isinstance(stops, list) else [stops])


def test_an_end_token_that_follows_every_text_is_not_taken_for_its_start(tmp_path):
    stored = sentencepiece()
    stored.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 2)])
    write_files(tmp_path, whole(stored))
    assert read_tokenizer(tmp_path, SIZE, {}).encode("the") == stored.encode("the").ids[:-1]


@pytest.mark.parametrize(
    "name",
    [
        "tokenizer_config.json",
        "special_tokens_map.json",
        "added_tokens.json",
        "generation_config.json",
    ],
)
def test_damaged_settings_are_named(tmp_path, name):
    write_files(tmp_path, whole(sentencepiece()) | {name: "[1"})
    with pytest.raises(core.TinySQLError, match=f"{name} is damaged"):
        read_tokenizer(tmp_path, SIZE, {})


@pytest.mark.parametrize(
    "name",
    ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", "EleutherAI/pythia-70m"],
)
def test_real_tokenizers(name):
    import transformers

    folder = downloaded(name)
    config = json.loads((folder / "config.json").read_text())
    ours = read_tokenizer(folder, config["vocab_size"], config)
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    given(TEXTS)(lambda text: check_ids_and_text(ours, theirs, text))()
