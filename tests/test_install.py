"""Which torch `make` asks for. pip, uname and nvidia-smi are stand-ins, so nothing is fetched."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform == "win32" or not shutil.which("make"), reason="needs make and a POSIX shell"
)


def install(*flags, system="Linux", card=False, reachable=True):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(Path(__file__).parents[1] / name, name)
    Path(".venv/bin").mkdir(parents=True)
    Path(".venv/pyvenv.cfg").touch()
    scripts = {
        "uname": f"echo {system}",
        "nvidia-smi": f"exit {0 if card else 9}",
        "python": f'echo "$*" >> pip.log; case "$*" in *--index-url*) exit {1 - reachable};; esac',
    }
    for name, script in scripts.items():
        Path(".venv/bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path(".venv/bin", name).chmod(0o755)
    environment = {"PATH": f"{Path('.venv/bin').resolve()}:{os.environ['PATH']}"}
    made = subprocess.run(
        ["make", "install", *flags], env=environment, capture_output=True, text=True, check=True
    )
    *before, last = Path("pip.log").read_text().splitlines()
    assert "--editable ." in last and "--index-url" not in last
    return before, made.stdout


@pytest.mark.parametrize("reachable", [True, False])
def test_with_no_card_the_cpu_build_is_tried_first(reachable):
    (first,), said = install(reachable=reachable)
    assert first.endswith("constraints.txt --index-url https://download.pytorch.org/whl/cpu torch")
    assert ("will be PyPI's" in said) != reachable


@pytest.mark.parametrize(
    ("flags", "machine"), [([], {"card": True}), ([], {"system": "Darwin"}), (["CPU_TORCH="], {})]
)
def test_otherwise_torch_is_pypis(flags, machine):
    assert install(*flags, **machine)[0] == []
