"""`hopline serve`: the API under uvicorn, with a worker beside it."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from multiprocessing.process import BaseProcess
from tempfile import TemporaryDirectory
from typing import cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from hopline.errors import HoplineError, InputError
from hopline.service.app import create_app, input_roots_of
from hopline.service.http.access import Tokens, is_loopback
from hopline.service.http.connections import Connection, Connections, through_connections
from hopline.service.siblings import Notices, Siblings
from hopline.specs.compute import ComputeSpec
from hopline.specs.service import ServeSpec
from hopline.storage.jobs.job import JobFileError
from hopline.storage.jobs.queue import Queue
from hopline.storage.store import Store
from hopline.workers.jobs.logs import log_as_json
from hopline.workers.jobs.worker import Worker, stop_on_signals

log = logging.getLogger(__name__)

_DRAIN = 5
_KEEP_ALIVE = 650
"""The seconds between requests. Load balancers reuse a connection for up to 600."""
_HUNG_AFTER = 30
"""The seconds of silence, while it starts too, after which one of several processes is replaced."""
_SWITCH_SECONDS = 0.0005
"""After each system call, a lookup waits this long for a busy thread to give up the GIL."""


def serve(store: Store, spec: ServeSpec, compute: ComputeSpec) -> None:
    """Answer requests until SIGTERM or SIGINT."""
    tokens, stopping = Tokens.from_environment(), threading.Event()
    if not tokens and not is_loopback(spec.host):
        raise InputError(
            f"Without a token, anyone who reaches {spec.host or 'this machine'} could run jobs. "
            "Set HOPLINE_TOKEN or HOPLINE_READ_TOKEN, or leave out --host."
        )
    input_roots_of(spec)  # refuse bad options before anything is written
    with (
        _listen(spec) as listener,
        closing(Queue(store.files, spec.database, lazily=True)) as queue,
    ):
        trouble = _try_queue(queue)
        log_as_json()
        stop_on_signals(stopping)
        host = f"[{spec.host}]" if ":" in spec.host else spec.host
        url = f"http://{host}:{listener.getsockname()[1]}"
        log.info("Listening on %s", url, extra={"url": url})
        if trouble:
            log.warning("%s Lookups work, and jobs don't.", trouble)
        worker = threading.Thread(target=Worker(store, queue, spec, compute, stopping).run)
        if store.files.is_read_only():
            log.info("The store is read-only, so this server takes no jobs")
        elif spec.worker:
            worker.start()
        try:
            if spec.processes == 1:
                app = create_app(spec, store, queue, tokens, stopping)
                uvicorn.Server(_config(spec, partial(_ready, app, stopping))).run([listener])
            else:
                _answer_in_processes(store, spec, listener, stopping)
        finally:
            stopping.set()
            if worker.is_alive():
                worker.join()


def _try_queue(queue: Queue) -> JobFileError | None:
    """A database server that can't be reached is likely a mistake in the options, and raises."""
    try:
        queue.page(0)
    except JobFileError as error:
        return error
    return None


def _config(spec: ServeSpec, make_app: Callable[[], ASGIApp]) -> uvicorn.Config:
    return uvicorn.Config(
        make_app,
        factory=True,
        http=cast(type[Connection], partial(Connection, Connections(spec))),
        ws="none",
        lifespan="off",
        workers=spec.processes,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=_DRAIN,
        timeout_worker_healthcheck=_HUNG_AFTER,
    )


def _answer_in_processes(
    store: Store, spec: ServeSpec, listener: socket.socket, stopping: threading.Event
) -> None:
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)  # it tells of a process that died
    with TemporaryDirectory(prefix="hopline-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # read as a process imports the library
        siblings = Siblings(Notices(shared=True), folder)
        make_app = partial(_app_of_sibling, store.files.url(""), spec, siblings)
        supervisor = Multiprocess(_config(spec, make_app), [listener])
        _stop_uvicorn_with(stopping)
        supervisor.run()


def _app_of_sibling(address: str, spec: ServeSpec, siblings: Siblings) -> ASGIApp:
    log_as_json()
    siblings.join()
    store, stopping = Store(address), threading.Event()
    # Or else a process whose parent was killed would keep the port.
    _after(cast(BaseProcess, multiprocessing.parent_process()).join, stopping.set)
    queue = Queue(store.files, spec.database, lazily=True)
    app = create_app(spec, store, queue, Tokens.from_environment(), stopping, siblings)
    return _ready(app, stopping)


def _ready(app: ASGIApp, stopping: threading.Event) -> ASGIApp:
    """uvicorn calls this in the process that answers, once it has taken over the signals."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    _stop_uvicorn_with(stopping)
    return through_connections(app)


def _stop_uvicorn_with(stopping: threading.Event) -> None:
    """Signals set `stopping` first, which ends the event streams that uvicorn would wait for."""
    stop = cast(Callable[[int, None], None], signal.getsignal(signal.SIGTERM))
    stop_on_signals(stopping)
    _after(stopping.wait, partial(stop, signal.SIGTERM, None))


def _after(wait: Callable[[], object], then: Callable[[], object]) -> None:
    threading.Thread(target=lambda: (wait(), then()), name="hopline-stop", daemon=True).start()


def _listen(spec: ServeSpec) -> socket.socket:
    family = socket.AF_INET6 if ":" in spec.host else socket.AF_INET
    try:
        listener = socket.create_server((spec.host, spec.port), family=family)
    except OSError as error:
        raise HoplineError(
            f"Can't listen on {spec.host}, port {spec.port}: {error.strerror}. Give another "
            "--host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
