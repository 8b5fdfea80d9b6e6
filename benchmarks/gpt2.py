"""The real distilgpt2, against `transformers`. It is downloaded the first time."""

import time
from functools import partial

from benchmarks.app import LARGE, key_time, pause, until
from benchmarks.measure import COMMAND, p95, seconds, show
from tests.terminal import Terminal

NAME = "distilbert/distilgpt2"
SENTENCE = "When Mary and John went to the store, John gave a drink to"
DOWN = "\x1b[B"


def distilgpt2() -> None:
    import torch
    import transformers

    import core
    from tinysql_tui.inference.prediction import predict
    from tinysql_tui.inference.request import ModelRef
    from tinysql_tui.state.subject import Subject

    lm = core.load(f"hf:{NAME}")
    trace = lm.trace(SENTENCE)
    torch.set_grad_enabled(False)
    eager = transformers.GPT2LMHeadModel.from_pretrained(NAME, attn_implementation="eager")
    output = eager(torch.tensor([trace.ids]), output_attentions=True)
    probs = (trace.probs - output.logits[0].softmax(-1)).abs().max()
    attention = (trace.attention - torch.cat(output.attentions)).abs().max()
    print(f"  largest difference: {probs:.1e} in a probability, {attention:.1e} in attention")

    theirs, subject = (
        transformers.GPT2LMHeadModel.from_pretrained(NAME),
        Subject(ModelRef(f"hf:{NAME}")),
    )
    fresh = iter(range(1000))  # a new last token each time, so that no trace is remembered

    def step(ids: list[int]) -> None:
        predict(subject.with_tokens([*ids[:-1], next(fresh)]).request, lm)

    step(trace.ids)
    for length in (14, 140, 980):
        ids = trace.ids * (length // 14)
        forward = seconds(partial(theirs, torch.tensor([ids])), 7)
        show(
            f"a step at {length} tokens",
            1000 * seconds(partial(step, ids), 7),
            "transformers",
            1000 * forward,
            "ms",
        )

    with Terminal([COMMAND, "--checkpoint", f"hf:{NAME}"], LARGE) as terminal:
        until(terminal, "of 50,257", time.perf_counter())
        heads = [key_time(terminal, "h", f"L0 H{head % 12} ") for head in range(1, 49)]
        bars = [key_time(terminal, DOWN, "▸") for _ in range(48)]
        terminal.send("/")
        pause(terminal, 1)
        search = [key_time(terminal, key, "▸") for key in "e\x7fa\x7fthe\x7f\x7f\x7f" * 2]
        for what, times in (
            ("next head", heads),
            ("next bar", bars),
            ("a letter of a search", search),
        ):
            print(f"  {what}, 95th percentile: {1000 * p95(times):.0f} ms")
