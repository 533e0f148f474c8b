"""Threads for each kind of slow request, so that no kind waits behind another."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import Request

from hopline.errors import UnavailableError
from hopline.service.http.clients import client_of
from hopline.workers.runtime.cancellation import is_abandoned

T = TypeVar("T")


class BusyError(UnavailableError):
    """As many requests of this kind wait as may."""


class ThreadPool:
    """A few threads and a bounded queue. For use on the event loop only."""

    def __init__(self, work: str, threads: int, max_waiting: int) -> None:
        self._work, self._limit = work, threads + max_waiting
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="hopline-pool")
        # The pool's own queue would keep a request that was abandoned until its turn came.
        self._turns = asyncio.Semaphore(threads)
        self._requests = 0

    async def run(self, request: Request, work: Callable[[], T]) -> T:
        """The result of `work`. If the client hangs up, it ends at its next `checkpoint`."""
        if self._requests >= self._limit:
            raise BusyError(f"The server is busy with {self._work}. Try again shortly.")
        self._requests += 1
        try:
            client = client_of(request.scope)
            return await client.unless_gone(asyncio.create_task(self._in_turn(work)))
        finally:
            self._requests -= 1

    async def _in_turn(self, work: Callable[[], T]) -> T:
        loop, abandoned = asyncio.get_running_loop(), False

        def perform() -> T:
            is_abandoned.set(lambda: abandoned)
            return work()

        async with self._turns:
            try:
                return await loop.run_in_executor(self._threads, perform)
            finally:
                abandoned = True


class ThreadPools:
    """Those of one process. With `--max-edges`, their threads bound the memory of its work."""

    def __init__(self) -> None:
        self.scores = ThreadPool("scores", threads=4, max_waiting=128)
        self.reports = ThreadPool("explanations and reports", threads=2, max_waiting=32)
        # These never wait for S3, and so must not wait behind those that may.
        self.rankings = ThreadPool("rankings", threads=2, max_waiting=32)
        self.jobs = ThreadPool("requests to the job database", threads=8, max_waiting=512)
        self.exports = ThreadPool("exports", threads=2, max_waiting=8)
        self.probes = ThreadPool("probes of the store", threads=2, max_waiting=32)
