"""A state of the screen, written as plain keys: from those keys to a subject, and back."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from core.analysis.walk.stages import KINDS
from core.errors import TinySQLError
from core.kinds import fits
from core.model.parts import MODES, Knockout
from core.model.sampling_options import Sampling
from tinysql_tui.inference.request import Lists, Push
from tinysql_tui.lessons import figures
from tinysql_tui.panes import FOLDED, VIEWS, name_of, showing
from tinysql_tui.panes.inside.evidence import Sweep
from tinysql_tui.state import actions, asking, concepts
from tinysql_tui.state.subject import PHASES, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import head_name

if TYPE_CHECKING:
    from core.language_model import LanguageModel

# The subject's own fields, as they are.
PLAIN: dict[str, type] = {
    **dict.fromkeys(("layer", "head", "key", "number", "weight", "row", "scroll", "merge"), int),
    **dict.fromkeys(("mean", "unfolded", "zoomed", "one_layer", "textbook", "costs"), bool),
    **dict.fromkeys(("stage", "phase", "fact", "value", "search"), str),
}
SAMPLING: dict[str, type] = {"temperature": float, "top_k": int, "top_p": float}
KEYS: dict[str, Any] = {
    **PLAIN,
    **SAMPLING,
    **dict.fromkeys(("prompt", "other"), str | list[int]),
    **dict.fromkeys(("token", "rival"), str | int),
    **dict.fromkeys(("off", "beside", "rescaled"), list[str]),
    **dict.fromkeys(("example", "cursor"), int),
    "in_batch": list[int],
    "finish": bool,
    **dict.fromkeys(("view", "mode", "typed", "ask"), str),
    **dict.fromkeys(("lists", "push"), dict),
}
PUSH_KEYS: dict[str, Any] = {"site": str, "strength": float, "feature": int, "lists": dict}
PUSH_KEYS |= {"fact": str, "value": str}
MOST_STRENGTH = 100


def check(wanted: Mapping[str, Any]) -> None:
    """All that can be known without the model."""
    for name in (wanted.get("view"), *wanted.get("beside", ())):
        if name is not None and name not in (*VIEWS, *FOLDED):
            raise TinySQLError(f"the view must be one of {', '.join(VIEWS)}, not {name}")
    for key, options in {"stage": KINDS, "phase": PHASES, "mode": MODES, "pick": [*PICKS]}.items():
        if wanted.get(key, options[0]) not in options:
            raise TinySQLError(f"the {key} must be one of {', '.join(options)}")
    if negative := [key for key in PLAIN if PLAIN[key] is int and wanted.get(key, 0) < 0]:
        raise TinySQLError(f"{negative[0]} counts from 0")
    if len(place := wanted.get("in_batch", (0, 0))) != 2 or min(place) < 0:
        raise TinySQLError("in_batch is [example, position]")
    for text in wanted.get("off", ()):
        Knockout.parse(text)
    Sampling(**{key: wanted[key] for key in SAMPLING if key in wanted})
    if "push" in wanted:
        _check_push(wanted["push"])
    for lists in (wanted.get("lists", {}), wanted.get("push", {}).get("lists", {})):
        if not all(fits(prompts, list[str]) for prompts in lists.values()):
            raise TinySQLError(
                'lists gives each name its prompts: { happy = ["…", "…"], sad = […] }'
            )


def _check_push(push: Mapping[str, Any]) -> None:
    known = all(key in PUSH_KEYS and fits(value, PUSH_KEYS[key]) for key, value in push.items())
    if not (known and "site" in push and ("feature" in push) != ("value" in push)):
        raise TinySQLError(
            "push takes a site, perhaps a strength, and either a feature or a value, as in"
            ' { site = "L1.out", fact = "table", value = "orders" }'
        )
    if not 0 < push.get("strength", 1) <= MOST_STRENGTH:
        raise TinySQLError(f"a push's strength is above 0, and at most {MOST_STRENGTH}")


def staged(state: ViewState, subject: Subject, wanted: Mapping[str, Any]) -> Subject:
    """The subject, with all that is wanted of it."""
    lm, examples = state.lm.intact, state.lm.task.examples
    if "example" in wanted:
        subject = asking.prompted(subject, lm, examples[wanted["example"] % len(examples)])
    if "prompt" in wanted:
        subject = asking.prompted(subject, lm, wanted["prompt"])
    if "ask" in wanted:
        subject = asking.answered(state, asking.prompted(subject, lm, wanted["ask"]))
    if wanted.get("finish"):
        subject = subject.rewritten(state.ask("Writing", _finished, subject.tokens, intact=True))
    if "typed" in wanted and lm.task.catalog:
        subject = subject.but(question=wanted["typed"])
    if "cursor" in wanted:
        subject = subject.at(wanted["cursor"])
    for view in filter(None, (*wanted.get("beside", ()), wanted.get("view"))):
        subject = showing(subject, view)
    changes = {key: wanted[key] for key in PLAIN if key in wanted}
    changes |= {key: tuple(wanted[key]) for key in ("rescaled", "in_batch") if key in wanted}
    for key, field in (("token", "highlight"), ("rival", "rival")):
        if key in wanted:
            changes[field] = lm.token_id(wanted[key])
    if "other" in wanted:
        changes["other"] = _other(state, subject, wanted["other"])
    if "key" in wanted:
        changes["key"] = min(wanted["key"], subject.cursor, lm.config.context - 1)
    for text in wanted.get("off", ()):
        lm = lm.without(text)
        changes |= {"knockouts": lm.knockouts, "knockout_mode": lm.knockouts[0].mode}
    if "mode" in wanted:
        changes["knockout_mode"] = wanted["mode"]
    sampling = replace(subject.sampling, **{key: wanted[key] for key in SAMPLING if key in wanted})
    subject = subject.but(sampling=sampling, **changes)
    if "lists" in wanted:
        with_lists = concepts.with_lists(state, subject, _lists(wanted["lists"]))
        subject = subject.but(lists=with_lists.lists)
    if "fact" in wanted and lm.task.grammar and wanted["fact"] not in concepts.facts_of(state):
        offered = ", ".join(filter(None, concepts.facts_of(state)))
        raise TinySQLError(f"the fact must be one of {offered}, not {wanted['fact']}")
    if "push" in wanted:
        subject = subject.but(push=_push(state, subject, wanted["push"]))
    lm.check_head(subject.layer, 0 if subject.layer == lm.config.layers else subject.head)
    return subject


def _finished(lm: "LanguageModel", ids: tuple[int, ...]) -> list[int]:
    return next(lm.sample(ids, 1, None, Sampling(temperature=0), 0))


def _lists(written: Mapping[str, list[str]]) -> Lists:
    return tuple((label, tuple(prompts)) for label, prompts in written.items())


def _push(state: ViewState, subject: Subject, keys: Mapping[str, Any]) -> Push:
    if "feature" in keys:
        push = concepts.towards_feature(state, keys["site"], keys["feature"])
    else:
        lists = _lists(keys.get("lists", {})) or subject.lists
        push = concepts.towards_value(state, keys["site"], keys.get("fact"), keys["value"], lists)
    return push._replace(strength=float(keys.get("strength", 1)))


def _other(state: ViewState, subject: Subject, prompt: str | list[int]) -> tuple[int, ...]:
    from core.analysis.circuits.contrast import changes

    other = state.lm.window(prompt)
    changes(state.lm.window(list(subject.tokens[: subject.cursor + 1])), other)
    return tuple(other)


def as_keys(state: ViewState) -> dict[str, Any]:
    """What `staged` needs to make this subject again."""
    subject, lm = state.subject, state.lm
    usual = Subject(subject.model)

    def prompt(ids: tuple[int, ...]) -> str | list[int]:
        """As text, unless that would be read back as other tokens, or as a typed question."""
        with suppress(TinySQLError):
            text = lm.task.tokenizer.decode(ids)
            if not lm.task.catalog and lm.encode(text) == list(ids):
                return text
        return list(ids)

    keys: dict[str, Any] = {"view": name_of(subject), "prompt": prompt(subject.tokens)}
    keys["beside"] = [
        view for view in subject.views if view not in usual.views and view != subject.view
    ]
    if subject.lower_pane not in (usual.lower_pane, subject.pane) or keys["beside"]:
        keys["beside"].append(subject.views[subject.lower_pane])
    for ours, theirs, names in (
        (subject, usual, (*PLAIN, "rescaled", "in_batch")),
        (subject.sampling, usual.sampling, SAMPLING),
    ):
        keys |= {
            key: getattr(ours, key) for key in names if getattr(ours, key) != getattr(theirs, key)
        }
    keys["cursor"] = subject.cursor if subject.cursor < len(subject.tokens) - 1 else None
    keys["off"] = [
        ".".join(str(part) for part in (*off.part, off.mode) if part is not None)
        for off in subject.knockouts
    ]
    keys |= {
        "typed": subject.question,
        "mode": subject.knockout_mode,
        "token": subject.highlight,
        "rival": subject.rival,
    }
    keys["lists"] = dict(subject.lists) or None
    if push := subject.push:
        given = push._asdict() | {"lists": dict(push.lists) or None}
        keys["push"] = {key: given[key] for key in PUSH_KEYS if given[key] is not None}
    with suppress(TinySQLError):  # the cursor may have moved since, so that it no longer fits
        if subject.other and _other(state, subject, list(subject.other)):
            keys["other"] = prompt(subject.other)
    return {key: value for key, value in keys.items() if value is not None and value != []}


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
