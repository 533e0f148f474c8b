"""`hopline worker` as a process, disturbed in the middle of a propagation."""

import json
import shutil
import signal
import subprocess
import time
from contextlib import closing, suppress

import psutil
import pytest

from hopline.specs.compute import ComputeSpec
from hopline.specs.graph import GraphSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.jobs.job import InputRoots
from hopline.storage.jobs.queue import Queue
from hopline.storage.store import Store
from hopline.workers.commands.verify import verify
from hopline.workers.ingest.stage import ingest
from hopline.workers.kinds.edge_list.kind import KIND as EDGE_LIST
from hopline.workers.propagate.stage import propagate
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress
from tests.samples import write_tables
from tests.servers import Process, after_mounting, program, wait_for

PANELS = 20
SLOW = {"kind": "propagate", "name": "wide", "propagation": {"hops": 64}}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    spec = GraphSpec(**write_tables(folder, nodes=6000, columns=32 * PANELS, degree=60))
    with open_context(Store(folder / "store"), ComputeSpec(), Progress()) as context:
        ingest(context, EDGE_LIST, "wide", spec)
    return folder / "store"


@pytest.fixture
def store(prepared, tmp_path):
    return Store(shutil.copytree(prepared, tmp_path / "store"))


@pytest.fixture
def queue(store):
    with closing(Queue(store.files)) as opened:
        yield opened


@pytest.fixture
def worker(store, queue, tmp_path):
    command = ["hopline", "worker", "--store", store.files.url(""), "--workers=1"]
    with Process([*command, "--memory=1GiB"], tmp_path / "log") as process:
        yield process


def submit(queue, body=SLOW, root="/"):
    return queue.submit(body, InputRoots(data_root=str(root)), 9).id


def chunks(store):
    return sum("/values/c." in file.key for file in store.files.walk("features"))


def computing(worker, store):
    """The job's process, once it has stored a chunk."""
    worker.wait_until(lambda: chunks(store))
    family = psutil.Process(worker.popen.pid).children(recursive=True)
    [job] = [process for process in family if process.ppid() != worker.popen.pid]
    return job


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_cancelled_job_stops_and_the_worker_goes_on(worker, store, queue):
    id = submit(queue)
    process, began = computing(worker, store), time.monotonic()
    queue.cancel(id)
    wait_for(lambda: gone(process))
    print(f"stopped after {time.monotonic() - began:.2f} s")
    assert chunks(store) < PANELS
    assert queue.get(id).state == "cancelled"
    after = submit(queue, {"kind": "estimate", "name": "wide"})
    worker.wait_until(lambda: queue.get(after).state == "succeeded")


@pytest.mark.slow
def test_a_job_that_has_published_its_model_cannot_be_cancelled(store, queue, tmp_path):
    """Its worker is paused, so that the cancel comes before the job's end is recorded."""
    body = {"kind": "train", "name": "wide", "propagation": {"hops": 0}, "model": {"l2": 1}}
    id = submit(queue, body)
    command = ["hopline", "worker", "--store", store.files.url(""), "--memory=1GiB"]
    with Process(command, tmp_path / "log") as worker:
        wait_for(store.models.names, what=worker.output, pause=0.002)
        worker.popen.send_signal(signal.SIGSTOP)
        assert queue.cancel(id).state != "cancelled"
        worker.popen.send_signal(signal.SIGCONT)
        worker.wait_until(lambda: queue.get(id).state == "succeeded")
    assert store.models.numbers("wide") == [1]


def test_sigterm_hands_the_job_back(worker, store, queue):
    id = submit(queue)
    process = computing(worker, store)
    worker.signal_group(signal.SIGTERM)
    assert worker.popen.wait(30) == 0
    wait_for(lambda: gone(process))
    assert (queue.get(id).state, queue.get(id).failures) == ("queued", 0)
    assert 0 < chunks(store) < PANELS


def test_a_job_whose_process_is_killed_is_tried_again_and_dies_with_its_worker(
    worker, store, queue
):
    id = submit(queue)
    computing(worker, store).kill()
    worker.wait_until(lambda: queue.get(id).attempt == 2 and queue.get(id).progress.stage)
    assert "--memory" in queue.get(id).error.detail
    process = computing(worker, store)
    worker.popen.kill()
    wait_for(lambda: gone(process))
    assert store.feature_sets.published() == []


def test_a_run_killed_after_nine_tenths_repeats_at_most_a_fifth(store, tmp_path, monkeypatch):
    command = ["hopline", "propagate", "wide", "--hops=64", "--workers=1"]
    with Process([*command, "--store", store.files.url("")], tmp_path / "log") as process:
        wait_for(lambda: chunks(store) >= 0.9 * PANELS, what=process.output)
    written, write = [], Array.write_chunk
    monkeypatch.setattr(Array, "write_chunk", lambda *args: written.append(write(*args)))
    with open_context(store, ComputeSpec(), Progress()) as context:
        propagate(context, EDGE_LIST, store.graph("wide"), PropagationSpec(hops=64))
    print(f"computed {len(written)} of {PANELS} panels again")
    assert len(written) <= PANELS / 5
    assert chunks(store) == PANELS
    assert verify(store)["ok"]


FILL_THE_DISK = """
import json, os, subprocess, sys, threading, time
from hopline.specs.compute import ComputeSpec
from hopline.specs.service import WorkerSpec
from hopline.storage.jobs.job import InputRoots
from hopline.storage.jobs.queue import Queue
from hopline.storage.store import Store
from hopline.workers.commands.verify import verify
from hopline.workers.jobs.worker import Worker

disk, prepared, body = sys.argv[1:]
subprocess.run(["cp", "-r", prepared, disk], check=True)
store = Store(disk + "/store")
queue = Queue(store.files)
worker = Worker(store, queue, WorkerSpec(), ComputeSpec(workers=1))
id = queue.submit(json.loads(body), InputRoots(data_root="/"), 9).id
threading.Thread(target=worker.run).start()
while not (queue.get(id).finished or any("/c." in f.key for f in store.files.walk("features"))):
    time.sleep(0.02)
subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"], capture_output=True)
while not (job := queue.get(id)).finished:
    time.sleep(0.05)
os.truncate(f"{disk}/filler", os.path.getsize(f"{disk}/filler") - (1 << 20))
id = queue.submit(json.loads(body), InputRoots(data_root="/"), 9).id
while not (later := queue.get(id)).finished:
    time.sleep(0.05)
worker.stopping.set()
print(job.state, job.attempt, job.error.cause, verify(store)["ok"], job.error.detail)
print(later.state, later.attempt, later.error.cause, later.error.detail)
"""


def test_a_full_disk_fails_the_job_with_that_cause_and_harms_nothing(prepared, tmp_path):
    small_disk = after_mounting(f"mount -t tmpfs -o size=96m tmpfs {tmp_path}")
    command = [*small_disk, program("python"), "-c", FILL_THE_DISK, tmp_path, prepared]
    run = subprocess.run([*command, json.dumps(SLOW)], capture_output=True, text=True, timeout=90)
    assert run.stdout.startswith("failed 1 disk_full True The disk is full"), run.stderr
    assert "\nfailed 1 disk_full The disk of" in run.stdout  # refused before it began
