"""Ids, text, chat prompts and stop tokens, for each family of tokenizer, against `transformers`."""

import json
from typing import Any, NamedTuple

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import core
from core.checkpoints.chat import ChatPrompt, ChatTemplate
from core.checkpoints.subwords import read_tokenizer
from core.data.tokenizers import Turn
from tests.helpers import downloaded
from tests.tokenizer_families import (
    CHATML,
    CORPUS,
    FAMILIES,
    IM_END,
    MARKS,
    SIZE,
    byte_level,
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


def text_of(theirs, ids):
    """A tokenizer that puts a space after an added token starts afresh there, and so must this."""
    for place, index in enumerate(ids):
        added = theirs.added_tokens_decoder.get(index)
        if added and theirs.decode(theirs(f"{added}a").input_ids).endswith(f"{added} a"):
            return theirs.decode(ids[: place + 1]) + text_of(theirs, ids[place + 1 :])
    return theirs.decode(ids)


def check_ids_and_text(ours, theirs, text):
    start, ids = theirs("").input_ids, theirs(text, add_special_tokens=False).input_ids
    if start and ids[:1] == start:  # typed by hand, it is not doubled
        assert ours.encode(text) == ids
        ids = ids[1:]
    elif ids:
        assert ours.encode(text) == theirs(text).input_ids
    assert ours.decode(start + ids) == text_of(theirs, ids)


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


def test_chat_prompts(both):
    messages, ours = ["the <é> & 'it'", *PIECES], both.ours.task.tokenizer
    prompts = ours.chat.render_all([[Turn("user", message)] for message in messages])
    theirs = both.theirs.apply_chat_template
    for message, prompt in zip(messages, prompts, strict=True):
        assert prompt == theirs(asking(message), add_generation_prompt=True, tokenize=False)
        ids = theirs(asking(message), add_generation_prompt=True).input_ids
        assert ours.encode(ChatPrompt(prompt)) == ids


@pytest.mark.parametrize(
    "both", ["llama 2, legacy", "llama 2, with no settings", "tinyllama"], indirect=True
)
def test_decoding_gains_no_space_after_a_turn(both):
    text = "the</s>\nthe</s>the"
    assert both.ours.task.tokenizer.decode(both.theirs(text).input_ids) == text


def test_tokens_that_read_alike_have_labels_of_their_own(tmp_path):
    import transformers

    stored = byte_level([])
    stored.add_tokens(["\\xaa", "  "])  # as Qwen has the first, and Pythia the second
    write_files(tmp_path, whole(stored))
    ours = read_tokenizer(tmp_path, SIZE, {"model_type": "qwen2"})
    assert len(set(ours.vocabulary)) == SIZE > len(set(ours.readings))
    text = "पानी 🤪  \\xaa"
    ids = transformers.AutoTokenizer.from_pretrained(tmp_path)(text).input_ids
    labels = [ours.vocabulary[index] for index in ids]
    assert [ours.ids[label] for label in labels] == ids and ours.decode(ids) == text
    assert ours.bytes_of(ours.ids["\\xaa"]) == b"\xaa" and "  " in labels


def test_a_think_block_is_in_the_prompt_and_the_answer_follows_it(tmp_path):
    import transformers

    # As in Qwen3's, the last answer always has one, and the prompt only if thinking is turned off.
    template = """{% for m in messages %}<|im_start|>{{ m.role }}
{% if loop.last and m.role == 'assistant' %}<think></think>{% endif %}{{ m.content }}<|im_end|>
{%- endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"""
    write_files(tmp_path, whole(byte_level(CHATML), chat_template=template))
    prompt = read_tokenizer(tmp_path, SIZE, {"model_type": "qwen3"}).chat.render("why")
    chat = [*asking("why"), {"role": "assistant", "content": "so"}]
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert prompt + "so" + IM_END == theirs.apply_chat_template(chat, tokenize=False)


def test_a_template_prints_the_same_date_on_any_day():
    import transformers

    template = "{{ date_string | default(strftime_now('%d %b %Y')) }}"
    theirs = transformers.PreTrainedTokenizerBase().apply_chat_template(
        asking("a"), chat_template=template, tokenize=False, date_string="26 Jul 2024"
    )
    assert ChatTemplate(template, {}).render("a") == theirs


def test_a_tokenizer_that_could_not_be_of_its_family_is_taken_as_it_stands(tmp_path):
    stored = Tokenizer(models.WordLevel({"?": 0, "the": 1, "cat": 2}, unk_token="?"))
    stored.pre_tokenizer = pre_tokenizers.Whitespace()
    write_files(tmp_path, whole(stored))
    assert read_tokenizer(tmp_path, SIZE, {"model_type": "gpt2"}).encode("the cat") == [1, 2]


def test_a_token_that_the_model_has_no_row_for_is_never_produced(tmp_path):
    stored = byte_level([])
    write_files(tmp_path, whole(stored))
    size, config = stored.get_vocab_size(), {"model_type": "gpt_neox"}
    ids = read_tokenizer(tmp_path, size, config).encode("<|padding|>")
    assert ids == stored.encode("<|padding|>").ids
    with pytest.raises(core.TinySQLError, match="has more than the model's"):
        read_tokenizer(tmp_path, size - 1, config)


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
