"""What a command of the command line is made of."""

from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

Result = dict[str, Any]


@dataclass(frozen=True)
class Command:
    """Every command also gets `--store` and `--json`.

    `hopline --help` imports all the commands, so `run` imports what it needs when it is called.
    """

    name: str
    help: str
    add_arguments: Callable[[ArgumentParser], None]
    describe: Callable[[Result], Iterable[str]]
    """Its result as lines of plain text."""
    run: Callable[..., Result] | None = None
    """Takes the store's address, and the arguments as keywords. Gives what `--json` prints.

    By default it is the method of `hopline.open` that has the command's name.
    """
    status: Callable[[Result], int] = lambda result: 0
