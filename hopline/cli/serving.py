"""The commands that run until they are stopped: `serve` and `worker`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from functools import partial
from typing import Any

from hopline.cli.command import Command, Result
from hopline.cli.flags import add_flags, given_compute, given_options
from hopline.specs.compute import ComputeSpec, store_address
from hopline.specs.service import ServeSpec, WorkerSpec


def _add_arguments(spec: type[WorkerSpec], parser: ArgumentParser) -> None:
    add_flags(parser, spec)
    add_flags(parser, ComputeSpec)


def _own_options(arguments: Namespace) -> dict[str, Any]:
    given = given_options(arguments)
    return {name: value for name, value in given.items() if name not in ComputeSpec.model_fields}


def _serve(arguments: Namespace) -> Result:
    from hopline.service.server import serve
    from hopline.storage.store import Store

    spec = ServeSpec.with_environment(_own_options(arguments))
    serve(Store(store_address(arguments.store)), spec, given_compute(arguments))
    return {"stopped": True}


def _work(arguments: Namespace) -> Result:
    from hopline.storage.jobs.queue import Queue
    from hopline.storage.store import Store
    from hopline.workers.jobs.inputs import source_databases
    from hopline.workers.jobs.logs import log_as_json
    from hopline.workers.jobs.worker import Worker, real_folder, stop_on_signals

    spec, compute = WorkerSpec.with_environment(_own_options(arguments)), given_compute(arguments)
    store = Store(store_address(arguments.store))
    store.require_writable()
    real_folder(spec.data_root)
    source_databases(spec.source_database)
    with closing(Queue(store.files, spec.database)) as queue:
        worker = Worker(store, queue, spec, compute)
        log_as_json()
        stop_on_signals(worker.stopping)
        worker.run()
    return {"stopped": True}


COMMANDS = [
    Command(
        "serve",
        "Answer lookups and accept jobs over HTTP.",
        partial(_add_arguments, ServeSpec),
        _serve,
        lambda result: [],
    ),
    Command(
        "worker",
        "Claim jobs from the queue, and run them.",
        partial(_add_arguments, WorkerSpec),
        _work,
        lambda result: [],
    ),
]
