"""The entry point: parse, run one command, print its result, and turn failures into statuses."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import NoReturn

import hopline
from hopline._secrets import hide_passwords
from hopline.cli import answers, computing, demo, diff, init, lists, serving, upkeep
from hopline.cli.command import Command, Result
from hopline.errors import HoplineError, InputError
from hopline.specs.compute import DEFAULT_STORE

COMMANDS: list[Command] = [
    demo.COMMAND,
    init.COMMAND,
    *computing.COMMANDS,
    *answers.COMMANDS,
    *lists.COMMANDS,
    diff.COMMAND,
    *serving.COMMANDS,
    *upkeep.COMMANDS,
]
_COMMON = ("command", "parser", "store", "json")


class _UsageError(SystemExit):
    def __init__(self, message: str) -> None:
        super().__init__(2)
        self.message = message


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """As argparse does, but the message is kept for `--json`."""
        message = hide_passwords(message)
        print(f"{self.format_usage()}{self.prog}: error: {_printable(message)}", file=sys.stderr)
        raise _UsageError(message)


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="hopline", description=hopline.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"hopline {hopline.__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        subparser = subparsers.add_parser(
            command.name, help=command.help, description=command.help, allow_abbrev=False
        )
        subparser.set_defaults(command=command, parser=subparser)
        subparser.add_argument(
            "--store", help=f"Where results are kept. Default: HOPLINE_STORE, or {DEFAULT_STORE}."
        )
        subparser.add_argument("--json", action="store_true", help="Print one JSON object.")
        command.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        arguments, rest = build_parser().parse_known_args(argv)
        if rest:  # options between the positional arguments, or a mistake for the command to report
            arguments = arguments.parser.parse_intermixed_args(argv[1:])
    except _UsageError as mistake:
        if "--json" in argv:
            print(json.dumps({"error": mistake.message}))
        raise
    command: Command = arguments.command
    try:
        result = _run(command, arguments)
        lines = (
            [json.dumps(result)] if arguments.json else map(_printable, command.describe(result))
        )
        for line in lines:
            print(line, flush=True)
    except KeyboardInterrupt:
        print("hopline: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (HoplineError, OSError, MemoryError) as error:
        for line in (str(error) or "Out of memory. Give a smaller --memory.").splitlines():
            print(f"hopline: {_printable(line)}", file=sys.stderr)
        if arguments.json:
            print(json.dumps({"error": str(error)}))
        return 2 if isinstance(error, InputError) else 1
    return command.status(result)


def _run(command: Command, arguments: Namespace) -> Result:
    options = {name: value for name, value in vars(arguments).items() if name not in _COMMON}
    if command.run:
        return command.run(arguments.store, **options)
    return dict(getattr(hopline.open(arguments.store), command.name)(**options))


def _printable(line: str) -> str:
    """Ids and labels come from files, and must not reach a terminal as control codes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
