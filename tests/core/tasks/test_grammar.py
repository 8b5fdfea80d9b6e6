import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.tasks.grammar import Standing
from core.tasks.loading import fingerprint
from core.tasks.sql.shapes import picker
from core.tasks.task import builtin_task

TASK = builtin_task()
TRUTH = TASK.truth


@pytest.fixture(scope="module")
def corpus():
    return TASK.grammar.sample(100_000, 1337)


def test_the_standard_corpus_is_the_published_one(corpus):
    assert fingerprint(corpus) == "aaf1cd71ca5cdf976767711b92fe7b91464782a92595430f747919c670b9814f"
    assert len(set(corpus)) == 16_941
    assert sum(len(query) + 1 for query in corpus) == 1_313_446
    assert TASK.tokenizer.vocabulary == tuple(sorted({"<s>"}.union(*corpus)))
    assert len(TASK.tokenizer.vocabulary) == 155


def test_held_out_pairs_are_never_grouped(corpus):
    grouped = {(q[q.index("FROM") + 1], q[q.index("GROUP") + 2]) for q in corpus if "GROUP" in q}
    held_out = {(table.name, column) for table, column in TASK.grammar.schema.held_out}
    assert len(held_out) == 3 and len(grouped) == 9
    assert not grouped & held_out


def test_the_truth_has_the_enumerated_values():
    assert TRUTH.next(("SELECT", "region")) == pytest.approx(
        {",": 0.6129, "FROM": 0.3871}, abs=5e-5
    )
    after_select = TRUTH.next(("SELECT",))
    assert (after_select["region"], after_select["product"]) == pytest.approx(
        (0.0615, 0.0298), abs=5e-5
    )


def test_the_truth_matches_sampled_frequencies(corpus):
    prefixes = Counter(query[:length] for query in corpus for length in range(1, len(query) + 1))
    common = [prefix for prefix, count in prefixes.items() if count >= 500]
    assert len(common) > 100
    for prefix in common:
        for token, p in TRUTH.next(prefix).items():
            seen, trials = prefixes[*prefix, token], prefixes[prefix]
            assert abs(seen - p * trials) <= 5 * math.sqrt(trials * p * abs(1 - p)) + 1e-6


def test_the_floor_is_near_the_grammars_entropy(corpus):
    assert TRUTH.floor(corpus[:20_000]) == pytest.approx(0.6820, abs=0.004)


@pytest.mark.parametrize(
    ("prefix", "standing"),
    [
        ("SELECT region , COUNT", Standing.IN_GRAMMAR),
        ("SELECT product , COUNT", Standing.HELD_OUT),
        ("SELECT region FROM orders", Standing.NEVER),
    ],
)
def test_the_three_standings_are_told_apart(prefix, standing):
    assert TRUTH.standing(tuple(prefix.split())) == standing
    assert (TRUTH.next(tuple(prefix.split())) is None) == (standing != Standing.IN_GRAMMAR)


@given(st.data())
def test_any_walk_through_the_truth_ends_in_a_query_that_runs(data):
    prefix = ()
    while options := TRUTH.next(prefix):
        assert sum(options.values()) == pytest.approx(1)
        outsider = data.draw(
            st.sampled_from([t for t in TASK.tokenizer.vocabulary if t not in options])
        )
        assert TRUTH.next((*prefix, outsider)) is None
        prefix += (data.draw(st.sampled_from(sorted(options))),)
    assert prefix[-1] == ";"
    assert TASK.database.run(" ".join(prefix)).executed


def test_a_picker_picks_as_the_standard_library_does():
    ours, theirs = picker(3), random.Random(3).choice
    choices = [range(size) for size in range(1, 70)] * 3
    assert list(map(ours, choices)) == list(map(theirs, choices))
    with pytest.raises(IndexError):
        ours([])
