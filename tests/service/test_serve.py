"""`hopline serve` as a process, with its embedded worker."""

import json
import signal
import socket
import subprocess

import numpy as np
import psutil
import pytest

from tests.samples import write_tables
from tests.servers import Api, program

TOKEN = "token-of-the-tests"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    write_tables(folder / "root")
    return folder


@pytest.fixture(scope="module")
def api(folder):
    with Api(folder, "--data-root", "root", env={"HOPLINE_TOKEN": TOKEN}) as server:
        yield server


@pytest.fixture(scope="module")
def events(api):
    graph = {"edges": "edges.parquet", "nodes": ["nodes.parquet"]}
    id = api.submit({"kind": "run", "name": "shop", "graph": graph})
    with api.http.stream("GET", f"/v1/jobs/{id}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        return [json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")]


def upload(api, name, text):
    return api.http.post("/v1/uploads", params={"filename": name}, content=text).json()["address"]


def test_a_job_goes_from_two_tables_to_a_served_prediction(api, events):
    assert events[-1]["state"] == "succeeded", events[-1]["error"]
    assert events[-1]["result"]["model"]["metrics"]["test"]["accuracy"] > 0.8
    answer = api.http.post("/v1/models/shop/predictions", json={"nodes": [*range(300)]}).json()
    assert sum(int(one["label"]) == int(one["node"]) % 3 for one in answer["predictions"]) > 240
    assert api.http.get("/v1/graphs/shop").json()["nodes"] == 300
    assert "shop" in [graph["name"] for graph in api.http.get("/v1/graphs").json()["graphs"]]


def test_events_follow_the_stages(events):
    assert any(event["state"] == "running" for event in events)
    assert "Reading edges" in events[-1]["progress"]["finished"]


def test_the_api_process_loads_neither_torch_nor_dask(api, events):
    assert not [
        found for found in psutil.Process(api.popen.pid).memory_maps() if "torch" in found.path
    ]
    check = (
        "import sys, hopline.service.server; sys.exit(bool({'torch', 'dask'} & set(sys.modules)))"
    )
    subprocess.run([program("python"), "-c", check], check=True)


def test_jobs_are_forked_from_a_process_without_torch(api, events):
    """On macOS its OpenMP can crash LightGBM's."""
    waiting = psutil.Process(api.popen.pid).children()
    files = {found.path for process in waiting for found in process.memory_maps()}
    assert [file for file in files if "llvmlite" in file]
    assert not [file for file in files if "libtorch" in file]


def test_uploads_become_feature_rows(api):
    edges = upload(api, "edges.csv", "source,target\na,b\nb,c\n")
    graph = {
        "edges": edges,
        "nodes": [upload(api, "n.csv", "id,x\na,1\nb,0\nc,0\n")],
        "scale": "none",
    }
    api.result(api.submit({"kind": "ingest", "name": "path", "graph": graph}))
    assert api.http.get("/v1/graphs/path/features?node=a").status_code == 404
    one, _ = (
        api.result(api.submit({"kind": "propagate", "name": "path", "propagation": {"hops": hops}}))
        for hops in (1, 2)
    )
    for key, expected in [({}, [0.1667, 0.4167]), ({"key": one["features"]["key"]}, [0, 0.5])]:
        answer = api.http.get("/v1/graphs/path/features", params={"node": ["c", "a"], **key}).json()
        assert np.allclose([row["features"][0] for row in answer["rows"]], expected, atol=1e-4)
    assert "'z'" in api.http.get("/v1/graphs/path/features?node=a&node=z").json()["detail"]
    job = {"kind": "propagate", "name": "path", "propagation": {"hops": 2, "precision": "half"}}
    half = api.result(api.submit(job))["features"]
    assert half["propagation"]["precision"] == "half"
    answer = api.http.get("/v1/graphs/path/features", params={"node": "a", "key": half["key"]})
    assert answer.json()["rows"][0]["features"] == pytest.approx([0.4167], abs=1e-3)


@pytest.mark.parametrize(
    "name", ["关系 [2]*.csv", "\u06cc\u0627\u0644\u200c\u0647\u0627 --hops.csv"]
)
def test_bad_input_fails_once_and_names_the_upload_the_row_and_the_field(api, folder, name):
    edges = upload(api, name, "source,target\n0,1\n1,nobody --seed\n")
    graph = {"edges": edges, "nodes": ["nodes.parquet"]}
    job = api.finish(api.submit({"kind": "ingest", "name": "bad", "graph": graph}))
    assert (job["state"], job["attempt"], job["error"]["cause"]) == ("failed", 1, "input")
    detail, fields = job["error"]["detail"], job["error"]["fields"]
    assert {"graph.edges", "graph.unknown_nodes"} <= set(fields)
    for wanted in (name, "'nobody --seed'", "`graph.unknown_nodes`"):
        assert wanted in detail
        detail = detail.replace(wanted, "")
    assert "--" not in detail and "/" not in detail
    assert api.http.get("/v1/graphs/bad").status_code == 404


def test_a_link_found_inside_a_folder_cannot_leave_the_data_root(api, folder):
    (folder / "private.csv").write_text("source,target\n0,1\n")
    (folder / "root/parts").mkdir()
    (folder / "root/parts/1.csv").symlink_to(folder / "private.csv")
    for edges in ("parts", "parts/*.csv"):
        graph = {"edges": edges, "nodes": ["nodes.parquet"]}
        job = api.finish(api.submit({"kind": "ingest", "name": "linked", "graph": graph}))
        assert "--data-root" in job["error"]["detail"]


def test_endless_headers_are_refused(api):
    with socket.create_connection(("127.0.0.1", api.port), 30) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 66_000)
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_logs_are_json_with_the_jobs_id_and_no_token(api, events):
    messages = [line["message"] for line in api.log_lines() if line.get("job") == events[-1]["id"]]
    assert "The job is succeeded" in messages
    assert TOKEN not in api.output()


def test_an_open_event_stream_does_not_hold_up_shutdown(tmp_path):
    with Api(tmp_path, "--no-worker") as api:
        id = api.submit({"kind": "train", "name": "g"})
        with api.http.stream("GET", f"/v1/jobs/{id}/events") as stream:
            api.popen.send_signal(signal.SIGTERM)
            assert '"queued"' in stream.read().decode()
        assert api.popen.wait(30) == 0
        assert all(line["level"] == "info" for line in api.log_lines())
