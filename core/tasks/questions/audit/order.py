"""The highest and the lowest, the order of the rows, and how many are kept."""

from core.tasks.questions.audit.claims import CUES, Claims, Unaccounted, name_words
from core.tasks.questions.query import Item

Ends = dict[int, bool]  # each word for an end of a range -> whether it is the high one
NO_TOP = {"rank", "ranking", "position", "place", "time"}  # where the best may be the lowest
YEARS = range(1001, 2200)
BEFORE_A_KEY = {"by", "on", "in", "order", "according"}.union(
    CUES["high"], CUES["low"], CUES["ascending"], CUES["descending"]
)
WHICH_END = "It cannot tell which end should come first."


def check_order(claims: Claims) -> None:
    query = claims.query
    plain = dict.fromkeys(claims.unclaimed(CUES["high"]), True)
    plain |= dict.fromkeys(claims.unclaimed(CUES["low"]), False)
    taken = set[int]()
    for item in query.select:
        if item.function in ("MAX", "MIN"):
            ends = plain | _own_ends(claims, item)
            asking = [at for at, is_high in ends.items() if is_high == (item.function == "MAX")]
            if not asking or _is_text(item):
                raise Unaccounted(f"It would take the {item.function}, which was not asked.")
            claims.claimed.update(asking)
            taken.update(asking if item != query.order else ())
    counted = query.limit and _is_asked_for(claims, query.limit)
    if query.order:
        ends = {at: is_high for at, is_high in plain.items() if at not in taken}
        _check_direction(claims, query.order, ends | _own_ends(claims, query.order), bool(counted))
        _check_whole_rows(claims, query.order)
    elif " in order of " in f" {' '.join(claims.words)} ":  # even in a table of orders
        raise Unaccounted("It would not sort the rows.")
    elif query.limit and not (counted and claims.claim({"first", "any"})):
        raise Unaccounted("It would keep only some rows, which was not asked.")


def _is_asked_for(claims: Claims, limit: str) -> bool:
    """Whether the question gives this number as a count of rows, as "in 2007" does not."""
    if (at := claims.claim_literal(limit)) is None:
        return False
    before = claims.word(at - 1)
    is_a_year = limit.isdecimal() and int(limit) in YEARS
    is_a_condition = is_a_year or before in ("in", "since", "during", "than", "year", "at", "on")
    if before not in ("top", "first", "limit", "bottom") and is_a_condition:
        raise Unaccounted(f"It would take {limit} for the number of rows to keep.")
    return True


def _check_direction(claims: Claims, key: Item, ends: Ends, counted: bool) -> None:
    query = claims.query
    tops = [at for at, one in enumerate(claims.said) if one.typed.casefold() == "top"]  # not "tops"
    ways = claims.find(CUES["descending"] | CUES["ascending"] | {"z"})
    is_span = len(set(ends.values())) == 2 and "to" in claims.words[min(ends) : max(ends)]
    is_sorted = _says_to_sort(claims) or bool(ways) or is_span
    if ways:
        descending = bool(claims.find(CUES["descending"])) or claims.word(ways[0] + 1) == "to"
    elif _is_text(key) and (ends or tops):
        raise Unaccounted(f"{key.tokens()[0]} holds text, so it has no highest or lowest.")
    elif ends:
        descending = ends[min(ends)]
    elif tops and not (key.column and NO_TOP & name_words([key.column])):
        descending = True
    elif query.limit or claims.find({"rank", "ranked"}):
        raise Unaccounted(WHICH_END)
    else:
        descending = False
    if descending != (query.direction == "DESC"):
        raise Unaccounted(WHICH_END)
    claims.claimed.update(tops, ways, (at for at in ends if is_span or ends[at] == descending))
    if not query.limit and (tops or not is_sorted):
        raise Unaccounted("It would sort all the rows, where only some were asked for.")
    if query.limit and not counted and (is_span or ways):
        raise Unaccounted("It would keep only one row, which was not asked.")
    if query.limit:
        claims.claim({"single"})


def _check_whole_rows(claims: Claims, key: Item) -> None:
    """ "Names, sorted" asks for the names. "Sorted by name" does not."""
    query, column = claims.query, key.column
    if query.select or query.limit or not column or not (mentions := claims.mentions_of(column)):
        return
    at = mentions[0].places.start
    is_a_condition = any(one.item.column == column for one in query.where)
    is_an_afterthought = at and claims.said[at].opens  # "all singers, age descending"
    if not (BEFORE_A_KEY & set(claims.words[:at]) or is_a_condition or is_an_afterthought):
        raise Unaccounted(f"It would show whole rows, where only {column.name} was asked for.")


def _says_to_sort(claims: Claims) -> bool:
    """ "Ordered by" does. "Ordered" alone may mean bought, and "orders" be the table."""
    cues = claims.find(CUES["sorted"])
    claims.claimed.update(cues)
    return any(
        claims.words[at] not in ("order", "ordered")
        or claims.word(at - 1) == "in"
        or {"by", "on", "from"} & set(claims.words[at + 1 :])
        for at in cues
    )


def _own_ends(claims: Claims, item: Item) -> Ends:
    """Such as "oldest". It may hold a plain word, as "least expensive" does, and overrules it."""
    if not item.column:
        return {}
    term, ends = claims.terms[item.column], Ends()
    for is_high, roles in ((True, ("high", "most", "leader")), (False, ("low", "least"))):
        for places in sorted(claims.own(term, *roles), key=len):
            if len(places) > 1 or places.start not in ends:
                ends |= dict.fromkeys(places, is_high)
    for at in claims.find({"recently"}) if "more" in term.own and "happened" in term.own else ():
        ends[at] = claims.word(at - 1) != "least"
    # In "latest first", `first` is no end.
    return {at: ends[at] for at in ends if claims.words[at] != "first" or len(ends) == 1}


def _is_text(item: Item) -> bool:
    return bool(item.column and item.column.kind == "text" and item.function != "COUNT")
