"""What is particular to S3, against a real server and a relay that misbehaves in front of it."""

import re
import socket
import socketserver
import textwrap
import threading
from contextlib import suppress

import numpy as np
import pytest

import hopline
from hopline.errors import UnavailableError
from hopline.storage.store import Store
from hopline.workers.tables.s3_sources import is_object
from tests.conftest import ROOT
from tests.samples import write_tables

pytestmark = pytest.mark.cluster

REFUSAL = b'<?xml version="1.0"?>\n<Error>\n<Code>EntityTooLarge</Code>\n</Error>'


class Relay(socketserver.BaseRequestHandler):
    """Takes one request a connection, and does to a PUT the next thing in `server.script`."""

    def handle(self):
        request = b""
        while b"\r\n\r\n" not in request:
            request += self.request.recv(1 << 16)
        head, _, body = request.partition(b"\r\n\r\n")
        stated = re.search(rb"content-length: (\d+)", head, re.I)
        while stated and len(body) < int(stated[1]):
            body += self.request.recv(1 << 16)
        self.server.heads.append(head)
        fault = self.server.script.pop(0) if head[:3] == b"PUT" and self.server.script else None
        if fault == "refuse":
            start = b"HTTP/1.1 400 Bad Request\r\nContent-Length: %d\r\n\r\n" % len(REFUSAL)
            self.request.sendall(start + REFUSAL)
        elif fault != "lose the request":
            with socket.create_connection(("127.0.0.1", self.server.upstream)) as upstream:
                upstream.sendall(head + b"\r\nConnection: close\r\n\r\n" + body)
                answer = upstream.makefile("rb").read()
            if fault != "lose the answer":
                self.request.sendall(answer)
        if fault and fault.startswith("lose"):
            with suppress(OSError):  # a reset, and not a polite close
                self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
                self.request.close()


@pytest.fixture
def relay(seaweed, bucket, monkeypatch):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.upstream, server.script, server.heads = seaweed.port, [], []
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("fault", ["lose the request", "lose the answer"])
def test_a_create_that_is_cut_off_is_sent_again_and_knows_whose_file_it_finds(relay, bucket, fault):
    files = Store(bucket).files
    relay.script += [fault]
    assert files.create("a", b"ours")
    relay.script += [fault]
    assert not files.create("a", b"a rival's")
    assert (files.read("a").tobytes(), relay.script) == (b"ours", [])


def test_an_error_keeps_its_code(relay, bucket):
    relay.script += ["refuse"]
    with pytest.raises(UnavailableError, match="EntityTooLarge"):
        Store(bucket).files.replace("a", b"x")


def test_a_file_too_large_for_one_copy_goes_in_parts(relay, bucket, monkeypatch):
    monkeypatch.setattr("hopline.storage.backends.s3._LARGEST_COPY", 1 << 20)
    files, large = Store(bucket).files, np.random.default_rng(0).bytes(20 << 20)
    files.create("a", large)
    files.copy("a", "b")
    assert files.read("b").tobytes() == large
    assert sum(b"partNumber" in head for head in relay.heads) == 2
    assert not [head for head in relay.heads if b"copy-source" in head]


def test_the_endpoint_for_s3_wins_for_the_store_and_for_inputs(relay, seaweed, bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", seaweed.env["AWS_ENDPOINT_URL"])
    Store(bucket).files.create("a", b"x")
    assert is_object(f"{bucket}/a")
    assert relay.heads == []


def test_the_documented_recipe_reads_a_feature_set(bucket, tmp_path):
    session = hopline.open(bucket)
    session.ingest("g", **write_tables(tmp_path))
    names = dict(session.propagate("g")["features"])
    page = (ROOT / "docs/store-format.md").read_text()
    exec(textwrap.dedent(re.search(r"^    import io,.*?\n\n(?=\S)", page, re.M | re.S)[0]), names)
    stored = Store(bucket).feature_sets.find(names["key"]).values().read_rows(np.arange(300))
    assert np.array_equal(names["values"][:], stored)
    assert names["ids"].to_pylist() == [*map(str, range(300))]
