"""`hopline serve` as a process, with clients that stall, flood and hang up."""

import json
import select
import socket
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPResponse

import psutil
import pytest

import hopline
from hopline.storage.store import Store
from tests.samples import publish_model, write_tables
from tests.servers import Api, wait_for

LOOKUP = "/v1/models/m/predictions?node=7"
LONG_NAMES = ["n" * 400, "y" * 400]
BIG_BATCH = json.dumps({"nodes": ["7"] * 5000}).encode()
"""Its answer is 6 MB."""
SCORE = {"nodes": [{"id": "new", "x": [0.0] * 8}], "edges": [{"source": "new", "target": "1"}]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("load")
    publish_model(Store(folder / "hopline-store"), classes=LONG_NAMES)
    return folder


@pytest.fixture(scope="module")
def api(folder):
    limits = ["--max-buffered=16MiB", "--max-connections=80"]
    with Api(folder, "--no-worker", *limits) as server:
        yield server


@pytest.fixture
def sockets():
    with ExitStack() as stack:
        yield stack


def send(api, sockets, data):
    connection = sockets.enter_context(socket.socket())
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(120)
    connection.connect(("127.0.0.1", api.port))
    connection.sendall(data)
    return connection


def request(method, path, body=b"", length=None, headers=""):
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}{headers}Content-Length: {length or len(body)}\r\n\r\n".encode() + body


def status(connection):
    return int(connection.recv(12, socket.MSG_WAITALL)[9:])


def read_to_end(connection):
    pieces = []
    with suppress(ConnectionResetError):
        while piece := connection.recv(1 << 16):
            pieces.append(piece)
    return b"".join(pieces)


def test_replies_that_nobody_reads_are_bounded_and_give_way(api, sockets):
    path = "/v1/models/m/predictions"
    whole = api.http.post(path, json=json.loads(BIG_BATCH))
    process = psutil.Process(api.popen.pid)
    before = process.memory_info().rss
    stalled = [send(api, sockets, request("POST", path, BIG_BATCH)) for _ in range(40)]
    assert {*map(status, stalled)} == {200, 503}
    assert process.memory_info().rss - before < 10 * len(whole.content)
    assert api.http.get(LOOKUP).status_code == 200
    wait_for(lambda: api.http.post(path, json=json.loads(BIG_BATCH)).content == whole.content)


def test_bodies_that_stall_are_bounded(api, sockets):
    half = request("POST", "/v1/jobs", b" " * 900_000, length=1_000_000)
    stalled = []
    for _ in range(30):
        with suppress(ConnectionError):
            stalled.append(send(api, sockets, half))
    # With no bound, all would wait for the rest, and this would time out.
    assert wait_for(lambda: select.select(stalled, [], [], 1)[0])
    assert api.http.post("/v1/models/m/predictions", json={"nodes": [7]}).status_code == 200


def test_uploads_that_stall_are_bounded_give_way_and_leave_nothing(api, folder, sockets):
    files, path = Store(folder / "hopline-store").files, "/v1/uploads?filename=a"
    stalled = [send(api, sockets, request("POST", path, b"x", length=9)) for _ in range(20)]
    refused = wait_for(lambda: select.select(stalled, [], [], 1)[0])[0].recv(4096)
    assert refused.startswith(b"HTTP/1.1 429") and b"retry-after" in refused
    wait_for(lambda: api.http.post(path, content=b"whole").status_code == 201)
    sockets.close()
    wait_for(lambda: [file.size for file in files.walk("uploads")] == [5])


def test_connections_past_the_limit_are_told_to_retry_until_idle_ones_give_way(api, sockets):
    id = api.submit({"kind": "train", "name": "g"})
    streams = [send(api, sockets, request("GET", f"/v1/jobs/{id}/events")) for _ in range(90)]
    answers = [stream.recv(4096) for stream in streams]
    assert {answer[9:12] for answer in answers} == {b"200", b"503"}
    assert all(b"retry-after" in answer for answer in answers if answer[9:12] == b"503")
    sockets.close()
    for _ in range(80):
        send(api, sockets, b"GET /")
    wait_for(lambda: status(send(api, sockets, request("GET", LOOKUP))) == 200, pause=0.5)


@pytest.mark.parametrize(
    "data",
    [
        request("GET", "/healthz", headers=f"X: {'x' * 66_000}\r\n"),
        request("GET", "/healthz", headers="X: x\r\n" * 12_000),
        request("GET", f"/healthz?{'x' * 66_000}"),
    ],
    ids=["one", "many", "line"],
)
def test_long_headers_are_refused_even_when_they_come_whole(api, sockets, data):
    assert status(send(api, sockets, data)) == 400


def test_a_flood_of_pipelined_requests_is_cut_off(api, sockets):
    few = request("GET", LOOKUP) * 9 + request("GET", LOOKUP, headers="Connection: close\r\n")
    assert read_to_end(send(api, sockets, few)).count(b"200 OK") == 10
    assert read_to_end(send(api, sockets, request("GET", LOOKUP) * 500)).count(b"200 OK") < 500
    assert not [line for line in api.log_lines() if "traceback" in line]


H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
"""What Java's HttpClient and `curl --http2` add to a request."""


@pytest.mark.parametrize("cut", [0, 1, 110, 120, -18, -17, -16])
def test_an_offer_of_http2_is_passed_over_and_the_body_is_read(api, folder, sockets, cut):
    body = b"a\r\nUpgrade: b\r\nc"
    data = request("POST", "/v1/uploads?filename=a", body, headers=H2C)
    connection = send(api, sockets, data[:cut])
    time.sleep(0.05)  # so that the rest comes in another read
    connection.sendall(data[cut:])
    with closing(HTTPResponse(connection)) as reply:
        reply.begin()
        assert (reply.status, json.load(reply)["bytes"]) == (201, len(body))
    Store(folder / "hopline-store").files.remove("uploads")


def test_a_pipelined_offer_is_refused_and_never_read_without_its_body(api, sockets):
    upload = request("POST", "/v1/uploads?filename=a", b"whole", headers=H2C)
    assert status(send(api, sockets, request("GET", LOOKUP) + upload)) == 400


def test_what_is_not_http_is_refused_at_once(api, sockets):
    assert status(send(api, sockets, b"\x16\x03\x01\x02\x00")) == 400  # the start of TLS


def test_a_locked_job_database_holds_up_only_what_writes_to_it(api, folder, sockets):
    with closing(sqlite3.connect(folder / "hopline-store/jobs.sqlite")) as rival:
        rival.execute("BEGIN EXCLUSIVE")
        job = request("POST", "/v1/jobs", b'{"kind": "train", "name": "g"}')
        waiting = [send(api, sockets, job) for _ in range(50)]
        for path in (LOOKUP, "/v1/models", "/v1/graphs", "/v1/models/m", "/metrics", "/"):
            assert api.http.get(path).status_code == 200
        assert select.select(waiting, [], [], 0)[0] == []
    assert {*map(status, waiting)} == {202}


@pytest.mark.slow
def test_a_client_that_stalls_is_dropped_but_one_between_requests_is_kept(folder, sockets):
    with Api(folder, "--no-worker", "--idle-timeout=1") as api:
        resting = send(api, sockets, request("GET", "/healthz"))
        assert status(resting) == 200
        began = time.monotonic()
        unread = send(api, sockets, request("POST", "/v1/models/m/predictions", BIG_BATCH))
        assert status(unread) == 200
        for data in (b"", b"GET /heal", request("POST", "/v1/jobs", b"{", length=9)):
            assert read_to_end(send(api, sockets, data)) == b""
        trickle = send(api, sockets, b"GET /")
        with pytest.raises(ConnectionError):
            for _ in range(600):
                trickle.sendall(b"x")
                time.sleep(0.1)
        assert len(read_to_end(unread)) < 2_000_000
        time.sleep(max(began + 6 - time.monotonic(), 0))  # uvicorn's own keep-alive is 5 s
        resting.sendall(request("GET", "/healthz", headers="Connection: close\r\n"))
        assert read_to_end(resting).count(b'"ok"') == 2


@pytest.mark.slow
def test_a_request_that_a_stopping_server_gives_up_on_is_told_to_retry(folder, sockets):
    with Api(folder, "--no-worker") as api:
        unfinished = send(api, sockets, request("POST", "/v1/jobs", b"{", length=9))
        api.http.get("/healthz")
        api.popen.terminate()
        assert status(unfinished) == 503
        assert b"retry-after" in read_to_end(unfinished)


@pytest.mark.slow
def test_a_flood_of_explanations_is_refused_leaves_scores_alone_and_ends_with_its_clients(
    tmp_path, sockets
):
    tables = write_tables(tmp_path, nodes=100_000, degree=10)
    hopline.open(tmp_path / "hopline-store").run("m", **tables, hops=6, l2=0.1, epochs=2)
    explain = "/v1/models/m/explanation?node=1&top=1000000"
    with Api(tmp_path, "--no-worker") as api:
        process = psutil.Process(api.popen.pid)

        def cpu_seconds(work):
            before = sum(process.cpu_times()[:2])
            work()
            return sum(process.cpu_times()[:2]) - before

        assert len(api.http.get(explain).json()["nodes"]) > 99_000
        assert api.http.post("/v1/models/m/score", json=SCORE).status_code == 200
        one = cpu_seconds(lambda: api.http.get(explain))

        flood = [send(api, sockets, request("GET", explain)) for _ in range(60)]
        assert 503 in map(status, wait_for(lambda: select.select(flood, [], [], 1)[0]))
        assert api.http.post("/v1/models/m/score", json=SCORE).status_code == 200
        assert len(select.select(flood, [], [], 0)[0]) < 60
        sockets.close()
        # Were the 30 that were left still worked on, this one would wait for them all.
        assert cpu_seconds(lambda: wait_for(lambda: api.http.get(explain).is_success)) < 12 * one
