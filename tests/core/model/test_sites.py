"""Every tensor of the forward pass can be read, and edited, by its name."""

import pytest
import torch

import core
from core.model.sites import Sites
from tests.helpers import PROMPT


def test_the_sites_have_their_promised_names_and_shapes(lm):
    T, C, H, D = 12, 64, 4, 16
    a_layer = dict.fromkeys(
        ["in", "mid", "out", "attn.norm", "mlp.norm", "attn.out", "mlp.out"], (T, C)
    )
    a_layer |= {f"attn.{name}": (H, T, D) for name in ("q", "k", "v", "heads")}
    a_layer |= {"attn.scores": (H, T, T), "attn.weights": (H, T, T)}
    a_layer |= {"mlp.pre": (T, 4 * C), "mlp.neurons": (T, 4 * C)}
    expected = {f"L{n}.{name}": shape for n in range(2) for name, shape in a_layer.items()}
    expected |= dict.fromkeys(["embed.token", "embed.position", "final.norm"], (T, C))
    shapes = {name: value.shape for name, value in lm.activations(PROMPT).items()}
    assert shapes == expected | {"logits": (T, 155)}


def test_activations_agree_with_transformers(gpt2_folder):
    import transformers

    lm, seen = core.load(gpt2_folder), {}
    theirs = transformers.GPT2LMHeadModel.from_pretrained(gpt2_folder, attn_implementation="eager")
    modules = {"wte": "embed.token", "wpe": "embed.position", "ln_f": "final.norm"}
    a_layer = {"ln_1": "attn.norm", "attn.c_attn": "qkv", "attn.c_proj": "attn.out"}
    a_layer |= {
        "ln_2": "mlp.norm",
        "mlp.c_fc": "mlp.pre",
        "mlp.act": "mlp.neurons",
        "mlp": "mlp.out",
    }
    modules |= {f"h.{n}.{key}": f"L{n}.{name}" for n in range(2) for key, name in a_layer.items()}
    for key, name in modules.items():
        module = theirs.transformer.get_submodule(key)
        module.register_forward_hook(lambda _, __, out, name=name: seen.update({name: out[0]}))
    ids = lm.encode("the café cat sat")
    output = theirs(torch.tensor([ids]), output_attentions=True, output_hidden_states=True)
    for n in range(2):
        parts = seen.pop(f"L{n}.qkv").view(len(ids), 3, 4, 8).permute(1, 2, 0, 3)
        seen |= {f"L{n}.attn.{name}": part for name, part in zip("qkv", parts, strict=True)}
        seen |= {
            f"L{n}.in": output.hidden_states[n][0],
            f"L{n}.attn.weights": output.attentions[n][0],
        }
        seen[f"L{n}.attn.heads"] = output.attentions[n][0] @ parts[2]
    ours = lm.activations(ids)
    for name, value in (seen | {"logits": output.logits[0]}).items():
        torch.testing.assert_close(ours[name], value, atol=1e-4, rtol=1e-4)


def test_every_site_can_be_edited_out_of_place(copy_run):
    lm = core.load(copy_run)
    before = lm.activations(PROMPT)
    for name, value in before.items():
        noise = torch.rand(value.shape, generator=torch.Generator().manual_seed(0))
        noise *= -value * 0.5 if name.startswith("copy.g") else 1  # a gate cannot pass 1
        after = lm.edited(core.Edit(name, "add", value=noise)).activations(PROMPT)
        torch.testing.assert_close(after[name], value + noise)
        assert not torch.allclose(after["logits"], before["logits"], atol=1e-6), name
    assert all(torch.equal(value, before[name]) for name, value in lm.activations(PROMPT).items())


def test_an_edit_is_a_value_touches_only_its_unit_and_lets_gradients_through(lm):
    nudge = torch.zeros(16, requires_grad=True)
    edit = core.Edit("L0.attn.heads", "add", 1, nudge)
    assert len({edit, core.Edit("L0.attn.heads", "add", 1, nudge), core.Edit("L0.in", "zero")}) == 2
    lm.model(torch.tensor([lm.encode(PROMPT)]), site=Sites(edits=[edit]))[0, -1, 0].backward()
    assert nudge.grad.abs().sum() > 0
    heads = lm.edited(core.Edit("L0.attn.heads", "zero", 1)).activations(PROMPT)["L0.attn.heads"]
    assert [bool(head.any()) for head in heads] == [True, False, True, True]
    with pytest.raises(core.TinySQLError, match="no site L9"):
        lm.edited(core.Edit("L9.in", "zero"))


def test_a_mean_is_over_ordinary_input(lm):
    rows = [lm.activations(ids)["L1.mlp.neurons"][1:] for ids in lm.ordinary_inputs()]
    held = lm.edited(core.Edit("L1.mlp.neurons", "mean")).activations(PROMPT)["L1.mlp.neurons"]
    torch.testing.assert_close(held, torch.cat(rows).mean(0).expand(12, -1), atol=1e-4, rtol=0)
