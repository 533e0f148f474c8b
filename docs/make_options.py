"""Prints docs/options.md from the specs: `make docs`."""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from hopline.cli.flags import add_flags
from hopline.cli.main import COMMANDS
from hopline.specs.compute import ComputeSpec
from hopline.specs.graph import GraphSpec
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec

INTRODUCTION = """\
# Commands and options

<!-- Made by `make docs`. Edit the specs, or docs/make_options.py. -->

Options come after the command. `--self-loops` is `self_loops` in JSON and in Python, and `--model`
is `type` in JSON. `hopline COMMAND --help` lists each command's own. A `PATH` is a file, a folder
of parts or a glob. A `SIZE` is like `2GiB`, a `DURATION` like `30d`, and a `SHARE` is from 0 to 1.

Every command takes `--store` (or `HOPLINE_STORE`; default `./hopline-store`) and `--json`. With
`--json`, standard output is one JSON object, which has `error` if the command failed. Progress goes
to standard error.

| Exit status | Means |
|---|---|
| 0 | The command succeeded |
| 1 | It failed for a reason other than its input, or `verify` found damage |
| 2 | It refused the data or the options, or the job wouldn't fit in memory or on the disk |
| 3 | A [gate](daily.md#gates) held the new version back |
| 130 | It was interrupted |
"""
SECTIONS = {
    "`graph`: for `ingest`, `run` and `apply`": GraphSpec,
    "`propagation`: for `propagate`, `estimate`, and all that take `model`": PropagationSpec,
    "`model`: for `train`, `run`, `compare` and `analyze`": ModelSpec,
    "Resources: each is also a variable, such as `HOPLINE_MEMORY`": ComputeSpec,
}


def rows(add_arguments: Callable[[ArgumentParser], None]) -> list[str]:
    """A table's row for each flag."""
    parser, found = ArgumentParser(add_help=False), []
    add_arguments(parser)
    for action in (action for action in parser._actions if action.option_strings):
        value = "" if action.nargs == 0 else f" {action.metavar or action.dest.upper()}"
        flags = ", ".join(f"`{flag}{value}`" for flag in action.option_strings)
        cells = (text.replace("|", r"\|") for text in (flags, (action.help or "") % ()))
        found.append(f"| {' | '.join(cells)} |")
    return found


def lines() -> Iterator[str]:
    yield from (INTRODUCTION, "| Command | Does |", "|---|---|")
    yield from (f"| `{command.name}` | {command.help} |" for command in COMMANDS)
    tables = {title: rows(partial(add_flags, spec=spec)) for title, spec in SECTIONS.items()}
    shared = {row for table in tables.values() for row in table}
    takers = defaultdict(list)
    for command in COMMANDS:
        for row in rows(command.add_arguments):
            if row not in shared:
                takers[row].append(f"`{command.name}`")
    for row, names in takers.items():
        tables.setdefault(f"For {', '.join(names)}", []).append(row)
    for title, table in tables.items():
        yield from ("", f"## {title}", "", "| Option | Meaning |", "|---|---|", *table)


if __name__ == "__main__":
    print("\n".join(lines()))
