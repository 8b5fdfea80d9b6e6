"""A CSV file in place of a database."""

import sqlite3
from pathlib import Path

import pytest

from core.errors import TinySQLError
from core.tasks.sql import database as module
from core.tasks.sql.database import Database
from core.tasks.sql.introspect import read_schema

PETS = [("Rex", 31.5, 1200, "007"), ("Tom; Jr", 4.0, None, "120")]


def table(text, name="pets.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    with Database(str(Path(name).resolve())).connect() as db:
        cursor = db.execute("SELECT * FROM pets")
        return [column[0] for column in cursor.description], cursor.fetchall()


@pytest.mark.parametrize(
    "text",
    [
        "name,kg,cost,code\nRex,31.5,1200,007\nTom; Jr,4,,120",
        '\ufeffname;kg;cost;code\r\nRex;31,5;1.200 €;007\r\n\r\n"Tom; Jr";4;NA;120\r\n',
        'Pets,,,\n\n name , kg,cost,code,\nRex,31.5,"$1,200",007,\nTom; Jr,4,-,120\nTotal,35.5,,',
        "name\tkg\tcost\tcode\nRex\t31.5\t1200\t007\nname\tkg\tcost\tcode\n"
        "Tom; Jr\t4\t\t120\n\nEnd",
    ],
)
def test_a_table_is_the_same_however_it_was_saved(text):
    assert table(text) == (["name", "kg", "cost", "code"], PETS)


def test_odd_names_short_rows_and_line_breaks_lose_nothing():
    names, rows = table('a,,A,"order\nby"\n"x\ny",NA,1,2\nz,UK\nw,FR,3,4')
    assert names == ["a", "column_2", "A_2", "order by"]
    assert rows == [("x\ny", "NA", 1, 2), ("z", "UK", None, None), ("w", "FR", 3, 4)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\nx,1\ny,2\nz,1,200", "line 4 has 3 cells"),
        ('a,b\nx,1\n"y,2\nz,3', "line 3 has a double quote"),
        ("a;b\n1.000;1.200\n2;3", "column b: “1.200” could be 1.2 or 1200"),
        ("item,kg\nhay,1,5\noats,2,25", "line 2 has 3 cells"),
        ("who,age\nLi, Jo,4\nWu, Al,5", "line 2 has 3 cells"),
        ("Rex,31\nTom,4", "line 1 should name the columns"),
        ("a,b\n", "no rows"),
        ("a,b\nZoë,1".encode("cp1252"), "--encoding"),
    ],
)
def test_what_could_be_misread_is_refused(text, cause):
    with pytest.raises(TinySQLError, match=cause):
        table(text)


def test_it_is_read_once_until_it_changes_and_never_written(monkeypatch):
    read, parse = [], module.read_table
    monkeypatch.setattr(module, "read_table", lambda text: read.append(text) or parse(text))
    (path := Path("my pets.csv").resolve()).write_text("kind,kg\ncat,9\ndog,10\n")
    database, heaviest = Database(str(path)), "SELECT MAX(kg) FROM `my pets`"
    (pets,) = read_schema(database)[0].tables
    assert (list(pets.values), list(pets.thresholds)) == (["kind"], ["kg"])
    with database.connect() as db, pytest.raises(sqlite3.OperationalError, match="readonly"):
        db.execute("DELETE FROM `my pets`")
    assert database.run(heaviest).rows == (("10",),) and len(read) == 1
    path.write_text("kind,kg\ncat,9\ndog,100\n")
    assert database.run(heaviest).rows == (("100",),)
    monkeypatch.setattr(module, "MAX_CSV_BYTES", 10)
    with pytest.raises(TinySQLError, match="past the limit"):
        database.check()


def test_another_encoding_is_read_when_it_is_named():
    Path("pets.csv").write_bytes("name,kg\nZoë,1".encode("cp1252"))
    assert Database("pets.csv", "cp1252").run("SELECT name FROM pets").values == (("Zoë",),)


@pytest.mark.parametrize(
    ("text", "names", "first"),
    [
        ("Pets,May,\nname,kind,kg\nRex,dog,3\nTom,cat,4", "name|kind|kg", ("Rex", "dog", 3)),
        ("Pets,May,\nname,kind,coat\nRex,dog,red\nTom,cat,tan", "name|kind|coat", None),
        ("Saved,2024-01-05\n\nname,kg\nRex,3\nTom,4", "name|kg", ("Rex", 3)),
        ("Our pets\nname,kg\nRex,3\nTom,4\nSource: the vet", "name|kg", ("Rex", 3)),
        ("name,Q2 sales,30 days\nRex,3,1\nTom,4,2", "name|Q2 sales|30 days", ("Rex", 3, 1)),
        ("name,2023,2024\nRex,3,1\nTom,4,2", "name|2023|2024", ("Rex", 3, 1)),
        ("name,mass,tall\n,kg,cm\nRex,3,1\nTom,4,2", "name|mass|tall", ("Rex", 3, 1)),
        ("name,Cost,\n,May,June\nRex,3,1\nTom,4,2", "name|Cost May|Cost June", ("Rex", 3, 1)),
        (
            ",2023,,2024,\nname,kg,cm,kg,cm\nRex,1,2,3,4\nTom,5,6,7,9",
            "name|2023 kg|2023 cm|2024 kg|2024 cm",
            ("Rex", 1, 2, 3, 4),
        ),
        ('"kg","age"\n"Rex",3,1\n"Tom",4,2', "row_name|kg|age", ("Rex", 3, 1)),
        ("kg\tage\nRex\t3\t1\nTom\t4\t2", "row_name|kg|age", ("Rex", 3, 1)),
        (",kg\n0,3\n1,4", "column_1|kg", (0, 3)),
        ('name\tsize\n"Rex\tbig\nTom\tsmall"', "name|size", ('"Rex', "big")),
        ("name,kg,age\nRex,TBD,n/a\nTom,4,2", "name|kg|age", ("Rex", None, None)),
        ("name,kg\nRex,ask\nTom,4", "name|kg", ("Rex", None)),
        ('name\tsize\n"Rex\tbig\n\nTom\tsmall"', "name|size", ('"Rex', "big")),
        ("Our pets, May 2024\nname,kg\nRex,3\nTom,4", "name|kg", ("Rex", 3)),
        ("name,cost,age\n,$,-\nRex,3,1\nTom,4,2\n```", "name|cost|age", ("Rex", 3, 1)),
        ("Pets,May,\nname,age,2024 cost\nRex,3,1\nTom,4,2", "name|age|2024 cost", ("Rex", 3, 1)),
        ("kg\n1,5\n2,25", "kg", (1.5,)),
    ],
)
def test_the_header_is_found(text, names, first):
    found, rows = table(text)
    assert (found, len(rows)) == (names.split("|"), 2) and first in (None, rows[0])


@pytest.mark.parametrize("rule", [",-", "----,---", "===,==="])
@pytest.mark.parametrize("place", [1, 2, 4])
def test_a_line_of_dashes_is_no_row(rule, place):
    lines = ["kind,kg", "cat,9", "dog,10", "hen,2"]
    Path("t.csv").write_text("\n".join([*lines[:place], rule, *lines[place:]]))
    assert Database("t.csv").run("SELECT COUNT(*), SUM(kg) FROM t").rows == (("3", "21"),)
