"""The story of the highlighted token, told as far as it is known."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import core
from core.errors import TinySQLError
from core.model.parts import MLP, Part, parts_of
from tinysql_tui.drawing.canvas import Canvas, width_of, window, wrap
from tinysql_tui.inference.jobs import Cancelled, Pending
from tinysql_tui.panes.inside.evidence import Attribution, Page, Patching, Sweep
from tinysql_tui.panes.view import Listing, Numbers, PagedState, View
from tinysql_tui.state import actions
from tinysql_tui.state.concepts import ConceptsState
from tinysql_tui.state.intents import Act, Intent
from tinysql_tui.state.subject import ATTENTION, INSIDE, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text import circuit as words
from tinysql_tui.text.printable import token_label

if TYPE_CHECKING:
    from core.analysis.circuits.search import Circuit

EVIDENCE: dict[str, View] = {"sweep": Sweep(), "patching": Patching(), "attribution": Attribution()}
ESTIMATE = "A first estimate: the parts that add the most to its logit."
SURE = 0.35  # nats of surprise: a token with less had over 70%


class Story(NamedTuple):
    opening: str
    parts: dict[str, str]  # each with its figure. There are none if there is nothing to explain.
    found: Circuit | None = None  # once the parts have been measured
    unfinished: str = ""  # what is still being done


class Why(Page, Listing):
    hint = "] evidence · ↑↓ part · enter opens · R rival · d other prompt · x off"

    def enter(self) -> Intent:
        return Act(partial(open_part, view=self))

    def page(self, subject: Subject) -> View:
        return EVIDENCE.get(PagedState.of(subject).page, self)

    def sentence(self, state: ViewState) -> str:
        return _story(state).opening

    def parts(self, state: ViewState) -> list[Part]:
        story, named = _story(state), _named_parts(state)
        if not story.parts:
            raise Unavailable("There is no part to choose here.")
        return [named[name] for name in story.parts]

    def draw_page(self, canvas: Canvas, state: ViewState) -> None:
        palette, (_, figures, found, unfinished) = canvas.palette, _story(state)
        if not figures:
            canvas.message(f"Press enter to {_elsewhere(state)[0]}.", palette.warning)
            return
        names, parts, chosen = list(figures), self.parts(state), self.row(state)
        ending = [(unfinished, palette.warning)]
        if found and found.parts:
            ink = palette.truth if words.convinces(found) else palette.warning
            route = words.route(found) if canvas.height > 11 else ""
            ending = [(route, palette.model), (words.proof(found), ink), *ending]
        heading = words.HEADING if found else ESTIMATE
        prose = [heading, *(text for text, _ in ending)]
        room = canvas.height - 1 - sum(len(wrap(text, canvas.width)) for text in prose)
        tall = 2 if canvas.width < 130 or room > 2 * len(names) else 1
        gap = int(room - 2 >= tall * words.CARRIERS)
        shown = window(len(names), (room - 2 * gap) // tall, chosen)
        y = gap
        if found and room - tall * len(names) >= 5:
            y += _draw_prompts(canvas.part(0, y), found)
        y = canvas.paragraph(y, heading, palette.dim)
        for at in shown:
            row, name = canvas.part(0, y, height=tall), names[at]
            ink = palette.page if at < words.CARRIERS or at == chosen else palette.dim
            row.put(0, 0, *((f"▸ {name}", ink.marked) if at == chosen else (f"  {name}", ink)))
            row.put(11, 0, figures[name].rjust(6), ink)
            row.part(19, 0).paragraph(0, words.deed(found, name) if found else "", ink)
            row.on_click(0, 0, row.width, tall, partial(self.on_row, row=at, part=parts[at]))
            y += tall
        if rest := [name for at, name in enumerate(names) if at not in shown]:
            canvas.line(y, (f"  and {len(rest)} more (↑↓): {', '.join(rest)}", palette.dim))
            y += 1
        y += gap
        for text, ink in ending:
            y = canvas.paragraph(y, text, ink)

    def numbers(self, state: ViewState) -> Numbers:
        found = found_circuit(state)
        roles = state.ask("Naming the heads", core.name_heads, slow=True)
        return words.with_habits(found, state.lm.config, roles)


def _draw_prompts(canvas: Canvas, found: Circuit) -> int:
    """One above the other, if they fit. Returns the rows they took."""
    if not found.other:
        return 0
    palette, x = canvas.palette, 8
    pairs = [tuple(map(token_label, pair)) for pair in zip(found.tokens, found.other, strict=True)]
    widths = [max(map(width_of, pair)) + 1 for pair in pairs]
    if x + sum(widths) + 20 > canvas.width:
        return 0
    for pair, width in zip(pairs, widths, strict=True):
        for y, word in enumerate(pair):
            canvas.put(x, y, word, palette.page if pair[0] == pair[1] else palette.warning.strong)
        x += width
    for y, (name, choice) in enumerate((("yours", found.token), ("other", found.other_choice))):
        canvas.put(0, y, name, palette.dim)
        canvas.put(x, y, f"→ {token_label(choice)}", palette.model)
    return 3


def found_circuit(state: ViewState) -> Circuit:
    from core.analysis.circuits.search import find_circuit

    arguments = state.prediction.prompt, state.highlight, state.rival, state.other
    last_draft = state.ask("Looking for the circuit", find_circuit, *arguments, slow=True)
    return cast("Circuit", last_draft)


def open_part(state: ViewState, view: View) -> Subject:
    """A head's attention where it does its work, or an MLP's neurons."""
    story = _story(state) if isinstance(view, Why) else None
    if story and not story.parts:
        return _elsewhere(state)[1]
    part, subject = view.chosen_parts(state)[0], state.subject.but(highlight=state.highlight)
    if part.head == MLP:
        subject = subject.showing(INSIDE, "neurons").but(layer=part.layer)
        return ConceptsState.put(subject, one_layer=True)
    gaze = story and story.found and story.found.gazes.get(part.name(state.lm.config))
    if gaze and gaze.at != state.prediction.at:
        subject = subject.at(state.prediction.start + gaze.at)
    return subject.on_head(part.layer, int(part.head)).showing(ATTENTION, "tokens")


def _story(state: ViewState) -> Story:
    if reason := words.no_choice(state.lm, state.prediction.prompt):
        return Story(reason, {})
    estimate = _estimate(state)  # before slow work begins to compete with it
    rival = next(int(one) for one in state.prediction.choices.order[:2] if one != state.highlight)
    found, unfinished = None, ""
    try:
        rival = state.rival
        if reason := words.no_preference(_odds(state, rival)):
            return Story(reason, {})
        found = found_circuit(state)
    except Pending as pending:
        found, unfinished = pending.so_far and pending.so_far.answer, f"{pending} (esc stops)"
    except Cancelled as cancelled:
        unfinished = str(cancelled)
    except TinySQLError as error:
        return Story(str(error)[:1].upper() + str(error)[1:], {})
    opening = words.preference(_odds(state, rival))
    if found:
        if reason := words.no_difference(found):
            return Story(f"{opening} {reason}", {})
        opening += f" {words.deciding_word(found)}"
    if not (found and found.effects):
        return Story(opening, estimate, None, unfinished)
    shares = {name: f"{found.effects[name]:z.0%}" for name in words.in_order(found)}
    return Story(opening, shares, found, unfinished)


def _estimate(state: ViewState) -> dict[str, str]:
    """It needs no pass of its own: the model has just read the prompt."""
    arguments = state.prediction.prompt, state.highlight
    added = state.ask("Splitting the logit", core.attribute, *arguments).parts
    names = sorted(added.keys() & _named_parts(state), key=lambda name: (-added[name], name))
    return {name: f"{added[name]:+z.1f}" for name in names[: words.CARRIERS]}


def _odds(state: ViewState, rival: int) -> dict[str, float]:
    probs = state.prediction.choices.probs
    return {state.lm.vocabulary[token]: probs[token].item() for token in (state.highlight, rival)}


def _named_parts(state: ViewState) -> dict[str, Part]:
    return {part.name(state.lm.config): part for part in parts_of(state.lm.config)}


def _elsewhere(state: ViewState) -> tuple[str, Subject]:
    """Where there is something to explain, and how to say so."""
    subject, ids = state.subject.but(rival=None, other=None), state.prediction.prompt
    if state.lm.step == 0:
        return "see the newest weights, once it has trained", subject.at_snapshot(None)
    if subject.request.altered:
        return "switch every part on again", subject.but(knockouts=(), push=None)
    if state.prediction.asking:
        return "end the question", actions.sample(state)
    surprises = enumerate(state.prediction.surprises[: len(ids)])
    if sure := [at for at, nats in surprises if at > 1 and nats is not None and nats < SURE]:
        at = max(sure, key=lambda at: (ids[at] in ids[:at], at))  # a repeat has a word behind it
        place = subject.at(state.prediction.start + at - 1)
        return f"go back to where it was sure of {state.word(ids[at])}", place
    return "try an example prompt", actions.next_example(state)
