"""Asking what the model represents: names, features, probes, and pushes along them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import core
from core.errors import TinySQLError
from core.progress import Progress
from tinysql_tui.inference.request import Lists, Push
from tinysql_tui.state.subject import LocalState, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState

if TYPE_CHECKING:
    from core.analysis.concepts.features import Features
    from core.analysis.concepts.neuron_names import NamedLayer
    from core.analysis.concepts.probes import Probe
    from core.analysis.concepts.steering import Trial
    from core.language_model import LanguageModel

STRENGTHS = (0.5, 1.0, 2.0, 4.0, 8.0)


@dataclass(frozen=True)
class ConceptsState(LocalState):
    """What the pages of `neurons` share."""

    fact: str | None = None  # that is probed; None is the lists, or else the task's first
    value: str | None = None  # of that fact, to push towards; None is the commonest
    lists: Lists = ()
    search: str = ""  # among the names of neurons and features
    one_layer: bool = False  # whether neurons are listed only for the selected layer

    def on_another_model(self) -> LocalState:
        return ConceptsState(one_layer=self.one_layer)


def with_other_layers(subject: Subject) -> Subject:
    return ConceptsState.put(subject, one_layer=not ConceptsState.of(subject).one_layer).but(
        row=None
    )


def layer_of(state: ViewState) -> int:
    return min(state.subject.layer, state.lm.config.layers - 1)


def named_layer(state: ViewState, layer: int) -> NamedLayer:
    from core.analysis.concepts.neuron_names import name_neurons

    if not state.lm.config.neurons:
        raise Unavailable("This model has no MLPs, and so no neurons.")
    return state.ask(f"Naming layer {layer}'s neurons", name_neurons, layer, slow=True, intact=True)


def features_at(state: ViewState, site: str) -> Features:
    return state.ask(f"Finding the features of {site}", core.features, site, slow=True, intact=True)


def untrained_coverage(state: ViewState, site: str) -> float | None:
    return state.ask("Doing the same untrained", _untrained_coverage, site, slow=True, intact=True)


def _untrained_coverage(lm: LanguageModel, site: str, progress: Progress) -> float | None:
    from core.runs.concepts import untrained_like

    return core.features(untrained_like(lm), site, progress=progress).coverage


def facts_of(state: ViewState) -> list[str | None]:
    """None stands for the user's own lists."""
    from core.analysis.concepts.probes import facts_to_probe

    offered: list[str | None] = [None] if ConceptsState.of(state.subject).lists else []
    if state.lm.task.grammar:
        offered += state.ask("Drawing records", facts_to_probe, slow=True, intact=True)
    if not offered:
        raise Unavailable(
            "This model has no grammar to give it facts. Press enter to give two short lists of"
            " prompts, such as happy ones and sad ones."
        )
    return offered


def chosen_fact(state: ViewState) -> str | None:
    offered, fact = facts_of(state), ConceptsState.of(state.subject).fact
    return fact if fact in offered else offered[0]


def probe_of(state: ViewState, fact: str | None, lists: Lists) -> Probe:
    return state.ask("Training the probes", _probe, fact or lists, slow=True, intact=True)


def _probe(lm: LanguageModel, what: str | Lists, progress: Progress) -> Probe:
    return core.probe(lm, what if isinstance(what, str) else dict(what), progress=progress)


def check_lists(state: ViewState, lists: Lists) -> None:
    from core.analysis.concepts.probes import cases_of_lists

    if len(dict(lists)) < len(lists) or not all(dict(lists)):
        raise TinySQLError("each list needs a name of its own")
    cases_of_lists(state.lm, dict(lists))  # it names any prompt that cannot be read


def towards_value(state: ViewState, site: str, fact: str | None, value: str, lists: Lists) -> Push:
    from core.tasks.facts import phrase_for

    direction = probe_of(state, fact, lists).steer(value, site).value
    assert direction is not None
    phrase, lists = (phrase_for(fact, value), ()) if fact else (value, lists)
    return Push(site, 1.0, tuple(direction.tolist()), phrase, fact, value, lists)


def towards_feature(state: ViewState, site: str, feature: int) -> Push:
    found = features_at(state, site)
    direction, label = found.steer(feature).value, found.labels[feature]
    assert direction is not None
    phrase = f"feature {feature}" + (f", {label}" if label else "")
    return Push(site, 1.0, tuple(direction.tolist()), phrase, feature=feature)


def trials_of(state: ViewState) -> tuple[list[str], list[Trial]]:
    """The tokens that the push is meant to bring, and how it does at each strength."""
    if not (push := state.subject.push):
        raise Unavailable(
            "Nothing is being pushed. On the features page or the probes page, choose one and"
            " press >."
        )
    strengths = tuple(sorted({*STRENGTHS, push.strength}))
    arguments = push._replace(strength=1.0), strengths
    return state.ask("Trying it on fresh prompts", _trials, *arguments, slow=True, intact=True)


def _trials(
    lm: LanguageModel, push: Push, strengths: tuple[float, ...], progress: Progress
) -> tuple[list[str], list[Trial]]:
    import torch

    from core.analysis.concepts import steering

    if push.feature is not None:
        aim = steering.aim_at_feature(core.features(lm, push.site), push.feature)
    elif push.fact:
        aim = steering.aim_at_fact(lm, push.fact, push.value or "")
    else:
        aim = steering.aim_at_list(lm, dict(push.lists), push.value or "")
    found = steering.trials(lm, push.site, torch.tensor(push.direction), aim, strengths, progress)
    return [lm.vocabulary[token] for token in aim.wanted], found
