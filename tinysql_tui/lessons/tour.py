"""A guided tour. Each stop sets up the real panes, and reads its figures from the model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from core.errors import TinySQLError
from core.model.sampling_options import Sampling
from core.runs.folder import RUNS, Control, RunFolder, list_runs
from core.runs.settings import Settings
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes import VIEWS
from tinysql_tui.panes.attention.sweep import Sweep
from tinysql_tui.state import actions
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import head_name, probability

if TYPE_CHECKING:
    from core.analysis.patching import HeadEffect
    from core.language_model import LanguageModel
    from tinysql_tui.state.controller import Controller

TOUR_RUNS = RUNS / "tour"  # apart, so that the newest run is still the user's own
STILL_LEARNING = "Training is not finished, so this may yet change."
UNTRAINED = (
    "This stop needs a model that has learned, and this one does not yet beat counting pairs of"
    " tokens. What the pane shows is noise. Let it train, or press n for a new run."
)


def _nothing(controller: Controller, state: ViewState) -> Subject:
    return state.subject


@dataclass(frozen=True)
class Stop:
    title: str
    view: str
    text: Callable[[ViewState], str]
    held_out: bool = False  # whether it shows the held-out prompt, rather than the usual one
    arrange: Callable[[Controller, ViewState], Subject] = _nothing

    @property
    def needs_training(self) -> bool:
        return self.text in (_open_and_certain, _head, _failure, _fix)


def go(controller: Controller, places: int) -> None:
    """Begin the tour, or move along it."""

    def set_it_up(state: ViewState) -> Subject:
        index = 0 if controller.tour_step is None else max(0, controller.tour_step + places)
        stops, subject = _stops(state), state.subject
        if index >= len(stops):
            controller.tour_step, controller.notice = (
                None,
                "That is the tour. Press ? for every key.",
            )
            return subject
        controller.tour_step, stop, examples = index, stops[index], state.lm.task.examples
        controller.act(lambda state: stop.arrange(controller, state))
        plain = Subject(subject.model._replace(step=None), views=subject.views, seed=subject.seed)
        prompt = state.lm.encode(examples[-1 if stop.held_out else 0])
        return plain.with_tokens(prompt).showing(VIEWS[stop.view].pane, stop.view)

    controller.act(set_it_up)


def page(index: int, state: ViewState) -> tuple[str, str]:
    """A stop's heading and its text."""
    try:
        stops = _stops(state)
        stop = stops[index]
        heading = f"Tour {index + 1}/{len(stops)}: {stop.title}"
        if stop.needs_training and _untrained(state):
            return heading, UNTRAINED
        early = f" {STILL_LEARNING}" * (stop.needs_training and _unfinished(state))
        return heading, stop.text(state) + early
    except (Pending, TinySQLError) as reason:
        return "Tour", str(reason)


def _stops(state: ViewState) -> list[Stop]:
    grammar = state.lm.task.grammar
    return [
        stop
        for stop in STOPS
        if (not stop.held_out or (grammar and grammar.probes))
        and (stop.view != "loss" or state.run.record)
    ]


def _unfinished(state: ViewState) -> bool:
    return state.run.status.state != "finished"


def _untrained(state: ViewState) -> bool:
    record, step = state.run.record, state.lm.step or 0
    losses = [point["val_loss"] for point in state.run.history.scores if point["step"] <= step]
    return record is not None and min(losses, default=math.inf) >= record.bigram_loss


def _tokens(state: ViewState) -> str:
    last = state.prediction.prompt[-1]
    return (
        f"The model reads tokens, not text: the top rows hold {len(state.labels)}, and"
        f" {state.label(last)} is just number {last:,}. All it ever does is give each of its"
        f" {len(state.lm.vocabulary):,} tokens a probability of coming next, drawn here as bars."
        " Press space to draw one."
    )


def _mask(state: ViewState) -> str:
    return (
        "Each row is a token looking back at the columns. The ╱ half is masked, since no token may"
        " see what comes after it: the first token sees only itself, and"
        f" {state.labels[state.prediction.at]} sees {state.prediction.at + 1}."
        " Move over the cells with the arrows."
    )


def _average(state: ViewState) -> str:
    return (
        f"A head gives {state.labels[state.prediction.at]} a weighted average of the tokens so far,"
        f" and these are the weights, adding up to {sum(state.weights):.2f}. {state.head_name}"
        f" takes {state.weights[state.key]:.2f} from {state.labels[state.key]}, where an even share"
        f" is {1 / len(state.weights):.2f}. Press l and h for other heads."
    )


def _entropies(state: ViewState) -> list[float]:
    logs = state.prediction.trace.logits[:64].log_softmax(-1)
    return (-(logs.exp() * logs).sum(-1) / math.log(2)).tolist()


def _to_the_most_open(controller: Controller, state: ViewState) -> Subject:
    bits = _entropies(state)
    return state.subject.at(bits.index(max(bits)))


def _open_and_certain(state: ViewState) -> str:
    bits, choices = _entropies(state), state.prediction.choices
    surest = bits.index(min(bits))
    truth = (
        f", and the grammar allows {len(choices.truth)} (each marked │)" if choices.truth else ""
    )
    return (
        f"After {state.here} the model's doubt is {choices.bits:.2f} bits, as"
        f" if picking among {2**choices.bits:.0f} tokens{truth}. After {state.labels[surest]} it is"
        f" {bits[surest]:.2f} bits. Use ← and → to visit certain positions and open ones."
    )


def _heat_up(controller: Controller, state: ViewState) -> Subject:
    return state.subject.but(sampling=Sampling(temperature=3.0))


def _temperature(state: ViewState) -> str:
    choices = state.prediction.choices
    top = int(choices.order[0])
    return (
        "Temperature divides the model's scores before they become probabilities. At"
        f" {state.prediction.request.sampling.temperature:g}, {state.label(top)} is drawn"
        f" {choices.sampled[top]:.1%} of the time, though the model gives it"
        f" {choices.probs[top]:.1%}. Press t to cool it and T to heat it: the model itself does not"
        " change."
    )


def _floor(state: ViewState) -> str:
    record, scores = state.run.record, state.run.history.scores
    if not record or not scores:
        raise Pending("Waiting for the first loss")
    lowest = "Nobody knows this data's true probabilities, so no floor is drawn."
    if record.floor is not None:
        lowest = (
            f"The grammar itself scores {record.floor:.3f}: that floor is pure chance, which no"
            " model can learn away."
        )
    loss, sample = scores[-1]["val_loss"], "the last tenth of the data, which is set aside"
    if state.lm.task.grammar:
        sample = "queries set aside, though the grammar writes many of them for training too"
    return (
        f"Loss is average surprise, in nats: {loss:.3f} is {loss / math.log(2):.2f} bits."
        f" Val is on {sample}. Counting pairs of tokens gives {record.bigram_loss:.3f}. {lowest}"
    )


def effects(state: ViewState) -> list[HeadEffect]:
    return [effect for effect in Sweep().effects(state) if effect.head != "mlp"]


def _to_the_head(controller: Controller, state: ViewState) -> Subject:
    most = effects(state)[0]
    return (
        actions.holding(state)
        .on_head(most.layer, int(most.head))
        .but(row=Sweep().effects(state).index(most))
    )


def _head(state: ViewState) -> str:
    token = state.label(state.highlight)
    if "before" in state.prediction.others:
        before, after = state.prediction.others["before"], state.prediction.choices.sampled
        return (
            f"The model is now altered: {token} went from {before[state.highlight]:.3f} to"
            f" {after[state.highlight]:.3f}. Heads often cover for each other, so press enter on"
            " the top one a few more times. X restores them all."
        )
    most = effects(state)[0]
    if most.after > 0.99 * most.before:
        return (
            f"Each head was switched off in turn, and none alone costs {token} even 1% of its"
            " probability. Press enter on the top one a few times, to see whether several do."
        )
    return (
        "Where a head looks is not the same as what matters, so each was switched off in turn."
        f" Without {head_name(state.lm.config, most.layer, int(most.head))}, {token} goes from"
        f" {most.before:.3f} to {most.after:.3f}, the most of any head. Press x to leave it off."
    )


def _held_out_column(state: ViewState) -> int:
    grammar = state.lm.task.grammar
    assert grammar
    return state.lm.token_id(grammar.probes[0].column)


def _to_the_column(controller: Controller, state: ViewState) -> Subject:
    return state.subject.but(highlight=_held_out_column(state))


def _groups_as_usual(lm: LanguageModel) -> bool:
    prompt = lm.encode(lm.task.examples[0])
    return int(lm.next_probs(prompt).argmax()) == prompt[2]


def _failure(state: ViewState) -> str:
    token, choices = _held_out_column(state), state.prediction.choices
    verdict = "It has the rule" if choices.ranks[token] == 0 else "It learned a list, not the rule"
    usual = state.ask("Trying a column it has seen", _groups_as_usual)
    verdict = f" {verdict}." if usual else " It does not yet group by other columns either."
    return (
        "GROUP BY should repeat the selected column, but training never grouped by"
        f" {state.label(token)}. The model gives it {probability(choices.probs[token]).strip()}, at"
        f" rank {choices.ranks[token] + 1}.{verdict}"
    )


def _pin_the_twin(controller: Controller, state: ViewState) -> Subject:
    """The same run with a copy head (or without, if this one has it), trained only once."""
    record, copies = state.run.record, not state.lm.config.copy_head
    twin = replace(record.settings if record else Settings(), copy_head=copies)
    for folder in (*list_runs(), *list_runs(TOUR_RUNS)):
        run = controller.runs.follow(str(folder.path))
        run.poll()
        if not run.record or not run.record.settings.trains_as(twin):
            continue
        if run.status.state in ("stopped", "dead") and folder.path.parent == TOUR_RUNS:
            run.start(None, Control())
        if run.status.alive or run.status.state == "finished":
            controller.pin(run.checkpoint)
            break
    else:
        twin.check()
        controller.pin(
            controller.runs.train(twin, Control(), RunFolder.reserve(twin.name, TOUR_RUNS))
        )
    return controller.subject.but(highlight=_held_out_column(state))


def _fix(state: ViewState) -> str:
    token, others = _held_out_column(state), state.prediction.others
    which = "lacks one" if state.lm.config.copy_head else "has one"
    outcome = "It is about to start." if state.pinned else "Press I and then i to pin it again."
    if "pinned" in others and state.prediction.pinned:
        outcome = (
            f"At step {state.prediction.pinned.step} it gives {state.label(token)}"
            f" {others['pinned'][token]:.3f}, beside this model's"
            f" {state.prediction.choices.sampled[token]:.3f}."
        )
    how = (
        "the same queries, recipe, steps and seed"
        if state.run.record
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
