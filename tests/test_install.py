"""Which torch `make` asks for. pip, uname and nvidia-smi are stand-ins, so nothing is fetched."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(
    sys.platform == "win32" or not shutil.which("make"), reason="needs make and a POSIX shell"
)


def install(*flags, system="Linux", card=False, reachable=True):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, name)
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


def test_pips_flags_reach_both_steps():
    install("PIP_FLAGS=--cert mine.pem")
    assert ["--cert mine.pem" in line for line in Path("pip.log").read_text().splitlines()] == [
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("versions", "chosen", "warned"),
    [
        ({"python3": 12, "python3.14": 14}, "python3", False),
        ({"python3": 15, "python3.12": 12, "python3.13": 13}, "python3.13", False),
        ({"python3": 9, "python3.11": 11}, "python3.11", False),
        ({"python3": 15}, "python3", True),
        ({"python": 12}, "python", False),
        ({"python": 9, "py": 13}, "py", False),
        ({"py": 15}, "py", True),
    ],
)
def test_a_python_that_the_tested_torch_is_built_for_is_preferred(versions, chosen, warned):
    Path("bin").mkdir()
    for name, minor in versions.items():
        pretend = f"import sys; sys.version_info = (3, {minor}); sys.modules['ensurepip'] = sys"
        script = (
            f'[ "$1" = -c ] && exec "{sys.executable}" -S -c "{pretend}; $2"; echo {name} >used'
        )
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    made = subprocess.run(
        [shutil.which("make"), "--file", ROOT / "Makefile", ".venv/pyvenv.cfg"],
        env={"PATH": str(Path("bin").resolve())},
        capture_output=True,
        text=True,
        check=True,
    )
    assert Path("used").read_text().strip() == chosen
    assert ("untested torch" in made.stdout) == warned


@pytest.mark.parametrize(
    ("python", "system", "name", "built", "chosen"),
    [
        ("3.14", "linux", "torch", ["2.11.0", "2.13.0", "2.16.0"], "2.13.0"),
        ("3.14", "darwin", "torch", ["2.11.0", "2.13.0", "2.16.0"], "2.13.0"),
        ("3.11", "darwin", "torch", ["2.11.0"], "2.11.0"),
        ("3.15", "linux", "torch", ["2.15.0", "2.16.0"], "2.16.0"),
        ("3.15", "darwin", "torch", ["2.15.0", "2.16.0"], "2.16.0"),
        ("3.15", "linux", "numpy", ["2.5.2", "2.5.5"], "2.5.5"),
    ],
)
def test_the_pins_allow_a_version_that_is_built_there(python, system, name, built, chosen):
    for line in (ROOT / "constraints.txt").read_text().splitlines():
        if line.startswith(name):
            pin = Requirement(line)
            if not pin.marker or pin.marker.evaluate(
                {"python_version": python, "sys_platform": system}
            ):
                built = list(pin.specifier.filter(built))
    assert built[-1:] == [chosen]


def test_all_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    needs = [*project["dependencies"], *extras["models"], *extras["plots"]]
    imported = set()
    for path in [*ROOT.glob("core/**/*.py"), *ROOT.glob("tinysql_tui/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    outside = imported - sys.stdlib_module_names - {"core", "tinysql_tui", "tinysql_observer"}
    assert "torch" in outside and outside <= {Requirement(need).name for need in needs}
