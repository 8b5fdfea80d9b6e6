"""A file of SQL is split rightly, or refused with the line at fault."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import core
from core.errors import TinySQLError
from core.tasks.loading import load_dataset
from core.tasks.query_files import read_queries
from core.tasks.source import Source
from tests.helpers import train


def read(text, **options):
    Path("q.sql").write_text(text, "utf-8")
    return [" ".join(query[:-1]) for query in read_queries(Source(("q.sql",), **options))]


# Each is one statement, whether or not a semicolon follows it.
STATEMENTS = [
    "SELECT a FROM t ORDER BY plan",
    "SELECT a,\nshow,\nbegin\nFROM t",
    "SELECT a FROM t GROUP BY a\nWITH ROLLUP",
    "SELECT a FROM t\nFOR\nUPDATE",
    "SELECT a FROM t\nUSE INDEX (i)",
    "SELECT 1\nUNION DISTINCT\nSELECT 2",
    "SELECT a FROM t WHERE a IN\n(SELECT 1)",
    "SELECT a,\nreplace(a, 'x', 'y') FROM t",
    "SELECT t.end, 'C:\\' FROM t WHERE a LIKE 'x\\_%' ESCAPE '\\'",
    "(SELECT 1)\nUNION\n(SELECT 2)",
    "WITH a AS (\nSELECT 1\n),\nb (x) AS (SELECT 2)\nSELECT * FROM a",
    "WITH a AS (SELECT 1)\nINSERT INTO t\nSELECT * FROM a",
    "EXPLAIN QUERY PLAN\nSELECT 1",
    "EXPLAIN\nANALYZE\nWITH a AS (SELECT 1)\nSELECT 1",
    "INSERT INTO t (a)\nVALUES (1)\nON DUPLICATE KEY\nUPDATE a = 2",
    "INSERT INTO t\nVALUES (1) ON CONFLICT (a) DO\nUPDATE\nSET a = 2",
    "INSERT INTO t\nWITH a AS (SELECT 1)\nSELECT * FROM a",
    "INSERT INTO t DEFAULT VALUES",
    "INSERT INTO t (a)\n(SELECT 1)",
    "REPLACE INTO t\nSELECT 1",
    "UPDATE t\nSET a = 1",
    "DELETE FROM t",
    "MERGE INTO t USING u ON a = b WHEN MATCHED THEN\nUPDATE\nSET a = 1",
    "ALTER TABLE t\n  DROP COLUMN a",
    "ALTER TABLE t\n  DROP INDEX i,\n  ALTER COLUMN a\n  DROP NOT NULL",
    "ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES u ON\nDELETE CASCADE",
    "CREATE TABLE u\nSELECT * FROM t",
    "CREATE TABLE u (a INT,\nupdate_at TIMESTAMP\nWITH TIME ZONE)",
    "CREATE VIEW v AS\nSELECT 1\nWITH CHECK OPTION",
    "CREATE VIEW v AS\nWITH a AS (SELECT 1)\nSELECT * FROM a",
    "CREATE TRIGGER g AFTER\nUPDATE ON t BEGIN\nUPDATE t SET end = CASE a WHEN 1 THEN 2 END;\nEND",
    "CREATE TRIGGER g AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
    "CREATE PROCEDURE p() BEGIN\nIF a THEN\nSELECT 1;\nEND IF;\nBEGIN SELECT 2; END;\nEND",
    "CREATE FUNCTION f() RETURNS INT AS $body$\nBEGIN RETURN $$it's$$; END;\n$body$ LANGUAGE sql",
    "GRANT\nSELECT ON t TO u",
    "DROP TABLE IF EXISTS t",
    "PRAGMA foreign_keys = ON",
    "BEGIN",
    "DESC t",
    "SELECT a\n\nFROM t ORDER BY a\nDESC",
    "WITH a AS (SELECT 1)\n{% if x %}\nSELECT 1\n{% else %}\nSELECT 2\n{% endif %}",
    "COMMIT",
    "SELECT E'it\\'s; fine', $$a;b$$",
    "SELECT नाम FROM छात्र",
]


@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_statement_is_one_beside_any_other(statement):
    (alone,) = read(statement)
    for other in STATEMENTS:
        both = [alone, *read(other)]
        assert read(f"{statement};\n{other};") == both
        assert read(f"{statement}\n\n{other}") == both


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("select a from t\tshop\n\nselect 1;\tzoo_2\n", ["SELECT a FROM t", "SELECT 1"]),
        (
            "select\ta\tfrom\tt\nselect a from t order by a\tdesc",
            ["SELECT a FROM t", "SELECT a FROM t ORDER BY a DESC"],
        ),
        ("select नाम,عَلَم,ชื่อ", ["SELECT नाम , عَلَم , ชื่อ"]),
        ("select 'lamb\\'s';\nselect \"a\\\"b\"", ["SELECT 'lamb''s'", 'SELECT "a""b"']),
        ("{% macro m(c) %}\ncase when {{ c }} then 1 end\n{% endmacro %}\nselect 1", ["SELECT 1"]),
        ("# it's mine\nselect 1; # all\nselect 2;", ["SELECT 1", "SELECT 2"]),
        ("select a #> '{b}';\nselect 2;", ["SELECT a # > '{b}'", "SELECT 2"]),
        ("/* a /* b; */ c's */ select 1;", ["SELECT 1"]),
        ("/* in data/*.sql */ select 1;", ["SELECT 1"]),
        ("COPY t FROM stdin;\nit's\t#\\N;\n\\.\nANALYZE t;", ["COPY t FROM stdin", "ANALYZE t"]),
        ("\\connect shop\n.mode csv\nselect 1\\G\nselect 2\nGO\n", ["SELECT 1", "SELECT 2"]),
        (
            "{# don't #}{{ config() }}\nselect a from {{  ref('t') }}\nselect 2",
            ["{{ config() }} SELECT a FROM {{ ref('t') }}", "SELECT 2"],
        ),
        (
            "DELIMITER $$\ncreate procedure p() x: begin select 1; end$$\nDELIMITER ;\ncall p();",
            ["CREATE procedure p ( ) x : BEGIN SELECT 1 ; END", "call p ( )"],
        ),
        (
            "DELIMITER ;;\n/*!50003 CREATE*/ ;;\nselect 1;;\nDELIMITER ;\nselect 2;",
            ["SELECT 1", "SELECT 2"],
        ),
    ],
)
def test_what_only_one_dialect_can_mean_needs_no_flag(text, queries):
    assert read(text) == queries


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("select 1;\nselect a # b\nfrom t;", "# on line 2 means one thing in mysql.*--dialect"),
        ("select 1\nselect count(a from t\nselect 2\nselect 3", r"line 2, a \( is never closed"),
        ("select (1\nselect 2\nselect 3)", r"line 1, a \( is never closed"),
        ("select max(a, min(b)\nselect 2", r"line 1, a \( is never closed"),
        ("select 1;\nselect 'O'Brien';\nselect 'O'Neil';", "line 2, a value runs straight into"),
        (
            "select 1;\ncreate trigger g after insert on t begin\nselect 1;",
            "line 2, a BEGIN has no",
        ),
        ("COPY t FROM stdin;\na\tb\n", "line 1, COPY's rows never end"),
        ("select 1;\nselect $$a;", r"\$\$ opened on line 2"),
        ("select * from a\n\nselct * from b\n\nselect 1", "line 3, selct does not begin"),
        ("my queries\nselect 1", "line 1, my does not begin a statement"),
        ("select 1;\n2. select 2;", r"line 2, 2\. does not begin a statement"),
    ],
)
def test_a_fault_is_placed(text, cause):
    with pytest.raises(TinySQLError, match=rf"q\.sql: .*{cause}"):
        read(text)


def test_a_named_dialect_settles_it_and_is_kept_by_the_run(cli, refused):
    text = "select a # b\nfrom t;\nselect c[1] from t;"
    assert read(text, dialect="mysql")[0] == "SELECT a FROM t"
    assert read(text, dialect="postgres") == ["SELECT a # b FROM t", "SELECT c [ 1 ] FROM t"]
    flags = "--data", "q.sql", "--size", "nano", "--steps", 1, "--checkpoint", "run"
    assert "line 1, # is outside any quotes" in refused("train", *flags, "--dialect", "sqlite")
    cli("train", *flags, "--dialect", "postgres")
    assert "read 2 queries" in cli.err
    lm = core.load("run")
    assert core.evaluate(lm, 2).model.val_loss and len(lm.encode("select c[1]")) == 6


@pytest.mark.parametrize("dialect", ["sqlite", "mysql", "postgres"])
@given(
    st.lists(st.sampled_from([*"'''\\;; \n", "''", "-- ", "/* ", " */", "# ", "1"]), max_size=12)
)
def test_quotes_and_comments_are_read_as_sqlglot_reads_them(dialect, pieces):
    sqlglot = pytest.importorskip("sqlglot")
    from core.tasks.sql.lexer import lex

    sql = f"SELECT {''.join(pieces)}\n"
    try:
        theirs = [token.token_type.name for token in sqlglot.tokenize(sql, dialect)]
    except sqlglot.TokenError:
        with pytest.raises(TinySQLError, match="never closed"):
            lex(sql, dialect)
    else:
        ours = lex(sql, dialect)
        assert ours.count(";") == theirs.count("SEMICOLON")
        assert sum(token[0] == "'" for token in ours) == theirs.count("STRING")


def test_a_folder_a_pattern_and_a_list_are_one_corpus(cli):
    for name, text in {"a": "select 1;", "deep/b": "select 2;", "._c": "\0", "empty": ""}.items():
        Path("sql/deep").mkdir(parents=True, exist_ok=True)
        Path(f"sql/{name}.sql").write_text(text)
    for data in (["sql"], ["sql/a.sql", "sql/deep/b.sql"], ["sql/a*.sql", "sql/*/*.sql"]):
        cli("train", "--data", *data, "--size", "nano", "--steps", 1)
        assert "read 2 queries" in cli.err


def test_the_advice_on_long_queries_names_only_a_context_that_is_accepted(cli):
    text = "".join(f"select {'1, ' * count}1;\n" for count in (0, 1, 100, 9000))
    Path("q.sql").write_text(text)
    flags = "train", "--data", "q.sql", "--size", "nano", "--steps", 1
    cli(*flags)
    assert "--context 204 would keep all but 1" in cli.err
    cli(*flags, "--context", 204)
    assert "left out 1 too long" in cli.err and "would keep" not in cli.err


def test_a_statement_with_semicolons_inside_it_trains():
    text = (
        "DELIMITER //\ncreate procedure p() select 1 //\ncreate procedure p() select 1; select 2 //"
    )
    assert len(read(text + "\nselect 3 //")) == 3
    assert len(load_dataset(Source(("q.sql",)), 64).corpus.train) == 2
    assert core.load(train("run", source=Source(("q.sql",)), steps=2)).step == 2


def test_a_mysqldumps_views_and_triggers_are_read():
    dump = """/*!40101 SET NAMES utf8 */;
/*!50001 CREATE ALGORITHM=UNDEFINED */
/*!50013 DEFINER=`root`@`localhost` SQL SECURITY DEFINER */
/*!50001 VIEW `v` AS select `a` from `t` */;
DELIMITER ;;
/*!50003 CREATE*/ /*!50017 DEFINER=`root`@`%`*/ /*!50003 TRIGGER g BEFORE INSERT ON t
FOR EACH ROW BEGIN /* why */ SET x = 1; END */;;
DELIMITER ;
"""
    assert read(dump) == [
        "CREATE ALGORITHM = UNDEFINED VIEW v AS SELECT a FROM t",
        "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW BEGIN SET x = 1 ; END",
    ]
