"""One prompt, and every analysis of it, as JSON."""

from dataclasses import asdict
from typing import Any

import core
from core.analysis.choices import choices
from core.analysis.circuits.contrast import other_prompt
from core.language_model import LanguageModel
from core.model.sampling_options import Sampling
from core.progress import Progress, part
from core.runs.folder import RunFolder
from tinysql_tui.cli.explanation_text import TEMPERATURES

LENS_POSITIONS = 64


def explain(
    lm: LanguageModel,
    checkpoint: str | None,
    ids: list[int],
    token: str | None,
    other: str | None,
    rival: int | None,
    progress: Progress | None,
) -> dict[str, Any]:
    trace, vocabulary = lm.trace(ids), lm.vocabulary
    heated = {t: choices(lm.task, ids, trace.logits[-1], Sampling(t)) for t in TEMPERATURES}
    plain = heated[1.0]
    chosen = int(plain.order[0]) if token is None else lm.token_id(token)
    patching = core.patch(
        lm,
        ids,
        other_prompt(lm, ids, chosen, rival, insist=True) or ids if other is None else other,
        chosen,
        against=rival,
        progress=part(progress, 0, 0.3),
    )
    sweep = core.sweep_heads(lm, ids, chosen, against=rival, progress=part(progress, 0.3, 0.6))
    layer, head = sweep[0].layer, int(sweep[0].head)  # the head that the token needs most
    key = int(trace.head(layer, head)[-1].argmax())
    lens = core.logit_lens(lm, ids, LENS_POSITIONS)
    top_p, top = lens.probs.max(-1)
    found: dict[str, Any] = {
        "trained": checkpoint is not None,
        "step": lm.step,
        "config": {**asdict(lm.config), "parameters": lm.config.parameters},
        "tokens": trace.tokens,
        "ids": ids,
        "next": dict(zip(vocabulary, plain.probs.tolist(), strict=True)),
        "temperatures": {
            f"{t:g}": dict(zip(vocabulary, hot.sampled.tolist(), strict=True))
            for t, hot in heated.items()
        },
        "attention": trace.attention.tolist(),
        "copy_attention": None if trace.copy_attention is None else trace.copy_attention.tolist(),
        "copy_gate": None if trace.copy_gate is None else trace.copy_gate.tolist(),
        "token": vocabulary[chosen],
        "lens": {
            "tokens": lens.tokens,
            "top": [[vocabulary[index] for index in row] for row in top.tolist()],
            "top_p": top_p.tolist(),
            "p": lens.probs[:, -1, chosen].tolist(),
            "note": lens.note,
        },
        "attribution": asdict(core.attribute(lm, ids, chosen, against=rival)),
        "sweep": [asdict(effect) for effect in sweep],
        "query_key": {
            "layer": layer,
            "head": head,
            "position": key,
            **asdict(core.query_key(lm, ids, layer, head, key)),
        },
        "patching": asdict(patching),
        "neighbours": dict(core.neighbours(lm, chosen)),
        "heads": [asdict(role) for role in core.name_heads(lm, progress=part(progress, 0.6, 1))],
        "across_training": None,
        "gradient_norms": None,
    }
    if lm.task.grammar:
        found["standing"] = plain.standing
        found["truth"] = (
            None if plain.truth is None else {vocabulary[i]: p for i, p in plain.truth.items()}
        )
    if checkpoint and (run := RunFolder.named(checkpoint)).exists:
        moments = core.across_training(checkpoint, ids, chosen, layer, head, knockouts=lm.knockouts)
        found["across_training"] = [asdict(moment) for moment in moments]
        found["gradient_norms"] = [asdict(norms) for norms in core.gradient_norms(run.path)]
    return found
