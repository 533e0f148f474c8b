import threading
from contextlib import ExitStack, closing

import pytest
from fastapi.testclient import TestClient

from hopline.service.app import create_app
from hopline.service.http.access import Tokens
from hopline.specs.service import ServeSpec
from hopline.storage.jobs.queue import Queue


@pytest.fixture
def root(tmp_path):
    """A data root with two tables."""
    (folder := tmp_path / "root").mkdir()
    (folder / "edges.csv").write_text("source,target\na,b\nb,c\n")
    (folder / "nodes.csv").write_text("id,x\na,1\nb,0\nc,0\n")
    return folder


@pytest.fixture
def queue(store):
    with closing(Queue(store.files)) as opened:
        yield opened


@pytest.fixture
def connect(store, queue, root):
    """Gives a client of an API in this process, which has no worker."""
    with ExitStack() as stack:

        def start(tokens=None, **options):
            spec = ServeSpec(**{"data_root": str(root), **options})
            app = create_app(spec, store, queue, tokens or Tokens(), threading.Event())
            return stack.enter_context(TestClient(app, "http://localhost:8000"))

        yield start


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def refusal():
    def check(response, status):
        """The detail of a problem document with this status."""
        assert response.status_code == status, response.text
        assert response.headers["content-type"] == "application/problem+json"
        assert response.json()["status"] == status
        return response.json()["detail"]

    return check
