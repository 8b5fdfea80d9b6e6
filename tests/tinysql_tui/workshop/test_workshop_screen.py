from pathlib import Path

import pytest

from tests.helpers import COMMAND
from tests.terminal import Terminal
from tests.tinysql_tui.workshop.test_exercises import EXERCISES, filled

pytest.importorskip("termios", reason="needs a POSIX pseudo-terminal")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of forkpty")


def save(**bodies):
    Path("my-gpt/gpt.py").write_text(filled(**bodies).replace("STEPS = 300", "STEPS = 20"), "utf-8")


def test_a_learner_saves_is_told_takes_a_hint_and_trains():
    with Terminal([COMMAND, "workshop"]) as terminal:
        terminal.until("Write embed, at line")
        terminal.send("h")
        terminal.until("Hint 1 of 3")
        assert "Hint 2" not in terminal.text
        save(embed="print('[red]\\x1b[2J')|return tokens[ids]")
        terminal.until("The positions are missing")
        terminal.until("[red]")
        assert "yours" in terminal.text and "right" in terminal.text
        save(embed=EXERCISES["embed"].solution)
        terminal.until("2. softmax")
        terminal.until("1 of 19 right")
        terminal.send("t")
        terminal.until("finished")
        terminal.send("q")
        terminal.until("2. softmax")
        terminal.send("q")
        assert terminal.wait() == 0


def test_a_lessons_exercise_has_the_primer_and_does_not_run_on_to_the_next():
    with Terminal([COMMAND, "workshop", "--at", "mlp"]) as terminal:
        terminal.until("Write mlp, at line")
        terminal.send("?")
        terminal.until("Torch in a page")
        save(mlp="return (x * up).relu() * down")
        terminal.until("go number by number")
        save(mlp=EXERCISES["mlp"].solution)
        terminal.until("Yours is right")


def test_the_doctor_is_silent_in_a_mystery_until_asked():
    with Terminal([COMMAND, "mystery", "2"], size=(120, 36)) as terminal:
        terminal.until("This GPT has one bug")
        path = Path("mystery-2/gpt.py")
        path.write_text(path.read_text("utf-8").replace("STEPS = 300", "STEPS = 30"), "utf-8")
        terminal.send("t")
        terminal.until("finished")
        assert "see the future" not in terminal.text
        terminal.send("D")
        terminal.until("see the future")
        terminal.send("q")
        terminal.until("Not mended yet")
