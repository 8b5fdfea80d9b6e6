import ast
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from core.tasks.grammar import Standing
from core.tasks.sql.grammar import SQLGrammar
from core.tasks.sql.schema import builtin_schema
from tests.helpers import VERSE
from tinysql_tui.workshop import gpt
from tinysql_tui.workshop.syllabus import changed, plain_gpt


def test_it_imports_only_torch():
    nodes = list(ast.walk(ast.parse(plain_gpt())))
    names = {one.module for one in nodes if isinstance(one, ast.ImportFrom)}
    names |= {alias.name for one in nodes if isinstance(one, ast.Import) for alias in one.names}
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names == {"torch"}


def test_its_queries_are_the_built_in_language_and_group_no_held_out_pair():
    random.seed(0)
    grammar = SQLGrammar(builtin_schema())
    queries = [tuple(gpt.random_query()[1:-1]) for _ in range(5000)]
    assert {grammar.truth.standing(query) for query in queries} == {Standing.IN_GRAMMAR}
    ours, theirs = (Counter(map(len, some)) for some in (queries, grammar.sample(5000, 0)))
    assert all(abs(ours[length] - theirs[length]) < 120 for length in ours | theirs)
    assert max(ours) + 2 <= gpt.CONTEXT


def test_its_block_is_torchs_own_encoder_layer():
    torch.manual_seed(0)
    layer, x = gpt.Layer(), torch.randn(2, 7, gpt.WIDTH)
    for weight in layer.parameters():
        nn.init.normal_(weight, std=0.3)
    theirs = nn.TransformerEncoderLayer(
        gpt.WIDTH, gpt.HEADS, 4 * gpt.WIDTH, 0, batch_first=True, norm_first=True
    )
    state = {name: torch.zeros_like(one) for name, one in theirs.state_dict().items()}
    state |= {
        "self_attn.in_proj_weight": torch.cat([layer.query, layer.key, layer.value], 1).T,
        "self_attn.out_proj.weight": layer.out.T,
        "linear1.weight": layer.up.T,
        "linear2.weight": layer.down.T,
        "norm1.weight": layer.scale1,
        "norm1.bias": layer.shift1,
        "norm2.weight": layer.scale2,
        "norm2.bias": layer.shift2,
    }
    theirs.load_state_dict(state)
    wanted = theirs(x, nn.Transformer.generate_square_subsequent_mask(7))
    assert torch.allclose(gpt.block(x, layer), wanted, atol=1e-4)


def test_its_loss_is_torchs():
    logits, targets = torch.randn(5, 9) * 50, torch.tensor([0, -100, 8, 3, -100])
    assert torch.allclose(gpt.cross_entropy(logits, targets), F.cross_entropy(logits, targets))


@pytest.mark.parametrize(("top_k", "top_p"), [(5, 0.8), (50, 0.3), (1, 0.99)])
def test_its_distribution_is_that_of_transformers(top_k, top_p):
    import transformers as hf

    torch.manual_seed(0)
    logits = wanted = torch.randn(1, 20)
    for cut in (
        hf.TemperatureLogitsWarper(0.7),
        hf.TopKLogitsWarper(top_k),
        hf.TopPLogitsWarper(top_p),
    ):
        wanted = cut(None, wanted)
    assert torch.allclose(gpt.distribution(logits[0], 0.7, top_k, top_p), wanted[0].softmax(0))


def test_it_learns_a_text_file():
    Path("gpt.py").write_text(changed(plain_gpt(), [("STEPS = 300", "STEPS = 50")]), "utf-8")
    Path("verse.txt").write_text(VERSE * 3, "utf-8-sig")
    output = subprocess.check_output([sys.executable, "-X", "utf8", "gpt.py", "verse.txt"]).decode()
    shares = torch.tensor(list(Counter(VERSE).values())) / len(VERSE)
    by_counting = -(shares * shares.log()).sum()
    assert float(output.split()[3].rstrip(",")) < by_counting - 0.5
    assert "\ufeff" not in output
