"""nanoGPT's `ckpt.pt`, with the `meta.pkl` that holds its characters."""

from pathlib import Path
from typing import Any

from core.checkpoints import hub
from core.checkpoints.architectures import GPT2_NAMES
from core.checkpoints.assemble import assemble, check_fits, renamed, tied_as_stored
from core.checkpoints.header import damaged
from core.checkpoints.hugging_face import EXAMPLES
from core.checkpoints.pickles import read_plain_pickle
from core.checkpoints.subwords import read_tokenizer
from core.data.tokenizers import CharacterTokenizer
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.model.config import ModelConfig
from core.tasks.task import Task

CHECKPOINT, META = "ckpt.pt", "meta.pkl"
GPT2, GPT2_SIZES = "openai-community/gpt2", (50_257, 50_304)  # nanoGPT pads the vocabulary
SIZES = ("vocab_size", "block_size", "n_layer", "n_head", "n_embd")
MASKS = (".attn.bias", ".attn.masked_bias")  # stored beside the weights, but not learned


def read_nanogpt(path: Path, stored: dict[str, Any]) -> LanguageModel:
    try:
        shape = stored["model_args"]
        _check_it_is_nanogpts(path, shape)
        sizes = [shape[key] for key in SIZES]
        biases = ModelConfig.biases if shape.get("bias", True) else ()
        config = ModelConfig(*sizes, hidden=4 * int(sizes[-1]), tied=True, biases=biases)  # type: ignore[misc]
        weights = renamed(
            stored["model"], {"_orig_mod.": ""} | GPT2_NAMES
        )  # torch.compile's prefix
        dataset = Path(str(stored.get("config", {}).get("dataset", ""))).name
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise damaged(path, "it is not a whole nanoGPT checkpoint") from None
    check_fits(path, config, bytes_a_weight=2)
    task = _task(path, dataset, config.vocab_size)
    model = assemble(path, tied_as_stored(config, weights), weights, task)
    for name in sorted(weights.keys() - model.state_dict().keys() - {"output_weight"}):
        if not name.endswith(MASKS):  # to leave it out would be to run another model
            raise TinySQLError(f"{path} is from an altered nanoGPT: {name} has no place in it")
    return LanguageModel(model, task)


def _check_it_is_nanogpts(path: Path, shape: dict[str, Any]) -> None:
    """Programs that grew out of nanoGPT keep its layout for models of other kinds."""
    if {"dim", "n_layers"} <= shape.keys():
        raise TinySQLError(
            f"{path} is a llama2.c checkpoint, which does not open. Convert it to a Hugging Face"
            " folder with llama2.c's export.py, and put its tokenizer.json there."
        )
    if missing := [key for key in SIZES if key not in shape]:
        raise TinySQLError(f"{path} is not nanoGPT's checkpoint: its model_args lack {missing[0]}")


def _task(path: Path, dataset: str, size: int) -> Task:
    """nanoGPT keeps the checkpoint in a folder of its own, and meta.pkl in data/DATASET."""
    folder = path.absolute().parent
    places = [folder / META, *(base / "data" / dataset / META for base in (folder.parent, Path()))]
    if meta := next((place for place in places if place.is_file()), None):
        try:
            characters = read_plain_pickle(meta)["itos"]
            vocabulary = [characters[index] for index in range(len(characters))]
        except (KeyError, TypeError):
            raise damaged(meta, "it has no itos") from None
        example = "the " if all(c in vocabulary for c in "the ") else ""
        return Task(CharacterTokenizer(vocabulary), [example])
    if size not in GPT2_SIZES:
        raise TinySQLError(f"{path} needs the {META} that it was trained with: put it beside it")
    gpt2 = hub.download(GPT2, None, weights=False).folder
    return Task(read_tokenizer(gpt2, size, {"model_type": "gpt2"}), EXAMPLES)
