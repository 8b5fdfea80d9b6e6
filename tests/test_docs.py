"""The docs' Python examples run, in the order in which each page gives them."""

import re
import shutil

import pytest

import core
from tests.helpers import ROOT, small_scores

BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    path
    for path in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
    if BLOCK.search(path.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_examples_run(page, run, asked_freely, chat_folder, monkeypatch):
    """On smaller models than they name, trained for fewer steps."""
    shutil.copytree(run, "checkpoints/tiny")
    shutil.copytree(asked_freely, "checkpoints/ask-micro-copy")
    load, train = core.load, core.train

    def offline(name, *more, **options):
        return load(chat_folder if str(name).startswith("hf:") else name, *more, **options)

    def briefly(folder, **settings):
        return train(folder, **settings | {"steps": 2, "snapshots": 1, "records": 200})

    monkeypatch.setattr(core, "load", offline, raising=False)
    monkeypatch.setattr(core, "train", briefly, raising=False)
    names = {}
    with small_scores():
        for block in BLOCK.findall(page.read_text("utf-8")):
            exec(compile(block, str(page), "exec"), names)
    assert len(names) > 2
