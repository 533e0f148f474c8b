"""A store on a disk that is full or has no hard links, or whose own records are damaged."""

import errno
import json
import os
import subprocess
from contextlib import closing

import pytest

from hopline.errors import DamagedStoreError, InputError
from hopline.storage.jobs.job import InputRoots
from hopline.storage.jobs.queue import Queue
from tests.samples import publish_model, write_tables
from tests.servers import after_mounting, program

LEFT_OVER = f"scratch/{'a' * 32}"
UPLOAD = f"uploads/{'b' * 32}"


@pytest.fixture
def used(store):
    """With three versions, a waiting job, an old upload and what a killed run left."""
    for _ in range(3):
        publish_model(store)
    with closing(Queue(store.files)) as queue:
        queue.submit({"kind": "train", "name": "m"}, InputRoots(data_root="/"), 9)
    store.files.remove("jobs.sqlite-reserve")
    store.files.create(f"{LEFT_OVER}/x", bytes(1 << 20))
    store.files.create(f"{UPLOAD}/a.csv", b"x")
    return store


@pytest.mark.parametrize("left_over", [{LEFT_OVER}, set()])
def test_gc_works_on_a_full_disk(used, tmp_path, left_over):
    if not left_over:
        used.files.remove(LEFT_OVER)
    (disk := tmp_path / "disk").mkdir()
    full_disk = after_mounting(
        f"mount -t tmpfs -o size=4m tmpfs {disk}; cp -r {used.files.url('')} {disk}; "
        f"! cat /dev/zero > {disk}/filler"
    )
    gc = [
        program("hopline"),
        "gc",
        "--keep=1",
        "--keep-days=0",
        "--store",
        disk / "store",
        "--json",
    ]
    result = json.loads(subprocess.run([*full_disk, *gc], capture_output=True).stdout)
    assert {*left_over, UPLOAD} < set(result["removed"])
    assert (len(result["versions"]), result["warnings"]) == (2, [])


def test_gc_works_past_a_truncated_job_database_but_spares_what_a_job_might_read(used, session):
    os.truncate(used.files.url("jobs.sqlite"), 5000)
    result = session.gc(keep=1, keep_days=0)
    assert (LEFT_OVER in result["removed"], used.models.numbers("m")) == (True, [3])
    assert "jobs.sqlite" in result["warnings"][0]
    assert used.files.exists(f"{UPLOAD}/a.csv")


def test_a_damaged_pin_stops_gc_only_while_its_run_may_be_alive(used, session):
    used.files.create("pins/x.json", b"{")
    with pytest.raises(DamagedStoreError, match=r"pins/x\.json"):
        session.gc()
    os.utime(used.files.url("pins/x.json"), (0, 0))
    assert LEFT_OVER in session.gc()["removed"]


def test_a_file_system_without_hard_links_is_refused_before_any_work(
    session, store, tmp_path, monkeypatch
):
    def refuse(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))  # what exFAT and FUSE answer

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(InputError, match="hard links"):
        session.run("m", **write_tables(tmp_path))
    assert (store.files.children(""), [*store.files.walk("")]) == (["pins"], [])
