"""Real models, against `transformers` and TransformerLens. They are downloaded the first time."""

import json
import statistics
import sys
import time
from pathlib import Path

from benchmarks.app import LARGE, key_time, pause, until
from benchmarks.measure import COMMAND, p95, run, seconds, show
from tests.terminal import Terminal

GPT2, SMOLLM2 = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"
SENTENCE = "When Mary and John went to the store, John gave a drink to"
OTHER = SENTENCE.replace("John gave", "Mary gave")
LENS_PYTHON = Path(sys.prefix, "lens", "bin", "python")
LONG, ROUNDS, STEPS = 500, 3, 5
WHY_TOKENS = 200
UP, DOWN = "\x1b[A", "\x1b[B"


def sweeps() -> None:
    if not LENS_PYTHON.exists():
        print("  skipped: run `make lens` to install TransformerLens")
        return
    import core
    from core.analysis.circuits.contrast import Contrast, with_defaults

    lm, script = core.load(f"hf:{GPT2}"), Path(__file__).with_name("lens_patching.py")
    scores: list[float] = []

    def effects() -> None:
        contrast = Contrast(lm, *with_defaults(lm, SENTENCE, " Mary", " John", OTHER))
        found = contrast.score(contrast.replaced([[part] for part in contrast.parts])).tolist()
        scores[:] = [s for s, part in zip(found, contrast.parts, strict=True) if part.head != "mlp"]

    def a_round() -> tuple[float, ...]:
        arguments = GPT2, SENTENCE, OTHER, " Mary", " John"
        theirs = json.loads(run(script, *arguments, program=str(LENS_PYTHON)).splitlines()[-1])
        return (
            theirs["seconds"],
            seconds(lambda: core.sweep_heads(lm, SENTENCE, " Mary")),
            seconds(effects),
            seconds(lambda: core.circuit(lm, SENTENCE, " Mary", against=" John", other=OTHER)),
            max(abs(a - b) for a, b in zip(scores, theirs["scores"], strict=True)),
        )

    rounds = [a_round() for _ in range(ROUNDS)]
    lens, *ours, difference = map(statistics.median, zip(*rounds, strict=True))
    for what, took in zip(
        ("144 heads swept", "156 effects", "the whole of why"), ours, strict=True
    ):
        show(what, took, "TransformerLens", lens)
    print(f"  largest difference from its 144 patched scores: {difference:.1e}")


def why() -> None:
    """From the `y` key, with a prompt of 200 tokens. Keys are pressed while it refines."""
    import core

    lm = core.load(f"hf:{GPT2}")
    ending, filler = len(lm.encode(SENTENCE)), "It had rained all week, and the roads were wet. "
    opening = lm.task.tokenizer.decode(lm.encode(filler * 20)[: WHY_TOKENS - ending + 1])
    prompt, other = f"{opening} {SENTENCE}", f"{opening} {OTHER}"
    both = seconds(lambda: (lm.next_probs(prompt), lm.next_probs(other)), 5)
    with Terminal([COMMAND, "--checkpoint", f"hf:{GPT2}", "--prompt", prompt], LARGE) as terminal:
        until(terminal, "of 50,257", time.perf_counter())
        pause(terminal, 2)
        started = time.perf_counter()
        terminal.send("y")
        first, keys = until(terminal, "A first estimate", started), []
        while "esc stops" in terminal.text:
            keys += [key_time(terminal, key, "▸ L") for key in (DOWN, UP)]
            pause(terminal, 1)
        whole = time.perf_counter() - started
        assert "keep" in terminal.text, terminal.text
    baseline = f"a pass of both prompts, of {len(lm.encode(prompt))} tokens"
    show("first finding", first, baseline, both)
    show("the whole, to a second or two", whole, baseline, both)
    print(f"  a key while it refines, 95th percentile of {len(keys)}: {1000 * p95(keys):.0f} ms")


def next_token() -> None:
    """From the space bar to the last byte drawn, with each view in the lower pane."""
    for name in (GPT2, SMOLLM2):
        _next_token(name)


def _next_token(name: str) -> None:
    import torch
    import transformers

    torch.set_grad_enabled(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    ids = tokenizer(f"{SENTENCE} Mary. " * 40, return_tensors="pt").input_ids[:, :LONG]
    cache = model(ids).cache

    def cached_step() -> float:
        took = seconds(lambda: model(ids[:, :1], cache=cache))
        cache.crop(-1)
        return took

    prompt = tokenizer.decode(ids[0])
    for view in ("tokens", "matrix", "forward", "lens", "attribution"):
        command = [COMMAND, "--checkpoint", f"hf:{name}", "--prompt", prompt, "--view", view]
        with Terminal(command, LARGE) as terminal:
            until(terminal, "surprise at", time.perf_counter())
            _until_still(terminal, "2", 2)
            ours, theirs = [], []
            for _ in range(ROUNDS):
                ours += [_until_still(terminal, " ", 0.3) for _ in range(STEPS)]
                theirs += [cached_step() for _ in range(STEPS)]
        ms = [1000 * statistics.median(times) for times in (ours, theirs)]
        show(f"{name}, {view}", ms[0], "a cached step", ms[1], "ms")


def _until_still(terminal: Terminal, key: str, silence: float) -> float:
    started = time.perf_counter()
    terminal.send(key)
    terminal.read(60)
    ended = time.perf_counter()
    while terminal.read(silence):
        ended = time.perf_counter()
    return ended - started


def gpt2() -> None:
    import torch
    import transformers

    import core

    trace = core.load(f"hf:{GPT2}").trace(SENTENCE)
    torch.set_grad_enabled(False)
    eager = transformers.GPT2LMHeadModel.from_pretrained(GPT2, attn_implementation="eager")
    output = eager(torch.tensor([trace.ids]), output_attentions=True)
    probs = (trace.probs - output.logits[0].softmax(-1)).abs().max()
    attention = (trace.attention - torch.cat(output.attentions)).abs().max()
    print(f"  largest difference: {probs:.1e} in a probability, {attention:.1e} in attention")

    with Terminal([COMMAND, "--checkpoint", f"hf:{GPT2}"], LARGE) as terminal:
        until(terminal, "of 50,257", time.perf_counter())
        heads = [key_time(terminal, "h", f"L0 H{head % 12} ") for head in range(1, 49)]
        bars = [key_time(terminal, DOWN, "▸") for _ in range(48)]
        terminal.send("/")
        pause(terminal, 1)
        search = [key_time(terminal, key, "␣") for key in "e\x7fa\x7fthe\x7f\x7f\x7f" * 2]
        for what, times in (
            ("next head", heads),
            ("next bar", bars),
            ("a letter of a search", search),
        ):
            print(f"  {what}, 95th percentile: {1000 * p95(times):.0f} ms")
