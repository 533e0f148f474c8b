"""Files that a user asks for, outside the store. The client writes them too, so this is light."""

import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import xxhash

from hopline.errors import InputError
from hopline.specs.inputs import changed_inputs

PREDICTION_FORMATS = (".parquet", ".csv")


def check_target(out: str | os.PathLike[str], formats: tuple[str, ...]) -> Path:
    """Refuse a file that can't be written, before the work that would fill it."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in formats:
        raise InputError(f"Can't write {out}. Give a name that ends in {' or '.join(formats)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Can't write {out}. Name a file in a folder that exists.")
    return path


def path_mark(path: str | os.PathLike[str]) -> str:
    """Equal for every way to name one file. A store keeps this, and not the path."""
    return xxhash.xxh3_64_hexdigest(os.fsencode(os.path.realpath(path)))


def is_input(path: Path, options: Mapping[str, Any], marks: Collection[str] = ()) -> bool:
    """Whether a graph with these options and `paths` was read from this file."""
    named: list[str] = []
    changed_inputs(options, lambda _, __, address: named.append(str(address)))
    found = (path_mark(os.path.expanduser(address)) for address in named)  # noqa: PTH111 - never raises
    return path.is_file() and path_mark(path) in {*marks, *found}


def refuse_input(target: object, options: Mapping[str, Any], marks: Collection[str] = ()) -> None:
    if isinstance(target, Path) and is_input(target, options, marks):
        raise InputError(f"Can't write {target}, as the graph was read from it. Name another file.")


def format_of(path: Path) -> Literal["parquet", "csv"]:
    return "csv" if path.suffix.lower() == ".csv" else "parquet"


def save_pieces(pieces: Iterable[bytes], path: Path) -> None:
    """An earlier file of that name stays until the new one is whole, and gives it its mode."""
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.writelines(pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
