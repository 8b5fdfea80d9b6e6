import hashlib
import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

import core
from tests.helpers import COMMAND, HOSTILE, PROMPT, train
from tinysql_tui import __version__


def test_data_then_train_then_generate(cli):
    cli("data", "--n", 300, "--seed", 5, "--out", "corpus")
    manifest = json.loads(Path("corpus/manifest.json").read_text())
    assert manifest["sha256"] == hashlib.sha256(Path("corpus/queries.txt").read_bytes()).hexdigest()
    assert (manifest["count"], manifest["seed"], len(manifest["held_out"])) == (300, 5, 3)
    out = cli("train", "--data", "corpus", "--size", "nano", "--steps", 4, "--print-every", 2)
    assert "4 steps" in out
    assert [line.split()[1] for line in cli.err.splitlines() if " loss " in line] == ["2/4", "4/4"]
    assert len(cli("generate", "--n", 3).splitlines()) == 3


def test_the_models_shape_follows_the_flags(cli, verse):
    flags = "--context 8 --embed 12 --layers 2 --heads 3 --hidden 7"
    flags += " --dropout 0.1 --activation relu --tied"
    cli("train", "--data", verse.data[0], "--steps", 1, "--checkpoint", "run", *flags.split())
    config = core.load("run").config
    assert (config.context, config.width, config.layers, config.heads, config.hidden) == (
        8,
        12,
        2,
        3,
        7,
    )
    assert (config.dropout, config.activation, config.tied) == (0.1, "relu", True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --embed 30 --heads 4", "does not divide"),
        ("train --steps 0", "--steps must be"),
        ("train --lr nan", "--lr must be"),
        ("train --size huge", "nano, micro"),
        ("train --dropout 1", "dropout"),
        ("train --context 8", "at least 30"),
        ("train --embed 8192 --layers 100", "limit"),
        ("train --data nowhere.txt", "does not exist"),
        ("train --encoding klingon", "klingon"),
        ("train --resume", "no run"),
        ("train --steps many", "--steps"),
        ("generate", "no run"),
        ("generate --checkpoint nowhere", "nowhere does not exist"),
        ("generate --temperature -1", "temperature"),
        ("generate --top-p 0", "top-p"),
        ("export --view pie", "one of loss"),
        ("--size nano train", "after the command"),
        ("", "needs a terminal"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(refused, arguments, cause):
    assert cause in refused(*arguments.split())
    assert not list(Path().glob("checkpoints/*"))


def test_resuming_keeps_its_settings(cli, refused, few_queries):
    train("run", stop_at=3, source=few_queries)
    assert "--steps cannot change" in refused(
        "train", "--resume", "--checkpoint", "run", "--steps", 99
    )
    cli("train", "--resume", "--checkpoint", "run", "--steps", 12)
    assert core.load("run").step == 12


def test_generate_runs_its_queries(cli, run):
    out = cli(
        "generate",
        "--checkpoint",
        run,
        "--prompt",
        PROMPT.lower(),
        "--temperature",
        0,
        "--n",
        1,
        "--run",
    )
    assert out.startswith(f"{PROMPT} region ;\n") and "northeast" in out and "(8 rows)" in out


def test_eval_has_its_promised_fields(cli, run):
    report = json.loads(cli("eval", "--checkpoint", run, "--json"))
    assert report["executes"] > 0.95 > 0.2 > report["bigram"]["executes"]
    assert report["groupby_agrees"] > 0.95 > 0.2 > report["bigram"]["groupby_agrees"]
    assert report["novel"] < report["bigram"]["novel"] and report["kl"] < report["bigram"]["kl"]
    assert report["floor"] < report["val_loss"] < report["bigram"]["val_loss"]
    assert [set(pair) for pair in report["heldout"]] == [
        {"table", "column", "predicted", "p", "rank", "lift"}
    ] * 3


def test_eval_of_text_has_nothing_to_count(cli, text_run):
    report = json.loads(cli("eval", "--checkpoint", text_run, "--json"))
    assert [report[name] for name in ("executes", "groupby_agrees", "novel", "kl")] == [None] * 4
    assert "perplexity" in cli("eval", "--checkpoint", text_run)


def test_explain_gives_the_models_own_numbers(cli, run, lm):
    found = json.loads(cli("explain", "--checkpoint", run, "--prompt", "select region", "--json"))
    trace = lm.trace("SELECT region")
    assert found["tokens"] == trace.tokens and found["attention"] == trace.attention.tolist()
    assert list(found["next"].values()) == pytest.approx(trace.probs[-1].tolist(), abs=1e-6)
    assert found["truth"] == pytest.approx({",": 0.6129, "FROM": 0.3871}, abs=1e-4)
    analyses = (
        "lens attribution sweep query_key patching neighbours heads across_training gradient_norms"
    )
    assert all(found[name] for name in analyses.split())
    assert (
        json.loads(cli("explain", "--checkpoint", run, "--prompt", "from", "--json"))["truth"]
        is None
    )


def test_explain_with_no_run_says_the_model_is_untrained(cli):
    out = cli("explain")
    assert "untrained" in out and out.count("The causal mask") == 2
    assert out.count("'northeast'") == 2 and "T=0.2" in out and "L3 H3" in out
    assert re.search(r"L0 mlp-up +12×128 → 12×512 +66,048", out)


def test_the_ladder_trains_once_and_then_reuses(cli):
    arguments = "ladder", "--sizes", "nano", "--steps", 2, "--n", 20
    first = cli(*arguments)
    assert "held out" not in first and "● nano" in first
    assert "24,736" in first and "bigram" in first and "reused" not in cli.err
    assert cli(*arguments) == first and "reused" in cli.err


def test_an_export_holds_the_chosen_heads_numbers(cli, run, lm):
    cli(
        "export",
        "--checkpoint",
        run,
        "--view",
        "matrix",
        "--layer",
        1,
        "--head",
        2,
        "--off",
        "0.1.even",
    )
    expected = lm.without(0, 1, "even").trace(PROMPT).attention[1, 2].tolist()
    assert json.loads(Path("exports/matrix-1.json").read_text())["numbers"]["attention"] == expected


def test_hostile_text_stays_text(cli, text_run):
    folder = shutil.copytree(text_run, HOSTILE.replace("/", ""))
    common = "--checkpoint", folder, "--prompt", HOSTILE
    printed = cli("generate", *common) + cli("explain", *common) + cli("eval", *common[:2])
    assert "[/] [bold]x ␛[2J" in printed
    cli("export", *common, "--view", "tokens", "--out", "x")
    picture = "".join(ElementTree.parse("x.svg").getroot().itertext())
    assert "[bold]" in picture and not set(printed + picture) & set("\x1b\x9b\u202e")


def test_a_reader_that_leaves_ends_generate_quietly(text_run):
    command = [COMMAND, "generate", "--checkpoint", text_run, "--tokens", "1000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_version_and_completion(cli, monkeypatch):
    assert cli("--version") == f"tinysql-tui {__version__}\n"
    monkeypatch.setenv("_TINYSQL_TUI_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "tinysql-tui train --cop")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert subprocess.check_output([COMMAND], text=True).split() == ["--copy-head"]


def test_neither_help_nor_the_first_frame_waits_for_torch():
    code = (
        "import sys, tinysql_tui.cli.main; assert 'textual' not in sys.modules\n"
        "tinysql_tui.cli.main.cli_for(['--size', 'nano'])\n"
        "assert not {'tinysql_tui.cli.train', 'tinysql_tui.panes'} & set(sys.modules)\n"
        "import tinysql_tui.app; assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_generate_names_the_run_it_chose_and_says_if_it_is_unfinished(cli, run):
    shutil.copytree(run, "checkpoints/mine")
    Path("checkpoints/mine/status.json").write_text('{"state": "stopped"}')
    assert len(cli("generate", "--temperature", 0).splitlines()) == 1
    assert "has not finished (stopped)" in cli.err and "from checkpoints" in cli.err


def test_near_misses_point_the_way(refused, run):
    shutil.copytree(run, "checkpoints/mine")
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute("CREATE TABLE t (a)")
    Path("some.sql").write_text("SELECT 1;" * 100)
    assert "Did you mean checkpoints" in refused("eval", "--checkpoint", "mine")
    assert "pass it to --db" in refused("train", "--data", "shop.db")
    assert "goes to --data" in refused("train", "--db", "some.sql")
    assert "mean 5 or 10" in refused("generate", "--prompt", "select * from sales limit 7")
    assert "generate --help" in refused("generate", "select region")
    assert ".svg, .png or .pdf" in refused("export", "--out", "picture.jpg")


def test_a_token_is_named_as_loosely_as_a_prompt_and_ids_are_checked(lm):
    assert lm.token_id("from") == lm.vocabulary.index("FROM")
    assert lm.token_id("Region") == lm.vocabulary.index("region")
    for ids in ([9999], [-1]):
        with pytest.raises(core.TinySQLError, match="not a token"):
            lm.trace(ids)


def test_help_words_a_switch_and_its_default_by_name(cli):
    words = " ".join(cli("train", "--help").split())
    assert "--residual / --no-residual" in words
    assert "[default: True]" not in words and "[default: False]" not in words
