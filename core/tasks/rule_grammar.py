"""A grammar given as data: a teacher's TOML file, or one of the built-in tasks."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from core.data.tokenizers import Record
from core.data.words import START, kind_of_word
from core.errors import TinySQLError, did_you_mean
from core.progress import AT_A_PAUSE
from core.tasks.grammar import Facts, Grammar
from core.tasks.habits import GENERAL_HABITS
from core.tasks.rule_draws import Draws
from core.tasks.rule_truth import MOST_TOKENS, RuleTruth
from core.tasks.rules import END, START_RULE, Call, mistake, read_rules, tokens_of

KEYS: dict[str, Any] = {
    "rules": dict,
    "answer": str,
    "unseen": float,
    "distinct": list,
    "watch": str,
    "examples": list,
    "database": str,
    "records": int,
    "about": str,
    "settings": dict,
}
MOST_RECORDS = 1_000_000
MOST_CALLS = 2000  # of rules, in writing one record
MOST_OVERLONG = 0.001  # a recursive rule has no longest record, so this share may be left out
TRIALS, TRUTH_TRIALS = 2000, 20


class _TooLong(Exception):
    pass


class _Span(NamedTuple):
    """Tokens that one call of a rule wrote or, with no rule, that one `$name` did."""

    rule: str | None
    name: str | None
    places: range
    remembered: list[str]


class RuleGrammar(Grammar):
    def __init__(self, written: dict[str, Any], context: int) -> None:
        _check_keys(written)
        self.written, self.context = written, context
        self.rules = read_rules(written.get("rules"))
        self.longest = min(context - 1, MOST_TOKENS)  # `<s>` takes one place
        self.mark: str | None = written.get("answer")
        self.unseen = written.get("unseen", 0.1) if self.mark else 0.0
        self.records = int(written.get("records", 40_000))
        self.distinct = set(map(str, written.get("distinct", ())))
        for rule in self.distinct:
            if not (ones := self.rules.get(rule)):
                near = did_you_mean(rule, self.rules)
                raise TinySQLError(f"distinct lists rules, and there is none named {rule}.{near}")
            if any(len(one.left) != 1 or isinstance(one.left[0], Call) for one in ones):
                raise mistake(rule, "to be distinct, it must be a rule of single tokens")
        self.truth: RuleTruth = RuleTruth(self.rules, self.distinct)
        self.kinds = {token: kind_of_word(token) for token in (*tokens_of(self.rules), START)}
        self.checks = {"in_grammar": self._in_grammar}
        self.awaited = written.get("watch")
        self.habits = {self.awaited: GENERAL_HABITS[self.awaited]} if self.awaited else {}
        self._draws = {rule: Draws(ones) for rule, ones in self.rules.items()}

    def sample(self, count: int, seed: int) -> list[Record]:
        return [record for record, _ in self._drawn(count, seed, noting=False)]

    def annotated(self, count: int, seed: int) -> list[tuple[Record, list[Facts]]]:
        drawn = self._drawn(count, seed, noting=True)
        return [(record, _facts_from(spans or [], len(record))) for record, spans in drawn]

    def _drawn(
        self, count: int, seed: int, noting: bool
    ) -> list[tuple[Record, list[_Span] | None]]:
        rng, overlong = random.Random(seed), 0
        records: list[tuple[Record, list[_Span] | None]] = []
        while len(records) < count:
            AT_A_PAUSE.get()()
            tokens: list[str] = []
            calls: list[str] = []
            spans = list[_Span]() if noting else None
            try:
                self._write(START_RULE, rng, tokens, calls, spans)
                records.append((self._checked(tuple(tokens)), spans))
            except (_TooLong, RecursionError):
                if (overlong := overlong + 1) > 10 + 3 * MOST_OVERLONG * len(records):
                    raise self._outgrown(calls) from None
        return records

    def try_out(self) -> None:
        """Find the mistakes that show only in a draw, before any time goes on a corpus."""
        records = sorted(self.sample(TRIALS, seed=0), key=len)
        self.truth.floor(records[-1 :: -TRIALS // TRUTH_TRIALS])

    def to_json(self) -> dict[str, Any]:
        return {"grammar": {"written": self.written, "context": self.context}}

    def _write(
        self,
        rule: str,
        rng: random.Random,
        tokens: list[str],
        calls: list[str],
        spans: list[_Span] | None,
    ) -> list[str]:
        """Adds to `tokens`, and returns what is to be remembered."""
        calls.append(rule)
        one = self._draws[rule].draw(rng.random(), tokens if rule in self.distinct else ())
        if one is None:
            raise mistake(rule, "it is distinct, and a record needs more tokens than it has")
        began = len(tokens)
        names: dict[str | None, list[str]] = {}
        for item in one.left:
            if isinstance(item, str):
                tokens.append(item)
                continue
            start, called = len(tokens), item.rule if isinstance(item, Call) else None
            if called:
                names[item.name] = self._write(called, rng, tokens, calls, spans)
            else:
                tokens += names[item.name]
            if spans is not None:
                spans.append(_Span(called, item.name, range(start, len(tokens)), names[item.name]))
        if one.right is None:
            result = tokens[began:]
        else:
            result = [
                t
                for item in one.right
                for t in ([item] if isinstance(item, str) else names[item.name])
            ]
        if max(len(tokens), len(result)) > self.longest or len(calls) > MOST_CALLS:
            raise _TooLong
        return result

    def _checked(self, record: Record) -> Record:
        if record[-1:] != (END,) or record.count(END) > 1:
            problem = f"must end with {END}, with a space before it, and have no other"
        elif self.mark and record.count(self.mark) != 1:
            problem = f"must have one {self.mark}, since that is where its answer begins"
        else:
            return record
        raise mistake(START_RULE, f"every record {problem}. This does not: {' '.join(record)}")

    def _outgrown(self, calls: list[str]) -> TinySQLError:
        ((rule, _),) = Counter(
            call
            for call in calls
            if call == START_RULE
            or any(isinstance(item, Call) for one in self.rules[call] for item in one.left)
        ).most_common(1)
        limit = (
            f"the context of {self.context}"
            if self.longest < MOST_TOKENS
            else f"the limit of {MOST_TOKENS}"
        )
        advice = ", or raise --context" if self.longest < MOST_TOKENS else ""
        return mistake(
            rule,
            f"records outgrow {limit} tokens. Give its shorter alternatives more weight{advice}.",
        )

    def _in_grammar(self, tokens: Sequence[str]) -> bool:
        return self.truth.is_whole(tuple(tokens[1:]))


def _facts_from(spans: list[_Span], length: int) -> list[Facts]:
    """Inner spans come first, and have the last word on their own tokens."""
    facts: list[Facts] = [{} for _ in range(length)]
    for rule, name, places, remembered in spans:
        for at in places if rule else ():
            facts[at].setdefault("rule", rule or "")
        if places and places.start:
            facts[places.start - 1].setdefault("role", f"{{{rule}}}" if rule else f"${name} again")
        for at in range(max(0, places.stop - 1), length) if rule and name and remembered else ():
            facts[at][name or ""] = " ".join(remembered)
    return [{"rule": START_RULE} | known for known in facts]


def _check_keys(written: dict[str, Any]) -> None:
    kinds = {
        dict: "a table",
        str: "text in quotes",
        float: "a number, such as 0.1",
        list: "a list",
        int: "a whole number",
    }
    for key, value in written.items():
        if key not in KEYS:
            raise TinySQLError(
                f"{key} is not a key of a task: they are {', '.join(KEYS)}. Rules go under [rules],"
                f" and training flags under [settings].{did_you_mean(key, KEYS)}"
            )
        if not _is_kind(value, KEYS[key]):
            raise TinySQLError(f"{key} must be {kinds[KEYS[key]]}")
    allowed = {
        "unseen": (0 <= written.get("unseen", 0) < 1, "a share below 1, such as 0.1 for a tenth"),
        "records": (
            100 <= written.get("records", 100) <= MOST_RECORDS,
            f"from 100 to {MOST_RECORDS:,}",
        ),
        "watch": (
            written.get("watch", "induction") in GENERAL_HABITS,
            f"one of {', '.join(GENERAL_HABITS)}",
        ),
        "database": (
            written.get("database", "builtin") == "builtin",
            '"builtin": name your own with --db',
        ),
        "answer": (written.get("answer") not in (END, ""), f"a token before the closing {END}"),
    }
    for key, (fine, wanted) in allowed.items():
        if not fine:
            raise TinySQLError(f"{key} must be {wanted}")
    if written.get("unseen") and "answer" not in written:
        raise TinySQLError("unseen is a share of the questions, so it needs an answer mark")
    if written.get("unseen") == 0 and "answer" in written:
        raise TinySQLError(
            "unseen = 0 leaves no question to score the answers on. Keep a few, as unseen = 0.01"
            " does, or leave out `answer` to train on every record whole."
        )


def _is_kind(value: Any, kind: type) -> bool:
    """A number is judged by its value: 0 is a fraction, and 1e4 a whole number."""
    if type(value) is float and kind is int:
        return value.is_integer()
    return type(value) is kind or (type(value) is int and kind is float)
