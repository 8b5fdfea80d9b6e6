"""What `--reward` may name. Settings are checked against this before anything is loaded."""

from core.errors import TinySQLError, did_you_mean

RIGHT_ROWS, RUNS, EXACT, CONTAINS = "right-rows", "runs", "exact", "contains:"
NAMES = f"{RIGHT_ROWS}, {RUNS}, {EXACT} or {CONTAINS}TEXT"
PYTHON = "python:"  # and a function's name, which is only ever shown
LONGEST = 200


def is_reward(name: str) -> bool:
    return name in (RIGHT_ROWS, RUNS, EXACT) or name.startswith((CONTAINS, PYTHON))


def check_reward(name: str, flag: str) -> None:
    if name == CONTAINS:
        raise TinySQLError(f"{flag} {CONTAINS} needs some text after it, as in {CONTAINS}GROUP")
    if len(name) > LONGEST:
        raise TinySQLError(f"{flag} may have at most {LONGEST} characters")
    if not is_reward(name):
        near = did_you_mean(name, [RIGHT_ROWS, RUNS, EXACT])
        raise TinySQLError(f"{flag} must be {NAMES}, not {name}.{near}")


def earned_by(name: str) -> str:
    """To follow "an answer that"."""
    if name.startswith(CONTAINS):
        return f"contains “{name.removeprefix(CONTAINS)}”"
    if name.startswith(PYTHON):
        return f"the function {name.removeprefix(PYTHON)} likes"
    return {
        RIGHT_ROWS: "fetches the right rows",
        RUNS: "runs and finds something",
        EXACT: "is the right one, word for word",
    }[name]
