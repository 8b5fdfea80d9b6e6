"""Cells and totals are read alike in a CSV file and in the table that `.import` makes of it."""

import csv
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from core.tasks.sql.database import Database
from core.tasks.sql.introspect import read_schema


@pytest.fixture(params=["csv", "sqlite"])
def saved(request):
    def save(names, *rows):
        if request.param == "csv":
            with Path("t.csv").open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([names, *rows])
            return Database("t.csv")
        with closing(sqlite3.connect("t.db")) as db, db:
            db.execute(f"CREATE TABLE t ({', '.join(f'{name} TEXT' for name in names)})")
            db.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(names))})", rows)
        return Database("t.db")

    return save


def one_column(saved, cells, name="x"):
    return saved(["who", name], *zip("abcdefgh", cells.split("|"), strict=False))


def found(database, sql):
    result = database.run(sql)
    assert result.error is None
    return [row[0] if len(row) == 1 else row for row in result.values]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("9|1500|TBD||n/a", [9, 1500, None, None, None]),
        ("$1,200.50|$-|($40)|7|ask us", [1200.5, None, -40, 7, None]),
        ("1,5|1.200,25|−3", [1.5, 1200.25, -3]),
        ("1,5|2.25", [1.5, 2.25]),
        ("1,200|12,34,567", [1200, 1234567]),
        ("2.50|3.10|12.00", [2.5, 3.1, 12]),
        ("1 night|12 nights", [1, 12]),
        ("007|120|", ["007", "120", None]),
        ("1|2|22|X", ["1", "2", "22", "X"]),
        ("NA|FR| ", ["NA", "FR", None]),
        ("1 Elm St|22 Oak Rd", ["1 Elm St", "22 Oak Rd"]),
        ("9/3/2023|11/28/2024|TBD", ["2023-09-03", "2024-11-28", None]),
        ("9/3/23|28/11/99", ["2023-03-09", "1999-11-28"]),
        ("3.4.2024|2024/1/2", ["2024-04-03", "2024-01-02"]),
        ("Mar 3, 2024|1st June 2023|05-Sep-22", ["2024-03-03", "2023-06-01", "2022-09-05"]),
        ("1/13/2024 12:05 AM|1/13/2024 3:00 PM", ["2024-01-13 00:05", "2024-01-13 15:00"]),
        ("Jan-24|March 2023", ["2024-01", "2023-03"]),
        ("2010-11|2011-12|2012-13", ["2010-11", "2011-12", "2012-13"]),
        ("2024-01-05||-", ["2024-01-05", None, None]),
    ],
)
def test_a_column_is_read_as_what_it_holds(saved, cells, values):
    assert found(one_column(saved, cells), "SELECT x FROM t") == values


def test_numbers_compare_as_numbers_and_keep_their_unit(saved):
    database = one_column(saved, "9 kg|1500 kg|TBD|")
    assert found(database, "SELECT min(x), max(x), avg(x) FROM t") == [(9, 1500, 754.5)]
    assert found(database, "SELECT who FROM t WHERE x > 10 OR x = '9'") == ["a", "b"]
    assert database.units() == {("t", "x"): "kg"}
    assert "x is in kg" in database.notes()[0] and "“TBD” as missing" in database.notes()[1]


@pytest.mark.parametrize("name", ["version", "x"])
def test_versions_keep_their_zeros_and_sort_by_their_parts(saved, name):
    database = one_column(saved, "3.10|3.9|3.1", name)
    assert found(database, f"SELECT {name} FROM t ORDER BY 1") == ["3.1", "3.9", "3.10"]


@pytest.mark.parametrize("cells", ["Oslo|OSLO|Rome|oslo", "Łódź|ŁÓDŹ|Rome|łódź"])
def test_letter_case_does_not_split_a_value(saved, cells):
    database = one_column(saved, cells)
    assert found(database, f"SELECT count(*) FROM t WHERE x = '{cells[:4].swapcase()}'") == [3]
    assert found(database, "SELECT count(*) FROM t GROUP BY x ORDER BY 1") == [1, 3]
    assert found(database, "SELECT count(DISTINCT x) FROM t") == [2]
    assert len(found(database, "SELECT DISTINCT x FROM t")) == 2


@pytest.mark.parametrize(
    ("cells", "why"),
    [
        ("5 kg|900 g", "“5 kg” and “900 g” are in different units"),
        ("$5|€5", "“$5” and “€5” are in different units"),
        ("5%|0.3", "“5%” and “0.3” are in different units"),
        ("3/4/2024|1/2/2024", "“3/4/2024” could be 2024-04-03 or 2024-03-04. Write"),
        ("13/4/2024|4/13/2024|3/4/2024", "“3/4/2024” could be"),
        ("9|1500|<5", "“<5” is not a number"),
        ("9|1500|free", "“free” is not a number"),
    ],
)
def test_an_unclear_column_is_left_out_and_the_rest_can_be_used(saved, cells, why):
    database = one_column(saved, cells)
    assert why in database.unusable()["t", "x"] and why in database.notes()[0]
    assert why in database.run("SELECT max(x) FROM t").error
    assert found(database, "SELECT * FROM t LIMIT 1") == ["a"]


def test_another_column_settles_the_order_of_day_and_month(saved):
    database = saved(["sent", "due"], ["3/4/2024", "25/4/2024"])
    assert found(database, "SELECT sent FROM t") == ["2024-04-03"]


@pytest.mark.parametrize(
    ("rows", "kept", "named"),
    [
        ("N,a,12 N,b,8 N,Total,20 S,c,30 S,Subtotal,30 Total,,50", [12, 8, 30], "“Subtotal”"),
        ("Total,,50 N,a,12 N,b,8 S,c,30", [12, 8, 30], "“Total”"),
        ("N,a,12 S,c,30 N,b,8 S,d,1 N:total,,20 S:total,,31", [12, 30, 8, 1], "“N:total”"),
        ("N,a,120 N,b,80 N,,200 S,c,3 S,d,4 ,,207", [120, 80, 3, 4], "totals of other rows"),
        ("N,a,0.1 N,b,0.2 Sum,,0.3", [0.1, 0.2], "“Sum”"),
        ("Esso,oil,12 BP,oil,8 Total,oil,900", [12, 8, 900], ""),
        ("Esso,oil,12 Total,oil,12 BP,oil,8", [12, 12, 8], ""),
        ("N,a,1 N,b,2 S,,3 S,d,9", [1, 2, 3, 9], ""),
    ],
)
def test_a_row_is_left_out_only_if_it_is_the_sum_of_others(saved, rows, kept, named):
    database = saved(["area", "shop", "x"], *(row.split(",") for row in rows.split()))
    assert found(database, "SELECT x FROM t") == kept
    notes = " ".join(database.notes())
    assert named in notes and bool(notes) == bool(named)


def made(script):
    with closing(sqlite3.connect("t.db")) as db:
        db.executescript(script)
    return Database("t.db")


def test_blanks_in_a_column_of_integers_and_the_capitals_of_a_key():
    database = made(
        """CREATE TABLE t (key TEXT PRIMARY KEY, x INTEGER);
        INSERT INTO t VALUES ('aB', 5), ('Ab', ''), ('c', 40)"""
    )
    before = Path("t.db").read_bytes()
    assert found(database, "SELECT max(x), count(DISTINCT key) FROM t") == [(40, 3)]
    assert Path("t.db").read_bytes() == before


def test_a_large_table_is_judged_by_a_sample_and_no_odd_cell_is_misread():
    database = made(
        """CREATE TABLE t (x TEXT, y TEXT, z INTEGER, city TEXT);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 60000)
        INSERT INTO t SELECT i, i, i, 'Oslo' FROM n;
        UPDATE t SET x = 'TBD', y = '5 kg', z = '', city = 'OSLO' WHERE rowid = 2"""
    )
    result = database.run("SELECT max(x), max(z), count(DISTINCT city) FROM t", seconds=60)
    assert result.values == ((60000, 60000, 1),)
    assert "in y, “5 kg” is not like" in database.run("SELECT max(y) FROM t").error
    assert int(read_schema(database)[0].tables[0].thresholds["x"][-1]) > 45_000


def test_a_tables_own_mark_for_missing_holds_in_text_too():
    Path("birds.csv").write_text("sex,mass,land\nmale,3,DE\nNA,NA,NA\nfemale,4,FR\n")
    found = Database("birds.csv").run("SELECT COUNT(sex), COUNT(mass), COUNT(land) FROM birds")
    assert found.rows == (("2", "2", "3"),)
