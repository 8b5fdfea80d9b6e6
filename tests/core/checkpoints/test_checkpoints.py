import json
import os
import shutil
import struct
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import core
from core.checkpoints import header
from core.checkpoints.snapshot import write_snapshot
from core.errors import TinySQLError
from core.tasks.task import builtin_task
from tests.helpers import FIXTURES, PROMPT, controller_on, screen_of

FORMAT_1 = FIXTURES / "format-1"


def tater_tot(sizes=(3, 4, 2, 5, 1, 1)):
    """A whole V2 file, of the smallest shape."""

    def string(text):
        return struct.pack("<Q", len(text)) + text

    shapes = {
        "token_embedding": (3, 2),
        "positional_embedding": (4, 2),
        "lm_head_w": (2, 3),
        "lm_head_b": (3,),
    }
    shapes |= {
        f"{norm}_{part}": (2,)
        for norm in ("ln_f", "blocks.0.ln1", "blocks.0.ln2")
        for part in ("gamma", "beta")
    }
    for name, shape in (
        dict.fromkeys(("q", "k", "v", "out"), (2, 2)) | {"ff1": (2, 5), "ff2": (5, 2)}
    ).items():
        shapes |= {f"blocks.0.{name}_w": shape, f"blocks.0.{name}_b": shape[1:]}
    content = string(b"TATER_TOT_CHECKPOINT_V2_TRANSFORMER") + struct.pack("<6Q", *sizes)
    content += string(b"a\xa9\xc3") + struct.pack("<Q", len(shapes))
    for name, shape in shapes.items():
        values = torch.ones(shape).double().numpy()
        content += (
            string(name.encode())
            + struct.pack(f"<{len(shape) + 2}Q", len(shape), *shape, values.size)
            + values.tobytes()
        )
    return content


def tiny_sql_gpt(path, **changes):
    shapes = {"tok_emb.weight": (155, 2), "pos_emb.weight": (64, 2), "lm_head.weight": (155, 2)}
    parts = {
        "ln1": (2,),
        "attn.qkv": (6, 2),
        "attn.proj": (2, 2),
        "ln2": (2,),
        "mlp.0": (8, 2),
        "mlp.2": (2, 8),
    }
    for name, shape in (
        {f"blocks.0.{name}": shape for name, shape in parts.items()} | {"ln_f": (2,)}
    ).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    stored = {
        "cfg": {"vocab_size": 155, "block_size": 64, "n_layer": 1, "n_head": 1, "n_embd": 2}
        | changes,
        "itos": list(builtin_task().tokenizer.vocabulary),
        "state_dict": {name: torch.ones(shape) for name, shape in shapes.items()},
        "history": [
            {"step": 0, "train": 5.0, "val": 5.1},
            {"step": 100, "train": 0.7, "val": 0.712},
        ],
    }
    torch.save(stored, path)
    return Path(path).read_bytes()


def test_a_snapshot_is_self_contained(lm):
    write_snapshot(Path("alone"), lm)
    again = core.load("alone")
    assert torch.equal(again.trace(PROMPT).logits, lm.trace(PROMPT).logits)
    assert again.task.truth.next(("SELECT",)) == lm.task.truth.next(("SELECT",))


def test_a_format_from_the_future_asks_for_an_upgrade(run, lm, monkeypatch):
    shutil.copytree(run, "run")
    record = Path("run/run.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 3, "more": 1}))
    with monkeypatch.context() as future:
        future.setattr(header, "FORMAT", 3)
        write_snapshot(Path("snapshot"), lm)
    for name in ("run", "snapshot"):
        with pytest.raises(TinySQLError, match=r"format version 3.*Upgrade"):
            core.load(name)


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_snapshot_is_refused_or_is_unharmed(data):
    original = FORMAT_1 / "run" / "live.safetensors"
    Path("damaged").write_bytes(damage(original.read_bytes(), data))
    try:
        lm = core.load("damaged")
    except TinySQLError as error:
        assert "damaged" in str(error)  # the file's name
    else:  # only the header's padding carries no meaning
        assert torch.equal(lm.next_probs(PROMPT), core.load(original).next_probs(PROMPT))


@pytest.mark.parametrize("kind", ["tater", "pt"])
@settings(max_examples=150)
@given(st.data())
def test_a_damaged_foreign_file_is_refused_by_name_or_still_a_model(kind, data):
    Path("file.x").write_bytes(
        damage(tater_tot() if kind == "tater" else tiny_sql_gpt("a.pt"), data)
    )
    try:
        lm = core.load("file.x")
    except TinySQLError as error:
        assert "file.x" in str(error)
    else:
        assert len(lm.vocabulary) == lm.config.vocab_size


def damage(content, data):
    at = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        return content[:at]
    return (
        content[:at] + bytes([content[at] ^ 1 << data.draw(st.integers(0, 7))]) + content[at + 1 :]
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"SELECT 1;", "not a model file"),
        (struct.pack("<Q", 23) + b"TATER_TOT_CHECKPOINT_V1" + bytes(99), "V1"),
        (tater_tot()[:-9], "truncated"),
        (tater_tot((3, 4, 2**40, 5, 1, 1)), "width must be"),
        (tater_tot((3, 4, 4096, 5, 9, 1)), "wrongly claims"),
    ],
    ids=range(6),
)
def test_a_wrong_file_gets_a_specific_refusal(content, cause):
    Path("model.bin").write_bytes(content)
    with pytest.raises(TinySQLError, match=cause):
        core.load("model.bin")


def test_a_pt_file_never_runs_its_code():
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"cfg": Payload()}, "code.pt")
    torch.save({"weight": torch.ones(2)}, "other.pt")
    tiny_sql_gpt("absurd.pt", n_embd=4096)
    for name, cause in {
        "code": "could run its code",
        "other": "not Tiny SQL GPT's",
        "absurd": "wrongly claims",
    }.items():
        with pytest.raises(TinySQLError, match=cause):
            core.load(f"{name}.pt")
    assert not Path("ran").exists()


def test_a_pt_files_history_is_drawn_with_no_floor():
    tiny_sql_gpt("model.pt")
    screen = screen_of(controller_on("model.pt"), (140, 42))
    assert "Window loss" in screen and "validation 0.712" in screen and "floor 0" not in screen


def test_tater_tots_tokens_are_bytes():
    Path("model.bin").write_bytes(tater_tot())
    lm = core.load("model.bin")
    assert lm.encode("aé") == [0, 2, 1] and lm.generate("aé", tokens=0) == ["aé"]


def test_tater_tot_matches_its_own_program(reference):
    expected = json.loads((reference / "tater-tot/expected.json").read_text())
    probs = core.load(reference / "tater-tot/model.bin").trace(expected["prompt"]).probs[-1]
    assert probs.tolist() == pytest.approx(expected["probs"], abs=1e-4)


@pytest.mark.parametrize(
    ("size", "kl"), {"nano": 0.0484, "micro": 0.0124, "flat": 0.0160, "tiny": 0.0016}.items()
)
def test_tiny_sql_gpt_matches_its_own_program_and_figures(reference, size, kl):
    from core.evaluation.losses import Divergence, model_logits

    lm = core.load(reference / f"tiny-sql-gpt/{size}.pt")
    expected = json.loads((reference / "tiny-sql-gpt/expected.json").read_text())
    for case in expected[f"{size}.pt"]:
        trace = lm.trace(case["prompt"])
        probs = dict(zip(lm.vocabulary, trace.probs[-1].tolist(), strict=True))
        assert {token: probs[token] for token in case["next"]} == pytest.approx(
            case["next"], abs=1e-4
        )
        row = torch.tensor(case["last_attention_row"])
        torch.testing.assert_close(trace.attention[:, :, -1], row, atol=1e-4, rtol=0)
    assert Divergence(lm.task).of(model_logits(lm)) == pytest.approx(kl, rel=0.06)
