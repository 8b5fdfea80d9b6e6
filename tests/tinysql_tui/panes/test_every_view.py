"""Each view must show numbers that are worked out here, from `core` alone."""

import json
from functools import cached_property
from pathlib import Path
from xml.etree import ElementTree

import pytest
from rich.cells import cell_len

import core
from core.model.parts import parts_of
from core.runs.folder import RunFolder
from core.runs.metrics import MetricsReader
from core.runs.next_step import next_step
from tests.helpers import HOSTILE, PROMPT, controller_on, inside, screen_of
from tests.tinysql_tui.staged import staged
from tinysql_tui.panes import FOLDED, VIEWS
from tinysql_tui.panes.inside.neurons import PAGES
from tinysql_tui.state import actions
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import probability, weight

PLACES = {
    name: {"view": name} for name in (*VIEWS, *FOLDED) if name not in ("query-key", "cost", *PAGES)
} | {
    "report": {"view": "about", "unfolded": True},
    "neighbours": {"view": "forward", "stage": "embed"},
    "gradients": {"view": "step", "phase": "history"},
}
SIZES = [(80, 24), (140, 42), (200, 55), (40, 12), (20, 5)]
ONLY_FOR_RUNS = {
    "loss": "no training history",
    "step": "no corpus or recipe",
    "compare": "has no curve",
    "timeline": "no earlier snapshots",
    "gradients": "holds none",
}


class Expected:
    """A method for each view gives what must be inside its border."""

    def __init__(self, checkpoint, ids, cursor, layer=0):
        self.run, self.lm, self.layer = Path(checkpoint), core.load(checkpoint), layer
        self.written, self.ids = ids, ids[: cursor + 1][-self.lm.config.context :]
        self.trace = self.lm.trace(self.ids)
        self.probs, self.row = self.trace.probs[-1], self.trace.head(layer, 0)[-1].tolist()
        self.token = ids[cursor + 1] if cursor + 1 < len(ids) else int(self.probs.argmax())
        self.p = self.probs[self.token].item()

    def of(self, view):
        if view in ONLY_FOR_RUNS and not (self.run / "run.json").exists():
            return [ONLY_FOR_RUNS[view]]
        return getattr(self, view.replace("-", "_"))()

    @cached_property
    def history(self):
        return MetricsReader(self.run / "metrics.jsonl").read()

    def loss(self):
        first, last = (self.history.scores[at]["val_loss"] for at in (0, -1))
        return [f"validation {last:.3f}", f"gone from {first:.2f} to {last:.2f}"]

    def timeline(self):
        first = core.load(self.run, 0).next_probs(self.ids)[self.token]
        return [f"{first:.3f} → {self.p:.3f}"]

    def compare(self):
        last = self.history.scores[-1]
        return [
            f"{loss:.4f}" if (loss := last.get("kl", last["val_loss"])) < 0.1 else f"{loss:.3f}"
        ]

    def report(self):
        loss = core.evaluate(self.lm, 1).model.val_loss
        return ["No loss or bigram" if loss is None else f"validation loss {loss:.4f}"]

    def about(self):
        return [f"{sum(w.numel() for w in self.lm.model.parameters()):,} parameters"]

    def bars(self):
        rank = int((self.probs > self.p).sum())
        place = (
            ("first", "second", "third")[rank] + " choice" if rank < 3 else f"number {rank + 1:,}"
        )
        return [f"{place}, with probability {probability(self.p).strip()}", f"{len(self.probs):,}"]

    def map(self):
        return self.bars()[:1]

    def text(self):
        words = self.lm.task.tokenizer.decode(self.written).split()
        return [word for word in words if word.isprintable()]

    def tokenizer(self):
        if not self.lm.task.tokenizer.ranks:
            return [f"The prompt is {len(self.ids)} of them", str(self.ids[-1])]
        return [f"is {len(self.lm.task.tokenizer.decode(self.ids).encode())} pieces"]

    def tokens(self):
        key = token_label(self.trace.tokens[self.row.index(max(self.row))])
        return [f"{max(self.row):.2f} of its attention to “{key}”", f"be {1 / len(self.row):.2f}"]

    def matrix(self):
        in_sight = len(self.row) < 15 or max(self.row) in self.row[-12:]
        return [*self.tokens(), f"[{weight(max(self.row))}]" if in_sight else "masked"]

    def heads(self):
        earlier = [self.trace.head(*head)[-1, 1:-1] for head in self.lm.heads]
        if len(self.ids) < 3:
            return [weight(max(self.row))]
        return [weight(max(self.row)), f"gives {max(row.max() for row in earlier):.2f} of"]

    def sweep(self):
        after = min(
            self.lm.without(*part[:2]).next_probs(self.ids)[self.token]
            for part in parts_of(self.lm.config)
        )
        return [f"from {self.p:.3f} to {after:.3f}", f"{after:.3f} {after - self.p:+z.3f}"]

    @cached_property
    def circuit(self):
        return core.circuit(self.lm, self.ids, self.token)

    def why(self):
        if self.ids[-1] == self.lm.task.tokenizer.stop:
            return ["is finished"]
        if self.circuit.score < 0.5 or abs(self.circuit.score - self.circuit.other_score) < 0.5:
            return ["to explain", "Press enter to"]
        return [f"{self.circuit.recovered:z.0%}", f"{len(self.circuit.parts)} of its"]

    def neurons(self):
        if not self.lm.config.neurons:
            return ["no MLPs"]
        top = core.neuron_effects(self.lm, self.ids, self.token, against=self.circuit.against)[0]
        return [f"L{top.layer} MLP {top.neuron} {top.activation:.2f} {top.effect:+z.2f}"]

    def lens(self):
        by_layer = core.logit_lens(self.lm, self.ids).probs[:, -1, self.token]
        return [probability(p).strip() for p in by_layer.tolist()]

    def attribution(self):
        parts = core.attribute(self.lm, self.ids, self.token).parts
        most = max(parts, key=parts.get)
        return [f"{most} adds the most: {parts[most]:+z.2f}", f"is {sum(parts.values()):+z.2f}"]

    def forward(self):
        return [f" {self.ids[-1]} ", "If it stopped here"]

    def step(self):
        ids = next_step(self.lm, RunFolder(self.run)).examples[0].ids
        return ["target " + token_label(self.lm.vocabulary[ids[1]])]

    def patching(self):
        if not self.circuit.other:
            return ["No one word was found"]
        return ["the last token", "100%"]

    def neighbours(self):
        return [f"{core.neighbours(self.lm, self.token)[0][1]:+z.2f}"]

    def gradients(self):
        return [f"{norm:.3g}" for norm in self.history.steps[-1]["layer_grad_norms"]]


def check(controller, expected, sizes):
    for name, keys in PLACES.items():
        wanted = expected.of(name)
        assert wanted
        for width, height in sizes:
            screen = screen_of(staged(controller, **keys), (width, height))
            assert max(map(cell_len, screen.split("\n"))) <= width
            assert not set(screen) & set("\x1b\x9b\u202e\t") and "went wrong" not in screen
            if width >= 80:
                assert [text for text in wanted if text not in inside(screen)] == [], screen


@pytest.mark.parametrize("model", ["run", "copy_run", "text_run", "gpt2_folder"])
def test_every_view_shows_every_kind_of_models_numbers_at_every_size(request, model):
    checkpoint = request.getfixturevalue(model)
    controller = controller_on(checkpoint, HOSTILE if model == "text_run" else None)
    controller.act(lambda state: actions.move_head(state, layers=-1))
    subject = controller.update().subject
    check(controller, Expected(checkpoint, subject.tokens, subject.cursor, subject.layer), SIZES)


@pytest.mark.parametrize("model", ["copy_run", "text_run"])
@pytest.mark.parametrize("cursor", [0, 3])
def test_every_view_follows_a_cursor_short_of_the_end(request, model, cursor):
    checkpoint = request.getfixturevalue(model)
    controller = controller_on(checkpoint, HOSTILE if model == "text_run" else None)
    controller.act(lambda state: state.subject.at(cursor))
    check(controller, Expected(checkpoint, controller.update().subject.tokens, cursor), [(200, 55)])


@pytest.mark.parametrize("view", PLACES)
def test_every_view_exports_its_numbers_without_a_terminal(cli, run, lm, view):
    (_, name), *rest = PLACES[view].items()
    sets = [f"--set={key}={json.dumps(value)}" for key, value in rest]
    cli("export", "--checkpoint", run, "--view", name, *sets, "--out", "a.b/picture.svg")
    pieces = ElementTree.parse("a.b/picture.svg").getroot().itertext()
    picture = "".join("".join(pieces).replace("┃", "").split())
    for text in Expected(run, lm.encode(PROMPT), 11).of(view):
        assert "".join(text.split()) in picture
    exported = json.loads(Path("a.b/picture.json").read_text())
    assert exported["view"] == name and exported["numbers"] and exported["token"] == "region"
