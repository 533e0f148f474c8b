"""An open model while S3 is away."""

import threading
from contextlib import closing, contextmanager

import pytest

import hopline
from hopline.errors import UnavailableError
from hopline.storage.backends.s3 import S3Files
from hopline.storage.jobs.queue import Queue
from hopline.storage.store import Store
from tests import feeds
from tests.linked import random_warehouse
from tests.purchases import purchases
from tests.questions import random_shop
from tests.samples import publish_model
from tests.servers import wait_for

pytestmark = pytest.mark.cluster


@pytest.fixture
def store(bucket):
    return Store(bucket)


@pytest.fixture
def queue(store, tmp_path):
    with closing(Queue(store.files, f"sqlite:///{tmp_path}/jobs")) as opened:
        yield opened


@contextmanager
def silence():
    """A request to S3 gets no answer until the block ends, so whatever waits for one fails."""
    ended = threading.Event()

    def hang(*_):
        assert ended.wait(30), "a reply waited for S3"
        raise UnavailableError("S3 was away.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(S3Files, "_client", hang)
        try:
            yield
        finally:
            ended.set()


def edge_list(session):
    tables = feeds.first_day()
    session.run("m", **tables, model="sgc", l2=0.01)
    session.update("m", edges=tables["edges"][:1].assign(target="u0"))
    return "u1"


def linked_tables(session):
    options = random_warehouse(401).options | {"label_horizon": "0"}
    session.run("m", **options, model="sgc", l2=0.01, max_features=20)
    return "p1"


def question(session):
    asked = {"target": "count(orders) = 0", "horizon": "20d", "among": "count(orders) > 0"}
    session.run("m", **random_shop(1).options, **asked, model="sgc", l2=0.01, max_features=20)
    return "c5"


@pytest.mark.parametrize("make", [edge_list, linked_tables, question])
def test_one_lookup_opens_all_that_rankings_and_numbered_lookups_need(store, connect, make):
    node, client = make(hopline.open(store.files.url(""), workers=1)), connect()
    manifest = store.model("m").manifest
    top = f"top?label={manifest.classes[0]}"
    routes = [f"predictions?node={node}", top, f"{top}&unlabelled=true", f"{top}&since=latest"]
    routes += [f"{top}&format=csv", "export?format=csv"]
    routes += [f"{route}&version={manifest.version}" for route in routes]

    def answers(client):
        replies = [client.get(f"/v1/models/m/{route}") for route in routes]
        return [(reply.status_code, reply.text) for reply in replies]

    expected = answers(connect())
    assert [status for status, _ in expected[:3]] == [200] * 3
    client.get(f"/v1/models/m/{routes[0]}")
    with silence():
        assert answers(client) == expected


def test_stored_lists_are_answered_for_few_nodes_or_many(store, connect):
    hopline.open(store.files.url(""), workers=1).run("m", edges=purchases(), task="recommend")
    bodies = [{"nodes": [3, "nobody"]}, {"nodes": [*range(160)] * 2, "count": 100}]

    def answers(client):
        replies = (client.post("/v1/models/m/recommendations?version=1", json=b) for b in bodies)
        return [reply.raise_for_status().json() for reply in replies]

    expected, client = answers(connect()), connect()
    client.get("/v1/models/m/recommendations?node=5")
    with silence():
        assert answers(client) == expected


def test_the_open_version_answers_while_a_newer_one_is_out_of_reach(store, client):
    def version():
        return client.get("/v1/models/m/predictions?node=7").json()["version"]

    publish_model(store)
    assert version() == 1
    publish_model(store)
    with silence():
        client.app.state.backend.served.note_result({"model": {"name": "m", "version": 2}})
        assert [version(), version()] == [1, 1]
    wait_for(lambda: version() == 2)
