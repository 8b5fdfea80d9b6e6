"""Small models with random or hand-set weights, and a second forward pass to check analyses by."""

import math
from types import SimpleNamespace

import torch
from torch.nn import functional as F

import core
from core.model.config import ModelConfig
from core.model.transformer import Transformer
from core.tasks.sql.tokenizer import SQLTokenizer
from core.tasks.task import Task, builtin_task


def random_model(task=None, seed=0, **shape):
    task = task or builtin_task()
    usual = {"context": 64, "layers": 2, "heads": 2, "width": 12, "hidden": 10}
    model = Transformer(ModelConfig(len(task.tokenizer.vocabulary), **usual | shape))
    generator = torch.Generator().manual_seed(seed)
    for name, weights in model.requires_grad_(False).named_parameters():
        weights.normal_(1 if name.endswith("norm.weight") else 0, 0.4, generator=generator)
    return core.LanguageModel(model.eval(), task)


def one_hot_model(task, **shape):
    """The stream is the last token's one-hot vector, and every other weight is zero."""
    size = len(task.tokenizer.vocabulary)
    lm = random_model(task, layers=1, heads=1, width=size, norm="none", positions="none", **shape)
    for weights in lm.model.parameters():
        weights.zero_()
    lm.model.token_embedding.copy_(torch.eye(size))
    return lm


def task_of(sentences):
    """These are its ordinary inputs."""
    records = [(*sentence.split(), ";") for sentence in sentences]
    return Task(SQLTokenizer(sorted({"<s>"}.union(*records))), [], specimens=records)


def plain_pass(lm, ids, outputs=None, nudges=None, streams=None, silenced=None):
    """One part at a time, from the weights alone.

    `outputs` replaces what a part writes, and `nudges` adds to what one part alone reads.
    `streams` maps (layer, position) to a vector. `silenced` is a (layer, neuron).
    """
    config, weights, count = lm.config, dict(lm.model.named_parameters()), len(ids)
    outputs, nudges = outputs or {}, nudges or {}
    seen = SimpleNamespace(written={}, attention={}, streams=[], neurons=[])

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def read(part, norm, x):
        x = x + nudges.get(part, 0)
        standard = (x - x.mean(-1, keepdim=True)) / (x.var(-1, False, True) + 1e-5).sqrt()
        return standard * weights[f"{norm}.weight"] + weights[f"{norm}.bias"]

    def attend(part, q, k):
        later = torch.full((count, count), -math.inf).triu(1)
        seen.attention[part] = (q @ k.T / math.sqrt(q.shape[1]) + later).softmax(-1)
        return seen.attention[part]

    def write(part, value):
        seen.written[part] = outputs.get(part, value)
        return seen.written[part]

    def note_stream(x):
        rows = [(streams or {}).get((len(seen.streams), at), x[at]) for at in range(count)]
        seen.streams.append(torch.stack(rows))
        return seen.streams[-1]

    def heads(layer, x):
        block, size = f"blocks.{layer}", config.width // config.heads
        total = weights[f"{block}.attention.out.bias"]
        for head in range(config.heads):
            part, own = f"L{layer} H{head}", slice(head * size, (head + 1) * size)
            qkv = linear(f"{block}.attention.qkv", read(part, f"{block}.attention_norm", x))
            q, k, v = (third[:, own] for third in qkv.chunk(3, -1))
            projection = weights[f"{block}.attention.out.weight"][:, own]
            total = total + write(part, attend(part, q, k) @ v @ projection.T)
        return total

    def mlp(layer, x):
        block, part = f"blocks.{layer}", f"L{layer} MLP"
        neurons = F.gelu(linear(f"{block}.mlp_up", read(part, f"{block}.mlp_norm", x)))
        if silenced and silenced[0] == layer:
            neurons[:, silenced[1]] = 0
        seen.neurons.append(neurons)
        return write(part, linear(f"{block}.mlp_down", neurons))

    def joined(x, change):
        return x + change if config.residual else change

    embedded = weights["token_embedding"][list(ids)] + weights["position_embedding"][:count]
    x = note_stream(write("tokens", embedded))
    for layer in range(config.layers):
        if config.mlp == "none":
            x = joined(x, heads(layer, x))
        elif config.parallel:
            x = joined(x, heads(layer, x) + mlp(layer, x))
        else:
            x = joined(x, heads(layer, x))
            x = joined(x, mlp(layer, x))
        x = note_stream(x)
    logits = read("logit", "final_norm", x) @ weights["output_weight"].T
    logits = logits + weights.get("output_bias", 0)
    if config.copy_head:
        final = read("copy head", "final_norm", x)
        q, k = linear("copy_head.query", final), linear("copy_head.key", final)
        copied = attend("copy head", q, k) @ torch.eye(config.vocab_size)[list(ids)]
        gate, copied = write("copy head", (linear("copy_head.gate", final).sigmoid(), copied))
        logits = (gate * copied + (1 - gate) * logits.softmax(-1) + 1e-12).log()
    seen.logits = logits
    return seen


def lead(logits, lm, token, rival):
    return (logits[-1, lm.token_id(token)] - logits[-1, lm.token_id(rival)]).item()
