"""What the built-in tasks teach is true: each answer is worked out again, in plain Python."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from statistics import fmean

import pytest

from core.tasks.catalogue import read_task
from core.tasks.loading import load_dataset
from core.tasks.rule_grammar import RuleGrammar
from core.tasks.source import Source
from core.tasks.sql.database import BUILTIN, Database
from core.tasks.sql.introspect import read_schema
from core.tasks.task import builtin_task

MEASURES = {
    "average|mean|avg": fmean,
    "total|sum of|combined": sum,
    "highest|largest|maximum|max": max,
    "lowest|smallest|minimum|min": min,
}
COUNT = "how many|count the|count|what is the number of|number of"
OPENING = "(?:(?:what is|what are|show me|show|give me|find|list)(?: the)? )?"
MORE, LESS = "over|above|more than|greater than|>", "under|below|less than|<"


def drawn(task, count, **source):
    return RuleGrammar(read_task(Source(task=task, **source))[0], 64).sample(count, 0)


def meaning(question, tables):
    """The rows that the English asks for; and the column that they are ranked by, if any."""
    words = question.split()
    columns = "|".join(column for rows in tables.values() for column in rows[0])

    def take(pattern):
        nonlocal question
        if match := re.search(pattern, question):
            question = question.replace(match[0], "", 1)
        return match

    compared = take(rf" (?:where|with|when|for) ({columns}) (?:({MORE})|{LESS}) (\d+)")
    equal = take(rf" (?:where|with|when|for) ({columns}) (?:is |= |equals )?(\S+)")
    owners = {column: name for name, rows in tables.items() for column in rows[0]}
    # Failing a table's name, the last column tells: `total` may come first as a word for a sum.
    named = [word for word in words if word in tables]
    table = named[0] if named else [owners[word] for word in words if word in owners][-1]
    rows = tables[table]
    if equal:
        rows = [row for row in rows if row[equal[1]] == equal[2]]
    if compared:
        column, more, number = compared[1], compared[2], int(compared[3])
        rows = [row for row in rows if (row[column] > number if more else row[column] < number)]

    if ranked := re.fullmatch(rf"{OPENING}(top|bottom) (\d+) {table} by (\w+)", question):
        values = sorted((row[ranked[3]] for row in rows), reverse=ranked[1] == "top")
        return values[: int(ranked[2])], ranked[3]
    if re.fullmatch(f"{OPENING}{table}", question):
        return [tuple(row.values()) for row in rows], None
    every = rf"{OPENING}(?:all|different|distinct|unique) (\w+) (?:in|of|from) {table}"
    if listed := re.fullmatch(every, question):
        return list({(row[listed[1]],) for row in rows}), None

    def measure(some):
        if re.fullmatch(f"(?:{COUNT}) {table}", question):
            return len(some)
        for wording, function in MEASURES.items():
            if asked := re.fullmatch(rf"{OPENING}(?:{wording}) (\w+)(?: \w+ {table})?", question):
                return round(function(row[asked[1]] for row in some), 6) if some else None
        raise AssertionError(f"no meaning for {question}")

    if group := take(r" (?:by|per|for each|in each) (\w+)$"):
        keys = {row[group[1]] for row in rows}
        return [(key, measure([row for row in rows if row[group[1]] == key])) for key in keys], None
    return [(measure(rows),)], None


def test_each_query_of_ask_gives_the_rows_that_its_english_asks_for():
    records = drawn("ask-narrow", 1200)
    with Database(BUILTIN).connect() as db:
        db.row_factory = sqlite3.Row
        tables = {
            name: [dict(row) for row in db.execute(f"SELECT * FROM {name}")]
            for name in ("sales", "customers", "orders")
        }
        for record in records:
            question, sql = " ".join(record).split(" ? ")
            (expected, ranked_by), rows = meaning(question, tables), db.execute(sql).fetchall()
            if ranked_by:
                assert [row[ranked_by] for row in rows] == expected, question
            else:
                rounded = [tuple(round(x, 6) if type(x) is float else x for x in r) for r in rows]
                assert sorted(rounded) == sorted(expected), question
    asked = "\n".join(" ".join(record) for record in records)
    for wording in "|".join([*MEASURES, COUNT, MORE, LESS, "top|bottom|unique|per"]).split("|"):
        assert wording in asked


def test_ask_names_the_table_where_two_have_the_same_column():
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript(
            "CREATE TABLE cats (weight, lives); CREATE TABLE dogs (weight);"
            "INSERT INTO cats VALUES (4, 9); INSERT INTO dogs VALUES (20)"
        )
    records = drawn("ask-narrow", 300, db=str(Path.cwd() / "shop.db"))
    questions = [set(record[: record.index("?")]) for record in records]
    unnamed = [words for words in questions if not words & {"cats", "dogs"}]
    assert unnamed and all("lives" in words for words in unnamed)


def test_modular_holds_every_sum_once_and_keeps_three_in_five_unseen():
    dataset = load_dataset(Source(task="modular"), 16)
    decode, clock = dataset.task.tokenizer.decode, list(range(53)) * 2
    seen, unseen = (
        set(map(decode, set(part))) for part in (dataset.corpus.train, dataset.corpus.val)
    )
    sums = {f"{a} + {b} = {clock[a + b]} ;" for a in range(53) for b in range(53)}
    assert seen | unseen == sums and not seen & unseen
    assert len(unseen) / len(sums) == pytest.approx(0.6, abs=0.03)


def test_repeat_copies_the_end_of_what_came_before():
    for record in drawn("repeat", 200):
        letters, copy = "".join(record[:-1]).split("|")
        assert len(copy) >= 3 and letters.endswith(copy) and len(set(letters)) == len(letters)


def test_every_nested_query_runs():
    with Database(BUILTIN).connect() as db:
        assert all(db.execute(f"EXPLAIN {' '.join(r)}").fetchall() for r in drawn("nested", 200))


def test_the_built_in_examples_lead_with_a_group_by_and_end_on_a_held_out_column():
    assert builtin_task().examples == [
        "SELECT region , SUM ( qty ) FROM sales GROUP BY",
        "SELECT",
        "SELECT region FROM",
        "SELECT region FROM sales WHERE quarter =",
        "SELECT product , COUNT ( * ) FROM sales GROUP BY",
    ]


def schema_of(**tables):
    with closing(sqlite3.connect("own.db")) as db, db:
        for name, columns in tables.items():
            db.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
            marks = ", ".join("?" for _ in columns)
            db.executemany(
                f"INSERT INTO {name} VALUES ({marks})", zip(*columns.values(), strict=True)
            )
    return read_schema(Database(str(Path.cwd() / "own.db")))


def test_thresholds_are_quantiles_of_columns_that_are_worth_summing():
    rows = range(100)
    schema, notes = schema_of(
        t={
            "id": rows,
            "whole": [99 - n for n in rows],
            "third": [n / 3 for n in rows],
            "fine": [1_000_000 + n / 100 for n in rows],
        }
    )
    assert schema.tables[0].thresholds == {
        "whole": ["10", "35", "60", "85"],
        "third": ["3.33333", "11.6667", "20", "28.3333"],
        "fine": ["1000000.1", "1000000.35", "1000000.6", "1000000.85"],
    }
    assert notes == ["t: left out id: past 3 numeric columns a table"]


def test_the_columns_that_repeat_most_are_kept_with_their_commonest_values():
    rows = range(36)
    schema, notes = schema_of(
        t={
            "constant": ["x" for _ in rows],
            "graded": [f"g{grade}" for grade in range(1, 9) for _ in range(grade)],
            "serial": [f"s{n}" for n in rows],
            "two": [f"{n % 2}" * 40 for n in rows],
            "three": [f"v{n % 3}" for n in rows],
            "long": ["x" * 41 for _ in rows],
            "blank": [None for _ in rows],
        },
        u={"a": ["x", "y"], "b": ["x", "y"], "tied": [1, "x"]},
        v={"a": ["x", "y"], "b": ["x", "y"], "c": ["x", "y"]},
        w={"a": []},
    )
    t, u, v = schema.tables
    assert list(t.values) == ["two", "three", "graded", "serial"]
    assert t.values["graded"] == ["'g8'", "'g7'", "'g6'", "'g5'", "'g4'", "'g3'"]
    assert (t.held_out, u.held_out, v.held_out) == (["serial"], [], ["c"])
    assert u.thresholds == {"tied": ["1"] * 4}
    assert notes == [
        "u: in tied, read “x” as missing",
        "t: left out long: text too long, or not UTF-8",
        "t: left out blank: only NULLs or BLOBs",
        "t: left out constant: past 4 text columns a table",
        "left out w: no rows",
    ]


def test_tables_past_the_limit_are_counted():
    schema, notes = schema_of(**{f"t{number}": {"a": [1]} for number in range(10, 44)})
    named = ", ".join(f"t{number}" for number in range(34, 42))
    assert len(schema.tables) == 24
    assert notes == [f"left out {named} and 2 more: past the limit of 24 tables"]


def test_queries_too_long_for_the_context_are_counted_with_the_context_that_would_hold_them():
    Path("own.sql").write_text("SELECT a; SELECT b; SELECT a, b; SELECT b, a; SELECT a, b, c;")
    source = Source(("own.sql",))
    assert load_dataset(source, 8).notes == ["read 5 queries"]
    assert load_dataset(source, 5).notes[1] == (
        "left out 3 too long for a context of 5 tokens; --context 8 would keep them all"
    )
    limited = load_dataset(source, 5, lambda context, _: context <= 6)
    assert limited.notes[1].endswith("--context 6 would keep all but 1")


def test_a_results_cells_are_written_as_people_read_them():
    result = Database(BUILTIN).run("SELECT 1.0 / 3, NULL, zeroblob(1200), hex(zeroblob(150)), 7")
    assert result.rows == (("0.333333333333333", "NULL", "<1,200 bytes>", "0" * 200, "7"),)
    assert Database(BUILTIN).run("SELECT * FROM sales").stopped is None  # exactly the limit


def test_the_built_in_rows_are_believable_and_each_extreme_has_one_row():
    ranges = {
        "sales": {"qty": (1, 200), "price": (2, 500), "day": (1, 365)},
        "customers": {"age": (18, 80), "spend": (20, 3000)},
        "orders": {"total": (5, 2000), "items": (1, 12)},
    }
    with Database(BUILTIN).connect() as db:
        for table, columns in ranges.items():
            cursor = db.execute(f"SELECT * FROM {table}")
            for (name, *_), cells in zip(
                cursor.description, zip(*cursor, strict=True), strict=True
            ):
                assert len(cells) == 200
                if name not in columns:
                    assert len(set(cells)) == 8
                    continue
                assert (min(cells), max(cells)) == columns[name]
                if name not in ("day", "items"):
                    assert [cells.count(end) for end in columns[name]] == [1, 1]
                    assert sorted(cells)[100] < sum(cells) / 200  # a long tail of large ones
