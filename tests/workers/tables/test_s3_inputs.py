"""Inputs on an S3 server that fails part of the way through a file."""

import gzip
import itertools
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hopline
from hopline.storage.backends import s3_client
from hopline.workers.tables.formats import byte_ranges


class Bucket(BaseHTTPRequestHandler):
    """Serves a folder, but answers the requests whose numbers are in `failing` with `fault`."""

    def do_HEAD(self):
        server = self.server
        content = (server.folder / self.path.rpartition("/")[2]).read_bytes()
        if next(server.requests) in server.failing:
            if server.fault != "hang up":
                self.send_response(server.fault)
                self.end_headers()
            return b""
        first, _, last = self.headers.get("Range", "0-").removeprefix("bytes=").partition("-")
        part = content[int(first) : int(last or len(content)) + 1]
        self.send_response(206 if last else 200)
        self.send_header("Content-Length", len(part))
        self.send_header("Content-Range", f"bytes {first}-{last}/{len(content)}")
        self.end_headers()
        return part

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def s3(tmp_path, monkeypatch):
    pq.write_table(pa.table({"source": [0, 1], "target": [1, 2]}), tmp_path / "edges.parquet")
    (tmp_path / "edges.csv").write_text("source,target\n0,1\n1,2\n")
    (tmp_path / "edges.csv.gz").write_bytes(gzip.compress(b"source,target\n0,1\n1,2\n"))
    np.savez(tmp_path / "g.npz", edges=[[0, 1], [1, 2]], labels=[0, 1, 0], node_features=np.eye(3))
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.folder = tmp_path
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def ingest(s3, name, fault=None, failing=()):
    """The number of requests that it took."""
    s3.requests, s3.fault, s3.failing = itertools.count(), fault, failing
    session = hopline.open(s3.folder / f"store-{fault}-{failing}", workers=1)
    option = "dataset" if name.endswith(".npz") else "edges"
    assert session.ingest("g", **{option: f"s3://bucket/{name}"})["graph"]["edges"] == 2
    return next(s3.requests)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        *(("edges.parquet", fault) for fault in ("hang up", 429, 500, 503)),
        *((name, "hang up") for name in ("edges.csv", "edges.csv.gz", "g.npz")),
    ],
)
def test_an_outage_at_any_request_is_not_blamed_on_the_file(s3, monkeypatch, name, fault):
    monkeypatch.setattr(s3_client, "_RETRIES", 0)
    for first in range(min(ingest(s3, name), 20)):
        with pytest.raises(hopline.UnavailableError, match=f"reach S3 for s3://bucket/{name}"):
            ingest(s3, name, fault, range(first, 10_000))


def test_a_refusal_at_any_request_points_to_the_keys(s3):
    for first in range(ingest(s3, "edges.parquet")):
        with pytest.raises(hopline.InputError, match="AWS_ variables"):
            ingest(s3, "edges.parquet", 403, range(first, 10_000))


def test_a_short_outage_is_waited_out(s3):
    clean = ingest(s3, "edges.parquet")
    assert ingest(s3, "edges.parquet", "hang up", range(clean - 1, clean + 4)) == clean + 5


def test_a_large_text_file_is_read_in_ranges(s3, monkeypatch):
    monkeypatch.setattr(byte_ranges, "RANGE_BYTES", 100)
    (s3.folder / "long.csv").write_text("source,target\n" + "0,1\n" * 100 + "1,2\n")
    assert ingest(s3, "long.csv") > ingest(s3, "edges.csv", failing=[])


@pytest.mark.cluster
def test_a_delta_table_on_s3_is_found_by_init_and_read_by_its_log(bucket, session):
    from deltalake import DeltaTable, write_deltalake

    options = {"allow_http": "true"}
    users = pa.table({"id": ["a", "b", "c"], "label": [0, 1, 0]})
    write_deltalake(f"{bucket}/users", users, storage_options=options)
    write_deltalake(f"{bucket}/visits", pa.table({"user": ["a", "b"]}), storage_options=options)
    DeltaTable(f"{bucket}/users", storage_options=options).delete("id = 'c'")
    graph = session.init(bucket)["config"]["graph"]
    assert graph["tables"]["visits"] == {"path": f"{bucket}/visits", "links": {"user": "users"}}
    assert session.ingest("g", **graph)["graph"]["nodes"] == 2
