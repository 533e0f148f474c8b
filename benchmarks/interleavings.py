"""Run commands on one model in several processes, pause and kill them, and check what is served.

    python -m benchmarks.interleavings [--count 1000] [--seed 0] [--store s3://BUCKET/PREFIX]
        [--database postgresql://USER@HOST/NAME]

Each interleaving starts from a copy of one small store. A process stops itself before some of its
reads and writes there, and this program picks the one that goes on or dies, so a seed repeats.
A day's file has one edge, to a node of its own, whose degree then tells how often the day counts.
"""

import argparse
import gc
import json
import os
import random
import resource
import signal
import threading
import traceback
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import hopline
from hopline.errors import InputError
from hopline.specs.compute import ComputeSpec
from hopline.specs.updating import UpdateRequest
from hopline.storage.backends.folder import Folder
from hopline.storage.backends.s3 import S3Files
from hopline.storage.jobs.job import InputRoots, Job, JobError, JobProgress
from hopline.storage.jobs.queue import Queue
from hopline.storage.models.history import History
from hopline.storage.store import Store
from hopline.storage.versions import read_manifest
from hopline.workers.commands.pipeline import execute
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress

NODES = 60
DAYS = 8
STORED_DAYS = (0, 1)
"""Those that the store starts with."""
COMMANDS = {"update": 5, "jobs": 2, "train": 3, "live": 1.5, "gc": 3, "delete": 1.5}
"""How likely each is."""
_PAUSE, _KILL = 0.15, 0.03
"""The chance that a process stops before a read or a write, and that it then dies."""
_SHARED = ("models", "graphs", "pins")
_ATTEMPTS = 100
_GONE = "no model named"
_REFUSALS = {
    "update": (_GONE, "is an update that is", "No version of the model"),
    "train": (_GONE, "No version of the model"),
    "live": (_GONE, "has no version"),
    "delete": (_GONE, "has no version", "is live"),
    "gc": (),
    "jobs": (),
}
"""The words of those that a user may rightly meet. Any other is a failure."""


@dataclass(frozen=True)
class Scene:
    """What the processes of one interleaving share. They tell what they did in `log`."""

    tables: Path
    store: str
    database: str
    log: Path

    def open(self) -> Any:
        return hopline.open(self.store, workers=1)

    def day(self, day: int) -> dict[str, Any]:
        return {"edges": str(self.tables / f"day-{day}.csv")}

    def note(self, **fields: Any) -> None:
        with self.log.open("a") as file:
            file.write(json.dumps(fields) + "\n")

    def notes(self, event: str) -> list[dict[str, Any]]:
        found = map(json.loads, self.log.read_text().splitlines())
        return [one for one in found if one["event"] == event]

    def note_update(self, day: int, result: dict[str, Any]) -> None:
        if result["live"] and not result["held_back"]:
            self.note(event="success", day=day, version=result["model"]["version"])


def update(scene: Scene, rng: random.Random) -> None:
    day = rng.randrange(1, DAYS - 2)  # two may bring the same day, or one that is stored
    scene.note_update(day, scene.open().update("m", **scene.day(day)))


def train(scene: Scene, rng: random.Random) -> None:
    scene.open().train("m", like="m", live=rng.random() < 0.9)


def live(scene: Scene, rng: random.Random) -> None:
    store = Store(scene.store)
    with store.working():
        version = rng.choice(store.models.numbers("m") or [1])
        scene.note(event="choice", version=version, counts=day_counts(store, version))
    scene.open().live("m", version)
    if rng.random() < 0.5:  # after which updates are no longer refused
        train(scene, rng)


def delete(scene: Scene, rng: random.Random) -> None:
    scene.open().delete("model", "m", version=rng.choice([None, None, 1, 2, 3, 4]))


def collect(scene: Scene, rng: random.Random) -> None:
    scene.open().gc(keep=rng.choice([1, 1, 2]), database=scene.database)


class _JobStore(Store):
    """As a worker's, it asks the queue before it publishes."""

    def __init__(self, address: str, queue: Queue, job: Job) -> None:
        super().__init__(address)
        self._queue, self._job = queue, job

    def before_publishing(self) -> None:
        if not self._queue.renew(self._job, 0, JobProgress()):
            raise InputError("The job has gone to another attempt.")
        super().before_publishing()


def work(scene: Scene, rng: random.Random) -> None:
    """A lease is 0 seconds, so another worker takes over the job of one that is only paused."""
    with closing(Queue(Store(scene.store).files, scene.database)) as queue:
        while job := queue.claim(0, _ATTEMPTS):
            store, request = _JobStore(scene.store, queue, job), UpdateRequest(**job.request)
            try:
                with open_context(store, ComputeSpec(workers=1), Progress(), job.id) as context:
                    result = execute(request, context)
            except InputError as error:
                ended = queue.fail(job, JobError(cause="input", detail=str(error)), _ATTEMPTS)
            else:
                if ended := queue.succeed(job, {}, JobProgress()):
                    scene.note_update(int(Path(request.edges[0]).stem[4:]), result)
            scene.note(event="attempt", attempt=job.attempt)
            if not ended:
                return


ACTS = {
    "update": update,
    "train": train,
    "live": live,
    "delete": delete,
    "gc": collect,
    "jobs": work,
}


def day_counts(store: Store, version: int | None = None) -> list[int]:
    graph = store.model("m", version).graph()
    ids, degrees = graph.ids().to_arrow().to_pylist(), graph.adjacency("in").degrees()
    return [round(degrees[ids.index(f"day{day}")]) for day in range(DAYS)]


def prepare(scene: Scene, template: Path, jobs: bool) -> None:
    files = Store(scene.store).files
    for path in filter(Path.is_file, template.rglob("*")):
        files.create(path.relative_to(template).as_posix(), path.read_bytes())
    if jobs:
        with closing(Queue(files, scene.database)) as queue:
            for day in (DAYS - 2, DAYS - 1):
                body = {"kind": "update", "name": "m", **scene.day(day)}
                queue.submit(body, InputRoots(data_root=None), 9)


def check(scene: Scene, jobs: bool) -> None:
    """Finish the jobs, and then set what is served against what the processes reported."""
    if jobs:
        work(scene, random.Random())
    store = Store(scene.store)
    now = store.models.state("m")
    steps = (f"models/m/step-{step}.json" for step in range(1, now.step + 1))
    history = [one for key in steps if (one := read_manifest(store.files, key, History))]
    assert len(history) == now.step, "a step is missing"
    assert scene.open().verify()["damage"] == [], scene.open().verify()["damage"]
    # What counts is the last rollback or delete, and the updates that went live after it.
    last = next(
        one for one in history if (one.choices, one.deletions) == (now.choices, now.deletions)
    )
    if now.deletions:
        assert all(version > last.highest for version in now.versions), "a deleted version is back"
        scene.note(event="outcome", outcome="The model was deleted")
    elif now.choices:
        scene.note(event="outcome", outcome="Another version was chosen")
    expected = {one["day"] for one in scene.notes("success") if one["version"] > last.highest}
    if last.live and now.choices:
        chosen = next(one for one in scene.notes("choice") if one["version"] == last.live)
        expected |= {day for day, count in enumerate(chosen["counts"]) if count}
    elif not now.deletions:
        expected |= {*STORED_DAYS}
    assert now.live or (now.deletions and not expected), "nothing is served"
    if now.live:
        counts = day_counts(store)
        assert max(counts) <= 1, f"a day counts twice: {counts}"
        assert all(counts[day] for day in expected), f"of the days {expected}, it has {counts}"
        assert len(scene.open().predict("m", ["n0", "day0"])["predictions"]) == 2
    by_jobs = {one["day"]: one["version"] for one in scene.notes("success")}
    assert by_jobs.get(DAYS - 2, 0) < by_jobs.get(DAYS - 1, np.inf), "jobs changed places"
    store.files.remove("")


def _pausing(rng: random.Random, method: Callable[..., Any]) -> Callable[..., Any]:
    def paused(files: object, key: str, *rest: Any) -> Any:
        shared = key.startswith(_SHARED) or key.endswith("manifest.json")
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and (shared or method.__name__ == "remove") and rng.random() < _PAUSE:
            os.kill(os.getpid(), signal.SIGSTOP)
        return method(files, key, *rest)

    return paused


def act(scene: Scene, command: str, seed: int) -> None:
    pauses = random.Random(seed)
    for backend in (Folder, S3Files):
        for name in ("read", "children", "walk", "exists", "create", "replace", "remove"):
            setattr(backend, name, _pausing(pauses, getattr(backend, name)))
    try:
        ACTS[command](scene, random.Random(seed + 1))
    except InputError as error:
        if not any(words in str(error) for words in _REFUSALS[command]):
            raise
        scene.note(event="outcome", outcome=f"`{command}` was refused")


def fork(task: Callable[[], None]) -> int:
    """A fork has the imports and the kernels ready. Only forks connect to a server."""
    if pid := os.fork():
        return pid
    try:
        task()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def has_paused(pid: int) -> bool:
    """Wait for it to stop or to end."""
    _, status = os.waitpid(pid, os.WUNTRACED)
    assert os.WIFSTOPPED(status) or status == 0, "a process failed"
    return os.WIFSTOPPED(status)


def interleave(scene: Scene, template: Path, rng: random.Random, seen: Counter[str]) -> None:
    commands = ["update", *rng.choices([*COMMANDS], [*COMMANDS.values()], k=3)]
    jobs = "jobs" in commands
    commands += ["jobs"] * jobs
    # Unequal weights keep one process paused while others run from start to end.
    weights = {number: 10 ** rng.uniform(0, 1.5) for number in range(len(commands))}
    paused: dict[int, int] = {}
    has_paused(fork(partial(prepare, scene, template, jobs)))
    try:
        while weights:
            [number] = rng.choices([*weights], [*weights.values()])
            if (pid := paused.pop(number, None)) is None:
                pid = fork(partial(act, scene, commands[number], rng.getrandbits(32)))
                seen[f"`{commands[number]}` was started"] += 1
            elif rng.random() < _KILL:
                _kill(pid)
                seen["A process was killed"] += 1
                del weights[number]
                continue
            else:
                os.kill(pid, signal.SIGCONT)
            if has_paused(pid):
                paused[number] = pid
                seen["A process was paused"] += 1
            else:
                del weights[number]
    finally:
        for pid in paused.values():
            _kill(pid)
    has_paused(fork(partial(check, scene, jobs)))
    seen.update(one["outcome"] for one in scene.notes("outcome"))
    seen["An update reported success"] += len(scene.notes("success"))
    seen["A job was tried again"] += sum(one["attempt"] > 1 for one in scene.notes("attempt"))


def _kill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def write_template(folder: Path) -> Path:
    """The tables, and a store with three versions. Making it loads all that the forks need."""
    rng = np.random.default_rng(0)
    rows = [f"n{node},{'ab'[node % 2]},{rng.normal(3 * (node % 2)):.3f}" for node in range(NODES)]
    rows += [f"day{day},,0" for day in range(DAYS)]
    edges = [f"n{node},n{(node + 2) % NODES}" for node in range(NODES)]
    (folder / "nodes.csv").write_text("\n".join(["id,label,x", *rows]))
    (folder / "edges.csv").write_text("\n".join(["source,target", *edges]))
    for day in range(DAYS):
        (folder / f"day-{day}.csv").write_text(f"source,target\nday{day},n{day}\n")
    template = folder / "template"
    scene = Scene(folder, str(template), f"sqlite:///{folder}/warm.sqlite", folder / "warm.log")
    tables = {name: str(folder / f"{name}.csv") for name in ("nodes", "edges")}
    scene.open().run("m", **tables, model="sgc", hops=1, l2=0.1, duplicates="sum")
    for day in STORED_DAYS:
        assert scene.open().update("m", **scene.day(day))["live"]
    warm = Scene(folder, str(folder / "warm"), scene.database, scene.log)
    prepare(warm, template, jobs=True)
    for command in ("train", "jobs", "gc"):
        ACTS[command](warm, random.Random(0))
    check(warm, jobs=False)
    return template


def _cpu_seconds() -> float:
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(one.ru_utime + one.ru_stime for one in used)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first interleaving")
    parser.add_argument("--store", help="each interleaving gets a new prefix under this")
    parser.add_argument("--database", help="for the jobs, with none waiting; default: SQLite")
    options, seen = parser.parse_args(), Counter[str]()
    with TemporaryDirectory(prefix="hopline-interleavings-") as name:
        folder = Path(name)
        template, began = write_template(folder), _cpu_seconds()
        gc.freeze()  # or else a fork's first collection copies every page
        database = options.database or f"sqlite:///{folder}/jobs.sqlite"
        for seed in range(options.seed, options.seed + options.count):
            store, log = f"{options.store or folder}/{uuid.uuid4().hex}", folder / f"{seed}.log"
            log.touch()
            try:
                interleave(Scene(folder, store, database, log), template, random.Random(seed), seen)
            except AssertionError as error:
                raise SystemExit(f"--seed {seed} --count 1: {error}\n{log.read_text()}") from None
    print("| What happened | Times |\n|---|---|")
    for event, times in sorted(seen.items()):
        print(f"| {event} | {times:,} |")
    each = (_cpu_seconds() - began) / options.count
    print(f"\nNothing was lost in {options.count:,} interleavings, of {each:.2f} CPU seconds each.")


if __name__ == "__main__":
    main()
