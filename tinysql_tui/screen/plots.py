"""Views as real plots, for slides. They need the `plots` extra."""

import io
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from core.errors import TinySQLError
from core.runs.comparison import Comparison
from core.stages import measure
from tinysql_tui.drawing.palette import LIGHT
from tinysql_tui.panes import name_of
from tinysql_tui.panes.attention.matrix import Matrix
from tinysql_tui.panes.training.compare import comparison_of
from tinysql_tui.panes.training.loss import chart_of
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.printable import printable
from tinysql_tui.text.wording import fit

try:
    import matplotlib.style
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogFormatter, MaxNLocator
except ImportError:
    raise TinySQLError(
        "plots need matplotlib: run `make plots`, or `pipx inject tinysql-tui matplotlib`"
    ) from None

MOST_BARS, MOST_TOKENS, LONGEST_LABEL = 12, 40, 20
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a token may hold a $
    "svg.fonttype": "none",
    "font.size": 13,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def plot_view(state: ViewState, kind: str) -> tuple[bytes, str]:
    """The file, and the names of tokens that are in it."""
    if (name := name_of(state.subject)) not in PLOTS:
        raise TinySQLError(f"{name} has no plot. These have: {', '.join(PLOTS)}")
    state.require_model()
    shown = [state.label(token) for token in _leading(state)] if name == "bars" else []
    is_altered = state.subject.request.altered and name not in ("loss", "compare")
    caveat = "With parts of the model switched off, or pushed" if is_altered else ""
    return _rendered(partial(PLOTS[name], state=state), kind, caveat), " ".join(shown)


def plot_comparison(found: Comparison, kind: str) -> bytes:
    return _rendered(partial(_runs, found=found), kind)


def _rendered(draw: Callable[[Figure], None], kind: str, caveat: str = "") -> bytes:
    with matplotlib.style.context(["default", STYLE]):
        draw(figure := Figure((9.6, 5.4), layout="constrained"))
        if caveat:
            figure.suptitle(caveat, color="firebrick")
        figure.savefig(out := io.BytesIO(), format=kind, dpi=200)
    return out.getvalue()


def _over_steps(axes: Axes, quantity: str, log: bool) -> None:
    axes.set(xlabel="training step", ylabel=quantity, yscale="log" if log else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if log:  # its usual labels are formulas
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(_Plain(minor_thresholds=(2, 1)))
    axes.legend(axes.lines, [printable(str(line.get_label())) for line in axes.lines])


class _Plain(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def _loss(figure: Figure, state: ViewState) -> None:
    chart, axes = chart_of(state, LIGHT), figure.subplots()
    for name, curve in chart.curves.items():
        steps, values = [x for x, _ in curve.points], [y for _, y in curve.points]
        axes.plot(steps, values, marker="o" if len(steps) < 40 else "", label=name)
    for value, label, is_best in chart.lines:
        colour, dashes = ("black", ":") if is_best else ("grey", "--")
        axes.axhline(value, color=colour, linestyle=dashes, label=f"{value:.3f} {label}")
    axes.set(title="Is it learning?", ylim=chart.y_range)
    _over_steps(axes, chart.quantity, chart.log)


def _runs(figure: Figure, found: Comparison) -> None:
    axes = figure.subplots()
    for group in found.groups:
        steps, means = [x for x, _ in group.curve], [y for _, y in group.curve]
        (line,) = axes.plot(steps, means, marker="o", label=group.label)
        if group.ranges:
            at, lows, highs = zip(*group.ranges, strict=True)
            axes.fill_between(at, lows, highs, color=line.get_color(), alpha=0.2)
    has_bands = any(group.ranges for group in found.groups)
    axes.set_title("Which run is best?" + " Each band spans its seeds" * has_bands)
    is_positive = all(y > 0 for group in found.groups for _, y in group.curve)
    what = measure(found.measure)
    _over_steps(axes, what.title, log=is_positive and not what.higher_is_better)


def _leading(state: ViewState) -> list[int]:
    return list(
        dict.fromkeys([*state.prediction.choices.order[:MOST_BARS].tolist(), state.highlight])
    )


def _bars(figure: Figure, state: ViewState) -> None:
    axes, choices, tokens = figure.subplots(), state.prediction.choices, _leading(state)
    series: dict[str, Any] = {"model": choices.probs}
    sampling = state.prediction.request.sampling
    if (sampling.temperature, sampling.top_k, sampling.top_p) != (1, 0, 1):
        series["picked, with your settings"] = choices.sampled
    for name, probs in state.prediction.others.items():
        series[state.pin_label if name == "pinned" else name] = probs
    height = 0.8 / len(series)
    for at, (name, probs) in enumerate(series.items()):
        rows = [row - 0.4 + (at + 0.5) * height for row in range(len(tokens))]
        axes.barh(rows, [float(probs[token]) for token in tokens], height, label=name)
    if truth := choices.truth:
        true = [truth.get(token, 0.0) for token in tokens]
        axes.scatter(
            true, range(len(tokens)), 250, "black", marker="|", label="truth", clip_on=False
        )
    axes.set_yticks(range(len(tokens)), _short([state.label(token) for token in tokens]))
    axes.invert_yaxis()
    prompt = " ".join(state.labels[: state.prediction.at + 1])
    title = f"After {'…' * (len(prompt) > 60)}{prompt[-60:]}"
    axes.set(xlabel="probability", ylabel="next token", title=title)
    figure.legend(loc="outside lower center", ncols=3)


def _window(state: ViewState) -> slice:
    """Of a long prompt, the stretch that ends at the cursor."""
    end = max(state.prediction.at + 1, min(len(state.labels), MOST_TOKENS))
    return slice(max(0, end - MOST_TOKENS), end)


def _title(state: ViewState) -> str:
    shown, count = _window(state), len(state.labels)
    part = f", tokens {shown.start + 1} to {shown.stop} of {count}" * (count > MOST_TOKENS)
    return f"Attention of {state.head_name}{part}"


def _tokens(figure: Figure, state: ViewState) -> None:
    axes, weights = figure.subplots(), state.weights[_window(state)]
    labels = state.labels[_window(state)][: len(weights)]
    axes.bar(range(len(weights)), weights, label=f"from {state.here}")
    axes.axhline(1 / len(state.weights), color="grey", linestyle="--", label="an even share")
    axes.set_xticks(range(len(labels)), _short(labels), rotation=60, ha="right")
    axes.set(xlabel="token looked at", ylabel="share of attention", title=_title(state))
    axes.legend()


def _matrix(figure: Figure, state: ViewState) -> None:
    axes, shown = figure.subplots(), _window(state)
    weights = [row[shown] for row in Matrix().numbers(state)["attention"][shown]]
    labels = _short(state.labels[shown])
    for at, row in enumerate(weights):  # the masked future is left grey, unless it was looked at
        row[at + 1 :] = [weight or math.nan for weight in row[at + 1 :]]
    axes.set_facecolor("lightgrey")
    cells = axes.pcolormesh(weights, cmap="Blues", vmin=0, vmax=1)
    middles, size = [at + 0.5 for at in range(len(labels))], min(13, 240 / len(labels))
    axes.set_xticks(middles, labels, rotation=90, fontsize=size)
    axes.set_yticks(middles, labels, fontsize=size)
    axes.invert_yaxis()
    axes.set(
        xlabel="token looked at (grey is masked)",
        ylabel="token that looks",
        title=_title(state),
        aspect=1,
    )
    figure.colorbar(cells, label="share of attention")
    figure.set_layout_engine("compressed")  # or the square sits to one side


def _short(labels: list[str]) -> list[str]:
    return [fit(label, LONGEST_LABEL).rstrip() for label in labels]


PLOTS: dict[str, Callable[..., None]] = {
    "loss": _loss,
    "compare": lambda figure, state: _runs(figure, comparison_of(state)),
    "bars": _bars,
    "tokens": _tokens,
    "matrix": _matrix,
}
