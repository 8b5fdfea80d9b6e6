"""The forward pass as a list of stages, each with what it is for. No tensor is needed for this."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from core.model.config import ModelConfig


class Stage(NamedTuple):
    kind: str
    layer: int | None  # None before the first layer, and after the last
    label: str
    purpose: str
    output: str  # the site it makes, less its layer

    @property
    def site(self) -> str:
        return self.local(self.output)

    def local(self, name: str) -> str:
        """The full name of a site in this stage's layer."""
        return name if self.layer is None else f"L{self.layer}.{name}"

    @property
    def by_head(self) -> bool:
        return self.kind in (
            "q",
            "k",
            "v",
            "turn-q",
            "turn-k",
            "scores",
            "mask",
            "softmax",
            "values",
        )


_SCALE = "Rescales the stream to a standard size"
# kind: (label, the site it makes, what it is for)
_KINDS = {
    "id": ("id", "", "The model reads no text. A token is just its number in the vocabulary."),
    "embed": (
        "embedding",
        "embed.token",
        "The id picks a row of a learned table: all that the model knows of this token alone.",
    ),
    "position": (
        "position",
        "L0.in",
        "Adds a learned row for the token's place, so that order matters. The sum starts the"
        " residual stream.",
    ),
    "attn-norm": ("norm", "attn.norm", f"{_SCALE} before attention reads it."),
    "q": ("q", "attn.q", "The query: what this token is looking for."),
    "k": ("k", "attn.k", "The key: what this token shows to any that is looking."),
    "v": ("v", "attn.v", "The value: what this token hands to any that attends to it."),
    "turn-q": (
        "turn q",
        "attn.q",
        "Turns each pair of the query's channels, the further the later the token stands.",
    ),
    "turn-k": (
        "turn k",
        "attn.k",
        "Turns the key alike, so that a score depends on how far apart two tokens are.",
    ),
    "scores": (
        "scores",
        "attn.scores",
        "This token's query meets each token's key. The better they line up, the higher it scores.",
    ),
    "mask": (
        "mask",
        "attn.scores",
        "Later tokens get minus infinity, since a token must not see what it is to predict.",
    ),
    "softmax": (
        "softmax",
        "attn.weights",
        "Turns the scores into weights that add up to 1. These are the head's attention.",
    ),
    "values": (
        "values",
        "attn.heads",
        "Averages the tokens' values by those weights. This is how one token learns of another.",
    ),
    "attn-out": (
        "project",
        "attn.out",
        "Lays all the heads' results side by side, and turns them into a change to the stream.",
    ),
    "attn-add": ("add", "mid", "Adds attention's change to the stream. What was there is kept."),
    "mlp-norm": ("norm", "mlp.norm", f"{_SCALE} before the MLP reads it."),
    "mlp-up": ("up", "mlp.pre", "Each neuron measures how well the stream matches its pattern."),
    "mlp-linear": (
        "linear",
        "mlp.linear",
        "A second measure for each neuron: what it is to pass on.",
    ),
    "neurons": (
        "neurons",
        "mlp.neurons",
        "A good match gets through and a poor one is shut off, so the MLP can act on conditions.",
    ),
    "mlp-down": (
        "down",
        "mlp.out",
        "Each neuron that fired writes its own pattern. Together they are a change to the stream.",
    ),
    "mlp-add": ("add", "out", "Adds the MLP's change to the stream. What was there is kept."),
    "final-norm": ("norm", "final.norm", f"{_SCALE}, one last time."),
    "logits": (
        "logits",
        "logits",
        "Scores every token of the vocabulary, by how well the stream matches its learned row.",
    ),
    "copy-scores": (
        "scores",
        "copy.scores",
        "The copy head's query meets each token's key, to choose a token to repeat.",
    ),
    "copy-softmax": (
        "softmax",
        "copy.weights",
        "Turns those scores into the chance of copying each token so far.",
    ),
    "copy-gate": ("gate", "copy.gate", "How much to trust copying, from 0 to 1."),
    "probs": (
        "probabilities",
        "logits",
        "Softmax turns the logits into the chance of each token coming next.",
    ),
}
_MIXING = "The gate mixes the copy head's guess with the softmax of the logits."
KINDS = tuple(_KINDS)


@lru_cache(maxsize=8)
def stages_of(config: ModelConfig) -> list[Stage]:
    """Those that this model has."""
    changes = _changes(config)

    def stages(first: str, end: str | None, layer: int | None = None) -> Iterator[Stage]:
        for kind in KINDS[KINDS.index(first) : KINDS.index(end) if end else None]:
            if (change := changes.get(kind, {})) is not None:
                label, output, purpose = _KINDS[kind]
                yield Stage(kind, layer, label, purpose, output)._replace(**change)

    layers = (stage for n in range(config.layers) for stage in stages("attn-norm", "final-norm", n))
    return [*stages("id", "attn-norm"), *layers, *stages("final-norm", None)]


def _changes(config: ModelConfig) -> dict[str, dict[str, Any] | None]:
    """How each stage differs from the table's. None leaves it out."""
    changes: dict[str, dict[str, Any] | None] = {}
    lacking = {
        "position": config.positions != "learned",
        "turn-q turn-k": config.positions != "rotary",
        "attn-norm mlp-norm final-norm": config.norm == "none",
        "mlp-norm mlp-up neurons mlp-down mlp-add": config.mlp == "none",
        "mlp-linear": config.mlp != "gated",
        "attn-add": config.parallel,
        "copy-scores copy-softmax copy-gate": not config.copy_head,
    }
    if config.positions != "learned":
        changes["embed"] = {"output": "L0.in"}
    if config.positions == "rotary":
        changes |= {kind: {"output": f"attn.plain_{kind}"} for kind in "qk"}
    if config.mlp == "gated":
        changes["neurons"] = {
            "purpose": (
                "Each match is a gate: it decides how much of the second measure gets through."
            )
        }
    if config.parallel:
        changes["mlp-add"] = {
            "purpose": "Attention and the MLP read the same stream, and both add to it here."
        }
    if not config.residual:
        replacing = {
            "label": "replace",
            "purpose": "With no residual, the change replaces the stream. What was there is lost.",
        }
        changes |= {"attn-add": replacing, "mlp-add": replacing}
    if not config.neurons:
        changes["attn-add"] = (changes.get("attn-add") or {}) | {"output": "out"}
    if config.copy_head:
        changes |= {"logits": {"output": "copy.logits"}, "probs": {"purpose": _MIXING}}
    return changes | {
        kind: None for kinds, absent in lacking.items() if absent for kind in kinds.split()
    }


def find_stage(stages: list[Stage], kind: str, layer: int) -> Stage:
    """That kind in the nearest layer or, if this model has none, the next kind that it has."""
    layer = min(layer, max(stage.layer or 0 for stage in stages))
    near = [stage for stage in stages if stage.layer in (None, layer)]
    return next(stage for stage in near if KINDS.index(stage.kind) >= KINDS.index(kind))


def stream_after(stage: Stage, config: ModelConfig) -> str:
    """The site of the residual stream as this stage leaves it. The last stage leaves the logits."""
    if stage.kind == "probs" or stage.output in ("embed.token", "L0.in", "mid", "out"):
        return stage.site
    if stage.layer is None:
        return "embed.token" if stage.kind == "id" else f"L{config.layers - 1}.out"
    return stage.local("mid" if stage.output.startswith("mlp") and config.has_mid else "in")
