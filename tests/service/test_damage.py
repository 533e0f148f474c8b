"""Serving from a store that is damaged or read-only."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from hopline.storage.backends.folder import Folder
from hopline.storage.backends.watched import WatchedFolder
from hopline.storage.maintenance import upkeep
from tests.samples import IDS, publish_model, write_tables
from tests.servers import Api, after_mounting, program, wait_for

PATH = "/v1/models/m/predictions"
SCORE = {"nodes": [{"id": "new", "x": [0.0] * 8}], "edges": [{"source": "new", "target": "1"}]}


def cut(store, key, size=10):
    os.truncate(path := store.files.url(key), size)
    return path


@pytest.fixture
def all_mapped(monkeypatch):
    """As for a large model, of which only the first megabytes are copied."""
    monkeypatch.setattr("hopline.storage.backends.watched.COPIED_BYTES", 0)


@pytest.mark.parametrize("left", [0, 5000, 19_998])
def test_a_file_that_is_cut_short_under_its_map_is_noticed(tmp_path, all_mapped, left):
    files = WatchedFolder(tmp_path)
    for key in map(str, range(600)):
        files.create(key, b"x" * 20_000)
    maps = [files.map(str(key)) for key in range(600)]
    files.remove("0")
    assert files.is_intact()
    os.truncate(tmp_path / "599", left)
    assert not files.is_intact()
    maps.pop()
    assert files.is_intact()


def test_a_small_model_is_served_from_memory_whatever_becomes_of_its_files(client, store):
    data = publish_model(store).manifest.data
    before = client.get(PATH, params={"node": IDS}).json()
    for file in store.files.walk(data):
        cut(store, file.key, 0)
    assert client.get(PATH, params={"node": IDS}).json() == before


@pytest.mark.parametrize("key", ["predictions/c.1.0", "ids/slots/c.0.0", "ids/offsets/c.0"])
def test_a_served_chunk_that_is_cut_short_is_named_until_it_is_restored(
    client, store, all_mapped, refusal, key
):
    path = Path(store.files.url(f"{publish_model(store).manifest.data}/{key}"))
    whole, before = path.read_bytes(), client.get(PATH, params={"node": IDS}).json()
    os.truncate(path, 0)
    assert str(path) in refusal(client.get(PATH, params={"node": IDS}), 500)
    path.write_bytes(whole)
    assert client.get(PATH, params={"node": IDS}).json() == before


def test_a_chunk_of_the_graph_that_is_cut_short_stops_only_what_reads_it(
    client, session, store, root, all_mapped, refusal
):
    session.run("m", **write_tables(root), l2=0.1)
    data = store.graph("m").manifest.data
    asks = {
        "features/c.0.0": lambda: client.get("/v1/models/m/explanation?node=1"),
        "adjacency/in/indices/0/c.0": lambda: client.post("/v1/models/m/score", json=SCORE),
    }
    for key, ask in asks.items():
        assert ask().status_code == 200
        whole = store.files.read(f"{data}/{key}").tobytes()
        assert cut(store, f"{data}/{key}", 0) in refusal(ask(), 500)
        assert client.get(f"{PATH}?node=1").status_code == 200
        store.files.replace(f"{data}/{key}", whole)
    assert client.get("/v1/graphs/m/features?node=1").status_code == 200
    path = cut(store, f"{data}/ids/slots/c.0.0", 0)
    assert path in refusal(client.get("/v1/graphs/m/features?node=1"), 500)


@pytest.mark.slow
def test_a_server_process_outlives_the_chunks_of_a_large_model(session, store, tmp_path):
    session.run("m", **write_tables(tmp_path, nodes=400_000, degree=1), l2=0.1, epochs=2)
    data, every = store.model("m").manifest.data, np.arange(0, 400_000, 100).tolist()
    last = store.model("m").predictions().grid[0] - 1  # past what the server copies
    with Api(tmp_path, "--no-worker", "--store", store.files.url("")) as api:
        assert api.http.post(PATH, json={"nodes": every}).status_code == 200
        path = cut(store, f"{data}/predictions/c.{last}.0", 0)
        assert path in api.http.post(PATH, json={"nodes": every}).json()["detail"]
        assert api.http.get(f"{PATH}?node=0").status_code == 200


def test_a_damaged_manifest_is_named_and_the_rest_is_shown(client, store, session):
    for name in ("m", "m", "m", "other"):
        publish_model(store, name)
    path = cut(store, "models/m/1.json")
    [damage] = session.list()["damage"]
    assert (damage["owner"], path in damage["detail"]) == ("model m, version 1", True)
    assert [model["live"] for model in session.list()["models"]] == [3, 1]
    model = client.get("/v1/models/m").json()
    assert ([one["version"] for one in model["versions"]], model["damage"]) == ([2, 3], [damage])
    assert publish_model(store, job="a job").manifest.version == 4


@pytest.mark.parametrize("key", ["2.json", "step-2.json"])
def test_no_other_version_answers_for_one_whose_manifest_is_damaged(
    client, store, refusal, monkeypatch, key
):
    monkeypatch.setattr(Folder, "stamp", lambda *_: None)  # as on S3
    publish_model(store)
    assert client.get(f"{PATH}?node=7").json()["version"] == 1
    monkeypatch.setattr("hopline.service.served._FRESH_FOR", 3600)
    publish_model(store)
    store.files.replace(f"models/m/{key}", b"{")
    monkeypatch.setattr("hopline.service.served._FRESH_FOR", 0)
    wait_for(lambda: client.get(f"{PATH}?node=7").status_code != 200)
    assert f"models/m/{key}" in refusal(client.get(f"{PATH}?node=7"), 500)
    assert client.get(f"{PATH}?node=7&version=1").status_code == 200
    listed = client.get("/v1/models").json()
    assert (listed["models"][0]["live"], key in listed["damage"][0]["detail"]) == (None, True)
    assert client.get("/v1/models/m").json()["live"] is None
    client.put("/v1/models/m/live", json={"version": 1})
    assert client.get(f"{PATH}?node=7").json()["version"] == 1


def test_damaged_graphs_and_feature_sets_are_named_and_the_rest_is_listed(session, store, root):
    tables = write_tables(root)
    key = session.run("m", **tables, l2=0.1)["features"]["key"]
    session.ingest("m", **tables, scale="none")
    cut(store, "graphs/m/2.json"), cut(store, f"features/{key}/manifest.json")
    listed = upkeep.list_all(store)
    assert [one["owner"] for one in listed["damage"]] == [
        "graph m, version 2",
        f"feature set {key}",
    ]
    assert (listed["graphs"][0]["version"], len(listed["models"])) == (1, 1)


@pytest.mark.slow
def test_a_damaged_job_database_stops_only_jobs_and_only_until_it_is_moved(store, queue, tmp_path):
    publish_model(store)
    queue.close()
    path = cut(store, "jobs.sqlite", 5000)
    with Api(tmp_path, "--no-worker", "--store", store.files.url("")) as api:
        assert api.http.get(f"{PATH}?node=7").status_code == 200
        refused = api.http.get("/v1/jobs")
        assert (refused.status_code, "Move it away" in refused.text) == (503, True)
        Path(path).rename(tmp_path / "damaged")
        assert api.submit({"kind": "train", "name": "m"})


@pytest.mark.slow
def test_a_read_only_store_lists_predicts_explains_exports_and_serves(
    session, store, queue, tmp_path
):
    session.run("m", **write_tables(tmp_path), l2=0.1)
    folder = store.files.url("")
    read_only = after_mounting(f"mount --bind -o ro {folder} {folder}")

    def command(*words):
        line = [*read_only, program("hopline"), *words, "--store", folder, "--json"]
        return json.loads(subprocess.run(line, capture_output=True, cwd=tmp_path).stdout)

    assert command("list") == session.list()
    assert command("explain", "m", "1") == session.explain("m", "1")
    assert command("predict", "m", "--out", "all.csv")["out"]["rows"] == 300
    assert command("propagate", "m", "--out", "x.parquet")["features"]["reused"]
    assert command("verify")["ok"]
    for words in (["train", "m"], ["live", "m", "1"], ["gc"], ["delete", "model", "m"], ["worker"]):
        assert "is read-only" in command(*words)["error"]
    with Api(tmp_path, "--store", folder, under=read_only) as api:
        for path in (f"{PATH}?node=1", "/v1/models/m/explanation?node=1", "/readyz", "/v1/jobs"):
            assert api.http.get(path).status_code == 200
        assert api.http.post("/v1/models/m/score", json=SCORE).status_code == 200
        assert not api.http.get("/v1/access").json()["write"]
        refused = api.http.post("/v1/jobs", json={"kind": "train", "name": "m"})
        assert (refused.status_code, "read-only" in refused.text) == (403, True)
        assert all(line["level"] == "info" for line in api.log_lines())
