"""What the server's clients may hold between them: connections, memory, uploads and streams."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from fastapi import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Scope

T = TypeVar("T")

STALLED_AFTER = 3.0
"""The seconds after which a client that keeps the server waiting gives way to one that doesn't."""


class Client:
    """The far end of one connection. For use on the event loop only."""

    def __init__(self) -> None:
        self.gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.last_moved = time.monotonic()

    def owes_bytes(self) -> bool:
        """Whether the server is waiting for it to send or to read."""
        return False

    def drop(self) -> None:
        """Close the connection, and forget what it has not read."""

    def stalled_seconds(self) -> float:
        return time.monotonic() - self.last_moved if self.owes_bytes() else 0

    async def unless_gone(self, work: asyncio.Future[T]) -> T:
        """The result of `work`, which is cancelled if the client hangs up first."""
        either: list[asyncio.Future[Any]] = [work, self.gone]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
        if not work.done():  # a task that is cancelled ends only at the loop's next turn
            raise ClientDisconnect
        return work.result()


def client_of(scope: Scope) -> Client:
    """Hopline's server puts it in the scope. Under a test's transport, no client stalls."""
    return scope.get("state", {}).get("client") or Client()


class Quota:
    """An amount that clients share. To make room, those that have stalled longest are dropped."""

    def __init__(self, limit: int, status: int, refusal: str) -> None:
        self._limit, self._status, self._refusal = limit, status, refusal
        self._held: dict[Client, int] = {}
        self.used = 0

    def take(self, client: Client, amount: int = 1) -> None:
        """Raises HTTPException if there is no room. A client on its own may pass the limit."""
        if self.used + amount > self._limit:
            self._drop_stalled(self.used + amount - self._limit)
        if self.used + amount > self._limit and self._held.keys() - {client}:
            raise HTTPException(self._status, f"{self._refusal} Try again shortly.")
        self._held[client] = self._held.get(client, 0) + amount
        self.used += amount

    def release(self, client: Client) -> None:
        self.used -= self._held.pop(client, 0)

    @contextmanager
    def holding(self, client: Client) -> Iterator[None]:
        self.take(client)
        try:
            yield
        finally:
            self.release(client)

    def _drop_stalled(self, needed: int) -> None:
        stalled = [client for client in self._held if client.stalled_seconds() > STALLED_AFTER]
        for client in sorted(stalled, key=lambda client: client.last_moved):
            if needed <= 0:
                return
            needed -= self._held[client]
            self.release(client)
            client.drop()


class Quotas:
    """Those of one process."""

    def __init__(self, max_buffered: int) -> None:
        self.buffers = Quota(
            max_buffered,
            503,
            "Other requests and replies fill the memory that the server's --max-buffered allows.",
        )
        self.uploads = Quota(16, 429, "The server is taking as many uploads as it can.")
        self.downloads = Quota(4, 429, "The server is sending as many exports as it can.")
        self.event_streams = Quota(256, 429, "As many clients are following jobs as may.")
