"""Features and steering, on `tiny` and on GPT-2."""

import time
from functools import partial

import core
from benchmarks.app import BACKSPACE, LARGE, key_time
from benchmarks.measure import COMMAND, p95, run, seconds, show
from benchmarks.open_models import GPT2
from core.analysis.concepts import steering
from core.analysis.concepts.neuron_names import name_neurons
from core.runs.concepts import untrained_like
from tests.terminal import Terminal
from tinysql_tui.screen.dialogs.lists import MOODS

SITE = "L1.out"


def tiny() -> None:
    for seed in range(5):
        built_in = seconds(partial(run, "train", "--seed", seed, "--checkpoint", seed))
        took, keys = _to_the_first_features(str(seed))
        show(
            f"seed {seed}, key to features",
            took,
            "the built-in run",
            built_in,
            more=f"keys {keys:.0f} ms",
        )
        lm = core.load(str(seed))
        found, probed = core.features(lm, SITE), core.probe(lm, "grouped")
        untrained = core.features(untrained_like(lm), SITE).coverage
        print(
            f"    coverage {found.coverage:.3f} (neurons {name_neurons(lm, 1).coverage:.3f},"
            f" untrained {untrained:.3f}), variance {found.variance_explained:.3f},"
            f" dead {found.dead:.1%}"
        )
        trials = [
            steering.trials(
                lm,
                SITE,
                probed.steer(column, SITE).value,
                steering.aim_at_fact(lm, "grouped", column),
                [1],
            )[0]
            for column in probed.labels
        ]
        works, at_random = (
            sum(share.passed for share in shares) / sum(share.total for share in shares)
            for shares in ([one.works for one in trials], [one.at_random for one in trials])
        )
        print(
            f"    steering to each of {len(trials)} columns: {works:.1%}; at random {at_random:.1%}"
        )


def moods() -> None:
    lm, lists = core.load(f"hf:{GPT2}"), dict(MOODS)
    probed = core.probe(lm, lists)
    best = [
        f"{max(one.values()):.0%}" for one in (probed.accuracy, probed.untrained, probed.shuffled)
    ]
    print(f"  the probe's best layer, untrained, shuffled: {', '.join(best)}")
    for mood in lists:
        aim, edit = steering.aim_at_list(lm, lists, mood), probed.steer(mood, "L6.out")
        (trial,) = steering.trials(lm, edit.site, edit.value, aim, [2])
        word = lm.vocabulary[
            lm.edited(probed.steer(mood, edit.site, 2)).next_probs("Today was a very").argmax()
        ]
        print(
            f"  {mood}, 2× at L6.out: {trial.works.fraction:.0%}; at random"
            f" {trial.at_random.fraction:.0%}. Today was a very{word}"
        )


def _to_the_first_features(checkpoint: str) -> tuple[float, float]:
    """Seconds; and the 95th percentile, in ms, of keys pressed meanwhile."""
    flags = "--checkpoint", checkpoint, "--layer", "1", "--view", "forward"
    with Terminal([COMMAND, *flags], LARGE) as app:
        app.until("surprise at BY:")
        app.send(":features\r")
        started, times = time.perf_counter(), []
        while "of the variance" not in app.text:
            times += [key_time(app, BACKSPACE, "at GROUP:"), key_time(app, "E", "at BY:")]
        return time.perf_counter() - started, 1000 * p95(times)
