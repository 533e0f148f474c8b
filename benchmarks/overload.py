"""Lookups and scores beside stalled clients and a flood of explanations. Prints a Markdown table.

    python -m benchmarks.overload [--graph reddit2] [--stalled 200] [--seconds 10]

The server has its default limits. It exits with an error if the server's memory passes the bound
that docs/api.md states, or if a lookup or a score fails.
"""

import argparse
import json
import random
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import cycle
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks import graphs
from benchmarks.measure import MIB, anonymous_kib, run_hopline
from benchmarks.processes import empty_store
from benchmarks.serving import MODEL, TOKEN, server, write_requests
from hopline.storage.store import Store

BOUND_MIB = 1024
FLOODERS = 48
HEADERS = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}


def request(method: str, path: str, body: bytes = b"", length: int | None = None) -> bytes:
    headers = HEADERS | {"Host": "localhost", "Content-Length": str(length or len(body))}
    lines = [f"{method} {path} HTTP/1.1", *map(": ".join, headers.items()), "", ""]
    return "\r\n".join(lines).encode() + body


def stalls(ids: list[str]) -> list[bytes]:
    """Most ask for the largest batch and never read it. The others stop halfway through asking."""
    batch = json.dumps({"nodes": random.choices(ids, k=10_000)}).encode()
    return [
        *[request("POST", f"{MODEL}/predictions", batch)] * 5,
        *[request("POST", "/v1/uploads?filename=a.csv", b"x" * 1000, length=1 << 30)] * 2,
        *[request("POST", f"{MODEL}/score", b" " * 1_000_000, length=1 << 20)] * 2,
        b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 60_000,
    ]


@contextmanager
def overloaded(port: int, ids: list[str], stalled: int) -> Iterator[Counter[str]]:
    """Gives the count of the explanations by their fate."""
    ended, fates = threading.Event(), Counter[str]()

    def flood() -> None:
        while not ended.is_set():
            path = f"{MODEL}/explanation?node={random.choice(ids)}&top=1000000"
            patience = random.choice([0.5, 2, 30])
            try:
                with socket.create_connection(("127.0.0.1", port), patience) as connection:
                    connection.sendall(request("GET", path))
                    fates[connection.recv(12)[9:].decode()] += 1
                    ended.wait(1)
            except TimeoutError:
                fates["abandoned"] += 1
            except ConnectionError:
                fates["reset"] += 1

    with ExitStack() as stack:
        for _, data in zip(range(stalled), cycle(stalls(ids))):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            with suppress(ConnectionError):
                connection.sendall(data)
        for _ in range(FLOODERS):
            threading.Thread(target=flood, daemon=True).start()
        try:
            yield fates
        finally:
            ended.set()


@contextmanager
def watching_memory(pid: int) -> Iterator[list[float]]:
    ended, samples = threading.Event(), [anonymous_kib(pid) * 1024 / MIB]

    def watch() -> None:
        while not ended.wait(0.02):
            samples.append(anonymous_kib(pid) * 1024 / MIB)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        ended.set()


def latencies(http: httpx.Client, requests: Path, seconds: float) -> np.ndarray:
    """The median and the 99th percentile in milliseconds, of requests sent one at a time."""
    found, end = [], time.monotonic() + seconds
    for line in cycle(requests.read_text().splitlines()):
        path, _, body = line.partition("\t")
        answer = http.request("POST" if body else "GET", path, content=body).raise_for_status()
        found.append(1000 * answer.elapsed.total_seconds())
        if time.monotonic() > end:
            break
    return np.percentile(found, [50, 99])


def measure(store: Path, stalled: int, seconds: int) -> Iterator[str]:
    files, ids = write_requests(store), Store(store).model("g").ids().to_arrow().to_pylist()
    kinds = {"lookup": "A lookup", "score": "A score"}
    with (
        server("hopline", "serve", "--store", store, "--no-worker", "--port") as url,
        httpx.Client(base_url=url, headers=HEADERS, timeout=120, trust_env=False) as http,
    ):
        [process] = psutil.Process().children()
        for kind in (*kinds, "explain"):
            latencies(http, files[kind], 1)
        quiet = {kind: latencies(http, files[kind], seconds / 2) for kind in kinds}
        with (
            watching_memory(process.pid) as memory,
            overloaded(httpx.URL(url).port, ids, stalled) as fates,
        ):
            http.get("/healthz")  # the server has now made every reply that nobody reads
            busy = {kind: latencies(http, files[kind], seconds) for kind in kinds}
            descriptors, statuses = process.num_fds(), dict(fates)
    yield "| | Alone | Under the load | Ratio |\n|---|---|---|---|"
    for kind, name in kinds.items():
        for label, before, after in zip(
            ("median", "99th percentile"), quiet[kind], busy[kind], strict=True
        ):
            yield f"| {name}, {label} | {before:,.1f} ms | {after:,.1f} ms | {after / before:.1f} |"
    yield f"| The server's memory, at its peak | {memory[0]:,.0f} MiB | {max(memory):,.0f} MiB | |"
    yield f"\nOpen files: {descriptors}. Explanations by status: {statuses}."
    if max(memory) - memory[0] > BOUND_MIB:
        raise AssertionError(f"The clients added more than {BOUND_MIB} MiB to the server's memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graph", default="reddit2")
    parser.add_argument("--stalled", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=10, help="for each kind of request")
    parser.add_argument("--store", type=Path, help="keep the store here, to ingest only once")
    options = parser.parse_args()
    with nullcontext(options.store) if options.store else empty_store() as store:
        if not Store(store).models.names():
            tables = graphs.table_options(options.graph)
            run_hopline("run", "g", *tables, "--store", store, "--l2", 1e-6, "--epochs", 5)
        for row in measure(store, options.stalled, options.seconds):
            print(row)


if __name__ == "__main__":
    main()
