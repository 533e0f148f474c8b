"""The API as an ASGI application."""

import threading
from typing import Any

from fastapi import Depends, FastAPI

from hopline._version import __version__
from hopline.errors import InputError
from hopline.service.backend import Backend
from hopline.service.console import add_console
from hopline.service.http.access import AccessMiddleware, Gate, Tokens, only_reads
from hopline.service.http.clients import Quotas
from hopline.service.http.metrics import Metrics, MetricsMiddleware
from hopline.service.http.misspelt import refuse_misspelt_parameters
from hopline.service.http.problems import MEDIA_TYPE, Problem, add_error_handlers
from hopline.service.http.replies import ReplyMiddleware
from hopline.service.http.shortcut import LookupShortcut
from hopline.service.routes import (
    access,
    configs,
    graphs,
    jobs,
    lists,
    models,
    predictions,
    probes,
    rankings,
    uploads,
)
from hopline.service.routes.examples import add_parameter_examples
from hopline.service.served import ServedModels
from hopline.service.siblings import Notices, Siblings
from hopline.specs.service import ServeSpec
from hopline.storage.backends.s3 import S3Files
from hopline.storage.jobs.job import InputRoots
from hopline.storage.jobs.queue import Queue
from hopline.storage.store import Store
from hopline.workers.jobs.inputs import InputSandbox, source_databases
from hopline.workers.jobs.worker import real_folder

# Routes are tried in order, so the busiest come first.
_ROUTES = (predictions, lists, rankings, jobs, uploads, configs, graphs, models, access, probes)
_PROBLEM = {
    "description": "An RFC 9457 problem document",
    "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what FastAPI can't see: the tokens, what writes, and that a job needs its kind."""
        document = super().openapi()
        for schema in document["components"]["schemas"].values():
            if "const" in schema.get("properties", {}).get("kind", {}):
                schema["required"] = sorted({"kind", *schema.get("required", [])})
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                operation["x-writes"] = not only_reads(method.upper(), path)
        add_parameter_examples(document)
        document["security"] = [{"token": []}, {}]
        return document


def input_roots_of(spec: ServeSpec) -> InputRoots:
    try:
        prefixes = [S3Files.at(prefix.strip()).url("") for prefix in spec.s3_prefix]
    except InputError as error:
        raise InputError(f"Option s3_prefix: {error}") from None
    databases = [database.address for database in source_databases(spec.source_database)]
    return InputRoots(
        data_root=real_folder(spec.data_root), s3_prefixes=prefixes, databases=databases
    )


def create_app(
    spec: ServeSpec,
    store: Store,
    queue: Queue,
    tokens: Tokens,
    stopping: threading.Event,
    siblings: Siblings | None = None,
) -> FastAPI:
    """`siblings` are the other processes of this server, if it has any."""
    app = _Api(
        title="Hopline",
        version=__version__,
        summary="A prediction for every node of a large graph",
        dependencies=[Depends(refuse_misspelt_parameters)],
        docs_url=None,
        redoc_url=None,
        responses={"4XX": _PROBLEM, "5XX": _PROBLEM},
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    sandbox = InputSandbox(
        input_roots_of(spec), store.files, source_databases(spec.source_database)
    )
    served = ServedModels(store, siblings.notices if siblings else Notices())
    gate, quotas = Gate(tokens, store.files.is_read_only()), Quotas(spec.max_buffered)
    app.state.backend = Backend(spec, store, queue, sandbox, served, stopping, gate, quotas)
    app.state.metrics = Metrics(siblings)
    for module in _ROUTES:
        app.include_router(module.router)
    add_console(app)
    add_error_handlers(app)
    app.add_middleware(
        LookupShortcut, app.state.backend, predictions.router.routes[0], lists.router.routes[0]
    )
    app.add_middleware(AccessMiddleware, gate)
    app.add_middleware(ReplyMiddleware, quotas.buffers)
    app.add_middleware(MetricsMiddleware, app.state.metrics)
    return app
