"""Timing calls and whole processes, and watching a process tree's memory."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

MIB = 1 << 20
POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: int
    """Anonymous and shared memory, summed over the process and its children."""
    output: dict[str, Any]
    log: str


def run_python(*arguments: object, cwd: Path | None = None) -> Run:
    """Run a Python program whose standard output is one JSON object."""
    command = [sys.executable, *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=output, stderr=log, cwd=cwd)
        tree, listed = [process], start
        while process.poll() is None:
            if time.perf_counter() - listed > 1:  # listing children reads all of /proc
                with suppress(psutil.NoSuchProcess):
                    tree, listed = [process, *process.children(True)], time.perf_counter()
            peak = max(peak, sum(anonymous_kib(member.pid) for member in tree))
            time.sleep(POLL_SECONDS)
        seconds = time.perf_counter() - start
        output.seek(0), log.seek(0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()}")
        return Run(seconds, peak // 1024, json.load(output), log.read())


def run_hopline(*arguments: object, checkout: Path | None = None) -> Run:
    return run_python("-m", "hopline", *arguments, "--json", cwd=checkout)


def anonymous_kib(pid: int) -> int:
    with suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return sum(int(x.split()[1]) for x in lines if x.startswith(("RssAnon", "RssShmem")))
    return 0


def medians(
    contestants: dict[str, Callable[[], float]], repeats: int, once_over: float
) -> dict[str, dict[str, Any]]:
    """Run the contestants in turn, so that all meet the same weather. Each gives its seconds.

    One that takes more than `once_over` seconds is not run again.
    """
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for turn in range(repeats):
        for name, contestant in contestants.items():
            if turn == 0 or times[name][0] <= once_over:
                times[name].append(contestant())
                print(f"  {name}: {times[name][-1]:.2f} s", file=sys.stderr, flush=True)
    return {name: {"seconds": statistics.median(t), "runs": len(t)} for name, t in times.items()}


def folder_mib(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / MIB
