"""`hopline run` on Dask worker processes: the CPU seconds and the bytes read of each process.

    python -m benchmarks.cluster [--graph products] [--workers 1 2 4 8]

CPU seconds show how the work would spread over machines, even where all the processes share two
cores. Dask's own polling is slowed down, since it grows with the wall time and not with the work.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.config
from distributed import Client

from benchmarks import graphs, meters
from hopline.specs.compute import ComputeSpec
from hopline.specs.requests import RunRequest
from hopline.storage.store import Store
from hopline.workers.commands.run import run
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress

MEMORY = "2560MiB"
QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "10s",
    "logging.distributed": "error",
}


class StageMeter(Progress):
    """The CPU seconds of each stage, in the job's process and in all the workers."""

    def __init__(self, client: Client) -> None:
        self._client, self._stage, self._last = client, "Starting", self.read(client)
        self.stages: dict[str, Counter[str]] = {}

    @staticmethod
    def read(client: Client) -> list[meters.Reading]:
        workers = client.run(meters.read)
        return [meters.read(), *(workers[address] for address in sorted(workers))]

    def start(self, stage: str, total: int) -> None:
        now = self.read(self._client)
        job, *workers = (
            new.seconds - old.seconds for new, old in zip(now, self._last, strict=True)
        )
        self.stages.setdefault(self._stage, Counter()).update(job=job, workers=sum(workers))
        self._stage, self._last = stage, now


@contextmanager
def dask_cluster(workers: int, folder: Path) -> Iterator[Client]:
    """A scheduler and its workers, each a process, on this machine's loopback address."""
    settings = {"DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(dask.config.config)}
    environment = {**os.environ, **settings, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    where = ["--scheduler-file", str(folder / "scheduler.json"), "--host", "127.0.0.1"]
    where += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--preload", "benchmarks.meters"]
    with ExitStack() as stack:
        for command in [["scheduler", "--port", "0"], *[worker] * workers]:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *where], env=environment
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        client = stack.enter_context(Client(scheduler_file=where[1], timeout=300))
        client.wait_for_workers(workers)
        yield client


def measure(name: str, workers: int) -> dict[str, Any]:
    tables = {
        "edges": str(graphs.folder(name) / "edges"),
        "nodes": [str(graphs.folder(name) / "nodes")],
    }
    request = RunRequest.parse({"name": "g", "graph": tables})
    with TemporaryDirectory() as folder, dask_cluster(workers, Path(folder)) as client:
        compute = ComputeSpec(scheduler=client.scheduler.address, memory=MEMORY, workers=1)
        meter, before = StageMeter(client), StageMeter.read(client)
        with open_context(Store(f"{folder}/store"), compute, meter) as context:
            result = run(request, context)
        meter.start("", 0)
        job, *each = (new - old for new, old in zip(meter.read(client), before, strict=True))
    total = job.seconds + sum(one.seconds for one in each)
    return {
        "workers": workers,
        "total_seconds": round(total, 1),
        "job_share": round(job.seconds / total, 3),
        "busiest_share": round(max(one.seconds for one in each) / total, 3),
        "job_seconds": round(job.seconds, 1),
        "worker_seconds": [round(one.seconds, 1) for one in each],
        "job_gib_read": round(job.bytes / 2**30, 2),
        "worker_gib_read": [round(one.bytes / 2**30, 2) for one in each],
        "accuracy": result["model"]["metrics"]["test"]["accuracy"],
        "stages": {
            stage: [round(seconds["job"], 1), round(seconds["workers"], 1)]
            for stage, seconds in meter.stages.items()
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graph", default="products")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 4, 8])
    arguments = parser.parse_args()
    dask.config.set(QUIET)
    for workers in arguments.workers:
        command = [sys.executable, "-m", "benchmarks.cluster", "--graph", arguments.graph]
        if len(arguments.workers) > 1:  # each in a new process, which loads the kernels anew
            subprocess.run([*command, "--workers", str(workers)], check=True)
        else:
            print(json.dumps(measure(arguments.graph, workers)), flush=True)


if __name__ == "__main__":
    main()
