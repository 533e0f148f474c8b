"""`hopline serve` with other people's HTTP clients, and with clients that hang up."""

import json
import random
import re
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import hopline
from hopline.storage.jobs.uploads import upload_key
from tests.samples import write_tables
from tests.servers import Api, wait_for

JOB = '{"kind": "train", "name": "m"}'
SCORE = '{"nodes": [{"id": "new", "x": [0, 0, 0, 0, 0, 0, 0, 0]}]}'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clients")
    hopline.open(folder / "hopline-store").run("m", **write_tables(folder), l2=0.1)
    return folder


@pytest.fixture(scope="module")
def api(folder):
    with Api(folder, "--no-worker") as server:
        yield server


def java(url, file):
    if not shutil.which("javac"):
        pytest.skip("Java's HttpClient needs a JDK, and there is no javac on PATH")
    return ["java", Path(__file__).with_name("Post.java"), url, file]


def curl(url, file):
    if not shutil.which("curl") or b"HTTP2" not in subprocess.check_output(["curl", "--version"]):
        pytest.skip("there is no curl with HTTP/2 on PATH")
    options = ["--http2", "--silent", "--noproxy", "*", "-H", "Content-Type: application/json"]
    return ["curl", *options, "--data-binary", f"@{file}", url]


@pytest.mark.parametrize("client", [pytest.param(java, marks=pytest.mark.slow), curl])
def test_a_client_that_offers_http2_has_its_bodies_read_whole(api, folder, tmp_path, client):
    def post(path, body):
        (file := tmp_path / "body").write_bytes(body)
        return json.loads(subprocess.check_output(client(api.url + path, file), timeout=240))

    content = random.Random(0).randbytes(3 << 20)
    address = post("/v1/uploads?filename=a", content)["address"]
    assert (folder / "hopline-store" / upload_key(address)).read_bytes() == content
    job = post("/v1/jobs", JOB.encode())
    assert (job["kind"], job["name"], job["state"]) == ("train", "m", "queued")


def counts(api):
    """Of the requests that have ended, by status, but for those that ask for the metrics."""
    found = {}
    pattern = r'_count\{.*route="(?!/metrics).*status="(\d+)"\} (\d+)'
    for status, count in re.findall(pattern, api.http.get("/metrics").text):
        found[int(status)] = found.get(int(status), 0) + int(count)
    return found


def hang_up(api, line, body="", length=None):
    """Send a request, leave at once, and wait until the server is done with it."""
    before = sum(counts(api).values())
    head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", api.port)) as connection:
        connection.sendall(f"{head}Content-Length: {length or len(body)}\r\n\r\n{body}".encode())
    wait_for(lambda: sum(counts(api).values()) > before)


def test_a_client_that_hangs_up_is_no_failure_of_the_server(api, folder):
    job = api.submit(json.loads(JOB))
    with closing(sqlite3.connect(folder / "hopline-store/jobs.sqlite")) as rival:
        rival.execute("BEGIN EXCLUSIVE")  # so that this one is surely still being worked on
        hang_up(api, "POST /v1/jobs", JOB)
        wait_for(lambda: 499 in counts(api))
    for path in ("explanation?node=1", "predictions?node=1", "top", "export", "diff?old=1&new=1"):
        hang_up(api, f"GET /v1/models/m/{path}")
    for path in ("v1/models", "v1/graphs/m/features?node=1", f"v1/jobs/{job}/events", "readyz", ""):
        hang_up(api, f"GET /{path}")
    hang_up(api, "POST /v1/models/m/score", SCORE)
    for path in ("models/m/score", "jobs", "configs", "uploads?filename=a"):
        hang_up(api, f"POST /v1/{path}", "{", length=99)
    assert max(counts(api)) == 499
    assert not [line for line in api.log_lines() if line["level"] == "error" or "traceback" in line]
