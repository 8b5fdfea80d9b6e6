"""A model from a folder in Hugging Face's layout."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors

from core.checkpoints.any_causal import count_parameters, read_any_causal
from core.checkpoints.architectures import NotOurs, Weights, read_architecture
from core.checkpoints.assemble import assemble, check_fits, tied_as_stored
from core.checkpoints.header import TRAINER_STATE, damaged
from core.checkpoints.pickles import read_torch_file
from core.checkpoints.subwords import read_tokenizer
from core.checkpoints.tokenizer_files import TOKENIZER, VOCABULARY, read_settings
from core.data.named_tokens import NamedTokenizer
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.model.config import ModelConfig
from core.tasks.sql.checks import EXAMPLE
from core.tasks.task import Task

CONFIG, INDEX = "config.json", ".index.json"
# Where the weights may be, in order of preference. An index names the files that they are cut into.
WEIGHTS = [name + end for name in ("model.safetensors", "pytorch_model.bin") for end in ("", INDEX)]
CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
BYTES_TO_LOAD = 6  # for each weight: four as a float32, and two in the file that it is read from
EXAMPLES = [
    "When Mary and John went to the store, John gave a drink to",
    "The Eiffel Tower stands in the city of",
    "one, two, three, four,",
    EXAMPLE,
]


def read_hugging_face(folder: Path) -> LanguageModel:
    check_memory(folder, str(folder))
    try:
        config, fields, convert = read_architecture(folder / CONFIG, str(folder))
    except NotOurs:
        outside = read_any_causal(folder)
        return LanguageModel(
            outside.as_ours(), _task(folder, outside.config, read_settings(folder / CONFIG))
        )
    task = _task(folder, config, fields)
    if not (first := next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)):
        raise TinySQLError(
            f"{folder} has no {WEIGHTS[0]}, nor weights in any other file that is read"
        )
    files = [folder / name for name in shards(first)]
    check_fits(first, config, bytes_a_weight=2, files=files)
    try:
        weights = convert(
            {name: w for file in files for name, w in read_weights(file).items()}, config
        )
    except (KeyError, RuntimeError):
        raise damaged(first, "a tensor is missing or misshapen") from None
    model = assemble(first, tied_as_stored(config, weights), weights, task)
    return LanguageModel(model, task)


def _task(folder: Path, config: ModelConfig, fields: dict[str, Any]) -> Task:
    """A `Trainer` saves a tokenizer only if it was given one, and then perhaps only at the end."""
    by_trainer = (folder / TRAINER_STATE).is_file()
    places = [folder, folder.parent] if by_trainer else [folder]
    found = [p for p in places if (p / TOKENIZER).is_file() or (p / VOCABULARY).is_file()]
    if by_trainer and not found:
        return Task(NamedTokenizer([], config.vocab_size, " ", None), ["1 2 3"])
    return Task(read_tokenizer([*found, folder][0], config.vocab_size, fields), EXAMPLES)


def shards(path: Path) -> list[str]:
    """The files that hold the weights: this one or, if it is an index, those it names."""
    if not path.name.endswith(INDEX):
        return [path.name]
    try:
        return sorted(
            {Path(name).name for name in json.loads(path.read_bytes())["weight_map"].values()}
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(path, "it lists no files") from None


def check_memory(folder: Path, name: str) -> None:
    """And whatever else can be refused from its configuration."""
    try:
        parameters = read_architecture(folder / CONFIG, name).config.parameters
    except NotOurs:
        parameters = count_parameters(folder, name)
    needed, memory = BYTES_TO_LOAD * parameters, machine_memory()
    if needed > memory:
        raise TinySQLError(
            f"{name} has {parameters:,} parameters, and needs about"
            f" {needed / 1e9:,.1f} GB of"
            f" memory. This machine has {memory / 1e9:,.1f} GB."
        )


def machine_memory() -> float:
    """In bytes, or a container's share of it."""
    import psutil

    sizes: list[int] = [psutil.virtual_memory().total]
    for limit in CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(limit).read_text()))
    return min(sizes)


def read_weights(path: Path) -> Weights:
    if path.suffix != ".safetensors":
        return read_torch_file(path)
    try:
        with safetensors.safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise damaged(path, str(error)) from None
