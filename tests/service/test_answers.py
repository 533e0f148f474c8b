"""Scores and explanations over HTTP, and versions that change under load."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import hopline
from hopline.service.http.access import Tokens
from hopline.storage.graphs.comparisons import save_comparison
from tests.oracle import planted
from tests.servers import Api, wait_for

MODEL = "/v1/models/g"
BODY = {"nodes": [{"id": "n", "x": [1, 0, 2, 0, 0, 1]}], "edges": [{"source": "n", "target": 7}]}


@pytest.fixture
def trained(session):
    session.run("g", **planted(90)[0], l2=0.01)
    session.train("g", hops=1, l2=1, live=False)
    return session


def test_the_routes_give_what_python_does_to_a_reading_token(connect, trained):
    client = connect(Tokens(b"full", b"read"))
    client.headers["Authorization"] = "Bearer read"
    for version in (1, 2):
        pinned = {"version": version} if version > 1 else {}
        scored = client.post(f"{MODEL}/score", json=BODY, params=pinned).json()
        assert (scored["version"], scored) == (version, trained.score("g", **BODY, **pinned))
        query = {"node": "7", "top": 3, "label": "c0"} | pinned
        explained = client.get(f"{MODEL}/explanation", params=query).json()
        assert (explained["version"], explained) == (version, trained.explain("g", **query))


def test_bad_and_large_requests_are_refused(connect, trained, refusal):
    client = connect(max_edges=5, max_batch=1)
    assert "hopline apply" in refusal(client.post(f"{MODEL}/score", json=BODY), 422)
    assert "--max-edges" in refusal(client.get(f"{MODEL}/explanation?node=7"), 422)
    two = {"nodes": [{"id": "a"}, {"id": "b"}]}
    assert "--max-batch" in refusal(client.post(f"{MODEL}/score", json=two), 422)
    assert "'07'" in refusal(client.get(f"{MODEL}/explanation?node=07"), 404)
    refusal(client.get(f"{MODEL}/explanation?node=7&top=-1"), 422)
    refusal(client.post(f"{MODEL}/score", json={"nodes": ["n"]}), 422)
    refusal(client.post(f"{MODEL}/score?version=3", json=BODY), 404)
    refusal(client.post("/v1/models/other/score", json=BODY), 404)


def test_a_graphs_newest_comparison_is_served(client, store, trained, refusal):
    assert "hopline compare g" in refusal(client.get("/v1/graphs/g/comparison"), 404)
    save_comparison(store, store.graph("g"), result := {"models": [{"type": "sgc"}]})
    assert client.get("/v1/graphs/g/comparison").json() == result


def test_twenty_switches_under_load_lose_no_request_and_mix_no_versions(any_store, tmp_path):
    """Two server processes share the store, and each is told of every other switch."""
    address, ended = any_store.files.url(""), threading.Event()
    session = hopline.open(address)
    session.run("g", **planted(90)[0], l2=0.01)
    session.train("g", hops=1, l2=1)
    nodes = [*map(str, range(90))]
    questions = [
        (("POST", "predictions", {"nodes": nodes}), lambda v: session.predict("g", nodes, **v)),
        (("POST", "score", BODY), lambda v: session.score("g", **BODY, **v)),
        (("GET", "explanation?node=7", None), lambda v: session.explain("g", 7, **v)),
    ]

    def ask(api, method, path, body, right):
        seen = set()
        while not ended.is_set():
            answer = api.http.request(method, f"{MODEL}/{path}", json=body).json()
            assert answer in right
            seen.add(answer["version"])
        return seen

    def served(api):
        return api.http.get(f"{MODEL}/predictions?node=7").json()["version"]

    asked = [(*sent, [local({"version": v}) for v in (1, 2)]) for sent, local in questions]
    flags = ("--store", address, "--no-worker", "--database", f"sqlite:///{tmp_path}/jobs")
    with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
        apis = [stack.enter_context(Api(tmp_path, *flags)) for _ in range(2)]
        for api in apis:  # a first answer loads the kernels, and would miss the switches
            for method, path, body, _ in asked:
                api.http.request(method, f"{MODEL}/{path}", json=body)
        askers = [pool.submit(ask, api, *one) for api in apis for one in asked]
        try:
            for switch in range(20):
                version, (told, other) = 1 + switch % 2, apis[:: 1 if switch % 4 < 2 else -1]
                told.http.put(f"{MODEL}/live", json={"version": version}).raise_for_status()
                assert served(told) == version
                wait_for(lambda other=other, version=version: served(other) == version)
        finally:
            ended.set()
        assert [asker.result() for asker in askers] == [{1, 2}] * 6
