"""A CSV file in place of a database."""

import sqlite3
from pathlib import Path

import pytest

from core.errors import TinySQLError
from core.tasks.sql import csv_table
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
        ("a;b\nx;1.200\ny;3", "1.200, under b, could be 1.2 or 1200"),
        ("Rex,31\nTom,4", "line 1 should name the columns"),
        ("a,b\n", "no rows"),
        ("a,b\nZoë,1".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_what_could_be_misread_is_refused(text, cause):
    with pytest.raises(TinySQLError, match=cause):
        table(text)


def test_it_is_read_once_until_it_changes_and_never_written(monkeypatch):
    read, parse = [], csv_table._columns
    monkeypatch.setattr(csv_table, "_columns", lambda text: read.append(text) or parse(text))
    (path := Path("my pets.csv").resolve()).write_text("kind,kg\ncat,9\ndog,10\n")
    database, heaviest = Database(str(path)), "SELECT MAX(kg) FROM `my pets`"
    (pets,) = read_schema(database)[0].tables
    assert (list(pets.values), list(pets.thresholds)) == (["kind"], ["kg"])
    with database.connect() as db, pytest.raises(sqlite3.OperationalError, match="readonly"):
        db.execute("DELETE FROM `my pets`")
    assert database.run(heaviest).rows == (("10",),) and len(read) == 1
    path.write_text("kind,kg\ncat,9\ndog,100\n")
    assert database.run(heaviest).rows == (("100",),)
    monkeypatch.setattr(csv_table, "MAX_CSV_BYTES", 10)
    with pytest.raises(TinySQLError, match="past the limit"):
        database.check()
