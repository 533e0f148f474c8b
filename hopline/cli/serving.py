"""The commands that run until they are stopped: `serve` and `worker`."""

from argparse import ArgumentParser
from contextlib import closing
from functools import partial
from typing import Any

from hopline.cli.command import Command, Result
from hopline.cli.flags import add_flags
from hopline.specs.compute import ComputeSpec, store_address
from hopline.specs.service import ServeSpec, WorkerSpec


def _add_arguments(spec: type[WorkerSpec], parser: ArgumentParser) -> None:
    add_flags(parser, spec)
    add_flags(parser, ComputeSpec)


def _take_resources(options: dict[str, Any]) -> ComputeSpec:
    given = {name: options.pop(name) for name in ComputeSpec.model_fields if name in options}
    return ComputeSpec.with_environment(given)


def _serve(address: str | None, **options: Any) -> Result:
    from hopline.service.server import serve
    from hopline.storage.store import Store

    compute, spec = _take_resources(options), ServeSpec.with_environment(options)
    serve(Store(store_address(address)), spec, compute)
    return {"stopped": True}


def _work(address: str | None, **options: Any) -> Result:
    from hopline.storage.jobs.queue import Queue
    from hopline.storage.store import Store
    from hopline.workers.jobs.inputs import source_databases
    from hopline.workers.jobs.logs import log_as_json
    from hopline.workers.jobs.worker import Worker, real_folder, stop_on_signals

    compute, spec = _take_resources(options), WorkerSpec.with_environment(options)
    store = Store(store_address(address))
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
        lambda result: [],
        _serve,
    ),
    Command(
        "worker",
        "Claim jobs from the queue, and run them.",
        partial(_add_arguments, WorkerSpec),
        lambda result: [],
        _work,
    ),
]
