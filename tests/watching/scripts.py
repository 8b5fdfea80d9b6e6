"""A small training script, changes to it, and ways to run it."""

import json
import runpy
from pathlib import Path

import torch

from core.runs.folder import RunFolder
from core.runs.watching import supervisor
from tinysql_observer import hooks
from tinysql_observer.folder import Folder
from tinysql_observer.observer import Observer

SCRIPT = """
import math, random, torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)
random.seed(0)
STEPS, RATE, B, T, C, H = 40, 3e-3, 8, 16, 32, 2
words = "the cat sat on a mat and a dog ran to his big red box".split()
text = " ".join(random.choice(words) for _ in range(3000))
itos = ["_", "$", *sorted(set(text))]
V, data = len(itos), torch.tensor([itos.index(c) for c in text])

def batch(split):
    some = data[:9000] if split == "train" else data[9000:]
    starts = torch.randint(len(some) - T - 2, (B,))
    x = torch.stack([some[i : i + T] for i in starts])
    y = torch.stack([some[i + 1 : i + T + 1] for i in starts])
    return x, y

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(C), nn.Linear(C, 3 * C), nn.Linear(C, C)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        b, t, _ = x.shape
        q, k, v = self.qkv(self.norm(x)).view(b, t, 3, H, C // H).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-2, -1) / math.sqrt(C // H)
        scores = scores.masked_fill(torch.ones(t, t).triu(1).bool(), -math.inf)
        self.weights = weights = scores.softmax(-1)
        y = weights @ v
        return x + self.drop(self.out(y.transpose(1, 2).reshape(b, t, C)))

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(V, C), nn.Embedding(T, C)
        self.blocks = nn.ModuleList([Block(), Block()])
        self.head = nn.Linear(C, V)

    def forward(self, ids):
        x = self.tokens(ids) + self.places(torch.arange(ids.shape[1]))
        for block in self.blocks:
            x = block(x)
        return self.head(x)

def loss_on(x, y):
    logits = model(x)
    return F.cross_entropy(logits.flatten(0, 1), y.flatten())

model = Model()
optimizer = torch.optim.AdamW(model.parameters(), lr=RATE)
losses, measured = [], {}
for step in range(STEPS):
    if step % 10 == 0:
        model.eval()
        with torch.no_grad():
            for split in ("train", "val"):
                measured[split, step] = sum(loss_on(*batch(split)).item() for _ in range(4)) / 4
        model.train()
    x, y = batch("train")
    loss = loss_on(x, y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
"""
UPDATE = "    optimizer.zero_grad()\n    loss.backward()\n    optimizer.step()\n"
CROSS_ENTROPY = "F.cross_entropy(logits.flatten(0, 1), y.flatten())"
BY_HAND = "-logits.log_softmax(-1).gather(-1, y[..., None]).mean()"
ATTEND = "self.weights = weights = scores.softmax(-1)\n        y = weights @ v"
# Each row is a text of its own, which ends in $ and is padded with _.
PADDED = {
    "    return x, y": """    ends = torch.randint(4, T - 4, (B, 1))
    at = torch.arange(T + 1)
    rows = torch.cat([x, y[:, -1:]], 1).masked_fill(at == ends, 1).masked_fill(at > ends, 0)
    return rows[:, :-1], rows[:, 1:].masked_fill(rows[:, 1:] == 0, -100)"""
}
ACCUMULATING = {
    UPDATE: """    (loss / 2).backward()
    loss = (loss.detach() + (more := loss_on(*batch("train")))) / 2
    (more / 2).backward()
    optimizer.step()
    optimizer.zero_grad()
"""
}
NO_OPTIMIZER = {
    UPDATE: """    model.zero_grad()
    loss.backward()
    for weight in model.parameters():
        weight.data -= 0.1 * weight.grad
"""
}
RECURRENT = {  # and with time as the first axis
    "nn.ModuleList([Block(), Block()])": "nn.LSTM(C, C)",
    " + self.places(torch.arange(ids.shape[1]))": "",
    ", self.places = nn.Embedding(V, C), nn.Embedding(T, C)": " = nn.Embedding(V, C)",
    "for block in self.blocks:\n            x = block(x)": "x, _ = self.blocks(x, state)",
    "def forward(self, ids):": "def forward(self, ids, state):",
    "logits = model(x)": "logits, y = model(x.T, (torch.zeros(1, B, C),) * 2), y.T",
}
TORCHS_OWN = {
    "Block(), Block()": "nn.TransformerEncoderLayer(C, H, C, batch_first=True) for _ in 'ab'",
    "x = block(x)": "x = block(x, torch.ones(x.shape[1], x.shape[1]).triu(1).bool())",
}


def script(*changes, name="train.py", text=SCRIPT):
    for change in changes:
        for old, new in change.items():
            assert old in text, old
            text = text.replace(old, new)
    Path(name).write_text(text)
    return name


def unwatched(name):
    return runpy.run_path(name, run_name="__main__")


def watched(name, folder="run"):
    """In this process, which saves loading torch again. Returns the script's variables."""
    supervisor.prepare(RunFolder(Path(folder)), name)
    hooks.observe(observer := Observer(Folder(Path(folder)), supervised=True))
    try:
        return unwatched(name)
    finally:
        observer.handle("finish")
        hooks.observe(None)
        torch.set_grad_enabled(True)


def logged(kind, folder="run"):
    points = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return [point for point in points if point["kind"] == kind]
