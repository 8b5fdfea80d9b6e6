"""A guided tour. Each stop sets up the real panes, and reads its figures from the model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from core.errors import TinySQLError
from core.model.sampling_options import Sampling
from core.training.run_folder import RUNS, Control, RunFolder, list_runs
from core.training.settings import Settings
from tinysql_tui import moves
from tinysql_tui.lab import Pending
from tinysql_tui.panes import VIEWS
from tinysql_tui.panes.attention.sweep import effects
from tinysql_tui.scene import Scene
from tinysql_tui.subject import Subject
from tinysql_tui.wording import head_name, probability

if TYPE_CHECKING:
    from core.language_model import LanguageModel
    from tinysql_tui.workbench import Workbench

TOUR_RUNS = RUNS / "tour"  # apart, so that the newest run is still the user's own
STILL_LEARNING = "Training is not finished, so this may yet change."
UNTRAINED = (
    "This stop needs a model that has learned, and this one does not yet beat counting pairs of"
    " tokens. What the pane shows is noise. Let it train, or press n for a new run."
)


def _nothing(bench: Workbench, scene: Scene) -> Subject:
    return scene.subject


@dataclass(frozen=True)
class Stop:
    title: str
    view: str
    text: Callable[[Scene], str]
    held_out: bool = False  # whether it shows the held-out prompt, rather than the usual one
    arrange: Callable[[Workbench, Scene], Subject] = _nothing

    @property
    def needs_training(self) -> bool:
        return self.text in (_open_and_certain, _head, _failure, _fix)


def go(bench: Workbench, places: int) -> None:
    """Begin the tour, or move along it."""

    def set_the_scene(scene: Scene) -> Subject:
        index = 0 if bench.tour_step is None else max(0, bench.tour_step + places)
        stops, subject = _stops(scene), scene.subject
        if index >= len(stops):
            bench.tour_step, bench.notice = None, "That is the tour. Press ? for every key."
            return subject
        bench.tour_step, stop, examples = index, stops[index], scene.lm.language.examples
        bench.move(lambda scene: stop.arrange(bench, scene))
        plain = Subject(subject.model._replace(step=None), views=subject.views, seed=subject.seed)
        prompt = scene.lm.encode(examples[-1 if stop.held_out else 0])
        return plain.with_tokens(prompt).showing(VIEWS[stop.view].pane, stop.view)

    bench.move(set_the_scene)


def page(index: int, scene: Scene) -> tuple[str, str]:
    """A stop's heading and its text."""
    try:
        stops = _stops(scene)
        stop = stops[index]
        heading = f"Tour {index + 1}/{len(stops)}: {stop.title}"
        if stop.needs_training and _untrained(scene):
            return heading, UNTRAINED
        early = f" {STILL_LEARNING}" * (stop.needs_training and _unfinished(scene))
        return heading, stop.text(scene) + early
    except (Pending, TinySQLError) as reason:
        return "Tour", str(reason)


def _stops(scene: Scene) -> list[Stop]:
    grammar = scene.lm.language.grammar
    return [
        stop
        for stop in STOPS
        if (not stop.held_out or (grammar and grammar.schema.held_out))
        and (stop.view != "loss" or scene.watch.record)
    ]


def _unfinished(scene: Scene) -> bool:
    return scene.watch.status.state != "finished"


def _untrained(scene: Scene) -> bool:
    record, step = scene.watch.record, scene.lm.step or 0
    losses = [point["val_loss"] for point in scene.watch.history.scores if point["step"] <= step]
    return record is not None and min(losses, default=math.inf) >= record.bigram_loss


def _tokens(scene: Scene) -> str:
    last = scene.reading.prompt[-1]
    return (
        f"The model reads tokens, not text: the top rows hold {len(scene.labels)}, and"
        f" {scene.label(last)} is just number {last:,}. All it ever does is give each of its"
        f" {len(scene.lm.vocabulary):,} tokens a probability of coming next, drawn here as bars."
        " Press space to draw one."
    )


def _mask(scene: Scene) -> str:
    return (
        "Each row is a token looking back at the columns. The ╱ half is masked, since no token may"
        " see what comes after it: the first token sees only itself, and"
        f" {scene.labels[scene.reading.at]} sees {scene.reading.at + 1}. Move over the cells with"
        " the arrows."
    )


def _average(scene: Scene) -> str:
    return (
        f"A head gives {scene.labels[scene.reading.at]} a weighted average of the tokens so far,"
        f" and these are the weights, adding up to {sum(scene.weights):.2f}. {scene.head_name}"
        f" takes {scene.weights[scene.key]:.2f} from {scene.labels[scene.key]}, where an even share"
        f" is {1 / len(scene.weights):.2f}. Press l and h for other heads."
    )


def _entropies(scene: Scene) -> list[float]:
    logs = scene.reading.trace.logits[:64].log_softmax(-1)
    return (-(logs.exp() * logs).sum(-1) / math.log(2)).tolist()


def _to_the_most_open(bench: Workbench, scene: Scene) -> Subject:
    bits = _entropies(scene)
    return scene.subject.at(bits.index(max(bits)))


def _open_and_certain(scene: Scene) -> str:
    bits, choices = _entropies(scene), scene.reading.choices
    surest = bits.index(min(bits))
    truth = (
        f", and the grammar allows {len(choices.truth)} (each marked │)" if choices.truth else ""
    )
    return (
        f"After {scene.labels[scene.reading.at]} the model's doubt is {choices.bits:.2f} bits, as"
        f" if picking among {2**choices.bits:.0f} tokens{truth}. After {scene.labels[surest]} it is"
        f" {bits[surest]:.2f} bits. Use ← and → to visit certain positions and open ones."
    )


def _heat_up(bench: Workbench, scene: Scene) -> Subject:
    return scene.subject.but(sampling=Sampling(temperature=3.0))


def _temperature(scene: Scene) -> str:
    choices = scene.reading.choices
    top = int(choices.order[0])
    return (
        "Temperature divides the model's scores before they become probabilities. At"
        f" {scene.reading.input.sampling.temperature:g}, {scene.label(top)} is drawn"
        f" {choices.sampled[top]:.1%} of the time, though the model gives it"
        f" {choices.probs[top]:.1%}. Press t to cool it and T to heat it: the model itself does not"
        " change."
    )


def _floor(scene: Scene) -> str:
    record, scores = scene.watch.record, scene.watch.history.scores
    if not record or not scores:
        raise Pending("Waiting for the first loss")
    lowest = "Nobody knows this data's true probabilities, so no floor is drawn."
    if record.floor is not None:
        lowest = (
            f"The grammar itself scores {record.floor:.3f}: that floor is pure chance, which no"
            " model can learn away."
        )
    loss, sample = scores[-1]["val_loss"], "the last tenth of the data, which is set aside"
    if scene.lm.language.grammar:
        sample = "queries set aside, though the grammar writes many of them for training too"
    return (
        f"Loss is average surprise, in nats: {loss:.3f} is {loss / math.log(2):.2f} bits."
        f" Val is on {sample}. Counting pairs of tokens gives {record.bigram_loss:.3f}. {lowest}"
    )


def _to_the_head(bench: Workbench, scene: Scene) -> Subject:
    most = effects(scene)[0]
    return moves.holding(scene).on_head(most.layer, most.head)


def _head(scene: Scene) -> str:
    token = scene.label(scene.highlight)
    if "before" in scene.reading.others:
        before, after = scene.reading.others["before"], scene.reading.choices.sampled
        return (
            f"The model is now altered: {token} went from {before[scene.highlight]:.3f} to"
            f" {after[scene.highlight]:.3f}. Heads often cover for each other, so press enter on"
            " the top one a few more times. X restores them all."
        )
    most = effects(scene)[0]
    if most.after > 0.99 * most.before:
        return (
            f"Each head was switched off in turn, and none alone costs {token} even 1% of its"
            " probability. Press enter on the top one a few times, to see whether several do."
        )
    return (
        "Where a head looks is not the same as what matters, so each was switched off in turn."
        f" Without {head_name(scene.lm.config, most.layer, most.head)}, {token} goes from"
        f" {most.before:.3f} to {most.after:.3f}, the most of any. Press x to leave it off."
    )


def _held_out_column(scene: Scene) -> int:
    grammar = scene.lm.language.grammar
    assert grammar
    return scene.lm.token_id(grammar.schema.held_out[0][1])


def _to_the_column(bench: Workbench, scene: Scene) -> Subject:
    return scene.subject.but(highlight=_held_out_column(scene))


def _groups_as_usual(lm: LanguageModel) -> bool:
    prompt = lm.encode(lm.language.examples[0])
    return int(lm.next_probs(prompt).argmax()) == prompt[2]


def _failure(scene: Scene) -> str:
    token, choices = _held_out_column(scene), scene.reading.choices
    verdict = "It has the rule" if choices.ranks[token] == 0 else "It learned a list, not the rule"
    usual = scene.ask("Trying a column it has seen", _groups_as_usual)
    verdict = f" {verdict}." if usual else " It does not yet group by other columns either."
    return (
        "GROUP BY should repeat the selected column, but training never grouped by"
        f" {scene.label(token)}. The model gives it {probability(choices.probs[token]).strip()}, at"
        f" rank {choices.ranks[token] + 1}.{verdict}"
    )


def _pin_the_twin(bench: Workbench, scene: Scene) -> Subject:
    """The same run with a copy head (or without, if this one has it), trained only once."""
    record, copies = scene.watch.record, not scene.lm.config.copy_head
    twin = replace(record.settings if record else Settings(), copy_head=copies)
    for run in (*list_runs(), *list_runs(TOUR_RUNS)):
        watch = bench.follow(str(run.path))
        watch.poll()
        if not watch.record or not _trained_as(watch.record.settings, twin):
            continue
        if watch.status.state in ("stopped", "dead") and run.path.parent == TOUR_RUNS:
            watch.start(None, Control())
        if watch.status.alive or watch.status.state == "finished":
            bench.pin(watch.checkpoint)
            break
    else:
        twin.check()
        bench.pin(bench.train(twin, Control(), RunFolder.reserve(twin.name, TOUR_RUNS)))
    return bench.subject.but(highlight=_held_out_column(scene))


def _trained_as(stored: Settings, wanted: Settings) -> bool:
    return wanted in (stored, stored.unresolved())


def _fix(scene: Scene) -> str:
    token, others = _held_out_column(scene), scene.reading.others
    which = "lacks one" if scene.lm.config.copy_head else "has one"
    outcome = "It is about to start." if scene.pinned else "Press I and then i to pin it again."
    if "pinned" in others and scene.reading.pinned:
        outcome = (
            f"At step {scene.reading.pinned.step} it gives {scene.label(token)}"
            f" {others['pinned'][token]:.3f}, beside this model's"
            f" {scene.reading.choices.sampled[token]:.3f}."
        )
    how = (
        "the same queries, recipe, steps and seed"
        if scene.watch.record
        else "the default run's settings"
    )
    return (
        "A copy head points at an earlier token and repeats it, whatever it is."
        f" The pinned model {which}, and trains with {how}. {outcome}"
    )


STOPS = (
    Stop("tokens", "bars", _tokens),
    Stop("the mask", "matrix", _mask),
    Stop("attention is a weighted average", "tokens", _average),
    Stop("certain and open positions", "bars", _open_and_certain, arrange=_to_the_most_open),
    Stop("temperature", "bars", _temperature, arrange=_heat_up),
    Stop("the floor", "loss", _floor),
    Stop("the head that matters", "sweep", _head, arrange=_to_the_head),
    Stop("the held-out failure", "bars", _failure, held_out=True, arrange=_to_the_column),
    Stop("its fix", "bars", _fix, held_out=True, arrange=_pin_the_twin),
)
