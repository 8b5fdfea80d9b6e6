"""Facts, names, features, probes and steering, each against a value worked out another way."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

import core
from core.analysis.concepts import autoencoder, collecting, naming, probes, steering
from core.analysis.concepts.collecting import ordinary
from core.data.words import WordTokenizer
from core.errors import TinySQLError
from core.runs import concepts
from core.tasks.facts import drawn_with_facts, facts_in, phrase_for
from core.tasks.rule_grammar import RuleGrammar
from core.tasks.task import Task, builtin_task
from tests.helpers import PROMPT, controller_on, driving, inside, screen_of, showing
from tinysql_tui.lessons import staging
from tinysql_tui.lessons.lesson import read_lesson
from tinysql_tui.lessons.player import Player
from tinysql_tui.lessons.sharing import share
from tinysql_tui.panes import name_of, view_of
from tinysql_tui.state.concepts import ConceptsState

GROUPING = "SELECT {} , COUNT ( * ) FROM sales GROUP BY"


@pytest.fixture(scope="module")
def found(lm):
    return core.features(lm, "L1.out")


def test_collecting_gives_what_one_prompt_at_a_time_does(lm):
    altered, prompts = lm.without(0, 1), [PROMPT, "select", "select city from"]
    for site in ("L1.mid", "L0.attn.weights", "L1.attn.k", "embed.position", "logits"):
        for prompt, ours in zip(prompts, core.collect(altered, prompts, site), strict=True):
            assert torch.allclose(ours, altered.activations(prompt)[site], atol=1e-4)
    with pytest.raises(TinySQLError, match="no site"):
        core.collect(lm, prompts, "L9.out")


def test_an_edit_may_be_a_function(lm):
    before = lm.activations(PROMPT)
    after = lm.edited(core.Edit("L0.out", lambda x: x.mul_(2), unit=3)).activations(PROMPT)
    assert torch.equal(after["L0.out"], before["L0.out"] * (1 + (torch.arange(64) == 3)))
    zeroed = [lm.edited(core.Edit("L0.mlp.out", how)) for how in (torch.zeros_like, "zero")]
    assert zeroed[0].generate("", 3) == zeroed[1].generate("", 3) != lm.generate("", 3)
    with pytest.raises(TinySQLError, match="of the shape"):
        lm.edited(core.Edit("L0.out", lambda x: x.sum())).next_probs(PROMPT)


def test_the_facts_of_a_query():
    task = builtin_task()
    facts = facts_in(task, task.tokenizer.encode(GROUPING.format("region") + " region"))
    assert [one["clause"] for one in facts] == ["SELECT"] * 7 + ["FROM"] * 2 + ["GROUP BY"] * 2
    assert [one.get("table") for one in facts] == [None] + ["sales"] * 10
    assert [one.get("grouped") for one in facts] == [None] * 10 + ["region"]
    assert facts[-1]["column"] == facts[-1]["next"] == "region" and facts[7]["role"] == "a table"
    assert phrase_for("role", facts[-1]["role"]) == "a GROUP BY column comes next"


def test_a_grammar_file_has_facts_with_nothing_more_to_write():
    rules = {"start": ["a {p=pet} and $p ;"], "pet": ["big cat", "big dog"]}
    grammar = RuleGrammar({"rules": rules}, 16)
    task = Task(WordTokenizer(sorted(grammar.kinds), ";"), [], grammar)
    drawn = drawn_with_facts(task, 6, 3)
    assert [task.tokenizer.decode(ids) + " ;" for ids, _ in drawn] == list(
        map(" ".join, grammar.sample(6, 3))
    )
    ids, facts = drawn[0]
    pet = task.tokenizer.decode(ids[2:4])
    assert [one.get("p") for one in facts] == [None, None, pet, pet, pet, pet]
    assert [one["rule"] for one in facts] == ["start", "pet", "pet", "start", "start", "start"]
    assert [one.get("role") for one in facts] == ["{pet}", None, None, "$p again", None, None]
    assert facts[1]["next"] == "cat\tdog"


def labelled(values):
    return [{"next": value} for value in values]


def test_a_name_is_chosen_on_some_records_and_marked_on_others():
    seen = torch.tensor([[1.0, -3.0, 0.0]] * 10 + [[0.25, 0.0, 0.0]] * 20)
    fresh = torch.tensor([[1.0, -3.0, 0]] * 3 + [[0.0, -3.0, 0]] * 2 + [[1.0, 0.0, 0]] * 1)
    one, other, silent = naming.names_for(
        seen, fresh, (labelled("a" * 10 + "bc" * 10), labelled("aaaaab"))
    )
    assert (one.value, one.right, one.missed, one.earned) == ("a", 0.75, 0.4, False)
    assert one.threshold == pytest.approx(0.3) and silent is None
    assert other.earned and other.applies(-1) and not other.applies(1)


def test_coverage_is_the_mean_of_each_states_best_f1():
    torch.manual_seed(0)
    states = torch.randint(3, [200])
    values = (torch.randn(200, 5) + 2 * F.one_hot(states, 5)).relu()

    def f1(fires, true):
        return 2 * (fires & true).sum() / (fires.sum() + true.sum())

    best = [
        max(
            f1(unit > unit.max() * tenths / 10, states == state)
            for unit in values.T
            for tenths in range(10)
        )
        for state in range(3)
    ]
    assert naming.coverage(values, labelled(map(str, states.tolist()))) == pytest.approx(
        sum(best) / 3
    )


def test_the_autoencoder_finds_planted_directions():
    torch.manual_seed(0)
    planted = F.normalize(torch.randn(40, 24), dim=1)
    chosen = torch.rand(6000, 40).topk(2).indices
    data = 5 + torch.zeros(6000, 40).scatter(1, chosen, 1 + torch.rand(6000, 2)) @ planted
    trained = autoencoder.train_autoencoder(data, 64, 2, seed=0)
    assert ((planted @ trained.directions.T).amax(1) > 0.93).float().mean() >= 0.95
    assert (trained.encode(data) > 0).sum(1).max() == 2


def test_what_is_said_of_the_features(lm, found):
    learned, drawn = (
        {ids[:end] for ids in records.prompts for end in range(2, len(ids) + 1)}
        for records in ordinary(lm)
    )
    new = list(drawn - learned)
    assert len(new) == len(found.fresh.unseen) < len(found.fresh.places) / 4
    stream = torch.stack([rows[-1] for rows in core.collect(lm, new, "L1.out")])
    places = steering.aim_at_fact(lm, "grouped", "segment").places
    assert places and learned.isdisjoint(ids[: at + 1] for ids, at in places)
    rebuilt = found.autoencoder.rebuilt(stream)
    explained = 1 - F.mse_loss(rebuilt, stream) / stream.var(0, correction=0).mean()
    assert found.variance_explained == pytest.approx(explained.item(), abs=1e-4)
    assert found.variance_explained > 0.9 and found.dead < 0.15 and found.coverage > 0.85
    assert found.activations(PROMPT).shape == (12, 128) and found.directions.shape == (128, 64)
    own, with_features = found.losses
    assert 0 < own != with_features < own + 0.1
    feature = next(at for at, label in enumerate(found.labels) if label == "“BY” comes next")
    assert found.describe(feature).contexts[0].tokens[-1] in ("GROUP", "ORDER")


def test_features_are_kept_with_the_run_and_a_damaged_file_is_replaced(run, found, monkeypatch):
    lm, trained = core.load(shutil.copytree(run, "run")), []
    train = concepts.train_autoencoder
    monkeypatch.setattr(
        concepts, "train_autoencoder", lambda *given: trained.append(1) or train(*given)
    )
    assert torch.equal(core.features(lm, "L1.out").directions, found.directions) and not trained
    monkeypatch.setattr(autoencoder, "STEPS", 5)
    for path in Path("run/features").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    core.features(lm, "L1.out"), core.features(lm, "L1.out")
    assert trained == [1]


def test_the_probe_agrees_with_scikit_learns(lm):
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    cases, probed = probes.cases_of_fact(lm, "column"), core.probe(lm, "column")
    (test,), prefixes = cases.tests, [ids[: at + 1] for ids, at in cases.places]
    assert len(set(prefixes)) == len(prefixes)
    learned, tested = ({cases.places[at][0] for at in some.nonzero()} for some in (~test, test))
    assert not learned & tested
    for model, ours in ((lm, probed.accuracy), (core.load(lm.run_folder, 0), probed.untrained)):
        x = torch.stack([rows[-1] for rows in core.collect(model, prefixes, "L1.out")])
        theirs = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
        theirs.fit(x[~test], cases.codes[~test])
        assert ours["L1.out"] == pytest.approx(theirs.score(x[test], cases.codes[test]), abs=0.03)
    assert max(probed.shuffled.values()) < probed.chance + 0.05 < probed.accuracy["L1.out"]


def test_a_probe_shows_something_only_if_it_beats_its_controls():
    def shows(ours, untrained, shuffled, tested=500):
        return probes.Probe(
            "f", [], {"s": ours}, {"s": untrained}, {"s": shuffled}, 0.5, tested, {}
        ).shows_something

    assert shows(0.95, 0.7, 0.5)
    assert not any([shows(0.99, 0.96, 0.5), shows(0.9, 0.5, 0.88), shows(0.9, 0.7, 0.5, tested=8)])


def test_a_probe_is_set_against_the_untrained_models_best_layer():
    ours, untrained, shuffled = ({"a": a, "b": b} for a, b in ((1, 1), (0.8, 1), (0.1, 0.1)))
    assert not probes.Probe("f", [], ours, untrained, shuffled, 0.1, 500, {}).shows_something


def test_the_probes_headline_is_of_the_chosen_layer(run, lm):
    probed, controller = core.probe(lm, "column"), showing(controller_on(run), "probes")
    for layer in (0, 1):
        controller.subject = ConceptsState.put(controller.subject, fact="column").but(layer=layer)
        said = re.search(
            rf"After L{layer}, a probe reads .*? (\d+%)", inside(screen_of(controller))
        )
        assert said[1] == f"{probed.accuracy[f'L{layer}.out']:.0%}"


def test_two_lists_give_the_difference_of_their_means(lm):
    ends = [f" , {agg} ( qty ) FROM sales GROUP BY" for agg in ("SUM", "MAX", "MIN", "AVG")]
    lists = {column: [f"SELECT {column}{end}" for end in ends] for column in ("region", "segment")}
    site = lm.stream_sites[-1]  # which earlier layer holds the column varies with the CPU
    region, segment = (
        sum(lm.activations(p)[site][-1] for p in some) / 4 for some in lists.values()
    )
    edit = core.probe(lm, lists).steer("segment", site)
    assert torch.allclose(edit.value, segment - region, atol=1e-4)
    assert lm.edited(edit).next_probs(GROUPING.format("region")).argmax() == lm.token_id("segment")
    for wrong in ({"a": ends}, {"a": "select", "b": "from"}, "tabel", 3):
        with pytest.raises(TinySQLError):
            core.probe(lm, wrong)


def test_a_push_is_counted_as_a_plain_loop_would(lm):
    direction = core.probe(lm, "grouped").steer("segment", "L1.out").value
    aim = steering.aim_at_fact(lm, "grouped", "segment")
    aim = aim._replace(
        places=list({ids[: at + 1]: (ids, at) for ids, at in aim.places}.values())[:30]
    )
    assert aim.wanted == [lm.token_id("segment")]
    weak, strong, far = steering.trials(lm, "L1.out", direction, aim, [0.4, 1.5, 8])
    pushed = lm.edited(core.Edit("L1.out", "add", value=0.4 * direction))
    won = [pushed.next_probs(ids[: at + 1])[aim.wanted[0]] > 0.5 for ids, at in aim.places]
    assert weak.works == (sum(won), 30) and weak.works.passed < 30 == strong.works.passed
    assert strong.at_random.fraction < 0.1 and far.runs.fraction < 0.2 < weak.runs.fraction


def test_with_no_grammar_features_are_named_by_tokens(text_run, monkeypatch):
    monkeypatch.setattr(collecting, "TEXT_TIMES", 12)
    lm = core.load(text_run)
    found = core.features(lm, "L0.out", count=32, active=2)
    labels = list(filter(None, found.labels))
    assert found.coverage is None and labels
    assert all(label.startswith(("it is on", "it comes after")) for label in labels)
    assert set(naming.facts_of(ordinary(lm)[0].facts)) == {"token", "previous"}
    assert "two short lists" in inside(screen_of(showing(controller_on(text_run), "probes")))


async def test_a_push_is_made_by_a_key_undone_and_shared(run):
    async with driving(run) as app:
        await app.press(":", *"probes", "enter")
        await app.until("shuffled labels")
        app.controller.subject = ConceptsState.put(
            app.controller.subject, fact="grouped", value="segment"
        ).but(layer=1)
        await app.press("greater_than_sign", "greater_than_sign")
        await app.until("wins it over to segment on 100%")
        assert "ALTERED  pushed 2×" in app.text
        state = app.controller.update()
        assert state.label(state.highlight) == "segment"
        path, push = share(state, Path("exports")), state.subject.push
        await app.press("U", "U")
        assert "ALTERED" not in app.text and app.controller.subject.push is None
    path.write_text(
        re.sub(
            r"(?s)\[runs.main\].*?\n\n", f"[runs.main]\ncheckpoint = '{run}'\n", path.read_text()
        )
    )
    again = controller_on(run)
    Player(read_lesson(str(path)), again).begin()
    again.update()
    assert again.subject.push[:2] == push[:2] and name_of(again.subject) == "steering"
    assert again.subject.push.direction == pytest.approx(push.direction, abs=1e-4)


def test_each_page_fits_any_size_and_exports_its_numbers(run, lm, found, cli):
    probed, push = core.probe(lm, "table"), {"site": "L1.out", "feature": 3}
    wanted = {
        "names": "are well named",
        "features": f"{found.variance_explained:.1%} of the variance",
        "probes": f"after L1 {probed.accuracy['L1.out']:.0%}",
        "steering": "works random valid",
    }
    controller = controller_on(run)
    for page, text in wanted.items():
        state = controller.update()
        controller.subject = staging.staged(
            state, state.subject, {"view": page, "layer": 1, "push": push}
        )
        for size in ((80, 24), (200, 55), (40, 12)):
            screen = screen_of(controller, size)
            assert "went wrong" not in screen and (size[0] < 80 or text in inside(screen)), screen
        assert json.dumps(view_of(controller.subject).numbers(controller.update()))


def test_the_names_are_listed_best_first_and_searched(run):
    controller = showing(controller_on(run), "names")
    assert "right 100% of the time" in inside(screen_of(controller))
    controller.subject = ConceptsState.put(controller.subject, search="group by")
    text = inside(screen_of(controller))
    assert "match “group by”" in text and "“FROM” comes next" not in text
    controller.subject = ConceptsState.put(controller.subject, search="zebra")
    assert "No neuron's name holds" in inside(screen_of(controller))


@pytest.mark.parametrize(
    "wanted",
    [
        {"push": {"site": "L1.out"}},
        {"push": {"site": "L1.out", "feature": 1, "strength": 0}},
        {"lists": {"a": "b"}},
    ],
)
def test_a_push_or_lists_that_make_no_sense_are_refused(wanted):
    with pytest.raises(TinySQLError):
        staging.check(wanted)
