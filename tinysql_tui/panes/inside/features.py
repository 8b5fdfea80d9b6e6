"""A sparse autoencoder's features: those that fire at the cursor, and then the best named."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from core.errors import TinySQLError
from tinysql_tui.drawing.canvas import Canvas, window
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.inference.request import Push
from tinysql_tui.panes.inside.concept_page import (
    MARKS,
    Pushing,
    draw_name,
    draw_profile,
    is_searched,
    verdict_on,
)
from tinysql_tui.panes.view import Numbers
from tinysql_tui.state import concepts
from tinysql_tui.state.concepts import ConceptsState
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import Unavailable, ViewState

if TYPE_CHECKING:
    from core.analysis.concepts.features import FeatureProfile, Features
    from core.language_model import LanguageModel

COLUMNS = "feature  here  "


class FeaturesPage(Pushing):
    quotes_data = True
    hint = "[ ] page · ↑↓ feature · > push · ←→ token · l layer · / search · a site"
    other_scale = "the stream after the layer, in its middle, or before it"
    scales, scale_name, searches = 3, "features", True

    def direction(self, state: ViewState) -> Push:
        return concepts.towards_feature(state, self.site(state), self.chosen(state))

    def site(self, state: ViewState) -> str:
        places = ("out", "mid" if state.lm.config.has_mid else "out", "in")
        return f"L{concepts.layer_of(state)}.{places[state.subject.rescaled.count('features') % 3]}"

    def found(self, state: ViewState) -> Features:
        return concepts.features_at(state, self.site(state))

    def chosen(self, state: ViewState) -> int:
        listed = list(self._listed(state))
        return listed[min(state.subject.row or 0, len(listed) - 1)]

    def sentence(self, state: ViewState) -> str:
        feature = self.chosen(state)
        verdict = verdict_on(self.found(state).names[feature], self._listed(state)[feature])
        return f"Feature {feature} of {self.site(state)} {verdict}"

    def draw_page(self, canvas: Canvas, state: ViewState) -> None:
        palette, found, listed = canvas.palette, self.found(state), self._listed(state)
        canvas = canvas.above(self._coverage(state), palette.dim)
        canvas = canvas.above(self._quality(state), palette.dim)
        table = canvas.part(0, 0, min(canvas.width, 100) - 2, max(4, (canvas.height + 1) // 2))
        table.line(0, (f"{COLUMNS}fires when", palette.dim))
        table.right(0, (MARKS, palette.dim))
        order, chosen = list(listed), self.chosen(state)
        rows = window(len(order), table.height - 1, order.index(chosen))
        for y, at in enumerate(rows, 1):
            feature = order[at]
            table.put(
                0, y, f"{feature:<7}", palette.page.marked if feature == chosen else palette.page
            )
            table.put(
                7, y, f"{listed[feature]:6.2f}" if listed[feature] else "     ·", palette.model
            )
            draw_name(table.part(len(COLUMNS), 0), y, found.names[feature], listed[feature])
            table.on_click(0, y, table.width, 1, partial(Subject.but, row=at))
        self.show_scrolling(canvas.part(0, 1, table.width + 2), rows, len(order))
        profile = state.ask("Reading", _describe, found, chosen, intact=True)
        heading = f"it fires on {profile.share:.1%} of tokens, and most strongly on:"
        draw_profile(canvas.part(0, table.height + (canvas.height > 18)), state, profile, heading)

    def numbers(self, state: ViewState) -> Numbers:
        found, chosen = self.found(state), self.chosen(state)
        neurons, untrained = self._controls(state)
        return {
            "site": found.site,
            "variance_explained": found.variance_explained,
            "dead": found.dead,
            **dict(zip(("loss", "loss_rebuilt"), _losses(state, found), strict=True)),
            "coverage": {"features": found.coverage, "neurons": neurons, "untrained": untrained},
            "firing": {feature: value for feature, value in self._listed(state).items() if value},
            "labels": found.labels,
            "chosen": {"feature": chosen, **asdict(found.describe(chosen))},
        }

    def down(self, state: ViewState, places: int) -> Subject:
        last = len(self._listed(state)) - 1
        return state.subject.but(row=max(0, min((state.subject.row or 0) + places, last)))

    def _listed(self, state: ViewState) -> dict[int, float]:
        """Each with how strongly it fires at the cursor."""
        found = self.found(state)
        here = state.ask("Reading the prompt", _at_the_cursor, found, state.prediction.prompt)
        names = {at: name for at, name in enumerate(found.names) if is_searched(state, name)}
        if not names:
            search = ConceptsState.of(state.subject).search
            raise Unavailable(f"No feature's name holds “{search}”. / changes the search.")
        ranks = {
            at: (not (name and name.applies(here[at])), -here[at], -(name.f1 if name else 0))
            for at, name in names.items()
        }
        return {at: here[at] for at in sorted(names, key=ranks.__getitem__)}

    def _quality(self, state: ViewState) -> str:
        found = self.found(state)
        text = (
            f"{found.autoencoder.active} of {len(found.names)} at a time explain"
            f" {found.variance_explained:.1%} of the variance, and {found.dead:.0%} are dead."
        )
        try:
            own, rebuilt = _losses(state, found)
        except (Pending, TinySQLError) as reason:
            return f"{text} {reason}"
        return (
            f"{text} Put in the stream's place, they take the loss from {own:.3f} to {rebuilt:.3f}."
        )

    def _coverage(self, state: ViewState) -> str:
        if (ours := self.found(state).coverage) is None:
            return "With no exact grammar, there is no coverage to mark them by."
        text = f"Coverage of what may come next: {ours:.2f}"
        try:
            neurons, untrained = self._controls(state)
        except (Pending, TinySQLError) as reason:
            return f"{text}. {reason}"
        if neurons is not None:
            text += f"; by neurons, {neurons:.2f}"
        return f"{text}; untrained, {untrained:.2f}."

    def _controls(self, state: ViewState) -> tuple[float | None, float | None]:
        if self.found(state).coverage is None:
            return None, None
        layer = concepts.layer_of(state)
        neurons = concepts.named_layer(state, layer).coverage if state.lm.config.neurons else None
        return neurons, concepts.untrained_coverage(state, self.site(state))


def _at_the_cursor(lm: LanguageModel, found: Features, prompt: tuple[int, ...]) -> list[float]:
    return found.autoencoder.encode(lm.read(prompt, found.site)[found.site][-1]).tolist()


def _describe(_: LanguageModel, found: Features, feature: int) -> FeatureProfile:
    return found.describe(feature)


def _losses(state: ViewState, found: Features) -> tuple[float, float]:
    return state.ask("Measuring the loss", _measure, found, slow=True, intact=True)


def _measure(_: LanguageModel, found: Features, progress: object) -> tuple[float, float]:
    return found.losses
