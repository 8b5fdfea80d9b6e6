import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from core.errors import TinySQLError
from tinysql_tui.workshop import comparing, primer
from tinysql_tui.workshop.checker import Checker
from tinysql_tui.workshop.syllabus import (
    HERE,
    blank,
    blank_file,
    changed,
    read_syllabus,
    signature,
)

EXERCISES = {one.name: one for one in read_syllabus().exercises}
BLANK = blank_file(list(EXERCISES.values()))
each_exercise = pytest.mark.parametrize("exercise", EXERCISES.values(), ids=list(EXERCISES))


@pytest.fixture(scope="module")
def checker():
    with Checker(EXERCISES.values()) as checker:
        yield checker


def filled(**bodies):
    """A body's lines are parted by |. One that begins with def is the whole function."""
    source = BLANK
    for name, body in bodies.items():
        if not body.startswith("def "):
            body = signature(EXERCISES[name]) + "".join(f"    {one}\n" for one in body.split("|"))
        source = source.replace(blank(EXERCISES[name]), body)
    return source


def checked(checker, source):
    Path("gpt.py").write_bytes(source if isinstance(source, bytes) else source.encode())
    return {verdict.name: verdict for verdict in checker.check(Path("gpt.py"))}


def test_every_blank_is_to_do_and_every_solution_is_right(checker):
    assert len(EXERCISES) >= 16
    assert {one.state for one in checked(checker, BLANK).values()} == {"todo"}
    for nothing in ("pass", "...", "x = 1|raise NotImplementedError"):
        assert checked(checker, filled(mlp=nothing))["mlp"].state == "todo"
    solved = filled(**{name: one.solution for name, one in EXERCISES.items()})
    assert [one for one in checked(checker, solved).values() if one.state != "right"] == []


@each_exercise
def test_the_worked_example_is_what_the_solution_gives(exercise):
    result = eval(exercise.example.call, comparing.OURS | {"tensor": torch.tensor})
    wanted = torch.tensor(json.loads(exercise.example.gives)).float()
    torch.testing.assert_close(torch.as_tensor(result).float(), wanted, atol=0.005, rtol=0)


@each_exercise
def test_every_listed_mistake_is_named(checker, exercise):
    assert exercise.mistakes
    for mistake in exercise.mistakes:
        for new in mistake.new:
            source = filled(**{exercise.name: changed(exercise.solution, [(mistake.old, new)])})
            verdict = checked(checker, source)[exercise.name]
            assert (verdict.state, verdict.mistake) == ("wrong", mistake.name), (new, verdict)


SCORES = "T = q.shape[2]|s = torch.einsum('bhid,bhjd->bhij', q, k) * q.shape[3] ** -0.5"
TRIL = "torch.ones(T, T).tril()"
SORTED = "p = (logits / temperature).softmax(0)|s, at = p.sort(descending=True)"
OTHER_WAYS = [  # an exercise, an answer that is not a change to ours, and its mistake if any
    ("embed", "return nn.functional.one_hot(ids, len(tokens)).float() @ tokens + positions[torch.arange(ids.size(1))]", None),
    ("embed", "return nn.functional.embedding(ids, tokens) + positions[:ids.size(1)]", "torch-does-it"),
    ("softmax", "return (scores - scores.logsumexp(-1, True)).exp()", None),
    ("softmax", "return torch.special.log_softmax(scores, -1).exp()", "torch-does-it"),
    ("softmax", "e = math.e ** scores|return e / e.sum(-1)[..., None]", "overflows"),
    ("softmax", "e = (scores - scores.amax(-1, True)).exp()|e /= e.sum(-1, True)|return e", "no-gradient"),
    ("cross_entropy", "each = [-softmax(row)[t].log() for row, t in zip(logits, targets) if t != -100]|return sum(each) / len(each)", None),
    ("cross_entropy", "m = targets >= 0|p = logits.log_softmax(1).gather(1, (targets * m)[:, None])[:, 0]|return -(p * m).sum() / m.sum()", None),
    ("cross_entropy", "m = targets >= 0|p = logits.log_softmax(1).gather(1, (targets * m)[:, None])[:, 0]|return -(p * m).mean()", "ignored-in-the-mean"),
    ("cross_entropy", "return -logits.log_softmax(1).gather(1, targets[:, None]).mean()", "ignored-are-scored"),
    ("cross_entropy", "return -logits.log_softmax(1)[range(len(targets)), targets].mean()", "ignored-are-scored"),
    ("cross_entropy", "m = targets >= 0|return -logits[m].log_softmax(1).gather(1, targets[m, None]).mean().item()", "no-gradient"),
    ("cross_entropy", "return nn.CrossEntropyLoss()(logits, targets)", "torch-does-it"),
    ("make_targets", "return torch.where(ids == 0, -100.0, ids)[:, 1:]", "not-integers"),
    ("make_targets", "t = ids[:, 1:]|t[t == 0] = -100|return t", "changes-its-input"),
    ("attention", f"{SCORES}|return torch.where({TRIL} > 0, s, -1e9).softmax(3) @ v", None),
    ("attention", f"{SCORES}|w = s.exp() * {TRIL}|return w / w.sum(-1, True) @ v", None),
    ("attention", "q = q / q.size(-1) ** 0.5|return torch.cat([(q[:, :, t:t+1] @ k[:, :, :t+1].mT).softmax(-1) @ v[:, :, :t+1] for t in range(q.size(2))], 2)", None),
    ("attention", f"{SCORES}|return (s * {TRIL}).softmax(3) @ v", "masked-with-zero"),
    ("attention", f"{SCORES}|return (s - 1e9 * {TRIL}).softmax(3) @ v", "mask-inverted"),
    ("attention", f"{SCORES}|return s.masked_fill({TRIL} == 0, -1e9).softmax(2) @ v", "wrong-axis"),
    ("attention", "return (q @ k.mT).softmax(-1) @ v", "no-scale"),
    ("attention", "return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)", "torch-does-it"),
    ("heads", "parts = zip(*(x[:, None].chunk(count, -1) for x in (q, k, v)))|return torch.cat([attention(*one)[:, 0] for one in parts], -1)", None),
    ("layer_norm", "var, mean = torch.var_mean(x, -1, correction=0, keepdim=True)|return shift + scale * (x - mean) * (var + 1e-5).rsqrt()", None),
    ("layer_norm", "return (x - x.mean(-1, True)) / (x.std(-1, keepdim=True) + 1e-5) * scale + shift", "unbiased-variance"),
    ("layer_norm", "x -= x.mean(-1, True)|return x / (x.pow(2).mean(-1, True) + 1e-5) ** 0.5 * scale + shift", "changes-its-input"),
    ("update", "loss.backward()|norm = torch.cat([w.grad.flatten() for w in weights]).norm()|for w in weights: w.grad /= max(1, norm)|optimizer.step()|optimizer.zero_grad()", None),
    ("update", "loss.backward()|optimizer.step()", "no-zero-grad"),
    ("distribution", "x = logits / temperature|if top_k: x[x < x.topk(top_k).values[-1]] = -math.inf|s, at = x.sort()|if top_p: x[at[s.softmax(0).cumsum(0) <= 1 - top_p]] = -math.inf|return x.softmax(0)", None),
    ("distribution", f"{SORTED}|if top_k: p[at[top_k:]] = 0|if top_p: p[at[s.cumsum(0) - s >= top_p]] = 0|return p / p.sum()", "top-p-before-top-k"),
    ("distribution", f"{SORTED}|if top_k: p[at[top_k:]] = 0|if top_p: p[at[s.cumsum(0) - s >= top_p]] = 0|return p", "not-renormalised"),
    ("generate", "while most and prompt[-1] != END:|  p = softmax(model(torch.tensor(prompt)[None, -32:])[0, -1] / temperature)|  prompt, most = prompt + random.choices(range(len(p)), p.tolist()), most - 1|return prompt", None),
    ("lora_start", "return torch.zeros(inputs, rank), torch.rand(rank, outputs)", None),
    ("advantages", "c = rewards - rewards.mean(1, True)|return c / (c.square().mean(1, True).sqrt() + 1e-6)", None),
]  # fmt: skip


@pytest.mark.parametrize(("name", "body", "mistake"), OTHER_WAYS, ids=lambda one: str(one)[:14])
def test_an_answer_is_judged_by_what_it_does(checker, name, body, mistake):
    verdict = checked(checker, filled(**{name: body}))[name]
    assert (verdict.state, verdict.mistake) == ("wrong" if mistake else "right", mistake), verdict


def test_each_is_checked_on_its_own(checker):
    source = filled(softmax="return scores", attention=EXERCISES["attention"].solution)
    verdicts = checked(checker, source.replace("HEADS = 4", "HEADS = 2"))
    assert (verdicts["softmax"].state, verdicts["attention"].state) == ("wrong", "right")


def test_a_wrong_answer_comes_with_its_numbers_beside_the_right_ones(checker):
    numbers = checked(checker, filled(make_targets="return ids[:, 1:]"))["make_targets"].numbers
    assert numbers.yours[1] == [5, 2, 0, 0] and numbers.right[1] == [5, 2, -100, -100]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("while True: x = x + 1", "loop never end? It had got to: Line"),
        ("while True:|  try: sum(range(999))|  except BaseException: pass", "loop never end"),
        ("return [torch.ones(10**7) for _ in range(80)]", "It was stopped"),
        ("return x @ down", "`return x @ down`: RuntimeError"),
        ("x @ up", "Is `return` missing?"),
        ("return x @ up", "Its shape is [2, 3, 16], and should be [2, 3, 4]"),
        ("return input()", "waits for typing"),
        ("sys.exit()", "it exits"),
        ("import os; os._exit(0)", "made it exit"),
        ("return mlp(x, up, down)", "RecursionError"),
        ("from tinysql_tui.workshop.gpt import mlp|return mlp(x, up, down)", "ModuleNotFound"),
    ],
)
def test_a_slip_gets_a_message_and_costs_only_its_exercise(checker, body, said):
    solved = {name: EXERCISES[name].solution for name in ("embed", "lora")}
    verdicts = checked(checker, filled(mlp=body, **solved))
    assert verdicts["mlp"].state == "wrong" and said in verdicts["mlp"].message
    assert verdicts["embed"].state == verdicts["lora"].state == "right"


def test_what_is_printed_is_shown_and_does_no_harm(checker):
    body = "print('x is', x.shape)|import os; os.write(1, b'raw')|return (x @ up).relu() @ down"
    verdict = checked(checker, filled(mlp=body))["mlp"].to_json()
    assert verdict["state"] == "right" and "x is torch.Size([2, 3, 4])" in verdict["message"]


def test_a_file_that_cannot_run_says_where(checker):
    source = filled(mlp="return (x @ up")
    line = source.splitlines().index("    return (x @ up") + 1
    assert f"cannot read line {line}:" in checked(checker, source)["embed"].message
    assert "outside any function" in checked(checker, BLANK + "while 1: pass")["mlp"].message


def test_a_file_as_windows_saves_it_is_the_same(checker):
    source = filled(mlp=EXERCISES["mlp"].solution).replace("\n", "\r\n").encode("utf-8-sig")
    assert checked(checker, source)["mlp"].state == "right"


def test_ours_stands_in_for_what_is_blank_and_theirs_is_used():
    source = filled(mlp="print('my mlp')|return (x @ up).relu() @ down")
    Path("gpt.py").write_text(source.replace("STEPS = 300", "STEPS = 2"), "utf-8")
    command = [sys.executable, HERE / "stand_in.py", "gpt.py", *EXERCISES.keys() - {"mlp"}]
    output = subprocess.check_output(command, text=True)
    assert "my mlp" in output and "step 50" not in output
    assert sum(line.startswith("<start>") for line in output.splitlines()) == 10


TEACHERS = '''
[[exercise]]
name = "rms_norm"
task = "Divide by the root of the mean square."
solution = """
def rms_norm(x):
    return x / x.square().mean(-1, keepdim=True).sqrt()
"""
cases = [{ call = "rms_norm(numbers(3, 4))" }]
mistake = [{ name = "no-root", says = "Take the root.", old = ".sqrt()", new = [""] }]

[[mystery]]
changes = [["optimizer.step()", "optimizer.step"]]
answer = "The step was never called."
'''


def test_the_command_writes_once_checks_and_takes_a_teachers_own(cli):
    Path("more.toml").write_text(TEACHERS)
    command = "workshop", "my work", "--check", "--json", "--extra", "more.toml"
    first = json.loads(cli(*command))
    assert first[-1] == {"name": "rms_norm", "state": "todo", "mistake": None, "message": ""}
    path = Path("my work/gpt.py")
    mine = path.read_text("utf-8") + "def rms_norm(x): return x / (x * x).mean(-1, True)\n"
    path.write_text(mine, "utf-8")
    assert json.loads(cli(*command))[-1]["mistake"] == "no-root"
    assert path.read_text("utf-8") == mine and list(path.parent.iterdir()) == [path]
    last = json.loads(cli("mystery", "--list", "--json", "--extra", "more.toml"))[-1]
    assert "optimizer.step\n" in Path(
        cli("mystery", last, "--extra", "more.toml").strip()
    ).read_text("utf-8")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('name = "rms_norm"', 'name = "mlp"', "already an exercise called mlp"),
        ("def rms_norm", "def other", "must define a function called rms_norm"),
        ('old = ".sqrt()"', 'old = ".root()"', "'.root()' is not in the code"),
        ("task =", "tsak =", "tsak"),
        ("numbers(3, 4))", "numbers(3, 4)", "never closed"),
    ],
)
def test_a_teachers_slip_is_named(old, new, cause):
    Path("more.toml").write_text(TEACHERS.replace(old, new))
    with pytest.raises(TinySQLError) as error:
        read_syllabus([Path("more.toml")])
    assert "more.toml" in str(error.value) and cause in str(error.value)


def test_a_class_is_marked_by_running_its_files_only_when_asked(cli, refused):
    Path("in/ada").mkdir(parents=True)
    touch = "open('ran', 'w').close()\n"
    Path("in/ada/gpt.py").write_text(
        filled(mlp="return x @ up @ down", lora=EXERCISES["lora"].solution) + touch, "utf-8"
    )
    Path("in/bo.py").write_text("def (")
    refused("lessons", "--results", "in")
    assert not Path("ran").exists() and "runs the students' code" in " ".join(
        cli("lessons", "--help").split()
    )
    ada, bo = csv.DictReader(cli("lessons", "--results", "in", "--run-code").splitlines())
    assert [ada[name] for name in ("student", "answered", "right")] == ["ada", "2", "1"]
    assert [ada[f"workshop {name} right"] for name in ("mlp", "lora", "embed")] == ["no", "yes", ""]
    assert ada["workshop mlp answer"] == "no-relu"
    assert (bo["student"], bo["right"]) == ("bo", "0") and "line 1" in bo["workshop mlp answer"]


@pytest.mark.parametrize(("code", "gives"), [idiom[:2] for idiom in primer.IDIOMS])
def test_the_primer_says_what_torch_gives(code, gives):
    exec(primer.GIVEN, names := {"torch": torch})
    assert torch.as_tensor(eval(code, names)).tolist() == json.loads(gives)
