"""Refusing work that the store's disk has no room for."""

import math

from hopline.errors import InputError
from hopline.storage.backends.files import Files
from hopline.workers.runtime.memory import MIB


class NoRoomError(InputError):
    """The disk is too full for the work to begin."""


def require_disk(
    files: Files, needed: int, work: str, remedy: str = "name a --store on another disk"
) -> None:
    free = files.free_bytes()
    if free is not None and needed > free:
        raise NoRoomError(
            f"The disk of {files.url('')} has {free // MIB} MiB free, too little to {work}. "
            f"It needs {math.ceil(needed / MIB)} MiB. Free some, or {remedy}."
        )
