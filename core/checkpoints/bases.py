"""The open model that an adapter belongs to. It is named exactly, and checked when it is opened."""

import os
import zlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from core.checkpoints import hub
from core.checkpoints.header import HUB_PREFIX
from core.checkpoints.hugging_face import CONFIG, read_hugging_face
from core.checkpoints.subwords import SubwordTokenizer
from core.errors import TinySQLError
from core.language_model import AdapterBase, LanguageModel
from core.progress import Progress


class Place(NamedTuple):
    folder: Path
    name: str  # by which it can be had again: hf:NAME@COMMIT, or the folder
    notes: tuple[str, ...] = ()


def locate(name: str, progress: Progress | None = None) -> Place:
    """`hf:NAME`, which is fetched if need be, or a folder in that layout."""
    if not name.startswith(HUB_PREFIX):
        folder = Path(os.path.realpath(os.path.expanduser(name)))  # noqa: PTH111
        return Place(folder, str(folder))
    folder, notes = hub.download(name.removeprefix(HUB_PREFIX), progress)
    return Place(folder, f"{name.partition('@')[0]}@{folder.name}", notes)


def read_base(place: Place) -> LanguageModel:
    """The whole model that is there, without any adapter that lies beside it."""
    if not (place.folder / CONFIG).is_file():
        raise TinySQLError(f"{place.name} is not a whole model: it has no {CONFIG}")
    return replace(read_hugging_face(place.folder), notes=place.notes, origin=place.name)


def base_of(lm: LanguageModel) -> AdapterBase | None:
    """None unless it can be fetched again, as an open model can."""
    if not lm.origin:
        return None
    assert isinstance(lm.tokenizer, SubwordTokenizer)
    crc = zlib.crc32(repr(lm.tokenizer.readings).encode())
    for tensor in lm.model.state_dict().values():
        crc = zlib.crc32(tensor.numpy().data, crc)
    return AdapterBase(lm.origin, f"{crc:08x}")


def open_base(
    base: AdapterBase, adapter: Path, folder: str | None
) -> tuple[AdapterBase, LanguageModel]:
    """A snapshot has only the name of its base's folder. Its run knows where that was."""
    name, stamp = base.name, None
    if not name.startswith(HUB_PREFIX):
        near = [place / name for place in (Path.cwd(), *adapter.absolute().parents)]
        found = [one for one in (Path(folder or near[0]), *near) if (one / CONFIG).is_file()]
        if not found:
            raise TinySQLError(
                f"{adapter} holds only an adapter, and its base, {folder or name}, is gone"
            )
        name = str(found[0])  # the checksum will tell if it is another
        stamp = tuple(path.stat().st_mtime_ns for path in sorted(Path(name).iterdir()))
    try:
        lm, checksum = _checked(name, stamp)
    except TinySQLError as error:
        raise TinySQLError(
            f"{adapter} holds only an adapter, and needs its base: {error}"
        ) from None
    if checksum != base.checksum:
        raise TinySQLError(f"{adapter} is an adapter for {name}, which has changed since")
    return base._replace(name=name), lm


@lru_cache(maxsize=1)
def _checked(name: str, stamp: object) -> tuple[LanguageModel, str | None]:
    """A run's snapshots all share it."""
    base = base_of(lm := read_base(locate(name)))
    return lm, base and base.checksum
