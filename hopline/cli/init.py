"""`hopline init`: a first config for a folder of linked tables."""

import shlex
from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from hopline.cli.command import Command, Result
from hopline.cli.flags import add_flags
from hopline.specs.guessing import InitSpec


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="FOLDER", help="Each file or subfolder is a table. It may be a database."
    )
    parser.add_argument(
        "--out", metavar="FILE", help="Write the config to this new file, with paths from there."
    )
    add_flags(parser, InitSpec)


def _run(store: str | None, **options: Any) -> Result:
    from hopline._api.guessing import init

    return init(**options)


def _describe(result: Result) -> Iterator[str]:
    if "out" not in result:
        yield from result["toml"].splitlines()
        return
    yield f"Wrote {result['out']}, with {len(result['doubts'])} guesses marked UNSURE."
    for doubt in result["doubts"][:3]:
        place = ".".join(filter(None, [doubt["table"], doubt["option"]]))
        yield f"  {place}: {doubt['message']}"
    yield f"Check them, and then run{' one of these' * bool(result['questions'])}:"
    for question in result["questions"] or [{}]:
        flags = (word for key, value in question.items() for word in (f"--{key}", value))
        yield f"  hopline run NAME {shlex.join(['--config', result['out'], *flags])}"


COMMAND = Command(
    "init",
    "Print a config for the tables of a folder or a database, with their ids, links and times.",
    _add_arguments,
    _describe,
    _run,
)
