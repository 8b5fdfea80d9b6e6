"""What a model is taught is what its file said, and nothing is lost without a word."""

import csv
import json
import re
import sqlite3
import unicodedata
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import core
from core.checkpoints.language import task_of, whole
from core.settings import Settings
from core.tasks.loading import load_dataset
from core.tasks.pairs.reading import read_pairs, read_rows
from core.tasks.source import Source
from tests.helpers import lines, train

PIECES = ["a", "B", "SUM", "1", "2.5", "-", ",", "(", ")", "'", '"', "<a>", "</s>", "<nospace>"]
PIECES += [
    " ",
    "  ",
    "\n",
    "\n    ",
    "\t",
    "\xa0",
    "किताब",
    "ड़",
    "我",
    "の",
    "น้ำ",
    "مَاء",
    "👩\u200d🚀",
]
TEXTS = (
    st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), min_size=1, max_size=8)
    .map(lambda pieces: unicodedata.normalize("NFC", "".join(pieces)))
    .filter(str.strip)
)


def read(name, text, **fields):
    Path(name).write_text(text, "utf-8")
    pairs, notes, _ = read_pairs(Source(pairs=name, **fields))
    return [(p.context, p.question, p.answer)[not p.context :] for p in pairs], " ".join(notes)


def named_lines(notes):
    spans = re.findall(r"(\d+)(?:–(\d+))?", " ".join(re.findall(r"lines? [\d–, ]+", notes)))
    return {n for first, last in spans for n in range(int(first), int(last or first) + 1)}


@settings(max_examples=150)
@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS), min_size=2, max_size=5), st.booleans())
def test_what_is_taught_decodes_to_what_the_file_said(texts, with_context):
    pairs = [
        {
            "question": f"q{at} {q}".strip(),
            "answer": a,
            "context": c.strip() if with_context else "",
        }
        for at, (q, a, c) in enumerate(texts)
    ]
    dataset = load_dataset(Source(pairs=lines("a.jsonl", pairs)), 256)
    stored = task_of(whole(dataset.task, False), None).tokenizer
    records = [*dataset.corpus.train, *dataset.corpus.val]
    assert len(records) == len(pairs)
    for pair in pairs:
        asked = tuple(stored.question(pair["question"], pair["context"]))
        (record,) = [one for one in records if one[: len(asked)] == asked]
        assert stored.answer_in(record) == pair["answer"]
        lead = f"{pair['context']} <q> " if with_context else ""
        assert stored.decode(record) == f"{lead}{pair['question']} <a> {pair['answer']} </s>"
        assert dataset.answers.get(record, pair["answer"]) == pair["answer"]
        if "<" not in "".join(pair.values()):  # typed, a mark is a mark
            assert stored.encode(stored.decode(record)) == list(record)


def test_a_token_is_a_word_with_its_marks_or_a_character_where_words_have_no_spaces():
    pairs = [{"q": "cafe\u0301 open", "a": "ठंडा पानी"}, {"q": "water", "a": "我要水。"}]
    dataset = load_dataset(Source(pairs=lines("a.jsonl", pairs)), 64)
    words = set(dataset.task.tokenizer.vocabulary) - {"<s>", "<a>", "</s>"}
    assert words == {"café", "open", "ठंडा", "पानी", "water", "我", "要", "水", "。"}
    assert "a token is one character" in " ".join(dataset.notes)
    assert dataset.task.tokenizer.question("cafe\u0301  open") == (
        dataset.task.tokenizer.question("CAFÉ open")
    )


def test_a_value_keeps_its_spaces_and_finds_its_row(cli):
    sizes = {"A-1": 11, "B-2": 22, "C-3": 33, "North - South": 66}
    with closing(sqlite3.connect("routes.db")) as db, db:
        db.execute("CREATE TABLE routes (name, size)")
        db.executemany("INSERT INTO routes VALUES (?, ?)", sizes.items())
    pairs = [
        {"question": f"{verb} {name}", "sql": f"SELECT size\nFROM routes WHERE name = '{name}'"}
        for name in sizes
        for verb in ("size of", "how big is", "measure")
    ]
    source = Source(pairs=lines("routes.jsonl", pairs), db="routes.db")
    train("run", **vars(Settings.suited_to(source, steps=80, size="nano", snapshots=2)))
    said = cli("ask", "how big is North - South", "--checkpoint", "run")
    assert said.split() == [*pairs[-1]["sql"].split(), "size", "66", "(1", "row)"]
    assert core.load("run").answer("how big is North - South") == pairs[-1]["sql"]


def said(role, text):
    return {"role": role, "content": text}


TALK = [said("system", "Be brief"), *map(said, ["user", "assistant"] * 2, "abcd")]
SHARED = [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]
AB = [("a", "b")]


@pytest.mark.parametrize(
    ("name", "text", "pairs", "note"),
    [
        ("a.json", [{"question": "a", "query": "b", "sql": {"from": []}}], AB, "from “query”"),
        ("a.jsonl", {"source": "x", "query": "a", "response": "b"}, AB, "question from “query”"),
        ("a.csv", "query,sql\na,b", AB, "the first is “a” → “b”"),
        ("a.csv", "text,query\na,b", AB, "answer from “query”"),
        ("a.csv", "Questions,Answers\na,b", AB, "“Answers”"),
        ("a.json", {"messages": TALK}, [("Be brief", "a", "b"), ("Be brief\na\nb", "c", "d")], ""),
        ("a.json", [{"conversations": SHARED}], AB, "“conversations”"),
        ("a.jsonl", SHARED, AB, ""),
        ("a.jsonl", {"prompt": TALK[1:2], "completion": TALK[2:3]}, AB, ""),
        (
            "a.jsonl",
            {"messages": [said("user", [{"type": "text", "text": "a"}]), *TALK[2:4]]},
            AB,
            "1 with no answer: line 1",
        ),
        (
            "a.json",
            {"test": [{"q": "x", "a": "y"}], "train": [{"q": "a", "a": "b"}]},
            AB,
            "read the list “train”, and not “test”",
        ),
        (
            "a.json",
            '[{"q": 1.50, "a": true}, {"q": "c", "a": NaN}]',
            [("1.50", "true")],
            "record 2",
        ),
        ("a.json", '[\n{"q": "a",\n"a": "b"},\n{"q": "c", "a": []}]', AB, "not text: line 4"),
        ("a.jsonl", '# mine\n{"q": "a", "a": "b"}', AB, "passed over line 1"),
        ("a.jsonl", '{"q": "a", "a": "b"}\n{"q": "c", "a": "\\ud83d"}', AB, "escape: line 2"),
        ("a.tsv", "question\tanswer\tnotes, source, date\na\tb\tc", AB, ""),
        ("a.tsv", 'q\ta\na\t"b\nc\td\ne\t12"', [("a", '"b'), ("c", "d"), ("e", '12"')], "2, 4"),
        ("a.tsv", 'q\ta\na\t"b"\n', [("a", '"b"')], "line 2"),
        ("a.tsv", 'q\ta\na\t"if b:\n\t""c"""', [("a", 'if b:\n\t"c"')], "in lines 2–3"),
        ("a.csv", 'q,a\n"a "b" c","d, e"\nf,g', [('a "b" c', "d, e"), ("f", "g")], "line 2"),
        ("a.csv", "My pairs, 2026\n\n# q, and more\nq;a\na;b\nq;a", AB, "lines 1, 3"),
        ("a.csv", "[id],q,a\n1,a,b", AB, ""),
        ("a.csv", "sep=;\nq;a\na;b", AB, ""),
        ("a.csv", ",q,a\n0,a,b,", AB, ""),
        ("a.tsv", '"q"\t"a"\n"1"\t"a"\t"b"', AB, "as R writes them"),
        ("a.csv", "q|a\na|b", AB, ""),
    ],
)
def test_a_file_as_people_have_it(name, text, pairs, note):
    found, notes = read(name, text if isinstance(text, str) else json.dumps(text))
    assert found == pairs and note in notes


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", '{"question": "a", "answer": "b"}\n{"question": ', "line 2 is not JSON"),
        ("a.jsonl", '{question: 1}\n{"question": "a", "answer": "b"}', "line 1 is not JSON"),
        ("a.csv", "x,y\n1,2\n", "--question-field: it has x, y"),
        ("a.tsv", "tom naps\tnap(tom, a, b)\n", "names of the columns are missing"),
        ("a.txt", "Q: a\nA: b\n", "nor has it commas"),
        ("a.csv", "question,answer\na,SELECT b, c\n", "line 2 has 3 cells"),
        ("a.csv", "question,answer,\nx,y,\na,SELECT b, c\n", "line 3 has 3 cells"),
        ("a.csv", "q,a,note\nx,y,\nx,y,\na,SELECT b, c,\n", "line 4 has 4 cells"),
        ("a.csv", "q,a,a\nx,y,z\n", "two columns"),
        ("a.csv", 'question,answer\na,"b\nc,d\n', "line 2 has a double quote that is not closed"),
        ("a.json", '[{"question": ["a"], "answer": "b"}]', "question is not text"),
        ("a.json", '{"x": [{"q": "a"}], "y": [{"q": "b"}]}', "several lists (x, y)"),
        ("a.csv", "question,answer\na,b\nA,c\n", "at least 2 different questions"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(refused, name, text, message):
    Path(name).write_text(text)
    assert message in refused("train", "--pairs", name)


def test_a_spreadsheet_is_to_be_saved_as_csv(refused):
    with zipfile.ZipFile("pairs.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")
    assert "save it as CSV" in refused("train", "--pairs", "pairs.xlsx")


CELLS = st.lists(st.sampled_from(["a", "b c", ",", ";", '"', "\t", "\n", "水"]), max_size=4).map(
    lambda pieces: f"x{''.join(pieces)}y"
)


@settings(max_examples=200)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_a_table_that_a_spreadsheet_wrote_is_read_whole(pairs, delimiter):
    name = "a.tsv" if delimiter == "\t" else "a.csv"
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("question", "answer"), *pairs])
    found, notes = read(name, Path(name).read_text("utf-8"))
    # A TSV's cell with a line break and a tab in it can look just like two rows.
    assert found == pairs or (delimiter == "\t" and "read as text" in notes)


@settings(max_examples=400)
@given(
    st.lists(
        st.tuples(*[st.sampled_from(["a", "a", "", '"a', 'a"', '"a"', "a,b", "a " * 20])] * 2),
        max_size=4,
    ),
    st.sampled_from(["a.csv", "a.tsv", "a.jsonl"]),
)
def test_no_pair_is_dropped_merged_or_cut_unless_its_line_is_named(cells, name):
    """These files are typed by hand, so nothing in them is quoted as it should be."""
    pairs = [(q and f"{q} {at}", a) for at, (q, a) in enumerate(cells)] + [("y", "z"), ("z", "y")]
    rows = [("," if name == "a.csv" else "\t").join(pair) for pair in [("q", "a"), *pairs]]
    if name == "a.jsonl":
        rows = ["", *(json.dumps({"q": q, "a": a}) for q, a in pairs)]
    Path(name).write_text("\n".join(rows))
    try:
        dataset = load_dataset(Source(pairs=name), 16)
    except core.TinySQLError as error:
        assert named_lines(str(error)) <= set(range(2, len(cells) + 2)) and named_lines(str(error))
        return
    decode, named = dataset.task.tokenizer.decode, named_lines(" ".join(dataset.notes))
    taught = [decode(record) for record in (*dataset.corpus.train, *dataset.corpus.val)]
    for line, (question, answer) in enumerate(pairs, 2):
        answer = answer if name == "a.jsonl" else answer.strip()
        if name == "a.csv" and answer == '"a"':
            answer = "a"
        if question or answer or name == "a.jsonl":
            assert f"{question} <a> {answer} </s>" in taught or line in named


@pytest.mark.parametrize("text", ["Mine\ngood;bad\n007;1,50", '\n\n{"good": "007", "bad": "1,50"}'])
def test_rows_are_read_under_any_names_and_stay_text(text):
    def wanted(names):
        if "good" not in names:
            raise core.TinySQLError("no good")
        return ["good", "bad"]

    Path("a.csv").write_text(text, "utf-16")
    assert read_rows(Path("a.csv"), "utf-16", wanted).rows == [(3, {"good": "007", "bad": "1,50"})]
