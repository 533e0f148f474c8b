"""What the routes work with."""

import threading
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from hopline.errors import InputError
from hopline.service.http.access import Gate
from hopline.service.http.clients import Quotas
from hopline.service.http.thread_pools import ThreadPools
from hopline.service.served import ServedModels
from hopline.specs.service import ServeSpec
from hopline.storage.jobs.queue import Queue
from hopline.storage.store import Store
from hopline.workers.jobs.inputs import InputSandbox


@dataclass(frozen=True)
class Backend:
    spec: ServeSpec
    store: Store
    queue: Queue
    sandbox: InputSandbox
    served: ServedModels
    stopping: threading.Event
    gate: Gate
    quotas: Quotas
    pools: ThreadPools = field(default_factory=ThreadPools)

    def check_batch(self, nodes: int) -> None:
        if nodes > self.spec.max_batch:
            raise InputError(
                f"{nodes:,} nodes are more than the server's --max-batch of "
                f"{self.spec.max_batch:,}. Ask in smaller batches."
            )


def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _provide(request: Request) -> Backend:
    """FastAPI would send a plain function to a thread."""
    return backend_of(request)


WithBackend = Annotated[Backend, Depends(_provide)]
