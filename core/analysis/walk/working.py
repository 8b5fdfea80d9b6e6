"""One token's way through the model: each stage's real input and output, and the sum between."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from core.analysis.reading import last_rows
from core.analysis.walk.arithmetic import (
    Arithmetic,
    added,
    linear,
    normed,
    scored,
    softmaxed,
    turned,
)
from core.analysis.walk.stages import Stage
from core.language_model import LanguageModel
from core.model.copy_head import LEAST
from core.model.layers import ACTIVATIONS, Linear, Norm
from core.model.variants import frequencies

Axis = Literal["channel", "neuron", "position", "token"]
BEHIND, AHEAD = 23, 8  # tokens around the cursor's whose rows are kept


@dataclass(frozen=True, eq=False)
class Vector:
    """A tensor as one token meets it."""

    name: str
    shape: tuple[int, ...]  # of the whole tensor
    rows: Tensor  # [tokens, numbers]: up to and including the cursor's token, which is last
    axis: Axis = "channel"

    @property
    def values(self) -> Tensor:
        return self.rows[-1]


@dataclass(frozen=True, eq=False)
class Working:
    inputs: list[Vector]
    output: Vector
    parameters: int
    arithmetic: Callable[[int], Arithmetic]  # of one of the output's numbers


class Walk:
    """One forward pass, in which one layer is kept in full. A few later tokens show the mask."""

    @torch.no_grad()
    def __init__(self, lm: LanguageModel, ids: Sequence[int], at: int, layer: int) -> None:
        self.lm, self.at, self.ids = lm, at, list(ids[: at + 1 + AHEAD])
        self.tokens = [lm.vocabulary[index] for index in self.ids]
        ends = "embed.*", "L0.in", lm.stream_sites[-1], "final.*", "copy.*", "logits"
        kept = len(self.ids) - max(0, at - BEHIND)
        self._seen = last_rows(lm, self.ids, kept, f"L{layer}.*", *ends)
        self._row = at - len(self.ids)  # the cursor's, counted from the end
        self.nbytes = sum(value.nbytes for value in self._seen.values())

    @torch.no_grad()
    def working(self, stage: Stage, head: int, key: int | None = None) -> Working:
        """`key` is the position whose key, or value, is shown beside the cursor's query."""
        head = head if stage.by_head else 0
        if stage.layer is None and not stage.kind.startswith("copy"):
            plain = self._at_either_end(stage)
        elif stage.by_head or stage.kind.startswith("copy"):
            plain = self._in_a_head(stage, head, self.at if key is None else key)
        else:
            plain = self._in_a_layer(stage)
        edits = [*map(self.lm.edit_for, self.lm.knockouts), *self.lm.edits]
        units = {edit.unit for edit in edits if edit.site == stage.site and stage.kind != "scores"}

        def arithmetic(index: int) -> Arithmetic:
            found = plain.arithmetic(index)
            if units & {None, head if len(plain.output.shape) == 3 else index}:
                return found.followed_by("switched off", plain.output.values[index].item())
            return found

        return Working(plain.inputs, plain.output, plain.parameters, arithmetic)

    def _at_either_end(self, stage: Stage) -> Working:
        model, token, vector = self.lm.model, self.ids[self.at], self._vector
        ids = Vector("id", (len(self.ids),), torch.tensor([[float(token)]]))
        match stage.kind:
            case "id":
                terms = {f"the number of {self.tokens[self.at]}": ids.values[0]}
                return Working([], ids, 0, lambda _: added("looked up in the vocabulary", terms))
            case "embed":
                row, table = f"row {token} of the table", model.token_embedding

                def looked_up(i: int) -> Arithmetic:
                    return added("looked up, not worked out", {row: table[token, i]})

                return Working([ids], vector("token", "embed.token"), table.numel(), looked_up)
            case "position":
                assert model.position_embedding is not None
                parts = vector("token", "embed.token"), vector("position", "embed.position")
                return _sum(parts, vector("stream", "L0.in"), model.position_embedding.numel())
            case "final-norm":
                stream = vector("stream", self.lm.stream_sites[-1])
                return _norm(stream, model.final_norm, vector("normed", "final.norm"))
            case "logits":
                x, output = self._read_by("final"), vector("logits", stage.site, "token")
                own = model.output_weight, model.output_bias  # tied ones were counted at the start
                count = sum(weights.numel() for weights in own if weights is not None)
                matched = partial(linear, x.values, model.unembedding, own[1], noun="channel")
                return Working([x], output, count, matched)
        return self._probabilities()

    def _probabilities(self) -> Working:
        logits, names = self._vector("logits", "logits", "token"), self.lm.vocabulary
        output = Vector("chances", logits.shape, logits.rows.softmax(-1), "token")
        if not self.lm.config.copy_head:
            return Working([logits], output, 0, partial(softmaxed, logits.values, "logit", names))
        logits = self._vector("logits", "copy.logits", "token")
        copied = self._vector("copied", "copy.out", "token")
        gate = self._vector("gate", "copy.gate").values

        def mixed(i: int) -> Arithmetic:
            guesses = torch.stack([copied.values[i], logits.values.softmax(-1)[i]])
            labels = ("by copying", "by the logits").__getitem__
            shares = torch.cat([gate, 1 - gate])
            found = Arithmetic("each guess × its share", labels, guesses, shares)
            if found.total > 1000 * LEAST:
                return found
            return found.followed_by(f"+ {LEAST:g}, never zero", found.total + LEAST)

        return Working([logits, copied], output, 0, mixed)

    def _in_a_layer(self, stage: Stage) -> Working:
        block, config = self.lm.model.block(stage.layer or 0), self.lm.config
        mlp, before_mlp = stage.local("mlp"), "mid" if config.has_mid else "in"

        def vector(name: str, site: str = stage.output) -> Vector:
            axis: Axis = "neuron" if site in ("mlp.pre", "mlp.linear", "mlp.neurons") else "channel"
            return self._vector(name, stage.local(site), axis)

        match stage.kind:
            case "attn-norm":
                return _norm(vector("stream", "in"), block.attention_norm, vector("normed"))
            case "attn-out":
                heads = self._seen[stage.local("attn.heads")]
                shape = len(heads), len(self.ids), config.head_size
                joined = Vector("heads", shape, heads[:, self._row].flatten()[None])
                return _linear(joined, block.attention.out, vector("change"))
            case "attn-add":
                kept = [vector("stream", "in")] if config.residual else []
                return _sum([*kept, vector("change", "attn.out")], vector("stream"))
            case "mlp-norm":
                return _norm(vector("stream", before_mlp), block.mlp_norm, vector("normed"))
            case "mlp-up":
                return _linear(self._read_by(mlp), block.mlp_up, vector("matches"))
            case "mlp-linear":
                return _linear(self._read_by(mlp), block.mlp_linear, vector("measures"))
            case "neurons":
                measures = [vector("measures", "mlp.linear")] if config.mlp == "gated" else []
                return _activated(
                    [vector("matches", "mlp.pre"), *measures], config.activation, vector("neurons")
                )
            case "mlp-down":
                return _linear(vector("neurons", "mlp.neurons"), block.mlp_down, vector("change"))
        kept = [vector("stream", before_mlp)] if config.residual else []
        if config.parallel:
            kept.append(vector("attended", "attn.out"))
        return _sum([*kept, vector("change", "mlp.out")], vector("stream"))

    def _read_by(self, reader: str) -> Vector:
        """Its norm's output or, in a model without norms, the stream itself."""
        if f"{reader}.norm" in self._seen:
            return self._vector("normed", f"{reader}.norm")
        layer, _, part = reader.partition(".")
        place = "mid" if part == "mlp" and self.lm.config.has_mid else "in"
        return self._vector("stream", f"{layer}.{place}" if part else self.lm.stream_sites[-1])

    def _in_a_head(self, stage: Stage, head: int, key: int) -> Working:
        prefix, model = stage.site.rpartition(".")[0], self.lm.model

        def vector(name: str, site: str, axis: Axis = "channel", at: int | None = None) -> Vector:
            return self._vector(name, f"{prefix}.{site}", axis, head, at)

        config, names = self.lm.config, {"q": "query", "k": "key", "v": "value"}
        if stage.kind in names:
            x, attention = self._read_by(prefix), model.block(stage.layer or 0).attention
            which, qkv = "qkv".index(stage.kind), attention.qkv
            own = sum(attention.counts[:which]) + head // (config.shared_heads if which else 1)
            return Working(
                [x],
                vector(names[stage.kind], stage.output.removeprefix("attn.")),
                _count(qkv) * attention.counts[which] // sum(attention.counts),
                lambda i: linear(
                    x.values, qkv.matrix, qkv.bias, own * config.head_size + i, "channel"
                ),
            )
        if stage.kind in ("norm-q", "norm-k"):
            attention, letter = model.block(stage.layer or 0).attention, stage.kind[-1]
            norm = attention.q_norm if letter == "q" else attention.k_norm
            output = vector("normed", stage.output.removeprefix("attn."))
            return _norm(vector(names[letter], f"raw_{letter}"), norm, output)
        if stage.kind.startswith("turn"):
            x = vector(names[stage.kind[-1]], f"plain_{stage.kind[-1]}")
            angles = self.at * frequencies(config)
            output = vector("turned", stage.kind[-1])
            return Working([x], output, 0, partial(turned, x.values, angles))
        if stage.kind == "copy-gate":
            assert model.copy_head
            x, gate = self._read_by("final"), model.copy_head.gate
            summed = linear(x.values, gate.weight, gate.bias, 0, "channel")
            squashed = summed.followed_by("sigmoid", torch.tensor(summed.total).sigmoid().item())
            return Working([x], self._vector("gate", stage.site), _count(gate), lambda _: squashed)

        query, keys = vector("query", "q"), self._seen[f"{prefix}.k"][head]
        masked = vector("masked", "scores", "position")
        weights = vector("weights", "weights", "position")
        raw = Vector(
            "scores", masked.shape, query.rows @ keys.T / math.sqrt(keys.shape[-1]), "position"
        )
        match stage.kind:
            case "scores" | "copy-scores":
                copier = model.copy_head if stage.layer is None else None
                count = _count(copier.query) + _count(copier.key) if copier else 0
                inputs = [query, vector("key", "k", at=key)]
                return Working(inputs, raw, count, lambda i: scored(query.values, keys[i]))
            case "mask":

                def hidden(i: int) -> Arithmetic:
                    mask = torch.tensor(-math.inf if i > self.at else 0.0)
                    return added("score + mask", {"score": raw.values[i], "mask": mask})

                return Working([raw], masked, 0, hidden)
            case "softmax" | "copy-softmax":
                shared_out = partial(softmaxed, masked.values, "score", self.tokens)
                return Working([masked], weights, 0, shared_out)
        values, seen = self._seen[f"{prefix}.v"][head], slice(self.at + 1)

        def averaged(i: int) -> Arithmetic:
            formula = "each token's share × its value"
            return Arithmetic(
                formula, self.tokens.__getitem__, weights.values[seen], values[seen, i]
            )

        inputs = [weights, vector("value", "v", at=key)]
        return Working(inputs, vector("average", "heads"), 0, averaged)

    def _vector(
        self, name: str, site: str, axis: Axis = "channel", head: int = 0, at: int | None = None
    ) -> Vector:
        whole, at = self._seen[site], self.at if at is None else at
        rows = whole[head] if whole.ndim == 3 else whole
        end = at + 1 - (len(self.ids) - len(rows))  # most are kept only for the last tokens
        shape = (*whole.shape[:-2], len(self.ids), whole.shape[-1])
        return Vector(name, shape, rows[max(0, end - 1 - BEHIND) : end], axis)


def _count(module: nn.Module) -> int:
    """An adapter's are not the model's own."""
    return sum(w.numel() for name, w in module.named_parameters() if "lora" not in name)


def _sum(parts: Sequence[Vector], output: Vector, parameters: int = 0) -> Working:
    def arithmetic(i: int) -> Arithmetic:
        terms = {part.name: part.values[i] for part in parts}
        return added(" + ".join(terms), terms)

    return Working(list(parts), output, parameters, arithmetic)


def _norm(x: Vector, norm: Norm, output: Vector) -> Working:
    return Working([x], output, _count(norm), lambda i: normed(x.values, norm, i))


def _linear(x: Vector, layer: Linear, output: Vector) -> Working:
    arithmetic = partial(linear, x.values, layer.matrix, layer.bias, noun=x.axis)
    return Working([x], output, _count(layer), arithmetic)


def _activated(inputs: list[Vector], activation: str, output: Vector) -> Working:
    def arithmetic(i: int) -> Arithmetic:
        match = inputs[0].values[i, None]
        share = (ACTIVATIONS[activation](match) / match).nan_to_num().abs()
        name = {"relu": "ReLU", "silu": "SiLU"}.get(activation, "GELU")
        gate = Arithmetic(
            f"match × the share that {name} lets through", lambda _: "match", match, share
        )
        for measure in (gated.values[i].item() for gated in inputs[1:]):
            return gate.followed_by(f"× its measure, {measure:.3g}", gate.total * measure)
        return gate

    return Working(inputs, output, 0, arithmetic)
