"""The commands that compute. Each has a request's options, and calls the Python API."""

import atexit
import gc
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from hopline.cli.command import Command, Result
from hopline.cli.describe import (
    describe_estimate,
    describe_outcome,
    describe_result,
    describe_update,
)
from hopline.cli.flags import add_config_flag, add_flags, flag_name, flag_settings
from hopline.cli.studies import describe_analysis, describe_comparison
from hopline.specs.compute import ComputeSpec, store_address
from hopline.specs.graph import GraphSpec
from hopline.specs.question import QuestionSpec
from hopline.specs.request import BaseRequest
from hopline.specs.requests import (
    ApplyRequest,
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


@cache
def _load_commands() -> None:
    """Import all that computes, and keep the garbage collector off what the modules define.

    That lives until the end. The collector would search it many times as the modules load, and
    several times more as the process exits. On a small graph, that is longer than the work.
    """
    gc.disable()
    try:
        import dask.threaded  # noqa: F401

        import hopline._api.session
        import hopline.workers.commands.pipeline  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)


@contextmanager
def session_with_bars(store: str | None) -> Iterator["Session"]:
    _load_commands()
    from hopline._api.session import Session
    from hopline.cli.bars import Bars
    from hopline.storage.store import Store

    with Bars() as bars:
        yield Session(Store(store_address(store)), {}, bars)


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


def _labels_arguments(parser: ArgumentParser) -> None:
    meaning = "A stored graph, in place of the tables and the question."
    parser.add_argument("first", nargs="?", metavar="GRAPH", help=meaning)
    add_config_flag(parser)
    meaning = "Write id, cutoff, label and split as Parquet, CSV or DATABASE#TABLE."
    parser.add_argument("--out", metavar="FILE", required=True, help=meaning)
    for spec in (GraphSpec, QuestionSpec):
        add_flags(parser, spec)
    add_flags(parser, ComputeSpec, skip={"scheduler"})


def _describe_labels(result: Result) -> Iterator[str]:
    yield result["question"]["sentence"]
    yield from describe_result(result)


def _run(method: str, store: str | None, first: str | None, **options: Any) -> Result:
    with session_with_bars(store) as session:
        return dict(getattr(session, method)(first, **options))


def _command(
    request: type[BaseRequest], describe: Callable[[Result], Iterable[str]] = describe_result
) -> Command:
    kind, add_arguments = request.model_fields["kind"].default, partial(_add_arguments, request)
    run, lines = partial(_run, kind), partial(_with_outcome, describe)
    return Command(kind, request.__doc__ or "", add_arguments, lines, run, _status)


def _with_outcome(describe: Callable[[Result], Iterable[str]], result: Result) -> Iterator[str]:
    yield from describe(result)
    yield from describe_outcome(result)


def _status(result: Result) -> int:
    return HELD_BACK if result.get("held_back") else 0


COMMANDS = [
    _command(RunRequest),
    _command(IngestRequest),
    Command(
        "labels",
        "Write the examples of a question, and store nothing.",
        _labels_arguments,
        _describe_labels,
        partial(_run, "labels"),
    ),
    _command(PropagateRequest),
    _command(TrainRequest),
    _command(ApplyRequest),
    _command(UpdateRequest, describe_update),
    _command(CompareRequest, describe_comparison),
    _command(AnalyzeRequest, describe_analysis),
    _command(EstimateRequest, describe_estimate),
]
