"""Carrying out a request. The command line, `hopline.open` and a job all end up here."""

from collections.abc import Callable
from typing import Any

from hopline.specs.request import BaseRequest
from hopline.workers.commands.analyze import analyze
from hopline.workers.commands.apply import apply
from hopline.workers.commands.compare import compare
from hopline.workers.commands.estimate import estimate
from hopline.workers.commands.ingest import ingest
from hopline.workers.commands.propagate import propagate
from hopline.workers.commands.run import run
from hopline.workers.commands.train import train
from hopline.workers.commands.update import update
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.devices import device_memory, start_device

COMMANDS: dict[str, Callable[[Any, Context], dict[str, Any]]] = {
    "run": run,
    "ingest": ingest,
    "propagate": propagate,
    "train": train,
    "estimate": estimate,
    "compare": compare,
    "analyze": analyze,
    "apply": apply,
    "update": update,
}
"""By the `kind` of the request that each takes."""


def execute(request: BaseRequest, context: Context) -> dict[str, Any]:
    """Do what `request` asks, and give what `--json` prints."""
    command = COMMANDS[request.kind]
    if context.device == "cpu":
        return command(request, context)
    context = context.holding(start_device(context.device))
    with device_memory("this command"):
        return command(request, context)
