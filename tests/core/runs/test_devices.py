from contextlib import nullcontext

import pytest
import torch

import core
from core.runs import runner
from core.runs.metrics import MetricsReader
from tests.helpers import resume, train
from tests.stand_in_device import DEVICE, StandIn


@pytest.mark.parametrize("kind", ["queries", "text"])
@pytest.mark.parametrize("device", ["stand-in", "cuda"])
def test_a_run_elsewhere_stops_resumes_and_opens_on_the_cpu(
    device, kind, few_queries, verse, monkeypatch
):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    options = {
        "queries": {"source": few_queries, "copy_head": True, "context": 32},
        "text": {"source": verse, "context": 8, "positions": "rotary"},
    }[kind] | {"steps": 3, "snapshots": 2}
    here = train("here", device="cpu", **options)
    if stand_in := device == "stand-in" and StandIn():
        monkeypatch.setattr(runner, "_device", lambda _: DEVICE)
    with stand_in or nullcontext():
        there = train("there", stop_at=2, device="cuda", **options)
        assert resume(there) == "finished"
    assert not (stand_in and stand_in.products_on_the_cpu)
    ours, theirs = (MetricsReader(run / "metrics.jsonl").read().scores[-1] for run in (here, there))
    assert theirs["val_loss"] == pytest.approx(ours["val_loss"], abs=0.05)
    ours, theirs = (core.load(run).next_probs("") for run in (here, there))
    torch.testing.assert_close(ours, theirs, atol=0.03, rtol=0)  # one may have used bfloat16
