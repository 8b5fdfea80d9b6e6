"""A condition must have its value in the question, and compare with it as the words there say."""

import re
from itertools import chain

from core.tasks.questions.audit.claims import CUES, Claims, Unaccounted, name_words
from core.tasks.questions.english import words
from core.tasks.questions.phrasebook import Term
from core.tasks.questions.query import Condition
from core.tasks.sql.catalog import DATE, NUMBER
from core.tasks.sql.lexer import unquote

# What stands round a number (#), once the words for more and less have become > and <.
COMPARISONS = {
    "BETWEEN": r"(between|from) # (and|to) #",
    ">=": r"(at least|minimum of|>=|> (than )?or equal to|(no|not) <( than)?|since|(in|on) or >) #"
    r"|# ((or|and) (>|up)(?! than| #)|\+)|from # >(?! than| #)",
    "<=": r"(at most|maximum of|<=|< (than )?or equal to|(no|not) >( than)?|up to|(in|on) or <) #"
    r"|until #|# (or|and) <(?! than| #)",
    ">": r"> (than |of )?#",
    "<": r"< (than |to )?#",
}
JOINTS = {"to", "of", "and", "or", "from", "in", "on"}
MEASURES = {"weight", "mass", "height", "elevation", "altitude"}  # which have no usual unit
A_DATE = re.compile(rf"[12]\d{{3}}|{DATE.pattern}")


def check_conditions(claims: Claims) -> None:
    for condition in claims.conditions:
        _check(claims, condition)
    where, ors = claims.query.where, claims.unclaimed({"or"})
    either = bool(ors)
    if len(where) == 2 and where[0][:2] == where[1][:2] and where[0].operator in ("=", "!="):
        either = where[0].operator == "="  # "in Oslo and Lima"; "not in Oslo or Lima"
    if either != claims.query.either or len(ors) > (len(where) == 2):
        raise Unaccounted("It is not sure which conditions must all hold, and which need not.")
    claims.claimed.update(ors)


def _check(claims: Claims, condition: Condition) -> None:
    term = claims.terms[column] if (column := condition.item.column) else None
    at, *others = map(claims.claim_literal, condition.literals)
    if at is None and term and condition.literals[0] in (term.flag or ()):
        _check_flag(claims, condition, term)
        return
    if at is None or None in others:
        raise Unaccounted("It would look for a value that the question does not give.")
    operator = _comparison(claims, at, term) if claims.said[at].number else None
    if condition.operator != (operator or ("!=" if _claim_negation(claims, at) else "=")):
        raise Unaccounted(f"It is not sure how to compare with “{claims.said[at].typed}”.")
    if term and not condition.item.function:
        _check_value(claims, condition, term, at)
        _check_column(claims, condition, term, at)


def _check_value(claims: Claims, condition: Condition, term: Term, at: int) -> None:
    (column,), said, literal = term.columns, claims.said[at], condition.literals[0]
    if column.kind == "text":
        if condition.operator not in ("=", "!="):
            raise Unaccounted(f"{column.name} holds text, so it has no more or less.")
        found = said.value and (claims.topic.table.name, column.name) in said.value.holders
        if not found and claims.lookups.lacks(condition._replace(operator="=")) is not False:
            raise Unaccounted(f"“{said.typed}” is not among the values of {column.name}.")
    elif not (A_DATE if column.kind == "date" else NUMBER).fullmatch(unquote(literal)):
        raise Unaccounted(f"{column.name} holds {column.kind}s, and “{said.typed}” is not one.")
    elif condition.operator == "=" and claims.lookups.lacks(condition):
        raise Unaccounted(f"“{said.typed}” is not among the values of {column.name}.")
    if not MEASURES & name_words([column]):
        claims.claimed.update(*claims.own(term, "unit"))
    claims.claim({"$", *words(claims.lookups.unit(column))})


def _check_column(claims: Claims, condition: Condition, term: Term, at: int) -> None:
    """It must be named, unless only this one could be meant."""
    (column,), said = term.columns, claims.said[at]
    is_date = A_DATE.fullmatch(unquote(condition.literals[0])) and "happened" in term.own
    if A_DATE.fullmatch(said.typed) and claims.word(at - 1) in ("in", "during") and not is_date:
        raise Unaccounted(f"It is not sure which column “{said.typed}” is for.")
    if said.value:
        is_implied = sum(table == claims.topic.table.name for table, _ in said.value.holders) <= 1
    elif is_date:
        is_implied = sum("happened" in one.own for one in claims.terms.values()) == 1
        claims.claim({"year", "during"})
    else:
        is_implied = "key" in term.roles if condition.operator == "=" else "implied" in term.own
    if not is_implied:
        claims.require_mention(column)
    if said.number:
        _check_nearest(claims, term, at)


def _check_nearest(claims: Claims, term: Term, number: int) -> None:
    """A number belongs to a column that is named right beside it, if any is."""
    between = {"than", "of", "least", "most", "at", "no", "not", "equal", "to", "or", "$", "="}
    between |= CUES["more"] | CUES["less"]
    beside = [
        one.terms
        for one in claims.mentions
        if any(other.columns[0].kind != "text" for other in one.terms)
        and (
            one.places.start == number + 1
            or (one.places.stop <= number and {*claims.words[one.places.stop : number]} <= between)
        )
    ]
    is_own = any(abs(places.start - number) <= 2 for places in claims.own(term, *term.own))
    if beside and term not in chain(*beside) and not is_own:
        raise Unaccounted(f"It is not sure which column “{claims.said[number].typed}” is for.")


def _check_flag(claims: Claims, condition: Condition, term: Term) -> None:
    """A column of yes and no, such as `survived`."""
    assert term.flag
    claims.require_mention(column := term.columns[0])
    places = next((one.places for one in claims.mentions_of(column)), None)
    places = places or range(at := min(claims.find(name_words([column])), default=0), at + 1)
    denied = _claim_negation(claims, places.start) or claims.word(places.stop) in ("no", "false")
    if claims.word(places.stop) in ("no", "false", "yes", "true"):
        claims.claimed.add(places.stop)
    if condition.operator != "=" or denied != (condition.literals[0] == term.flag[1]):
        raise Unaccounted(f"It is not sure whether {column.name} should be true.")


def _comparison(claims: Claims, number: int, term: Term | None) -> str | None:
    """The operator that the words round this number ask for. It claims them."""
    signs = dict.fromkeys(claims.find(CUES["more"]), ">")
    signs |= dict.fromkeys(claims.find(CUES["less"]), "<")
    passed_over = set(claims.find({"$", "year"}))  # as in "more weight than 5", or "5 kg or more"
    if term:
        for sign, role in ((">", "more"), ("<", "less")):
            for places in claims.own(term, role):
                signs |= dict.fromkeys(places, "") | {places.start: sign}
        passed_over.update(*claims.own(term, "unit"))
        passed_over.update(claims.find({*words(" ".join(term.phrases))} - JOINTS))
    marks = [
        (at, "#" if one.number else signs.get(at, one.word or "value"))
        for at, one in enumerate(claims.said)
        if signs.get(at) or not (at in passed_over or at in signs)
    ]
    for operator, pattern in COMPARISONS.items():
        for start in range(len(marks)):
            text = " ".join(mark for _, mark in marks[start : start + 8])
            if found := re.match(rf"(?:{pattern})(?= |$)", text):
                used = dict(marks[start : start + len(found[0].split())])
                if number == next(at for at, mark in used.items() if mark == "#"):
                    claims.claimed.update(used, (at for at in signs if not signs[at]))
                    return operator
    return None


def _claim_negation(claims: Claims, place: int) -> bool:
    """Whether a "not" stands before this place, with no other condition between."""
    found = []
    for at in range(place - 1, -1, -1):
        word, said = claims.words[at], claims.said[at]
        is_all_but = word == "but" and (len(claims.conditions) == 1 or at + 1 == place)
        if is_all_but or (word in CUES["negation"] and word not in name_words(claims.columns)):
            found.append(at)
        elif word in ("or", "nor") or (
            (said.value or said.number) and claims.word(at + 1) in ("or", "nor")
        ):
            continue  # "not in Oslo or Lima"
        elif word == "and" or said.value or said.number or (found and word not in CUES["glue"]):
            break
    claims.claimed.update(found)
    return bool(found)
