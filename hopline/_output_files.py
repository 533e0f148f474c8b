"""Files that a user asks for, outside the store. The client writes them too, so this is light."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from hopline.errors import InputError

PREDICTION_FORMATS = (".parquet", ".csv")


def check_target(out: str | os.PathLike[str], formats: tuple[str, ...]) -> Path:
    """Refuse a file that can't be written, before the work that would fill it."""
    path = Path(out).expanduser()
    if path.suffix.lower() not in formats:
        raise InputError(f"Can't write {out}. Give a name that ends in {' or '.join(formats)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Can't write {out}. Name a file in a folder that exists.")
    return path


def format_of(path: Path) -> Literal["parquet", "csv"]:
    return "csv" if path.suffix.lower() == ".csv" else "parquet"


def save_pieces(pieces: Iterable[bytes], path: Path) -> None:
    """An earlier file of that name stays until the new one is whole."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.writelines(pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
