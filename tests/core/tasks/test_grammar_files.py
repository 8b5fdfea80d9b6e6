import math
import tomllib
from collections import Counter
from pathlib import Path

import pytest

import core
from core.settings import Settings
from core.tasks.loading import load_dataset
from core.tasks.rule_grammar import RuleGrammar
from core.tasks.source import TASKS, Source
from core.tasks.sql.schema import builtin_schema
from tests.helpers import controller_on as opened
from tests.helpers import driving, inside, resume, same_weights, screen_of, train

PETS = """
[rules]
start = { "SELECT {g=column} , COUNT ( * ) FROM pets GROUP BY $g ;" = 2, "show {a=measure} ? SELECT $a FROM pets ;" = 1 }
column = ["kind", "owner"]
measure = ["the oldest => MAX ( age )", "how many {c=column} => COUNT ( DISTINCT $c )"]
"""  # noqa: E501
GRAMMARS = {
    "pets": PETS,
    "ambiguous": (
        '[rules]\nstart = ["{x=some} {some} $x ;"]\nsome = { "" = 2, "a {some}" = 1, b = 1 }'
    ),
    "recursive": '[rules]\nstart = ["{e} ;"]\ne = { x = 4, "( {e} + {e} )" = 1, "( {e} )" = 1 }',
    "distinct": (
        'distinct = ["l"]\n[rules]\nstart = ["{l} {l} ;", "a {l}'
        ' {l} ;"]\nl = { a = 3, b = 2, c = 1 }'
    ),
}


def words(text):
    return tuple(text.split())


def grammar_of(text):
    return RuleGrammar(tomllib.loads(text), 64)


def test_the_truth_is_what_the_rules_say():
    truth = grammar_of(PETS).truth
    assert truth.next(()) == pytest.approx({"SELECT": 2 / 3, "show": 1 / 3})
    assert truth.next(words("show how many owner ? SELECT COUNT ( DISTINCT")) == {"owner": 1}
    assert truth.next(("show", "kind")) is None
    assert truth.next(words("show the oldest ? SELECT MAX ( age ) FROM pets ;")) == {}


@pytest.mark.parametrize("name", GRAMMARS)
def test_the_truth_matches_sampled_frequencies(name):
    grammar = grammar_of(GRAMMARS[name])
    counts = Counter(r[:end] for r in grammar.sample(20_000, 0) for end in range(len(r) + 1))
    common = [prefix for prefix, count in counts.items() if count >= 300 and ";" not in prefix]
    assert len(common) > 8
    for prefix in common:
        truth, total = grammar.truth.next(prefix), counts[prefix]
        assert sum(counts[(*prefix, token)] for token in truth) == total
        for token, p in truth.items():
            spread = math.sqrt(max(0, p * (1 - p)) / total)
            assert abs(counts[(*prefix, token)] / total - p) <= 4.5 * spread + 1e-9


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ('start = ["{colum} ;"]\ncolumn = ["a"]', "rule start: there is no rule named colum. Did"),
        ('start = ["{a} ;"]\na = ["x", "{b} {a} x"]\nb = ["", "y"]', "rule a: left recursion"),
        ('start = ["{a} ;"]\na = ["x {a}"]', "rule a: it never ends"),
        ('start = ["{a} ;"]\na = { x = 1, "x {a} {a}" = 3 }', "rule a: records outgrow the"),
        ('start = ["$x {x=a} ;"]\na = ["x"]', "comes before $x"),
        ('start = ["x;"]', "must end with ;"),
        ('start = ["({a}) ;"]\na = ["x"]', "Spaces go around"),
        ('start = { "x ;" = -1 }', "a number above 0"),
        ('begin = ["x ;"]', "a rule named start"),
        (
            'start = ["{a=x} {b=x} {c=x} {d=x} $a $b $c $d ;"]\n'
            f"x = {[f'a => {n}' for n in range(30)]}",
            "too ambiguous",
        ),
    ],
)
def test_a_mistake_is_named_before_training(refused, rules, message):
    Path("task.toml").write_text(f"[rules]\n{rules}")
    assert message in refused("train", "--task", "task.toml")
    assert not list(Path().glob("checkpoints/*/run.json"))


def test_a_run_carries_its_grammar_and_resumes_without_the_file():
    Path("pets.toml").write_text(f"records = 500\n{PETS}")
    source = Source(task="pets.toml")
    whole = train("whole", source=source, steps=120)
    stopped = train("stopped", source=source, steps=120, stop_at=20)
    Path("pets.toml").unlink()
    resume(stopped)
    assert same_weights(whole, stopped)
    report = core.evaluate(core.load(whole), 100).to_json()
    assert report["floor"] < report["val_loss"] < report["bigram"]["val_loss"]
    assert report["kl"] < 0.05 and report["in_grammar"] > 0.8 > report["bigram"]["in_grammar"]
    assert "in the grammar" in inside(screen_of(opened(whole)))


def test_typed_flags_outrank_a_tasks_settings(refused):
    assert Settings.suited_to(Source(task="modular")).model_config(1).layers == 1
    assert Settings.suited_to(Source(task="modular"), size="tiny").model_config(1).layers == 4
    Path("t.toml").write_text(f'[settings]\nsteps = "many"\n{PETS}')
    assert "steps cannot be 'many'" in refused("train", "--task", "t.toml")


@pytest.mark.parametrize("name", [name for name in TASKS if name not in ("ask", "forum")])
def test_a_built_in_task_is_sound(name):
    """Those with a truth."""
    source = Source(task=name)
    dataset = load_dataset(source, Settings.suited_to(source).model_config(1).context)
    task, corpus, mark = dataset.task, dataset.corpus, dataset.corpus.mark
    assert all(task.true_next(task.tokenizer.encode(example)) for example in task.examples)
    if mark:
        seen, unseen = ({r[: r.index(*mark)] for r in part} for part in (corpus.train, corpus.val))
        assert unseen and not seen & unseen
    if task.database:
        queries = map(task.tokenizer.answer_in, corpus.train[:300])
        assert all(result.executed for result in task.database.run_all(queries, 1, 0).values())
        text = "\n".join(map(task.tokenizer.decode, corpus.distinct))
        assert not any(f"GROUP BY {column}" in text for _, column in builtin_schema().held_out)
    if name == "ask-narrow":
        assert task.truth.floor(task.records(300, 0), "?") < 1e-9  # a question has one answer


def test_an_induction_head_is_named_once_it_forms():
    settings = vars(Settings.suited_to(Source(task="repeat"), steps=200, snapshots=2, threads=1))
    controller = opened(train("repeat", **settings | {"sample_every": 200}))
    assert "is the strongest induction head" in inside(screen_of(controller))
    assert "induction" in [
        role.label for role in core.name_heads(core.load("repeat")) if role.layer
    ]
    controller.show(lambda subject: subject.at_snapshot(0))
    assert "No induction head yet" in inside(screen_of(controller))


async def test_the_form_takes_a_task_with_its_settings(run, monkeypatch):
    async with driving(run) as app:
        started = []
        monkeypatch.setattr(app.controller, "new_run", lambda settings, _: started.append(settings))
        await app.press("n", "left")
        chosen = sum(button.value for button in app.app.screen.query("RadioButton"))
        assert chosen == len(app.app.screen.query("Choice")) > 0
        await app.press("enter")
    assert started == [Settings.suited_to(Source(task="facts-prompt"), seed=1)]
