"""What a check says of one exercise."""

from typing import Literal, NamedTuple


class Numbers(NamedTuple):
    about: str
    yours: list[list[float]]
    right: list[list[float]]


class Verdict(NamedTuple):
    name: str
    state: Literal["todo", "wrong", "right"]
    mistake: str | None = None
    message: str = ""
    numbers: Numbers | None = None
    printed: str = ""
    line: int | None = None  # where the function is. None if it is missing, or the file cannot run

    def to_json(self) -> dict[str, str | None]:
        printed = f" It printed: {self.printed}" * bool(self.printed)
        message = (self.message + printed).strip()
        return {"name": self.name, "state": self.state, "mistake": self.mistake, "message": message}
