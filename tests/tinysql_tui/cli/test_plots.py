"""Plots for slides hold the model's own numbers."""

import json
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from tests.helpers import PROMPT, controller_on, screen_of


@pytest.fixture
def plot(cli, run, monkeypatch):
    """Exports a view, and returns the figure that was saved."""
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: (saved.append(a[0]), save(*a, **k)))

    def call(view, *flags):
        cli("export", "--checkpoint", run, "--view", view, "--out", f"{view}.png", *flags)
        axes = saved[-1].axes[0]
        assert axes.get_xlabel() and axes.get_ylabel()
        return axes

    return call


def names(labels):
    return [label.get_text() for label in labels]


def test_the_curve_is_the_logs(plot, run):
    axes = plot("loss")
    logged = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    scores = [[one["step"], one["val_loss"]] for one in logged if one["kind"] == "score"]
    lines = dict(zip(names(axes.get_legend().get_texts()), axes.lines, strict=True))
    assert lines["validation"].get_xydata().tolist() == scores
    assert any("floor" in name for name in lines) and any("bigram" in name for name in lines)


def test_each_bar_is_its_tokens_probability(plot, lm):
    axes, probs = plot("bars", "--prompt", "SELECT"), lm.next_probs("SELECT")
    expected = [float(probs[lm.vocabulary.index(name)]) for name in names(axes.get_yticklabels())]
    assert [bar.get_width() for bar in axes.containers[0]] == pytest.approx(expected, abs=1e-5)
    assert expected[0] == probs.max() and "truth" in names(axes.figure.legends[0].get_texts())


def test_attention_is_the_chosen_heads(plot, lm):
    trace, flags = lm.trace(PROMPT), ("--prompt", PROMPT, "--layer", 1, "--head", 2)
    weights, matrix = trace.attention[1, 2].numpy(), plot("matrix", *flags)
    assert matrix.collections[0].get_array().filled(0) == pytest.approx(weights, abs=1e-4)
    future = [[key > query for key in range(len(weights))] for query in range(len(weights))]
    assert matrix.collections[0].get_array().mask.tolist() == future
    assert names(matrix.get_yticklabels()) == list(trace.tokens)
    heights = [bar.get_height() for bar in plot("tokens", *flags, "--cursor", 4).containers[0]]
    assert heights == pytest.approx(weights[4, :5], abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_each_kind_is_written_and_replaced_only_if_untouched(cli, refused, run, kind, start):
    command = "export", "--checkpoint", run, "--plot", "--out", (path := Path(f"bars.{kind}"))
    cli(*command), cli(*command)
    assert path.read_bytes().startswith(start)
    path.write_bytes(path.read_bytes() + b" ")
    assert "would be replaced" in refused(*command)


def test_a_view_with_no_plot_names_those_with_one(refused, run):
    assert "loss, compare" in refused("export", "--checkpoint", run, "--view", "lens", "--plot")


def test_the_loss_has_ten_rows_beside_the_other_panes(run):
    rows = screen_of(controller_on(run), (120, 36)).splitlines()
    assert sum(row[8] in "┤│" for row in rows if row.startswith("┃")) >= 10
