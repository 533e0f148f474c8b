"""A store on a disk that is full, has no hard links or ignores case, or has damaged records."""

import errno
import json
import os
import runpy
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from hopline.errors import DamagedStoreError, InputError
from hopline.storage.backends import folder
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


def test_so_is_one_on_macos_whose_refusal_has_a_number_of_its_own(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(45, "Operation not supported")

    monkeypatch.setattr(errno, "ENOTSUP", 45)
    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(InputError, match="hard links"):
        runpy.run_path(folder.__file__)["Folder"](tmp_path).create("a", b"")


def test_a_name_in_another_case_is_refused_where_the_disk_ignores_case(
    session, store, tmp_path, monkeypatch
):
    """Links that no listing shows stand in for such a disk."""
    tables = write_tables(tmp_path)
    session.run("shop", **tables, l2=0.1)
    for kind in ("graphs", "models"):
        for spelling in ("Shop", "sHOP", "SHOP"):
            Path(store.files.url(f"{kind}/{spelling}")).symlink_to("shop")
    listing = Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda at: (p for p in listing(at) if not p.is_symlink()))
    for command in (
        lambda: session.run("Shop", **tables),
        lambda: session.train("shop", name="Shop"),
        lambda: session.delete("model", "Shop"),
    ):
        with pytest.raises(InputError, match="can't tell 'Shop' from that"):
            command()
    assert store.graphs.numbers("shop") == store.models.numbers("shop") == [1]


def test_names_in_two_cases_are_two_models_where_the_disk_tells_them_apart(store):
    for name in ("shop", "SHOP"):
        publish_model(store, name=name)
    assert store.models.numbers("shop") == store.models.numbers("SHOP") == [1]
