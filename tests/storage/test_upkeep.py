"""list, delete, verify and gc."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

import hopline
from hopline.cli.main import main
from hopline.errors import DamagedStoreError, InputError, NotFoundError, UnavailableError
from hopline.specs.compute import ComputeSpec
from hopline.specs.graph import GraphSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.service import GcSpec
from hopline.storage import pins
from hopline.storage.jobs.job import InputRoots
from hopline.storage.jobs.queue import Queue
from hopline.storage.jobs.uploads import new_address, upload_key
from hopline.storage.maintenance import upkeep
from hopline.storage.maintenance.garbage import collect
from hopline.storage.store import Store
from hopline.workers.commands.verify import verify
from hopline.workers.ingest.stage import ingest
from hopline.workers.kinds.edge_list.kind import KIND as EDGE_LIST
from hopline.workers.propagate.stage import propagate
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress
from tests.samples import publish_model, write_tables

KEY = "0" * 32


@pytest.fixture
def add_graph(tmp_path):
    def add(store, seed=0, name="g"):
        """Publish a graph and a feature set of it, and give that one's key."""
        spec = GraphSpec(**write_tables(tmp_path / "tables", nodes=30, seed=seed))
        with open_context(store, ComputeSpec(workers=1), Progress()) as context:
            graph = ingest(context, EDGE_LIST, name, spec)
            return propagate(context, EDGE_LIST, graph, PropagationSpec()).feature_set.manifest.key

    return add


def gc(store, **options):
    return collect(Store(store.files.url("")), GcSpec(**options))


def keys(store):
    return {file.key for file in store.files.walk("")}


def test_a_store_is_listed_kept_whole_and_emptied(any_store, add_graph, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    store, key = any_store, add_graph(any_store)
    add_graph(store)
    publish_model(store, "g", feature_set=key)
    listed, before = upkeep.list_all(store), keys(store)
    assert [graph["versions"] for graph in listed["graphs"]] == [[1, 2]]
    assert (listed["feature_sets"][0]["key"], listed["models"][0]["live"]) == (key, 1)
    for left in (
        f"data/{KEY}/a",
        f"scratch/{KEY}/a",
        f"features/{KEY}/a",
        f"features/{key}/work/a",
    ):
        store.files.create(left, b"left")
    assert gc(store, dry_run=True)["freed_bytes"] == gc(store)["freed_bytes"] == 16
    assert keys(store) == before
    assert upkeep.delete(store, "graph", "g", 1)["freed_bytes"] == 0  # version 2 shares its data
    assert verify(store)["ok"]
    upkeep.delete(store, "graph", "g")
    assert store.feature_sets.find(key)  # the model still needs it
    upkeep.delete(store, "model", "g")
    assert {key for key in keys(store) if not re.search("deleted|step-|reserve", key)} == {
        "hopline.json"
    }
    assert not any(upkeep.list_all(store).values())
    assert publish_model(store, "g").manifest.version == 2


def test_a_deleted_versions_number_is_never_given_out_again(store):
    for _ in range(3):
        publish_model(store)
    with pytest.raises(InputError, match="is live"):
        upkeep.delete(store, "model", "m", 3)
    upkeep.choose_live(store, "m", 1)
    upkeep.delete(store, "model", "m", 3)
    assert store.live_version("m") == 1
    assert publish_model(store).manifest.version == store.live_version("m") == 4
    with pytest.raises(NotFoundError):
        upkeep.delete(store, "model", "m", 3)


def test_a_publish_whose_answer_was_lost_makes_one_version(store, monkeypatch):
    create = store.files.create
    lossy = lambda key, *parts: create(key, *parts) and not key.startswith("models/")  # noqa: E731
    monkeypatch.setattr(store.files, "create", lossy)
    publish_model(store)
    assert store.models.numbers("m") == [1]


def test_verify_names_each_file_that_is_missing_or_altered(store, add_graph):
    publish_model(store, feature_set=add_graph(store))
    stored = [key for key in keys(store) if key.startswith(("data/", "features/"))]
    for path in (Path(store.files.url(key)) for key in stored if "manifest" not in key):
        whole = path.read_bytes()
        path.unlink()
        assert str(path) in str(verify(store)["damage"])
        if path.name.startswith("c."):
            path.write_bytes(bytes([whole[0] ^ 1]) + whole[1:])
            assert str(path) in str(verify(store)["damage"])
        path.write_bytes(whole)
    assert verify(store)["damage"] == []


def test_a_damaged_manifest_stops_gc_but_can_be_deleted(store):
    publish_model(store)
    store.files.replace("models/m/1.json", b"{")
    assert [found["owner"] for found in verify(store)["damage"]] == ["model m, version 1"]
    with pytest.raises(DamagedStoreError):
        gc(store)
    upkeep.delete(store, "model", "m")
    assert gc(store)["freed_bytes"] > 0


def test_keep_spares_the_live_model_and_its_graph(store, add_graph):
    sets = [add_graph(store, seed) for seed in range(3)]
    for version, key in enumerate(sets, 1):
        publish_model(store, "g", graph_version=version, feature_set=key)
    upkeep.choose_live(store, "g", 1)
    assert gc(store, keep=1, dry_run=True) | {"dry_run": False} == gc(store, keep=1)
    assert store.models.numbers("g") == store.graphs.numbers("g") == [1, 3]
    assert [bool(store.feature_sets.find(key)) for key in sets] == [True, False, True]
    assert verify(store)["ok"]


def test_gc_spares_what_a_running_command_needs(store, add_graph):
    old = add_graph(store)
    with store.working(), store.draft() as data, store.scratch() as scratch:
        store.graph("g")
        store.files.create(f"{data}/a", b"x")
        store.files.create(f"{scratch}/a", b"x")
        store.feature_sets.claim(KEY)
        store.feature_sets.create_values(KEY, 1, 1)
        add_graph(Store(store.files.url("")), seed=1)
        assert gc(store, keep=1)["removed"] == []
    assert {data, f"features/{KEY}", f"features/{old}"} < set(gc(store, keep=1)["removed"])


def test_gc_takes_what_a_killed_command_left(store):
    script = f"""
import os
from hopline.storage.store import Store
store = Store({store.files.url("")!r})
with store.working(), store.draft() as data:
    store.files.create(data + "/a", b"x")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert gc(store)["freed_bytes"] == 1
    assert keys(store) == set()


def test_a_run_that_gc_took_for_dead_publishes_nothing(store, monkeypatch):
    with store.working(), store.draft() as data:
        store.files.create(f"{data}/a", b"x")
        monkeypatch.setattr(pins, "_machine", lambda: "another")
        assert gc(store)["removed"] == []
        monkeypatch.setattr(pins, "_EXPIRY", timedelta(0))
        assert gc(store)["removed"] == [data]
        with pytest.raises(UnavailableError, match="gc removed"):
            publish_model(store)


def test_keep_drops_old_uploads_and_jobs_but_not_a_waiting_jobs(store):
    needed, old, new = (new_address("a.csv") for _ in range(3))
    for address in (needed, old, new):
        store.files.create(upload_key(address), b"x")
    for address in (needed, old):
        os.utime(store.files.url(upload_key(address)), (0, 0))
    store.files.create(f"features/{KEY}/values/c.0.0", b"half")
    with closing(Queue(store.files)) as queue:
        request = {"kind": "run", "name": "g", "graph": {"edges": needed}}
        queue.cancel(queue.submit(request, InputRoots(data_root="/"), 9).id)
        queue.submit(request, InputRoots(data_root="/"), 9)
        queue.hand_back(queue.claim(60, 5))
    assert gc(store)["removed"] == []
    assert gc(store, keep=1)["removed"] == [upload_key(old).removesuffix("/a.csv")]
    assert gc(store, keep=1, keep_days=0)["jobs"] == 1
    assert store.files.exists(upload_key(needed))


def test_gc_refuses_a_folder_that_is_no_store(store, session):
    store.files.create(f"data/{KEY}/sales.csv", b"mine")
    with pytest.raises(InputError, match="no store at"):
        session.gc()
    assert keys(store) == {f"data/{KEY}/sales.csv"}


def test_gc_leaves_alone_what_is_not_hoplines(store):
    publish_model(store)
    for key in ("data/sales.csv", "data/2024/a.csv", "scratch/notes", "models/read me.txt"):
        store.files.create(key, b"mine")
    assert gc(store, keep=1, keep_days=0)["removed"] == []


def test_the_commands_and_the_python_methods_agree(store, capsys):
    def command(*words):
        status = main([*words, "--store", store.files.url("")])
        return status, capsys.readouterr().out

    session = hopline.open(store.files.url(""))
    for _ in range(3):
        publish_model(store)
    assert command("live", "m", "1") == (0, "Version 1 of m is live.\n")
    assert "versions 1, 2, 3; 1 is live" in command("list")[1]
    assert json.loads(command("list", "--json")[1]) == session.list()
    assert "Would remove version 2 of the model m" in command("gc", "--keep=1", "--dry-run")[1]
    assert session.gc(keep=1)["versions"] == [{"kind": "model", "name": "m", "version": 2}]
    with pytest.raises(InputError, match="kep"):
        session.gc(kep=1)
    assert command("delete", "model", "m", "--version=1")[0] == 2
    session.live("m", 3)
    assert session.delete("model", "m", version=1)["versions"] == [1]
    assert command("verify")[0] == 0
    store.files.remove(chunk := f"{store.model('m').manifest.data}/predictions/c.0.0")
    status, output = command("verify")
    assert (status, session.verify()["ok"]) == (1, False)
    assert chunk in output
