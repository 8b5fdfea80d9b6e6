"""One prompt, explained for reading."""

import heapq
from collections.abc import Iterator

from torch import Tensor

from core.analysis.choices import choices
from core.analysis.walk.lens import guesses_from
from core.analysis.walk.stages import stages_of, stream_after
from core.analysis.walk.working import Walk
from core.language_model import LanguageModel
from core.model.sampling_options import Sampling
from core.tasks.grammar import Standing
from tinysql_tui.drawing.bars import bar
from tinysql_tui.drawing.canvas import flow
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import aligned, fit, head_name, probability, shapes

TEMPERATURES = (0.2, 1.0, 2.0)
IN_FULL = 10  # tokens with a row of their own; the others follow, several to a line
MASK_SIZE = 32


def explain(lm: LanguageModel, ids: list[int], token: int | None) -> Iterator[str]:
    trace = lm.trace(ids)
    labels = [token_label(token) for token in trace.tokens]
    yield f"\n== {' '.join(labels)}\n\nTokens, and their ids"
    yield from _filled([f"{label}={index}" for label, index in zip(labels, ids, strict=True)])

    shown = labels[:MASK_SIZE]
    part = f" (the first {MASK_SIZE} of {len(labels)} tokens)" if len(labels) > MASK_SIZE else ""
    yield f"\nThe causal mask: each token sees (#) itself and those before it{part}"
    for at, label in enumerate(shown):
        yield f"  {fit(label, 12)} {'# ' * (at + 1)}{'. ' * (len(shown) - at - 1)}".rstrip()

    yield from _walk(lm, ids, labels[-1])
    yield from _distribution(lm, ids, labels[-1], trace.logits[-1])
    if token is not None:
        probs = trace.logits[-1].softmax(-1)
        p, rank = probability(probs[token].item()).strip(), int((probs > probs[token]).sum()) + 1
        yield f"  {token_label(lm.vocabulary[token])} has {p}, at rank {rank:,}."

    yield f"\nAttention at {labels[-1]}. Plain averaging would give each token {1 / len(ids):.3f}"
    rows = []
    for layer, head in lm.heads:
        weights = trace.head(layer, head)[-1].tolist()
        top = heapq.nlargest(3, range(len(ids)), key=weights.__getitem__)
        looks = [f"{weights[at]:.3f} {labels[at]} @{at}" for at in top]
        rows.append([head_name(lm.config, layer, head), *looks])
    yield from (f"  {line}" for line in aligned(rows))


def _walk(lm: LanguageModel, ids: list[int], last: str) -> Iterator[str]:
    walk, stages = Walk(lm, ids, len(ids) - 1, layer=0), stages_of(lm.config)
    yield f"\nThe forward pass of {last}. Layer 0 is in full, and the others work alike"
    yield f"  A shape of {len(ids)}×{lm.config.width} is that many tokens × numbers for each."
    guesses = guesses_from(lm, ids, tuple({stream_after(stage, lm.config) for stage in stages}))
    rows = [["stage", "shapes", "parameters", "if it stopped here"]]
    for stage in stages:
        name, sizes, count = f"L{stage.layer}", "", ""
        if stage.layer and stage.site not in lm.stream_sites:
            continue
        if not stage.layer:
            working = walk.working(stage, head=0)
            name = stage.kind if stage.layer is None else f"L0 {stage.kind}"
            sizes = shapes([vector.shape for vector in working.inputs], working.output.shape)
            if stage.kind == "id":
                sizes = f"text → {len(ids)} ids"
            count = f"{working.parameters:,}" if working.parameters else ""
        p, token = guesses[after := stream_after(stage, lm.config)].max(-1)
        guess = f"{token_label(lm.vocabulary[int(token)])} {probability(p.item()).strip()}"
        rows.append([name, sizes, count, guess if stage.site == after else ""])
    yield from (f"  {line}" for line in aligned(rows))


def _distribution(lm: LanguageModel, ids: list[int], last: str, logits: Tensor) -> Iterator[str]:
    heated = [choices(lm.task, ids, logits, Sampling(t)) for t in TEMPERATURES]
    plain = heated[0]
    yield f"\nThe token after {last}: {plain.nats:.2f} nats of doubt"
    if plain.standing not in (None, Standing.IN_GRAMMAR):
        yield f"  This prefix is {plain.standing}, so it has no truth."
    rows = [["token", *(f"T={t:g}" for t in TEMPERATURES), "truth" if plain.truth else "", ""]]
    order = plain.order.tolist()
    count = max(IN_FULL, len(plain.truth or ()))
    for token in order[:count]:
        true_p = (plain.truth or {}).get(token)
        truth = probability(true_p) if true_p else plain.standing_of(token) or ""
        figures = (probability(hot.sampled[token]) for hot in heated)
        rows.append(
            [token_label(lm.vocabulary[token]), *figures, truth, bar(plain.probs[token], 20)]
        )
    yield from (f"  {line}" for line in aligned(rows))
    if rest := order[count:]:
        yield f"  The other {len(rest):,}, at T=1, add up to {plain.probs[rest].sum():.2g}:"
        yield from _filled(
            [f"{token_label(lm.vocabulary[t])} {probability(plain.probs[t]).strip()}" for t in rest]
        )


def _filled(items: list[str]) -> Iterator[str]:
    for line in flow([len(item) + 2 for item in items], 79):
        yield "".join(f"  {items[at]}" for at in line)
