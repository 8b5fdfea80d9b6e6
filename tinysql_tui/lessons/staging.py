"""A state of the screen, written as plain keys: from those keys to a subject, and back."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, get_type_hints

import msgspec

from core.analysis.walk.stages import KINDS as STAGES
from core.errors import TinySQLError, did_you_mean
from core.model.parts import MODES, Knockout
from core.model.sampling_options import Sampling
from tinysql_tui.inference.request import Lists, ModelRef
from tinysql_tui.lessons import figures
from tinysql_tui.panes import FOLDED, VIEWS, name_of, showing
from tinysql_tui.panes.diagram import ForwardState
from tinysql_tui.panes.inside.evidence import Sweep
from tinysql_tui.panes.next_token.tokenizer import TokenizerState
from tinysql_tui.panes.training.cost import AboutState
from tinysql_tui.panes.training.step_history import PHASES, StepState
from tinysql_tui.state import actions, asking, concepts
from tinysql_tui.state.concepts import ConceptsState
from tinysql_tui.state.subject import LocalState, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import head_name

if TYPE_CHECKING:
    from core.language_model import LanguageModel

Count = Annotated[int, msgspec.Meta(ge=0)]
Prompt = str | list[int]
WrittenLists = dict[str, list[str]]
USUAL = Subject(ModelRef(""))
MOST_STRENGTH = 100


class Key(NamedTuple):
    kind: Any  # of its value, in a file
    put: Callable[[ViewState, Subject, Any], Subject]
    get: Callable[[ViewState], Any] = lambda _: None  # None leaves it out of a saved screen


class WrittenPush(msgspec.Struct, forbid_unknown_fields=True):
    site: str
    strength: Annotated[float, msgspec.Meta(gt=0, le=MOST_STRENGTH)] = 1.0
    feature: int | None = None
    lists: WrittenLists | None = None
    fact: str | None = None
    value: str | None = None

    def __post_init__(self) -> None:
        if (self.feature is None) == (self.value is None):
            raise ValueError(
                "It takes either a feature or a value, as in"
                ' { site = "L1.out", fact = "table", value = "orders" }'
            )


def converted(given: Mapping[str, Any], kinds: Mapping[str, Any]) -> dict[str, Any]:
    """Each value as the kind that its key takes."""
    values = {}
    for key, value in given.items():
        if key not in kinds:
            raise TinySQLError(f"{key} is not a key that goes here.{did_you_mean(key, kinds)}")
        try:
            values[key] = msgspec.convert(value, kinds[key])
        except msgspec.ValidationError as error:
            raise TinySQLError(f"{key} cannot be {str(value)[:40]}. {error}") from None
    return values


def check(wanted: Mapping[str, Any], **other_kinds: Any) -> None:
    """All that can be known without the model."""
    converted(wanted, KINDS | other_kinds)
    for name in (wanted.get("view"), *wanted.get("beside", ())):
        if name is not None and name not in (*VIEWS, *FOLDED):
            raise TinySQLError(f"the view must be one of {', '.join(VIEWS)}, not {name}")
    for key, options in {"stage": STAGES, "phase": PHASES, "mode": MODES, "pick": [*PICKS]}.items():
        if wanted.get(key, options[0]) not in options:
            raise TinySQLError(f"the {key} must be one of {', '.join(options)}")
    for text in wanted.get("off", ()):
        Knockout.parse(text)
    Sampling(**{key: wanted[key] for key in vars(USUAL.sampling) if key in wanted})


def staged(state: ViewState, subject: Subject, wanted: Mapping[str, Any]) -> Subject:
    """The subject, with all that is wanted of it."""
    lm = state.lm
    for name, key in KEYS.items():
        if name in wanted:
            subject = key.put(state, subject, msgspec.convert(wanted[name], key.kind))
    lm.check_head(subject.layer, 0 if subject.layer == lm.config.layers else subject.head)
    return subject


def as_keys(state: ViewState) -> dict[str, Any]:
    """What `staged` needs to make this subject again."""
    values = {name: key.get(state) for name, key in KEYS.items()}
    return {name: value for name, value in values.items() if value not in (None, [], {})}


def _fields(
    part: Callable[[Subject], Any], put: Callable[..., Subject], *names: str
) -> dict[str, Key]:
    """Fields of a part of the subject, as keys of the same names. Whole numbers count from 0."""
    usual, hints = vars(part(USUAL)), get_type_hints(type(part(USUAL)))
    counts = {int: Count, int | None: Count, tuple[int, int] | None: tuple[Count, Count]}

    def key(name: str) -> Key:
        def get(state: ViewState) -> Any:
            value = vars(part(state.subject))[name]
            return None if value == usual[name] else value

        kind = counts.get(hints[name], hints[name])
        return Key(kind, lambda _, subject, value: put(subject, **{name: value}), get)

    return {name: key(name) for name in names or usual}


def _local(*kinds: type[LocalState]) -> dict[str, Key]:
    return {name: key for one in kinds for name, key in _fields(one.of, one.put).items()}


def _token(field: str) -> Key:
    return Key(
        str | int,
        lambda state, subject, token: subject.but(**{field: state.lm.token_id(token)}),
        lambda state: vars(state.subject)[field],
    )


def _put_prompt(state: ViewState, subject: Subject, prompt: Prompt) -> Subject:
    return asking.prompted(subject, state.lm.intact, prompt)


def _get_prompt(state: ViewState, ids: tuple[int, ...]) -> Prompt:
    """As text, unless that would be read back as other tokens, or as a typed question."""
    with suppress(TinySQLError):
        text = state.lm.task.tokenizer.decode(ids)
        if not state.lm.task.catalog and state.lm.encode(text) == list(ids):
            return text
    return list(ids)


def _put_example(state: ViewState, subject: Subject, number: int) -> Subject:
    examples = state.lm.task.examples
    return _put_prompt(state, subject, examples[number % len(examples)])


def _put_finish(state: ViewState, subject: Subject, finish: bool) -> Subject:
    if not finish:
        return subject
    return subject.rewritten(state.ask("Writing", _finished, subject.tokens, intact=True))


def _finished(lm: "LanguageModel", ids: tuple[int, ...]) -> list[int]:
    return next(lm.sample(ids, 1, None, Sampling(temperature=0), 0))


def _get_beside(state: ViewState) -> list[str]:
    subject = state.subject
    beside = [view for view in subject.views if view not in (*USUAL.views, subject.view)]
    if beside or subject.lower_pane not in (USUAL.lower_pane, subject.pane):
        beside.append(subject.views[subject.lower_pane])
    return beside


def _put_key(state: ViewState, subject: Subject, position: int) -> Subject:
    return subject.but(key=min(position, subject.cursor, state.lm.config.context - 1))


def _put_other(state: ViewState, subject: Subject, prompt: Prompt) -> Subject:
    from core.analysis.circuits.contrast import changes

    other = state.lm.window(prompt)
    changes(state.lm.window(list(subject.tokens[: subject.cursor + 1])), other)
    return subject.but(other=tuple(other))


def _get_other(state: ViewState) -> Prompt | None:
    with suppress(TinySQLError):  # the cursor may have moved since, so that it no longer fits
        if (other := state.subject.other) and _put_other(state, state.subject, list(other)):
            return _get_prompt(state, other)
    return None


def _put_off(state: ViewState, subject: Subject, parts: list[str]) -> Subject:
    lm = state.lm.intact
    for text in parts:
        lm = lm.without(text)
        subject = subject.but(knockouts=lm.knockouts, knockout_mode=lm.knockouts[0].mode)
    return subject


def _get_off(state: ViewState) -> list[str]:
    return [
        ".".join(str(part) for part in (*off.part, off.mode) if part is not None)
        for off in state.subject.knockouts
    ]


def _put_sampling(subject: Subject, **changes: Any) -> Subject:
    return subject.but(sampling=replace(subject.sampling, **changes))


def _lists(written: WrittenLists) -> Lists:
    return tuple((label, tuple(prompts)) for label, prompts in written.items())


def _put_lists(state: ViewState, subject: Subject, written: WrittenLists) -> Subject:
    concepts.check_lists(state, lists := _lists(written))
    return ConceptsState.put(subject, lists=lists)


def _put_fact(state: ViewState, subject: Subject, fact: str) -> Subject:
    if state.lm.task.grammar and fact not in (offered := concepts.facts_of(state)):
        raise TinySQLError(
            f"the fact must be one of {', '.join(filter(None, offered))}, not {fact}"
        )
    return ConceptsState.put(subject, fact=fact)


def _put_push(state: ViewState, subject: Subject, written: WrittenPush) -> Subject:
    if written.feature is not None:
        push = concepts.towards_feature(state, written.site, written.feature)
    else:
        lists = _lists(written.lists or {}) or ConceptsState.of(subject).lists
        push = concepts.towards_value(state, written.site, written.fact, written.value or "", lists)
    return subject.but(push=push._replace(strength=written.strength))


def _get_push(state: ViewState) -> dict[str, Any] | None:
    if not (push := state.subject.push):
        return None
    given = push._asdict() | {"lists": dict(push.lists) or None}
    return {key: given[key] for key in WrittenPush.__struct_fields__ if given[key] is not None}


# They are set in this order: a new prompt moves the cursor, and a new view forgets its row.
KEYS: dict[str, Key] = {
    "example": Key(int, _put_example),
    "prompt": Key(Prompt, _put_prompt, lambda state: _get_prompt(state, state.subject.tokens)),
    "ask": Key(str, lambda state, s, text: asking.answered(state, _put_prompt(state, s, text))),
    "finish": Key(bool, _put_finish),
    "typed": Key(
        str,
        lambda state, subject, text: (
            subject.but(question=text) if state.lm.task.catalog else subject
        ),
        lambda state: state.subject.question,
    ),
    "cursor": Key(
        int,
        lambda _, subject, cursor: subject.at(cursor),
        lambda s: s.subject.cursor if s.subject.cursor < len(s.subject.tokens) - 1 else None,
    ),
    "beside": Key(
        list[str], lambda _, subject, views: reduce(showing, views, subject), _get_beside
    ),
    "view": Key(str, lambda _, subject, view: showing(subject, view), lambda s: name_of(s.subject)),
    **_fields(
        lambda subject: subject,
        Subject.but,
        *("layer", "head", "mean", "row", "scroll", "unfolded", "zoomed", "rescaled"),
    ),
    **_fields(lambda subject: subject.sampling, _put_sampling, "temperature", "top_k", "top_p"),
    **_local(AboutState, ForwardState, StepState, TokenizerState),
    **_fields(ConceptsState.of, ConceptsState.put, "value", "search", "one_layer"),
    "token": _token("highlight"),
    "rival": _token("rival"),
    "other": Key(Prompt, _put_other, _get_other),
    "key": Key(Count, _put_key, lambda state: state.subject.key),
    "off": Key(list[str], _put_off, _get_off),
    "mode": Key(
        str,
        lambda _, subject, mode: subject.but(knockout_mode=mode),
        lambda state: state.subject.knockout_mode,
    ),
    "lists": Key(WrittenLists, _put_lists, lambda s: dict(ConceptsState.of(s.subject).lists)),
    "fact": Key(str, _put_fact, lambda state: ConceptsState.of(state.subject).fact),
    "push": Key(WrittenPush, _put_push, _get_push),
}
KINDS = {name: key.kind for name, key in KEYS.items()}


def _most_open(state: ViewState) -> Subject:
    logs = (logits.log_softmax(-1) for logits in state.prediction.reading.logits[:64])
    doubts = [-(row.exp() * row).sum().item() for row in logs]
    given = [surprise is None for surprise in state.prediction.surprises[1:]]
    doubts = [
        -math.inf if given[at : at + 1] == [True] else doubt for at, doubt in enumerate(doubts)
    ]
    return state.subject.at(doubts.index(max(doubts)))


def _top_head(state: ViewState) -> Subject:
    most = figures.top_effect(state)
    row = Sweep().effects(state).index(most) if name_of(state.subject) == "sweep" else None
    return actions.holding(state).on_head(most.layer, int(most.head)).but(row=row, key=None)


def _habit_head(state: ViewState) -> Subject:
    name = figures.logged(state, "habit")["head"]
    return state.subject.on_head(
        *next(h for h in state.lm.heads if head_name(state.lm.config, *h) == name)
    )


def _gazing_head(state: ViewState) -> Subject:
    reading, at = state.prediction.reading, state.prediction.at
    copies = [place for place in range(at + 1) if reading.ids[place] == state.highlight]
    return state.subject.on_head(
        *max(state.lm.heads, key=lambda head: reading.attention[at][head][copies].sum().item())
    )


def _held_out_token(state: ViewState) -> Subject:
    if not ((grammar := state.lm.task.grammar) and grammar.held_out_prompts):
        raise Unavailable("This model's task holds nothing out.")
    return state.subject.but(highlight=state.lm.token_id(grammar.held_out_prompts[0].column))


# What differs from one training to the next, and so is picked by looking at the model.
PICKS: dict[str, Callable[[ViewState], Subject]] = {
    "most open position": _most_open,
    "top head": _top_head,
    "habit head": _habit_head,
    "head that looks at the token": _gazing_head,
    "held-out token": _held_out_token,
}
