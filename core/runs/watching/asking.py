"""A watched script's model. While its process lives it is asked; after that, its recordings are."""

import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec
import safetensors
from torch import Tensor

from core.atomic import write_atomically
from core.checkpoints.header import damaged
from core.data.named_tokens import NamedTokenizer
from core.errors import TinySQLError, Unavailable
from core.language_model import LanguageModel
from core.model.outside import OutsideConfig, OutsideModel
from core.progress import with_pauses
from core.runs.folder import RunFolder
from core.runs.record import Script
from core.tasks.task import Task

TEXTS = "prompt", "sample"
CUTTING_SECONDS, MARK_SECONDS = 2.0, 0.5
UNNAMED = "Its tokens are shown as numbers. To name them, watch it with --tokens FILE."
ONLY_RECORDED = (
    "Without its live model, only the texts that were recorded can be read. E shows them."
)


class _Names(msgspec.Struct):
    names: list[str] = []
    separator: str = ""
    end: int | None = None
    encode: bool = False  # whether the script can be asked to cut a text


def load_watched(run: RunFolder, script: Script, step: int | None) -> LanguageModel:
    if not (steps := run.snapshot_steps()):
        raise Unavailable(script.why_no_model)
    tensors = _tensors(run.snapshot(steps[-1] if step is None else step))
    try:
        texts = [tensors[f"{name}.ids"].tolist() for name in TEXTS]
        stamp = names.stat().st_mtime_ns if (names := run.path / "tokens.json").exists() else None
        task = _task(names, stamp, script.vocabulary)
        assert isinstance(tokenizer := task.tokenizer, NamedTokenizer)  # noqa: RUF018
        tokenizer.known = {**tokenizer.known, **{tokenizer.decode(ids): ids for ids in texts}}
    except (KeyError, IndexError, TypeError, ValueError):
        raise damaged(run.path, "its snapshot does not fit its tokens") from None
    tokenizer.opening, task.examples[:] = texts[0][0], map(tokenizer.decode, texts)
    shape = script.vocabulary, script.context, script.layers, script.heads, script.parameters
    config, recorded = OutsideConfig.of(*shape), partial(_recorded, tensors)
    lm = LanguageModel(
        OutsideModel(config, recorded, texts).as_ours(),
        task,
        steps[-1] if step is None else step,
        notes=() if tokenizer.is_named else (UNNAMED,),
    )
    if step is not None or not is_answering(run, script):
        return lm

    def read(ids: list[int], last: int, attend: bool) -> tuple[Tensor, Tensor]:
        answer = _ask(run, {"ids": ids, "last": last, "attention": attend})
        return (answer["logits"], answer["attention"]) if answer else recorded(ids, last, attend)

    return replace(lm, model=OutsideModel(config, read).as_ours(), step=_last_step(run))


def is_answering(run: RunFolder, script: Script) -> bool:
    return script.answers and run.has_trainer()


@lru_cache(maxsize=2)
def _task(path: Path, stamp: int | None, size: int) -> Task:
    """One for all of a run's models, since a large vocabulary is slow to lay out."""
    found = msgspec.json.decode(path.read_bytes(), type=_Names) if stamp else _Names()
    tokenizer = NamedTokenizer(found.names, size, found.separator, found.end)

    def cut(text: str) -> list[int] | None:
        with suppress(TinySQLError):
            answer = _ask(RunFolder(path.parent), {"text": text}, CUTTING_SECONDS)
            return answer["ids"].tolist() if answer else None
        return None

    if found.encode:
        tokenizer.its_own = cut
    return Task(tokenizer, [])


def _recorded(
    tensors: dict[str, Tensor], ids: list[int], last: int, attend: bool
) -> tuple[Tensor, Tensor]:
    end = len(ids)
    for name in TEXTS:
        if tensors[f"{name}.ids"][:end].tolist() == ids:
            logits, attention = tensors[f"{name}.logits"], tensors[f"{name}.attention"]
            return logits[:end][-last:].float(), attention[:, :, :end, :end].float()
    raise Unavailable(ONLY_RECORDED)


def _ask(run: RunFolder, question: dict[str, Any], seconds: float = 1e9) -> dict[str, Tensor]:
    """It answers between steps. There is no answer if its process has gone."""
    path = run.path / "questions" / f"{uuid.uuid4().hex}.json"
    answer, began, marked = path.with_suffix(".answer"), time.monotonic(), 0.0
    try:
        for _ in with_pauses(iter(answer.exists, True)):
            if (now := time.monotonic()) > marked + MARK_SECONDS:
                script = run.read_record().script
                if not (script and is_answering(run, script)) or now > began + seconds:
                    return {}
                if not marked:
                    write_atomically(path, json.dumps(question).encode())
                run.mark_watched()
                marked = now
            time.sleep(0.002)
        return _tensors(answer)
    finally:
        for file in (path, answer):
            with suppress(OSError):
                file.unlink()


def _tensors(path: Path) -> dict[str, Tensor]:
    opened: Callable[..., Any] = safetensors.safe_open
    try:
        with opened(path, "pt") as file:
            if error := (file.metadata() or {}).get("error"):
                raise TinySQLError(f"The script's model could not read this: {error}")
            return {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise damaged(path, str(error)) from None


def _last_step(run: RunFolder) -> int:
    with suppress(OSError, ValueError, KeyError, IndexError), run.metrics.open("rb") as file:
        file.seek(max(0, run.metrics.stat().st_size - 10_000))
        return int(json.loads(file.read().split(b"\n")[-2])["step"])
    return 0
