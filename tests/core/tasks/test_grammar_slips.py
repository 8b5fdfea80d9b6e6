"""A grammar file trains on what was meant, or is refused with the cause and the way out."""

from pathlib import Path

import pytest

import core.tasks
from core.errors import TinySQLError
from core.tasks.dataset import Dataset
from core.tasks.loading import load_dataset
from core.tasks.source import Source

X = '[rules]\nstart = ["{x} ;"]\nx = '
START = '[rules]\nx = ["b", "c"]\nstart = '
ASKED = 'answer = "?"\n[rules]\nstart = ["{x} ? a ;"]\nx = '


def dataset_of(text):
    Path("task.toml").write_text(text, encoding="utf-8")
    return load_dataset(Source(task="task.toml"), 64)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (f"{table}\n{key} = {value}", f"{key} is a key of the task, but stands below [rules]")
            for table in (X + '["b"]', '[rules]\nstart = ["{x} ;"]\n[rules.x]\nb = 1')
            for key, value in {
                "distinct": '["x"]',
                "answer": '"?"',
                "records": 400,
                "examples": '["b {"]',
            }.items()
        ),
        (X + '["b"]\nunseen = 0.2', "unseen is a key of the task"),
        (X + '["b"]\nsteps = 50', "put [settings] above it"),
        (START + '["{ x } ;"]', "write {x}, with no spaces"),
        (START + '["{x} {  x } ;"]', "write {x}, with no spaces"),
        (START + '[["{", "x", "} ;"]]', "write {x}, with no spaces"),
        (START + '["{x } ;"]', "none inside"),
        (START + '["{ a = x } $a ;"]', "write {a=x}"),
        (START + '["{a=x} $ a ;"]', "write $a, with no space"),
        (START + '["a ;"]', "rule x: start never reaches it. Write {x}"),
        (START + '["<x> ;"]', "(<x> is only a token)"),
        (X + '["b"]\ny = ["a {z}", "c"]\nz = ["a {y}"]', "rule y: start never reaches it"),
        (X + '[["cat", 3], ["dog", 1]]', "Weights go in a table"),
        (X + '[[0.5, "cat"], [0.5, "dog"]]', "Weights go in a table"),
        (X + '["cat", 3, "dog", 1]', "Weights go in a table"),
        (X + "[{ cat = 3 }, { dog = 1 }]", "Weights go in a table"),
        (X + "{ cat = 1e200 }", "between 1e-100 and 1e100"),
        (X + "{ cat = nan }", "a number above 0"),
        (X + "{ 3.5 = 1 }", "needs quotation marks"),
        (X + "[[[true]]]", "needs quotation marks"),
        (X + '["cat | dog"]', "| does not separate alternatives"),
        (X + '["cat|dog"]', "| does not separate alternatives"),
        (X + '["cat, dog, hen"]', "a comma does not separate alternatives"),
        (X + '["two => 2"]', "no {name=x} remembers it"),
        (X + '["two=>2"]', "=> needs a space each side"),
        (X + '[[[""]]]', "empty or blank"),
        (X + '[[[" "]]]', "empty or blank"),
        (X + '["a \\u200b"]', "empty or blank"),
        (X + '[[["a\\nb"]]]', "a line break"),
        (X + '["a\\u001b"]', "a control character"),
        (X + '[[[" a"]]]', "could never be typed"),
        (X + '["<s> a"]', "keeps for its own marks"),
        (ASKED + '["<q>"]', "keeps for its own marks"),
        (f'unseen = 0\n{ASKED}["b"]', "leaves no question to score the answers on"),
        (f'unseen = 10\n{ASKED}["b"]', "such as 0.1 for a tenth"),
        (f'distinct = ["xx"]\n{X}["b"]', "none named xx. Did you mean x?"),
    ],
)
def test_a_slip_is_refused_with_its_cause(text, message):
    with pytest.raises(TinySQLError) as refusal:
        dataset_of(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "records"),
    [
        (START + '["{ {x} } ;"]', {"{ b } ;", "{ c } ;"}),
        (X + '["{ a = 1 } $ b"]', {"{ a = 1 } $ b ;"}),
        (X + '[["{", ["x"], "}"]]', {"{ x } ;"}),
        (X + '[["a", ["|"], "b", ["=>"], ["{}"]]]', {"a | b => {} ;"}),
        (X + '[1, 2, "many"]', {"1 ;", "2 ;", "many ;"}),
        (X + '["""a\n\tb"""]', {"a b ;"}),
        (X + '["{answer}"]\nanswer = ["yes"]', {"yes ;"}),
        (X + "{ records = 3, about = 1 }", {"records ;", "about ;"}),
        (f'unseen = 0\n{X}["b"]', {"b ;"}),
    ],
)
def test_what_only_looks_like_a_slip_is_trained_on(text, records):
    dataset = dataset_of(f"records = 1e2\n{text}")
    vocabulary = dataset.task.tokenizer.vocabulary
    assert len(dataset.corpus.train) == 90
    assert {" ".join(vocabulary[i] for i in ids[1:]) for ids in dataset.corpus.distinct} == records


@pytest.mark.parametrize("name", ["nested", "repeat"])
def test_a_copy_of_a_built_in_task_has_no_slip(name, monkeypatch):
    monkeypatch.setattr(Dataset, "drawn", lambda task, notes: Dataset(None, task, notes))
    Path("copy.toml").write_bytes(
        (Path(core.tasks.__path__[0]) / f"builtin/{name}.toml").read_bytes()
    )
    assert "start" in load_dataset(Source(task="copy.toml"), 128).task.grammar.rules
