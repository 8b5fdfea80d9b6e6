"""Many queries at once, against one at a time with no cache."""

from benchmarks.measure import run, seconds, show

COUNT = 500


def queries() -> None:
    import torch

    import core

    run("train", "--checkpoint", "run")
    lm, generator = core.load("run"), torch.Generator().manual_seed(0)

    @torch.no_grad()
    def one_at_a_time() -> None:
        for _ in range(COUNT):
            ids = lm.encode("")
            while ids[-1] != lm.task.tokenizer.stop and len(ids) < lm.config.context:
                probs = (lm.model(torch.tensor([ids]))[0, -1] / 0.8).softmax(-1)
                ids.append(int(torch.multinomial(probs, 1, generator=generator)))

    ours = seconds(lambda: lm.generate(n=COUNT), 5)
    show(f"{COUNT} queries", ours, "one at a time", seconds(one_at_a_time))
