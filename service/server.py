"""`hopline serve`: the API under uvicorn, with a worker beside it."""

import logging
import socket
import sys
import threading
from contextlib import closing
from functools import partial
from typing import cast

import uvicorn
from fastapi import FastAPI

from hopline.errors import HoplineError, InputError
from hopline.service.app import create_app, input_roots_of
from hopline.service.http.access import Tokens, is_loopback
from hopline.service.http.connections import KEEP_ALIVE, Connection, Connections
from hopline.service.siblings import Siblings, stop_with_parent, supervise
from hopline.specs.compute import ComputeSpec
from hopline.specs.service import ServeSpec
from hopline.storage.jobs.job import JobFileError
from hopline.storage.jobs.queue import Queue
from hopline.storage.store import Store
from hopline.workers.jobs.logs import log_as_json
from hopline.workers.jobs.worker import Worker, stop_on_signals

log = logging.getLogger(__name__)

_DRAIN = 5
_TICKS_A_SECOND = 10
_SWITCH_SECONDS = 0.0005
"""After each system call, a lookup waits this long for a busy thread to give up the GIL."""


class _Server(uvicorn.Server):
    def __init__(self, app: FastAPI, spec: ServeSpec, stopping: threading.Event) -> None:
        self._connections, self._stopping = Connections(spec), stopping
        config = uvicorn.Config(
            app,
            http=cast(type[Connection], partial(Connection, self._connections)),
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=KEEP_ALIVE,
            timeout_graceful_shutdown=_DRAIN,
        )
        super().__init__(config)
        sys.setswitchinterval(_SWITCH_SECONDS)

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_A_SECOND == 0:
            self._connections.drop_idle()
        if self.should_exit:
            self._stopping.set()
        return self._stopping.is_set() or await super().on_tick(counter)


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
                _Server(app, spec, stopping).run([listener])
            else:
                answer = partial(_answer_as_sibling, store.files.url(""), spec, listener)
                supervise(spec.processes, answer, stopping)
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


def _answer_as_sibling(
    address: str, spec: ServeSpec, listener: socket.socket, siblings: Siblings
) -> None:
    log_as_json()
    store, stopping = Store(address), threading.Event()
    stop_on_signals(stopping)
    stop_with_parent(stopping)
    with closing(Queue(store.files, spec.database, lazily=True)) as queue:
        app = create_app(spec, store, queue, Tokens.from_environment(), stopping, siblings)
        _Server(app, spec, stopping).run([listener])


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
