"""The plain GPT with one bug, and whether it has been mended."""

import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from core.doctor.report import examine_folder
from core.errors import TinySQLError
from core.runs.folder import Control, RunFolder
from core.runs.watching import supervisor
from core.tasks.grammar import Standing
from core.tasks.sql.grammar import SQLGrammar
from core.tasks.sql.schema import builtin_schema
from tinysql_tui.workshop.limits import Allowance
from tinysql_tui.workshop.syllabus import (
    FILE_NAME,
    Syllabus,
    changed,
    plain_gpt,
    write_unless_there,
)
from tinysql_tui.workshop.verdict import Verdict

HEADING = "# Mystery {}. This GPT has one bug. Leave this line in, so that it can be marked.\n"
HEALTHY, LEAST, MOST = 0.69, 0.6, 0.75  # losses. The language's own randomness allows no less
STEPS, LAST_STEPS, SECONDS = 300, 40, 60


def write_mystery(number: int, folder: Path, syllabus: Syllabus) -> Path:
    if not 0 < number <= len(syllabus.mysteries):
        raise TinySQLError(f"the mysteries are numbered from 1 to {len(syllabus.mysteries)}")
    source = changed(plain_gpt(), syllabus.mysteries[number - 1].changes)
    path = write_unless_there(folder, HEADING.format(number) + source)
    if number_of(path) != number:
        raise TinySQLError(f"{path} is there, and is not mystery {number}. Name another with --out")
    return path


def number_of(path: Path) -> int | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        found = re.search(rb"# Mystery (\d{1,4})\. ", file.read(2000))
    return int(found[1]) if found else None


def train_and_judge(path: Path) -> Verdict:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = RunFolder(Path(scratch, "run"))
        supervisor.prepare(folder, FILE_NAME)
        script = supervisor.start_apart(folder, [sys.executable, str(path)])
        allowance, overrun = Allowance(script.pid, SECONDS), ""
        try:
            while script.poll() is None and not (overrun := allowance.overrun()):
                time.sleep(0.1)
        finally:
            folder.write_control(Control(stop=True))
            script.wait()
        return Verdict("mystery", "wrong", message=overrun) if overrun else judge(folder)


def judge(run: RunFolder) -> Verdict:
    """By how it behaves, so any real mend counts. The message gives only the symptom."""
    status, findings = run.read_status(), examine_folder(run).findings
    mistake = findings[0].name if findings else None

    def unmended(symptom: str) -> Verdict:
        return Verdict("mystery", "wrong", mistake, symptom)

    if status.state != "finished":
        return unmended(status.message or "It did not train to the end.")
    # More steps are no mend.
    steps = [one for one in run.reader().read().steps if one["step"] <= STEPS]
    loss = fmean([one.get("loss", float("nan")) for one in steps[-LAST_STEPS:]] or [float("nan")])
    if not LEAST < loss < MOST:
        return unmended(f"Its loss comes to {loss:.2f}. A healthy one's is near {HEALTHY}.")
    printed = run.output.read_text("utf-8", "replace").splitlines()
    written = [line.split() for line in printed if line.startswith("<start>")]
    good = sum(map(_is_a_query, written))
    wrote = f"{good} of the {len(written)} queries that it printed are whole, and in the language."
    if good <= len(written) / 4:  # a healthy one gets about four in five
        return unmended(wrote)
    if findings:
        return unmended("Its loss and its queries pass, but the doctor still finds something.")
    return Verdict("mystery", "right", message=f"Its loss comes to {loss:.2f}, and {wrote}")


def _is_a_query(words: list[str]) -> bool:
    truth = SQLGrammar(builtin_schema()).truth
    assert truth
    standing = truth.standing(tuple(words[1:-1]))
    return words[-2:] == [";", "<end>"] and standing != Standing.NEVER
