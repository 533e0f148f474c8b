"""The commands that compute. Each has a request's options, and calls the Python API."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from hopline.cli.command import Command, Result
from hopline.cli.describe import (
    describe_estimate,
    describe_outcome,
    describe_result,
    describe_update,
)
from hopline.cli.flags import add_config_flag, add_flags, flag_name, flag_settings, given_options
from hopline.cli.startup import load_commands
from hopline.cli.studies import describe_analysis, describe_comparison
from hopline.specs.applying import ApplyRequest
from hopline.specs.compute import ComputeSpec, store_address
from hopline.specs.request import BaseRequest
from hopline.specs.requests import (
    EstimateRequest,
    IngestRequest,
    PropagateRequest,
    RunRequest,
    TrainRequest,
)
from hopline.specs.studies import AnalyzeRequest, CompareRequest
from hopline.specs.updating import UpdateRequest

if TYPE_CHECKING:
    from hopline._api.session import Session

HELD_BACK = 3
"""The exit status where a gate has held the new version back."""

_FIRST: dict[type[BaseRequest], tuple[str, str]] = {
    RunRequest: ("NAME", "The name of the graph and of the model."),
    ApplyRequest: ("MODEL", "The model's name."),
    UpdateRequest: ("MODEL", "The model's name."),
}
_FILES: dict[type[BaseRequest], tuple[str, str]] = {
    PropagateRequest: ("out", "Also write id and features as Parquet or DATABASE#TABLE."),
    AnalyzeRequest: ("plot", "Also draw it, as PNG, SVG or PDF."),
}
"""Options that write outside the store, and so are no part of a request."""


@contextmanager
def session_with_bars(arguments: Namespace) -> Iterator["Session"]:
    load_commands()
    from hopline._api.session import Session
    from hopline.cli.bars import Bars
    from hopline.storage.store import Store

    with Bars() as bars:
        yield Session(Store(store_address(arguments.store)), {}, bars)


def _add_arguments(request: type[BaseRequest], parser: ArgumentParser) -> None:
    metavar, meaning = _FIRST.get(request, ("GRAPH", "The graph's name."))
    parser.add_argument("first", nargs="?", metavar=metavar, help=meaning)
    add_config_flag(parser)
    groups = request.groups()
    for field, info in request.model_fields.items():
        if field not in {*groups, *BaseRequest.model_fields}:
            parser.add_argument(flag_name(request, field), **flag_settings(request, field, info))
    if request in _FILES:
        option, meaning = _FILES[request]
        parser.add_argument(f"--{option}", metavar="FILE", help=meaning)
    if request is PropagateRequest:
        meaning = "Give --out a named column for each feature. It may then be CSV too."
        parser.add_argument("--wide", action="store_true", help=meaning)
    for spec in groups.values():
        add_flags(parser, spec, skip=request.withheld)
    add_flags(parser, ComputeSpec)


def _run(method: str, arguments: Namespace) -> Result:
    names = ["wide", *(name for name, _ in _FILES.values())]
    out = {name: vars(arguments)[name] for name in names if name in arguments}
    with session_with_bars(arguments) as session:
        result: Result = getattr(session, method)(
            arguments.first, **given_options(arguments), **out
        )
    return result


def _command(
    request: type[BaseRequest], describe: Callable[[Result], Iterable[str]] = describe_result
) -> Command:
    kind, add_arguments = request.model_fields["kind"].default, partial(_add_arguments, request)
    run, lines = partial(_run, kind), partial(_with_outcome, describe)
    return Command(kind, request.__doc__ or "", add_arguments, run, lines, _status)


def _with_outcome(describe: Callable[[Result], Iterable[str]], result: Result) -> Iterator[str]:
    yield from describe(result)
    yield from describe_outcome(result)


def _status(result: Result) -> int:
    return HELD_BACK if result.get("held_back") else 0


COMMANDS = [
    _command(RunRequest),
    _command(IngestRequest),
    _command(PropagateRequest),
    _command(TrainRequest),
    _command(ApplyRequest),
    _command(UpdateRequest, describe_update),
    _command(CompareRequest, describe_comparison),
    _command(AnalyzeRequest, describe_analysis),
    _command(EstimateRequest, describe_estimate),
]
