"""A whole GPT in one file: data, model, loss, training and sampling. It needs only torch.

    python gpt.py             learns a small language of SQL queries
    python gpt.py book.txt    learns any text, a character at a time

A GPT does one thing: it reads some tokens, and guesses the next. Shapes are given in brackets:

    B  rows in a batch           T  tokens in a row    V  tokens in the vocabulary
    C  numbers for each token    H  heads              D  numbers for each head, C / H
"""

import math
import random
import sys
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

WIDTH = 48  # C
HEADS = 4
LAYERS = 2
CONTEXT = 32  # the most tokens that it can read at once
BATCH = 32
STEPS = 300
RATE = 0.01  # about how far an update moves a weight

SPECIAL = ["<pad>", "<start>", "<end>"]
PAD, START, END = 0, 1, 2
IGNORE = -100  # a target that counts for nothing


# 1. Data: rows of tokens. Here a token is a word of SQL, or a character of your text.

TABLES = {  # columns of words, and columns of numbers
    "sales": ("region product segment quarter", "qty price day"),
    "customers": ("city tier source plan", "age spend"),
    "orders": ("status channel priority carrier", "total items"),
}
VALUES = {
    "region": "north south east west central coastal inland northeast",
    "product": "widget gadget gizmo doohickey sprocket cog lever valve",
    "segment": "retail wholesale online direct enterprise smb government education",
    "quarter": "q1 q2 q3 q4 h1 h2 fy ytd",
    "city": "austin denver boston seattle chicago portland atlanta phoenix",
    "tier": "gold silver bronze platinum basic premium trial legacy",
    "source": "ads referral organic outbound social events affiliate search",
    "plan": "monthly annual free team business starter pro custom",
    "status": "open shipped closed pending cancelled returned draft backorder",
    "channel": "web store phone partner kiosk mobile email reseller",
    "priority": "low medium high urgent critical routine deferred escalated",
    "carrier": "ups fedex dhl usps freight local courier air",
}
NEVER_GROUPED = {"product", "tier", "channel"}  # kept back: can it group by these unprompted?


def random_query() -> list[str]:
    def pick(words: str) -> str:
        return random.choice(words.split())

    table = random.choice(list(TABLES))
    names, numbers = TABLES[table]
    column, tested, number = pick(names), pick(names), pick(numbers)
    group = random.choice([name for name in names.split() if name not in NEVER_GROUPED])
    total = f"{pick('SUM AVG MAX MIN')} ( {number} )"
    equals = f"{tested} = '{pick(VALUES[tested])}'"
    size = pick("10 50 100 200 250 500 750 1000 1500 2000")
    above = f"{pick(numbers)} > {size}"
    limit = f"LIMIT {pick('1 3 5 10 20 25 50 100')}"
    forms = [
        f"{column} FROM {table}",
        f"* FROM {table} {limit}",
        f"{column} FROM {table} WHERE {equals}",
        f"{number} FROM {table} WHERE {number} > {size}",
        f"COUNT ( * ) FROM {table} WHERE {equals}",
        f"{column} FROM {table} ORDER BY {number} DESC {limit}",
        f"{total} FROM {table}",
        f"{column} , {number} FROM {table} WHERE {equals}",
        f"{column} FROM {table} WHERE {equals} AND {above}",
        f"{total} FROM {table} WHERE {above}",
        f"{group} , COUNT ( * ) FROM {table} GROUP BY {group}",
        f"{group} , {total} FROM {table} GROUP BY {group}",
        f"{group} , {total} FROM {table} WHERE {equals} GROUP BY {group}",
        f"{group} , {total} FROM {table} WHERE {equals} AND {above} GROUP BY {group}"
        f" ORDER BY {total} DESC {limit}",
    ]
    return f"<start> SELECT {random.choice(forms)} ; <end>".split()


def make_batch(rows: Sequence[Sequence[str]], token_to_id: dict[str, int]) -> Tensor:
    """Each token becomes its number, and short rows are filled out with PAD. -> [B, T]"""
    longest = max(len(row) for row in rows)
    ids = [[token_to_id[token] for token in row] + [PAD] * (longest - len(row)) for row in rows]
    return torch.tensor(ids)


# 2. The model: from tokens to logits, a score for every token that might come next.


def embed(ids: Tensor, tokens: Tensor, positions: Tensor) -> Tensor:
    """Look up numbers for what each token is, and for where it stands."""
    length = ids.shape[1]  # ids is [B, T]
    return tokens[ids] + positions[:length]  # [B, T, C]


def softmax(scores: Tensor) -> Tensor:
    """Turn scores into shares that add up to 1, along the last axis."""
    highest = scores.amax(-1, keepdim=True).detach()  # so that exp cannot overflow
    powers = (scores - highest).exp()
    return powers / powers.sum(-1, keepdim=True)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Each token takes a mean of the values so far, weighted by how their keys fit its query."""
    length, size = q.shape[-2:]  # q, k and v are [B, H, T, D]
    scores = q @ k.transpose(-2, -1) / math.sqrt(size)  # [B, H, T, T]
    future = torch.ones(length, length, dtype=torch.bool).triu(1)  # above the diagonal
    scores = scores.masked_fill(future, -math.inf)
    weights = softmax(scores)
    return weights @ v  # [B, H, T, D]


def heads(q: Tensor, k: Tensor, v: Tensor, count: int) -> Tensor:
    """Several attentions side by side, each on its own part of every token's numbers."""
    rows, length, width = q.shape  # [B, T, C]
    q, k, v = (x.view(rows, length, count, -1).transpose(1, 2) for x in (q, k, v))  # [B, H, T, D]
    mixed = attention(q, k, v)
    return mixed.transpose(1, 2).reshape(rows, length, width)


def layer_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Give each token's numbers a mean of 0 and a variance of 1. Then scale and shift them."""
    centred = x - x.mean(-1, keepdim=True)  # [B, T, C]
    variance = centred.square().mean(-1, keepdim=True)  # [B, T, 1]
    return centred / (variance + 1e-5).sqrt() * scale + shift


def mlp(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
    """Each token on its own: widen, turn what is negative to 0, and narrow again."""
    neurons = (x @ up).relu()  # [B, T, 4C]
    return neurons @ down  # [B, T, C]


def random_weights(rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, columns) * 0.02)


def norm_weights() -> tuple[nn.Parameter, nn.Parameter]:
    return nn.Parameter(torch.ones(WIDTH)), nn.Parameter(torch.zeros(WIDTH))


class Layer(nn.Module):
    """The weights of one block."""

    def __init__(self) -> None:
        super().__init__()
        self.scale1, self.shift1 = norm_weights()
        self.query, self.key, self.value, self.out = (random_weights(WIDTH, WIDTH) for _ in "qkvo")
        self.scale2, self.shift2 = norm_weights()
        self.up, self.down = random_weights(WIDTH, 4 * WIDTH), random_weights(4 * WIDTH, WIDTH)


def block(x: Tensor, layer: Layer) -> Tensor:
    """Attention and then the MLP each read a norm of x, and add their result to x."""
    normed = layer_norm(x, layer.scale1, layer.shift1)
    q, k, v = normed @ layer.query, normed @ layer.key, normed @ layer.value
    x = x + heads(q, k, v, HEADS) @ layer.out
    normed = layer_norm(x, layer.scale2, layer.shift2)
    return x + mlp(normed, layer.up, layer.down)


class GPT(nn.Module):
    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.tokens = random_weights(vocabulary_size, WIDTH)
        self.positions = random_weights(CONTEXT, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.scale, self.shift = norm_weights()
        self.unembed = random_weights(WIDTH, vocabulary_size)

    def forward(self, ids: Tensor) -> Tensor:
        """ids [B, T] -> logits [B, T, V]: at every place, its guess at the token after."""
        x = embed(ids, self.tokens, self.positions)
        for layer in self.layers:
            x = block(x, layer)
        return layer_norm(x, self.scale, self.shift) @ self.unembed


# 3. The loss: one number for how wrong the guesses are.


def make_targets(ids: Tensor) -> Tensor:
    """At each place, the token that comes next. Padding is not worth guessing."""
    following = ids[:, 1:]  # [B, T - 1]
    return following.masked_fill(following == PAD, IGNORE)


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Minus the log of the probability given to the target, as a mean over those that count."""
    counted = targets != IGNORE
    logits, targets = logits[counted], targets[counted]  # [N, V] and [N]
    log_probs = logits - logits.logsumexp(-1, keepdim=True)  # log(softmax), and never log(0)
    return -log_probs[torch.arange(len(targets)), targets].mean()


def batch_loss(model: GPT, ids: Tensor) -> Tensor:
    """One pass makes a guess at every place of every row, and all are scored together."""
    logits = model(ids[:, :-1])  # [B, T - 1, V]
    targets = make_targets(ids)
    return cross_entropy(logits.flatten(0, 1), targets.flatten())


# 4. Training: move every weight a little, in the direction that lowers the loss.


def update(loss: Tensor, weights: list[nn.Parameter], optimizer: torch.optim.Optimizer) -> None:
    """One step downhill."""
    optimizer.zero_grad()  # or the last step's gradients would be added to
    loss.backward()  # each weight's .grad is now how fast the loss rises with that weight
    nn.utils.clip_grad_norm_(weights, 1.0)  # so that one odd batch cannot wreck it
    optimizer.step()


def train(model: GPT, rows: Sequence[Sequence[str]], token_to_id: dict[str, int]) -> None:
    kept = min(256, len(rows) // 10)  # never trained on, so that learning by heart would show
    validation, training = make_batch(rows[:kept], token_to_id), rows[kept:]
    weights = list(model.parameters())
    optimizer = torch.optim.AdamW(weights, lr=RATE)
    for step in range(1, STEPS + 1):
        optimizer.param_groups[0]["lr"] = RATE * min(1, 2.01 - 2 * step / STEPS)  # slow at the end
        ids = make_batch(random.choices(training, k=BATCH), token_to_id)
        loss = batch_loss(model, ids)
        update(loss, weights, optimizer)
        if step % 50 == 0:
            with torch.no_grad():
                validation_loss = batch_loss(model, validation).item()
            print(f"step {step}: loss {loss.item():.3f}, on unseen rows {validation_loss:.3f}")


# 5. Sampling: guess, draw a token, and go round again.


def distribution(
    logits: Tensor, temperature: float, top_k: int | None, top_p: float | None
) -> Tensor:
    """What to draw from. A low temperature sharpens it, and each cut drops unlikely tokens."""
    probs, order = softmax(logits / temperature).sort(descending=True)
    if top_k is not None:
        probs[top_k:] = 0  # keep the k likeliest
        probs = probs / probs.sum()
    if top_p is not None:
        likelier = probs.cumsum(0) - probs  # the total of the tokens ahead of each
        probs[likelier >= top_p] = 0  # keep the fewest that add up to p
        probs = probs / probs.sum()
    return probs[order.argsort()]  # back in the vocabulary's order


def generate(model: GPT, prompt: list[int], most: int, temperature: float) -> list[int]:
    """The prompt, and up to `most` more tokens."""
    ids = list(prompt)
    for _ in range(most):
        logits = model(torch.tensor([ids[-CONTEXT:]]))[0, -1].detach()  # [V]
        probs = distribution(logits, temperature, None, None)
        ids.append(int(torch.multinomial(probs, 1)))
        if ids[-1] == END:
            break
    return ids


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    rows: Sequence[Sequence[str]]
    if len(sys.argv) > 1:
        text = Path(sys.argv[1]).read_text("utf-8-sig")
        rows = [text[at : at + CONTEXT + 1] for at in range(0, len(text) - CONTEXT, CONTEXT)]
        if len(rows) < 10:
            sys.exit(f"{sys.argv[1]} is too short: it needs over {10 * CONTEXT} characters")
        separator, most = "", 100
    else:
        rows = [random_query() for _ in range(10_000)]
        separator, most = " ", CONTEXT
    vocabulary = SPECIAL + sorted({token for row in rows for token in row} - set(SPECIAL))
    token_to_id = {token: number for number, token in enumerate(vocabulary)}

    model = GPT(len(vocabulary))
    train(model, rows, token_to_id)
    for row in rows[:10]:
        ids = generate(model, [token_to_id[row[0]]], most, temperature=0.8)
        print(separator.join(vocabulary[number] for number in ids))


if __name__ == "__main__":
    main()
