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
        return self.output.startswith("attn.") and self.output not in ("attn.norm", "attn.out")


# kind: (label, the site it makes, what it is for)
_KINDS = {
    "id": ("id", "", "The model reads no text, only these numbers."),
    "embed": ("embedding", "embed.token", "Tokens used alike end up with similar lists."),
    "position": ("position", "L0.in", "Lets the model tell the order of the tokens."),
    "attn-norm": ("norm", "attn.norm", "So attention reads one size, however the stream grows."),
    "q": ("q", "attn.q", "A query is what a token is looking for."),
    "k": ("k", "attn.k", "A key is what a token can be found by."),
    "v": ("v", "attn.v", "A value is what a token has to tell."),
    "norm-q": ("norm q", "attn.q", "Keeps a query's size from swamping the scores."),
    "norm-k": ("norm k", "attn.k", "Keys are rescaled too, with gains of their own."),
    "turn-q": ("turn q", "attn.q", "Lets a score depend on how far apart two tokens are."),
    "turn-k": ("turn k", "attn.k", "Keys are turned just as queries are."),
    "scores": ("scores", "attn.scores", "The higher a token scores, the more it is looked at."),
    "mask": ("mask", "attn.scores", "A token must not see what it is to predict."),
    "softmax": ("softmax", "attn.weights", "Makes the scores positive, and add up to 1."),
    "values": ("values", "attn.heads", "This is how one token learns of another."),
    "attn-out": ("project", "attn.out", "Turns the heads' findings into the stream's terms."),
    "attn-add": ("add", "mid", "The stream is a running sum: what was there is kept."),
    "mlp-norm": ("norm", "mlp.norm", "So the MLP reads one size, however the stream grows."),
    "mlp-up": ("up", "mlp.pre", "The MLP works on what this token has gathered."),
    "mlp-linear": ("linear", "mlp.linear", "Keeps what a neuron says apart from when it fires."),
    "neurons": ("neurons", "mlp.neurons", "Lets the MLP act only if a pattern is there."),
    "mlp-down": ("down", "mlp.out", "Turns the firings into the stream's terms."),
    "mlp-add": ("add", "out", "The stream is a running sum: what was there is kept."),
    "final-norm": ("norm", "final.norm", "Keeps what the guess is made from at a steady size."),
    "logits": ("logits", "logits", "Each token has a learned pattern to match."),
    "copy-scores": ("scores", "copy.scores", "The copy head chooses a token to repeat."),
    "copy-softmax": ("softmax", "copy.weights", "Gives each token its chance of being copied."),
    "copy-gate": ("gate", "copy.gate", "How much to trust copying, from 0 to 1."),
    "probs": ("probabilities", "logits", "Softmax makes the logits positive, and add up to 1."),
}
_MIXING = "The gate mixes copying with the logits' own guess."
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
        "norm-q norm-k": not config.qk_norm,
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
        changes |= {f"norm-{kind}": changes[kind] for kind in "qk"}
    if config.qk_norm:
        changes |= {kind: {"output": f"attn.raw_{kind}"} for kind in "qk"}
    if config.mlp == "gated":
        changes["neurons"] = {"purpose": "Each match is a gate on the neuron's second measure."}
    if config.parallel:
        changes["mlp-add"] = {"purpose": "Attention and the MLP both add to the stream here."}
    if not config.residual:
        replacing = {"label": "replace", "purpose": "With no residual, what was there is lost."}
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
