"""Delta Lake tables in awkward places: under odd names, and on an S3 server that fails."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa
import pytest

from hopline.errors import InputError, UnavailableError
from hopline.storage.backends import s3_client
from hopline.workers.tables.formats.delta import ScannedTable, current_files, parse_scanned

pytestmark = pytest.mark.slow
MODIFIED = "<LastModified>2024-01-01T00:00:00Z</LastModified>"


def write_table(folder):
    from deltalake import write_deltalake

    write_deltalake(folder.with_name("new"), pa.table({"id": [1, 2, 3]}))
    return str(folder.with_name("new").rename(folder))


class Bucket(BaseHTTPRequestHandler):
    """Serves and lists a folder, but answers 503 to a request for which `fails` is true."""

    def do_GET(self):
        address, folder = urlsplit(self.path), self.server.folder
        file = folder / unquote(address.path).removeprefix("/bucket").lstrip("/")
        status, body = 404, b""
        if self.server.fails(self.path):
            status = 503
        elif query := parse_qs(address.query):
            status, body = 200, listing(folder, query["prefix"][0])
        elif file.is_file():
            status, body = 200, file.read_bytes()
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


def listing(folder, prefix):
    entries = (
        f"<Contents><Key>{file.relative_to(folder)}</Key>{MODIFIED}"
        f"<Size>{file.stat().st_size}</Size></Contents>"
        for file in sorted((folder / prefix).glob("*.*"))
    )
    return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()


@pytest.fixture
def s3(tmp_path, monkeypatch):
    write_table(tmp_path / "a table")
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.folder = tmp_path
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("failing", ["_delta_log", ".json", ".parquet"])
def test_an_outage_is_not_blamed_on_the_table(s3, monkeypatch, failing):
    monkeypatch.setattr(s3_client, "RETRY_SECONDS", 0)
    s3.fails = lambda path: failing in path
    with pytest.raises(UnavailableError, match="Can't reach S3 for s3://bucket/a table"):
        parse_scanned(ScannedTable("s3://bucket/a table", ""), None)


def test_more_failures_than_the_package_would_bear_are_waited_out(s3, monkeypatch):
    monkeypatch.setattr(s3_client, "RETRY_SECONDS", 240)
    left = iter([True] * 11)
    s3.fails = lambda path: ".json" in path and next(left, False)
    assert len(current_files("s3://bucket/a table")) == 1


@pytest.mark.parametrize("name", ["a b", "a#b?c", "é 100%"])
def test_a_table_may_have_an_odd_name(tmp_path, name):
    assert len(current_files(write_table(tmp_path / name))) == 1


def test_a_name_that_the_package_would_decode_is_refused_and_no_other_table_is_read(tmp_path):
    write_table(tmp_path / "a b")
    with pytest.raises(InputError, match="Rename the folder"):
        current_files(write_table(tmp_path / "a%20b"))
