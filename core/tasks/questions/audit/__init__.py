"""Whether a query accounts for the whole of a question, and for nothing else.

The model chooses the query. This only checks it, both ways: each part of the query claims the words
that ask for it, and fails if there are none; and at the end, no word that matters may be unclaimed.
"""

from core.tasks.questions.audit.claims import CUES, Claims, Mention, Unaccounted, name_words
from core.tasks.questions.audit.conditions import check_conditions
from core.tasks.questions.audit.order import check_order
from core.tasks.questions.english import words
from core.tasks.questions.names import parts
from core.tasks.questions.query import Item

ROWS = Item(None, "COUNT")


def audit(claims: Claims) -> None:
    """Raises `Unaccounted`."""
    _claim_names(claims)
    check_conditions(claims)
    _check_functions(claims)
    _check_groups(claims)
    check_order(claims)
    _check_columns(claims)
    if missed := [one.typed for at, one in enumerate(claims.said) if _is_missed(claims, at)]:
        quoted = ", ".join(f"“{typed}”" for typed in dict.fromkeys(missed))
        raise Unaccounted(f"It could make no use of {quoted}.")


def _claim_names(claims: Claims) -> None:
    used = [term for term in claims.topic.terms if claims.is_used(term)]
    for one in claims.mentions:
        if one.is_table or any(term in used for term in one.terms) or _means_rows(claims, one):
            claims.claimed.update(one.places)
    loose = claims.table_words | {word for term in used for word in words(" ".join(term.phrases))}
    loose |= CUES["people"] if claims.topic.of_people else set()
    if any(item.column and item.column.kind == "text" for item in claims.query.select):
        loose.add("name")  # as in "airline names"
    claims.claimed.update(at for at in claims.find(loose) if not _names_another(claims, at))
    roles = "verb", "how", "at", "happened", "sign", "leader", "before-noun"
    for term in used:
        claims.claimed.update(*claims.own(term, *roles))
    participles = claims.book.unknown_words["verb-ed"]
    for one in (one for column in claims.columns for one in claims.mentions_of(column)):
        before, after = one.places.start - 2, one.places.stop
        if claims.word(before) in ("kind", "type", "value"):  # "kinds of product"
            claims.claimed.add(before)
        is_amount = one.terms[0].columns[0].kind == "number"  # "tickets bought"
        if claims.word(after) in ("kind", "type", "value", *(participles if is_amount else ())):
            claims.claimed.add(after)


def _means_rows(claims: Claims, mention: Mention) -> bool:
    """In a table with a row for each guest, "guests" need not ask for that column."""
    is_asked_for = claims.word(mention.places.start - 1) in ("which", "what", "and", "by", "per")
    is_field = {"name", "title", "id", "code"} & {claims.words[at] for at in mention.places}
    if claims.query.select and (is_asked_for or (is_field and ROWS not in claims.query.select)):
        return False
    labels = [term.columns[0] for term in mention.terms if term.roles.keys() & {"key", "text"}]
    first = claims.topic.table.columns[:2]
    return any(claims.lookups.is_unique(column) for column in labels if column in first)


def _names_another(claims: Claims, at: int) -> bool:
    """Whether it is in the name of a column that the query does without."""
    return any(
        at in one.places
        and not (one.is_table or any(map(claims.is_used, one.terms)))
        and (len(one.places) > 1 or claims.words[at] not in name_words(claims.columns))
        for one in claims.mentions
    )


def _check_functions(claims: Claims) -> None:
    query = claims.query
    # The word cannot be both the function and the name of a column.
    if any(item.function == "AVG" for item in claims.items) and not claims.unclaimed(CUES["AVG"]):
        raise Unaccounted("It would take an average, which was not asked.")
    for item in claims.items:
        column, function = item.column, item.function or ""
        if column and function in ("SUM", "AVG") and column.kind != "number":
            raise Unaccounted(f"{column.name} holds no numbers to add up.")
        only_picks = function == "COUNT" and item not in query.select  # "with the most orders"
        if function in CUES and not (claims.claim(CUES[function]) or only_picks):
            raise Unaccounted(f"It would take a {function}, which was not asked.")
        is_amount = column and column.kind == "number" and not {"id", "year"} & name_words([column])
        if column and item.distinct and is_amount and not claims.find(CUES["distinct"]):
            raise Unaccounted(f"Should it add up {column.name}, or count its different values?")
        is_a_label = column and column.name.casefold() in CUES["labels"]
        if column and is_a_label and function == "SUM" and not claims.find({"sum", "total"}):
            raise Unaccounted(f"Should it add up {column.name}, or count its different values?")
    is_total = set(claims.words) & CUES["COUNT"] == {"total"}
    if ROWS in query.select and is_total and claims.table_words & CUES["money"]:
        raise Unaccounted("Should it count the rows, or add up one of their columns?")
    amounts = [item for item in claims.items if item.column and item.column.kind == "number"]
    if amounts:
        claims.claim({"number", "amount", "#"})
    if any(item in query.select and not item.distinct for item in amounts):
        claims.claim({"many", "much", "count"})
    says_total = any(one.typed.casefold() == "total" for one in claims.said) and not query.order
    if (says_total or claims.find({"many", "much"})) and _lists_amounts(claims):
        raise Unaccounted("It would list a number for each row. Is it their total that you want?")
    is_a_number = not query.group and any(item.function for item in query.select)
    if is_a_number and claims.word(0) in ("which", "who"):
        raise Unaccounted("It would give a number, where a row was asked for.")


def _lists_amounts(claims: Claims) -> bool:
    """Whether it gives a bare column of numbers, where nothing asks for one for each row."""
    query = claims.query
    if query.limit or query.group or claims.find({"each", "every", "per"}):
        return False
    fixed = [one.item.column for one in query.where if one.operator == "=" and not query.either]
    if any(column and claims.lookups.is_unique(column) for column in fixed):
        return False
    return all(
        not one.function and one.column and one.column.kind == "number" for one in query.select
    )


def _check_groups(claims: Claims) -> None:
    query = claims.query
    if query.distinct or query.group or any(item.distinct for item in query.select):
        claims.claim(CUES["distinct"])
        if claims.find({"duplicate", "repeat", "repetition"}):
            claims.claim({"without", "no"})
    is_implied = query.order or query.having or ROWS in query.select
    if query.group and not (claims.claim(CUES["grouped"]) or is_implied):
        raise Unaccounted(f"It would group by {query.group[0].name}, which was not asked.")
    lists_rows = not (query.group or query.distinct or query.limit)
    for one in claims.mentions if lists_rows else ():
        is_each = claims.word(one.places.start - 1) in ("each", "every") and not one.is_table
        for column in (term.columns[0] for term in one.terms if is_each and claims.is_used(term)):
            if column not in claims.topic.label and not claims.lookups.is_unique(column):
                raise Unaccounted(f"It would give many rows for each {column.name}, and not one.")
    for one in claims.mentions if query.limit and query.order and not query.group else ():
        is_counted = one.places.start and claims.said[one.places.start - 1].number == query.limit
        for column in (term.columns[0] for term in one.terms if is_counted and not one.is_table):
            if column.kind == "text" and column.repeats:  # "the top 3 cities by spend"
                raise Unaccounted(f"It would rank the rows, and not each {column.name}.")
    for one in claims.mentions if ROWS in query.select and not query.group else ():
        for term in one.terms if one.is_table else ():  # a table of years for each country
            if not claims.is_used(term) and not claims.lookups.is_unique(column := term.columns[0]):
                raise Unaccounted(f"Should it count the rows, or each different {column.name}?")


def _check_columns(claims: Claims) -> None:
    query = claims.query
    shown = [item.column for item in query.select if item.column and not item.function]
    named = [item.column for item in claims.items if item.function or item == query.order]
    for column in filter(None, (*shown, *named, *query.group)):
        is_label = column in claims.topic.label and column in shown and not query.group
        if not is_label or claims.mentions_of(column):  # "who is the oldest?" names none
            claims.require_mention(column)
    fixed = [one.item.column for one in query.where if one.operator == "=" and not query.either]
    for column in shown if len(shown) > 1 and not query.group else ():
        # In "the name of the airport with code AKO", the code is not asked for.
        if column in fixed and any(
            _gives_value(claims, one) for one in claims.mentions_of(column)[:1]
        ):
            raise Unaccounted(f"It would show {column.name}, which was not asked.")
    for column in claims.columns:  # GDP is not GDP per head
        if {"per", "percap"} & name_words([column]) and not claims.find({"per", "percap"}):
            raise Unaccounted(f"It has only {column.name}, which may not be what you mean.")
    others = [topic for topic in claims.book.topics if topic is not claims.topic]
    tables = {claims.tidy(phrase) for topic in others for phrase in topic.phrases}
    for column in shown:
        *thing, last = parts(column.name)
        if last == "id" and tuple(thing) in tables and "id" not in claims.words:
            raise Unaccounted(f"It has only {column.name} here: the rest is in another table.")


def _gives_value(claims: Claims, mention: Mention) -> bool:
    return any(one.value or one.number for one in claims.said[mention.places.stop :][:1])


def _is_missed(claims: Claims, at: int) -> bool:
    word, said = claims.words[at], claims.said[at]
    if at in claims.claimed:
        return False
    if said.value and not said.value.sure:  # its own words stand before it, and are judged there
        return False
    clause = max(start for start in range(at + 1) if claims.said[start].opens or not start)
    leading = CUES["openers"] | {"and", "to", "what", "of", "out"}
    is_verb = said.typed[-1] not in "sS" and claims.word(at + 1) != "of"  # not "names of"
    if word in CUES["openers"] and is_verb and set(claims.words[clause:at]) <= leading:
        return False
    if claims.words[at : at + 2] == ["list", "of"]:
        return False
    if _names_another(claims, at):
        return True
    if word in CUES["store"]:
        return claims.word(at - 1) not in ("in", "from", "on") and at - 1 not in claims.claimed
    following = [one for one in claims.mentions if one.places.start == at + 1]
    if word == "per":  # "price per sale" asks for no groups
        return not any(one.is_table for one in following)
    if word == "by" and not claims.query.order:
        return any(one.terms and not _gives_value(claims, one) for one in following)
    if word == "how":  # "how old" asks for an age
        return claims.word(at + 1) not in ("many", "much")
    if word == "one":  # "the oldest one", but not "with one child"
        return claims.word(at + 1) in name_words(claims.columns)
    if word in ("column", "field"):
        return bool(claims.query.select)
    return word not in CUES["glue"] or (at == 0 and word in ("when", "where"))
