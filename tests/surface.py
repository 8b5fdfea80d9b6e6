"""What a program can rely on, as a set of lines. To record a release:

python -m tests.surface RUN > tests/fixtures/surface-VERSION.txt
"""

import dataclasses
import inspect
import io
import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import typer

import core
from core.analysis.concepts.features import Features
from core.analysis.concepts.probes import Probe
from tinysql_tui.cli import main
from tinysql_tui.lessons import figures, staging
from tinysql_tui.panes import VIEWS
from tinysql_tui.screen.commands import COMMANDS

PROMPT = "SELECT region , SUM ( qty ) FROM sales GROUP BY"
# The members that docs/python.md shows.
MEMBERS = {
    "LanguageModel": "vocabulary trace generate without edited activations next_probs answer chat",
    "Trace": "tokens probs attention copy_attention copy_gate",
}
RESULTS = {
    Features: "activations directions labels coverage variance_explained dead losses steer",
    Probe: "accuracy untrained shuffled shows_something steer",
}
# Objects whose keys are tokens, or names of parts, rather than fields.
KEYED_BY_DATA = {
    *("next", "drawn", "truth", "temperatures", "neighbours", "guess", "error", "after"),
    *("parts", "part_differences", "effects", "gazes", "habits", "gradients", "schema"),
}


def python_names(run):
    for name in core.__all__:
        thing = getattr(core, name)
        yield f"core.{name}"
        if inspect.isfunction(thing) or name == "Sampling":
            yield from _parameters(f"core.{name}", thing)
    lm = core.load(run)
    for owner, instance in {"LanguageModel": lm, "Trace": lm.trace(PROMPT)}.items():
        for name in MEMBERS[owner].split():
            yield f"{owner}.{name}"
            if inspect.ismethod(member := getattr(instance, name)):
                yield from _parameters(f"{owner}.{name}", member)
    results = {
        "logit_lens": core.logit_lens(lm, PROMPT),
        "attribute": core.attribute(lm, PROMPT, "region"),
        "query_key": core.query_key(lm, PROMPT, 0, 0, 2),
        "patch": core.patch(lm, PROMPT, PROMPT.replace("region", "segment"), "region"),
        "sweep_heads": core.sweep_heads(lm, PROMPT, "region")[0],
        "name_heads": core.name_heads(lm)[0],
        "evaluate": core.evaluate(lm, 5),
        "across_training": core.across_training(run, PROMPT, "region")[0],
        "gradient_norms": core.gradient_norms(run)[0],
        "circuit": core.circuit(lm, PROMPT),
        "neuron_effects": core.neuron_effects(lm, PROMPT, "region")[0],
        "describe_neuron": core.describe_neuron(lm, 0, 0),
    }
    for owner, members in RESULTS.items():
        known = {*dir(owner), *(field.name for field in dataclasses.fields(owner))}
        yield from (f"{owner.__name__}.{name}" for name in members.split() if name in known)
    for name, result in results.items():
        yield from (f"core.{name}().{field.name}" for field in dataclasses.fields(result))


def flags():
    group = typer.main.get_command(main.cli_for(["--help"]))
    for name, command in {"app": group, **group.commands}.items():
        for option in command.params:
            for flag in option.opts:
                yield f"{name} {flag} = {option.default}"


def json_fields(run, views):
    with tempfile.TemporaryDirectory() as folder:
        for command in ("eval --n 5", "explain", "why"):
            printed = _call(*command.split(), "--checkpoint", run, "--json")
            yield from _fields(f"{command.split()[0]} --json ", json.loads(printed))
        yield from _fields("compare --json ", json.loads(_call("compare", run, "--json")))
        yield from _fields("lessons --json ", json.loads(_call("lessons", "--json")))
        ladder = "ladder --sizes nano --steps 1 --n 5 --json --out"
        yield from _fields("ladder --json ", json.loads(_call(*ladder.split(), folder)))
        _call("data", "--n", 5, "--out", folder)
        yield from _fields("manifest ", json.loads(Path(folder, "manifest.json").read_bytes()))
        for view in views:
            out = Path(folder, view)
            _call("export", "--checkpoint", run, "--view", view, "--off", "0.1", "--out", out)
            yield f"view {view}"
            yield from _fields(f"export {view} ", json.loads(Path(f"{out}.json").read_bytes()))


def keys_and_lessons():
    for command in COMMANDS.values():
        yield from (f"key {key}: {command.name}" for key in command.keys.split())
    yield from (f"a lesson's figure {name}" for name in figures.NUMBERS | figures.WORDS)
    yield from (f"a stop's key {name}" for name in staging.KEYS)
    yield from (f"a stop's pick {name}" for name in staging.PICKS)


def surface(run, views=VIEWS):
    return {*python_names(run), *flags(), *keys_and_lessons(), *json_fields(run, views)}


def _parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else place
        yield f"{name}({where}: {parameter.name})"
        if parameter.default is not parameter.empty:
            yield f"{name}({where}: {parameter.name} = {parameter.default!r})"


def _fields(path, value):
    if isinstance(value, list):
        for item in value:
            yield from _fields(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            if key not in KEYED_BY_DATA:
                yield from _fields(f"{path}.{key}", inner)


def _call(*arguments):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as out:
        assert main.run([str(argument) for argument in arguments]) == 0, arguments
    return out.buffer.getvalue().decode()


if __name__ == "__main__":
    print("\n".join(sorted(surface(sys.argv[1]))))
