"""Comparing one function of the learner's with the right one, and then with known wrong ones.

This runs the learner's code, so only the checker's own processes import it.
"""

import ast
import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from tinysql_tui.workshop import extras, gpt
from tinysql_tui.workshop.syllabus import Case, Exercise, Mistake, changed
from tinysql_tui.workshop.verdict import Numbers, Verdict

Function = Callable[..., Any]
OURS = vars(extras) | vars(gpt)
MOST_ROWS, MOST_COLUMNS = 5, 6


class Outcome(NamedTuple):
    """What a function made of one case."""

    value: Tensor | None = None
    gradients: Tensor | None = None
    error: BaseException | None = None
    handed_to: str = ""
    changed_input: bool = False
    is_float: bool = False


class Noticing(TorchFunctionMode):
    def __init__(self, banned: list[str]) -> None:
        super().__init__()
        self.banned, self.used = banned, ""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(word in getattr(func, "__name__", "") for word in self.banned):
            self.used = func.__name__
        return func(*args, **kwargs or {})


def check(exercise: Exercise, theirs: dict[str, Any], path: Path, others: list[str]) -> Verdict:
    """`theirs` is all that their file defines. Ours stands in for the `others`, and constants."""
    name, function = exercise.name, theirs.get(exercise.name)
    if not callable(function):
        return Verdict(name, "todo", message=f"{path.name} has no function called {name}.")
    line = getattr(getattr(function, "__code__", None), "co_firstlineno", None)
    if not is_written(name, theirs["__tree__"]):
        return Verdict(name, "todo", line=line)
    written = dict(theirs)
    theirs |= {
        key: ours for key, ours in OURS.items() if key.isupper() or (key in others and key != name)
    }
    try:
        got = [outcome_of(function, exercise, case) for case in exercise.cases]
    finally:
        theirs |= written
    if any(isinstance(one.error, NotImplementedError) for one in got):
        return Verdict(name, "todo", line=line)
    return _judged(exercise, got, path)._replace(line=line)


def is_written(name: str, tree: ast.Module) -> bool:
    """A docstring, `pass` and `...` are no answer."""
    functions = [one for one in tree.body if isinstance(one, ast.FunctionDef) and one.name == name]
    return not functions or not all(
        isinstance(one, ast.Pass) or isinstance(getattr(one, "value", None), ast.Constant)
        for one in functions[-1].body
    )


def _judged(exercise: Exercise, got: list[Outcome], path: Path) -> Verdict:
    def wrong(mistake: str | None, message: str, numbers: Numbers | None = None) -> Verdict:
        return Verdict(exercise.name, "wrong", mistake, message, numbers=numbers)

    @cache
    def given_by(source: str, number: int) -> Outcome:
        return outcome_of(defined(source, exercise.name), exercise, exercise.cases[number])

    def differences(source: str, is_mistake: bool = False) -> Iterator[int]:
        for number, (case, one) in enumerate(zip(exercise.cases, got, strict=True)):
            if not _agree(one, given_by(source, number), case, is_mistake):
                yield number

    if handed_to := next((one.handed_to for one in got if one.handed_to), ""):
        return wrong("torch-does-it", f"This hands the work to torch's {handed_to}. Write it out.")
    if exercise.keeps_input and any(one.changed_input for one in got):
        advice = "Make a new tensor: x = x - y does, where x -= y and x[…] = y change the old one."
        return wrong("changes-its-input", f"It changes its input, which is still needed. {advice}")
    rights = [exercise.solution, *(changed(exercise.solution, [c]) for c in exercise.also_right)]
    if source := next((one for one in rights if next(differences(one), None) is None), None):
        for number, one in enumerate(got):
            if one.is_float and not given_by(source, number).is_float:
                return wrong("not-integers", "Its numbers are floats, and ids must be integers.")
            if fault := _fault_in_gradients(one, given_by(source, number)):
                return wrong("no-gradient", f"Its numbers are right, but it cannot learn. {fault}")
        return Verdict(exercise.name, "right")

    number = next(differences(exercise.solution))
    case, mine, right = exercise.cases[number], got[number], given_by(exercise.solution, number)
    if right.value is None:
        return wrong(None, f"The exercise is broken: its own solution gave {right.error!r}.")
    message, numbers = _difference(case, mine, right.value, path)
    if any(one.value is not None for one in got):
        for mistakes, source in _known_mistakes(exercise):
            if next(differences(source, is_mistake=True), None) is None:
                said = " Also: ".join(dict.fromkeys(one.says for one in mistakes))
                return wrong(mistakes[0].name, said if numbers else f"{said} {message}", numbers)
    return wrong(None, message, numbers)


def _known_mistakes(exercise: Exercise) -> Iterator[tuple[list[Mistake], str]]:
    """Each alone, and then in pairs."""
    ways = [(mistake, new) for mistake in exercise.mistakes for new in mistake.new]
    for chosen in (*combinations(ways, 1), *combinations(ways, 2)):
        with suppress(ValueError):  # both change the same text
            source = changed(exercise.solution, [(mistake.old, new) for mistake, new in chosen])
            yield [mistake for mistake, _ in chosen], source


def defined(source: str, name: str) -> Function:
    space = dict(OURS)
    exec(source, space)
    function: Function = space[name]
    return function


def outcome_of(function: Function, exercise: Exercise, case: Case) -> Outcome:
    leaves: list[Tensor] = []
    changes: list[bool] = []
    noticing = Noticing(exercise.banned)

    def numbers(*shape: int) -> Tensor:
        leaves.append(torch.randn(shape, requires_grad=True))
        return leaves[-1].clone()

    def watched(*args: Any) -> Any:
        before = [(one, one.detach().clone()) for one in args if isinstance(one, Tensor)]
        with noticing if exercise.banned else nullcontext():
            result = function(*args)
        changes.extend(not torch.equal(*pair) for pair in before)
        return result

    space = OURS | {"tensor": torch.tensor, "numbers": numbers, exercise.name: watched}
    torch.manual_seed(0)
    try:
        exec(exercise.setup, space)
        value = _as_tensor(eval(case.call, space))
    except (Exception, SystemExit) as error:
        return Outcome(error=error, handed_to=noticing.used)
    outcome = Outcome(
        value.detach().double(), None, None, noticing.used, any(changes), value.is_floating_point()
    )
    if not (leaves and value.requires_grad):
        return outcome
    try:
        weights = torch.arange(1, value.numel() + 1).sin().view_as(value)
        slopes = torch.autograd.grad((value * weights).sum(), leaves, materialize_grads=True)
    except RuntimeError as error:
        return outcome._replace(error=error)
    return outcome._replace(gradients=torch.cat([slope.flatten() for slope in slopes]))


class NoNumbers(Exception):
    pass


def _as_tensor(result: Any) -> Tensor:
    if result is None:
        raise NoNumbers("It returns nothing. Is `return` missing?")
    try:
        return torch.as_tensor(result)
    except (TypeError, ValueError, RuntimeError):
        raise NoNumbers(f"It returns a {type(result).__name__} that is not one result.") from None


def _agree(mine: Outcome, other: Outcome, case: Case, is_mistake: bool) -> bool:
    if mine.value is None or other.value is None:
        return is_mistake and mine.value is other.value
    if mine.value.shape != other.value.shape and (mine.value.numel(), other.value.numel()) != (
        1,
        1,
    ):
        return False
    close = torch.isclose(mine.value, other.value, 1e-3, case.within or 1e-4, equal_nan=is_mistake)
    if is_mistake and other.value.isfinite().any():
        close |= other.value.isnan()  # a row that is all masked is NaN by -inf, and not by -1e9
    return bool(close.all())


def _fault_in_gradients(mine: Outcome, right: Outcome) -> str:
    if right.gradients is None or not right.gradients.isfinite().all():
        return ""
    if mine.error:
        return (
            "A tensor is changed in place, as by /= or x[…] = y, while backward() still needs it."
        )
    if mine.gradients is None or not torch.allclose(mine.gradients, right.gradients, 1e-2, 1e-2):
        return "The gradient is lost on the way, as by .item(), .detach(), or torch.tensor(…)."
    return ""


def _difference(case: Case, mine: Outcome, right: Tensor, path: Path) -> tuple[str, Numbers | None]:
    about = case.about or f"for {case.call}"
    if mine.value is None:
        assert mine.error
        return described(mine.error, path), None
    yours = mine.value.view_as(right) if mine.value.numel() == right.numel() == 1 else mine.value
    if yours.shape != right.shape:
        message = f"Its shape is {list(yours.shape)}, and should be {list(right.shape)}, {about}."
        if max(yours.ndim, right.ndim) > 1 or right.ndim == 0:
            return message, None
        return message, Numbers(about, [yours.flatten()[-12:].tolist()], [right[-12:].tolist()])
    yours, right = (one.reshape(1, -1) if one.ndim < 2 else one for one in (yours, right))
    worst = torch.unravel_index((yours - right).abs().nan_to_num(1e9).argmax(), right.shape)
    *outer, row, column = map(int, worst)
    top, left = max(0, row + 1 - MOST_ROWS), max(0, column + 1 - MOST_COLUMNS)
    shown: Any = (*outer, slice(top, top + MOST_ROWS), slice(left, left + MOST_COLUMNS))
    if right[shown].shape != right.shape[-2:]:
        about += " (a part of it)"
    message = (
        f"It gives {float(yours[worst]):.4g} where {float(right[worst]):.4g} is right, in"
        f" {case.call}."
        " This is none of the usual mistakes."
    )
    return message, Numbers(about, yours[shown].tolist(), right[shown].tolist())


def described(error: BaseException, path: Path) -> str:
    """With the line of their file that led to it."""
    if isinstance(error, SyntaxError) and error.filename == str(path) and error.lineno:
        return f"Python cannot read line {error.lineno}: {error.msg}. {(error.text or '').strip()}"
    if isinstance(error, NoNumbers):
        return str(error)
    what = f"{type(error).__name__}: {str(error)[:300]}"
    if isinstance(error, SystemExit):
        what = "it exits, which would end the program"
    elif isinstance(error, EOFError):
        what = "it waits for typing, and nobody can type to a check"
    elif "must match the size of tensor" in what:
        what += ". The shapes do not fit: + and * go number by number, and @ multiplies by a table"
    return f"{where(error, path) or 'It fails'}: {what}".rstrip(". ") + "."


def where(error: BaseException, path: Path) -> str:
    frames = [one for one in traceback.extract_tb(error.__traceback__) if one.filename == str(path)]
    return f"Line {frames[-1].lineno}, `{(frames[-1].line or '')[:80]}`" if frames else ""
