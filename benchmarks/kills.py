"""Kill commands with SIGKILL, and check after each that nothing is lost. Prints a Markdown table.

    python -m benchmarks.kills [--kills 300] [--seed 0]

One store lives through a random series of commands. Each first runs undisturbed on a copy, which
gives the result that it must reach. It is then killed on the store itself: half of the time just
before one of its changes to a file, and otherwise after a random share of its run.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hopline.cli.main import main as run_command
from hopline.storage.store import Store
from hopline.workers.commands.verify import verify
from hopline.workers.inference.lookups import Lookup

NODES = 400
COLUMNS = 40
NAMES = ("a", "b")
_CHANGES = {"os.link", "os.rename", "os.remove", "os.mkdir", "os.rmdir"}
_COMPUTING = {"run", "ingest", "propagate", "train", "apply", "update"}
# A fork has the imports and the kernels ready, so a kill falls in the work and not in the start.
_processes = multiprocessing.get_context("fork")


@dataclass(frozen=True)
class Contents:
    """What a store answers."""

    graphs: dict[tuple[str, int], str]
    models: dict[tuple[str, int], np.ndarray]
    live: dict[str, int]

    @classmethod
    def of(cls, folder: Path) -> "Contents":
        store = Store(folder)
        graphs = (old for name in store.graphs.names() for old in store.graphs.history(name))
        models = {}
        for name in store.models.names():
            for version in store.models.numbers(name):
                lookup = Lookup(store.model(name, version))
                models[name, version] = lookup.values(lookup.rows([*map(str, range(NODES))]))
        live = {name: store.live_version(name) for name in store.models.names()}
        return cls({(old.name, old.version): old.digest for old in graphs}, models, live)

    def check_between(self, before: "Contents", after: "Contents") -> None:
        """It has all that both have, and nothing that neither has."""
        for kind in ("graphs", "models"):
            own, first, last = (getattr(contents, kind) for contents in (self, before, after))
            assert first.keys() & last.keys() <= own.keys(), f"{kind} were lost"
            for key, value in own.items():
                assert _same(value, (first | last)[key]), f"{key} has changed"
        for name in {*self.live, *before.live, *after.live}:
            assert self.live.get(name) in (before.live.get(name), after.live.get(name))

    def check_serves_as(self, other: "Contents") -> None:
        """Version numbers may differ, since a command that is run again may publish again."""
        assert self.live.keys() == other.live.keys()
        for name, version in self.live.items():
            assert _same(self.models[name, version], other.models[name, other.live[name]])
        newest = [
            {name: one.graphs[name, n] for name, n in sorted(one.graphs)} for one in (self, other)
        ]
        assert newest[0] == newest[1]


def _same(ours: object, theirs: object) -> bool:
    if isinstance(ours, np.ndarray):
        return bool(np.allclose(ours, theirs, atol=1e-4))
    return ours == theirs


def write_tables(folder: Path, seed: int) -> None:
    rng, ids = np.random.default_rng(seed), np.arange(NODES)
    values = rng.normal(size=(NODES, COLUMNS)).astype(np.float32)
    values[ids, ids % 3] += 2
    vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), COLUMNS)
    nodes = pa.table({"id": ids, "x": vectors, "label": ids % 3})
    sources = rng.integers(NODES, size=5 * NODES)
    targets = (sources + 3 * rng.integers(1, NODES, size=len(sources))) % NODES
    edges = pa.table({"source": sources, "target": targets})
    for name, table in {"nodes": nodes, "edges": edges}.items():
        pq.write_table(table, folder / f"{name}.parquet")
        pq.write_table(table[:20], folder / f"new-{name}.parquet")


def choose_command(rng: random.Random, folder: Path, contents: Contents) -> list[str]:
    name = rng.choice(NAMES)
    tables = f"--edges {folder}/edges.parquet --nodes {folder}/nodes.parquet"
    changes = f"--edges {folder}/new-edges.parquet --nodes {folder}/new-nodes.parquet"
    smoothing = f"--hops {rng.randint(1, 4)} --filter {rng.choice(['power', 'ppr', 'stack'])}"
    commands = [f"run {name} {tables} {smoothing} --l2 0.01 --no-gates"]
    if name in contents.live:
        versions = [version for model, version in contents.models if model == name]
        commands += [
            f"ingest {name} {tables}",
            f"propagate {name} {smoothing}",
            f"train {name} {smoothing} --l2 0.1 --no-gates" + rng.choice(["", " --no-live"]),
            f"apply {name} {tables} --no-gates",
            f"update {name} {changes} --version {contents.live[name]} --again --no-gates",
            f"live {name} {rng.choice(versions)}",
            "gc --keep 2",
        ]
        old = [version for version in versions if version != contents.live[name]]
        if old:
            commands += [f"delete model {name} --version {rng.choice(old)}"]
        if len(versions) > 3:
            commands += [f"delete model {name}"]
    words = rng.choice(commands).split()
    return [*words, "--workers", "2"] if words[0] in _COMPUTING else words


def run_here(words: list[str], store: Path) -> None:
    with redirect_stdout(StringIO()), redirect_stderr(log := StringIO()):
        status = run_command([*words, "--store", str(store)])
    assert status == 0, f"{words} failed: {log.getvalue()}"


def run_forked(
    words: list[str], store: Path, kill_at: int | None = None, kill_after: float | None = None
) -> tuple[bool, int, float]:
    """Whether it was killed, how many changes to files it began, and its seconds."""
    changes, numbers = _processes.RawValue("q"), count(1)

    def note(event: str, _: object) -> None:
        if event in _CHANGES:
            changes.value = number = next(numbers)
            if number == kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    def work() -> None:
        sys.addaudithook(note)
        run_here(words, store)

    began = time.perf_counter()
    (process := _processes.Process(target=work)).start()
    process.join(kill_after)
    process.kill()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL), f"{words} failed"
    return bool(process.exitcode), changes.value, time.perf_counter() - began


def kill_one(rng: random.Random, folder: Path, words: list[str], before: Contents) -> str | None:
    """What the kill left: `nothing`, `part` or `all` of the result. None if it came too late."""
    store, copy = folder / "store", folder / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(store, copy, copy_function=os.link)
    _, changes, seconds = run_forked(words, copy)
    after = Contents.of(copy)
    if changes and rng.random() < 0.5:
        killed, *_ = run_forked(words, store, kill_at=rng.randint(1, changes))
    else:
        killed, *_ = run_forked(words, store, kill_after=rng.uniform(0.1, 1) * seconds)
    if rng.random() < 0.3:
        run_here(["gc"], store)
    assert verify(Store(store))["damage"] == []
    (left := Contents.of(store)).check_between(before, after)

    def listed(contents: Contents) -> object:
        return contents.graphs.keys(), contents.models.keys(), contents.live

    done = listed(left) == listed(after) != listed(before)
    if killed and not done:
        run_here(words, store)
    Contents.of(store).check_serves_as(after)
    assert verify(Store(store))["damage"] == []
    if not killed:
        return None
    return "all" if done else "nothing" if listed(left) == listed(before) else "part"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, kills = random.Random(options.seed), Counter[tuple[str, str]]()
    with TemporaryDirectory(prefix="hopline-kills-") as name:
        folder, store = Path(name), Path(name, "store")
        write_tables(folder, options.seed)
        run_here(choose_command(rng, folder, Contents.of(store)), store)
        while kills.total() < options.kills:
            write_tables(folder, rng.getrandbits(32))
            words = choose_command(rng, folder, before := Contents.of(store))
            print(kills.total(), *words, file=sys.stderr, flush=True)
            if left := kill_one(rng, folder, words, before):
                kills[words[0], left] += 1
        run_here(["gc"], store)
        assert not [*Store(store).files.walk("scratch")], "gc left scratch files"
        assert verify(Store(store))["damage"] == []
    print("| Command | Kills | Had published nothing | A part | All |\n|---|---|---|---|---|")
    for command in sorted({command for command, _ in kills}):
        counts = [kills[command, left] for left in ("nothing", "part", "all")]
        print(f"| `{command}` | {sum(counts)} | {' | '.join(map(str, counts))} |")
    print(f"\nNothing was lost in {kills.total()} kills.")


if __name__ == "__main__":
    main()
