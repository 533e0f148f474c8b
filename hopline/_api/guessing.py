"""`init`: a first config for a folder of tables."""

import glob
import os
from pathlib import Path
from typing import Any

from hopline.errors import InputError
from hopline.specs.guessing import InitSpec
from hopline.workers.kinds.linked.init.config import guess_config


def init(
    folder: str | os.PathLike[str],
    predict: str | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Guess the ids, links and times of the tables in `folder`, which may be a database.

    `toml` is the config's text. Its paths are absolute, so that it can be saved anywhere. With
    `out` it is written to that new file, and its paths start there.
    """
    address = os.fspath(folder)
    if address and "://" not in address:
        address = str(Path(address).expanduser().absolute())
    spec = InitSpec.parse({"folder": address, "predict": predict} | options)
    if out is None:
        return guess_config(spec)
    path = Path(out).absolute()
    if path.exists() or not path.parent.is_dir():
        raise InputError(f"Can't write {out}. Name a new file in a folder that exists.")

    def from_config(table: str) -> str:
        for start in (f"{path.parent}/", glob.escape(f"{path.parent}/")):
            if table.startswith(start):
                return table.removeprefix(start)
        return table

    result = guess_config(spec, show=from_config)
    with path.open("x", encoding="utf-8") as file:
        file.write(result["toml"])
    return result | {"out": os.fspath(out)}
