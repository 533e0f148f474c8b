import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hopline.errors import UnavailableError
from hopline.storage.backends.folder import Folder
from hopline.storage.jobs.job import JobProgress
from hopline.storage.maintenance import upkeep
from tests.oracle import planted
from tests.samples import IDS, publish_model
from tests.servers import wait_for

PATH = "/v1/models/m/predictions"


def served(client, **params):
    return client.get(PATH, params={"node": "7", **params}).json().get("version")


@pytest.fixture
def no_stamps(monkeypatch):
    """As on S3, where a change can't be noticed for free."""
    monkeypatch.setattr(Folder, "stamp", lambda *_: None)


def test_every_id_is_found_by_both_routes(client, store):
    publish_model(store)
    answer = client.get(PATH, params={"node": IDS}).json()
    assert answer == client.post(PATH, json={"nodes": IDS}).json()
    assert (answer["model"], answer["version"]) == ("m", 1)
    expected = {"label": "yes", "probability": 0.75, "probabilities": {"no": 0.25, "yes": 0.75}}
    assert answer["predictions"] == [{"node": id, **expected} for id in IDS]


def test_neither_the_order_of_a_query_nor_the_size_of_a_batch_changes_an_answer(
    client, session, monkeypatch
):
    monkeypatch.setattr("hopline.storage.arrays.panels.MAX_BLOCK_ROWS", 20)
    session.run("m", **planted(90)[0], l2=0.1)
    nodes = [*map(str, range(89, 0, -1))]
    singly = [client.get(PATH, params={"node": node}).json()["predictions"][0] for node in nodes]
    plain, routed = (
        client.get(PATH, params=query)
        for query in ({"node": nodes, "version": 1}, {"version": 1, "node": nodes})
    )
    assert (plain.content, plain.headers) == (routed.content, routed.headers)
    assert plain.json()["predictions"] == singly


def test_an_unknown_id_is_named(client, store, refusal):
    publish_model(store)
    assert "'07'" in refusal(client.get(PATH, params={"node": ["7", "07"]}), 404)
    answer = client.post(PATH, json={"nodes": [7, "07"]}).json()
    assert ([found["node"] for found in answer["predictions"]], answer["missing"]) == (
        ["7"],
        ["07"],
    )


def test_bad_lookups_are_refused(client, store, refusal):
    assert "no model named 'm'" in refusal(client.get(f"{PATH}?node=7"), 404)
    publish_model(store)
    refusal(client.get(PATH), 422)
    refusal(client.get(f"{PATH}?node=7&version=x"), 422)
    refusal(client.get(f"{PATH}?node=7&version=9"), 404)
    refusal(client.post(PATH, json={"nodes": [None]}), 422)
    refusal(client.put("/v1/models/m/live", json={"version": 10**300}), 404)


def test_versions_go_live_are_held_back_pinned_and_rolled_back(client, store, no_stamps):
    for live in (True, True, False):
        publish_model(store, live=live)
    assert (served(client), served(client, version=3)) == (2, 3)
    answer = client.put("/v1/models/m/live", json={"version": 1}).json()
    assert (answer, served(client)) == ({"model": "m", "version": 1}, 1)
    model = client.get("/v1/models/m").json()
    assert (model["live"], [found["version"] for found in model["versions"]]) == (1, [1, 2, 3])
    assert client.get("/v1/models").json()["models"][0]["versions"] == [1, 2, 3]


def test_a_finished_jobs_model_is_served_to_the_next_request(client, store, queue, no_stamps):
    publish_model(store)
    id = client.post("/v1/jobs", json={"kind": "train", "name": "m"}).json()["id"]
    assert served(client) == 1
    publish_model(store)
    queue.succeed(queue.claim(60, 5), {"model": {"name": "m", "version": 2}}, JobProgress())
    assert client.get(f"/v1/jobs/{id}").json()["state"] == "succeeded"
    assert served(client) == 2


@pytest.mark.parametrize("stamps", [True, False])
def test_what_another_process_does_is_noticed(client, store, stamps, request):
    if not stamps:
        request.getfixturevalue("no_stamps")
    publish_model(store)
    assert served(client) == 1
    publish_model(store)
    wait_for(lambda: served(client) == 2)
    upkeep.delete(store, "model", "m")
    wait_for(lambda: client.get(f"{PATH}?node=7").status_code == 404)


def test_lookups_go_on_without_the_store_or_the_database(client, store, queue, monkeypatch):
    def away(*_):
        asked.append(True)
        raise UnavailableError("away")

    asked = []
    publish_model(store)
    assert served(client) == 1
    for method in ("children", "read", "map"):
        monkeypatch.setattr(Folder, method, away)
    monkeypatch.setattr("hopline.storage.jobs.database.Database.connect", away)
    wait_for(lambda: (served(client) == 1 or pytest.fail("a lookup failed")) and asked)
    assert client.post(PATH, json={"nodes": IDS}).status_code == 200
    assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
    assert "hopline_database_up 0.0" in client.get("/metrics").text


def test_switching_under_load_loses_no_request_and_mixes_no_versions(client, store):
    chances, ended = {1: 0.75, 2: 0.25}, threading.Event()
    for chance in chances.values():
        publish_model(store, chance=chance)

    def ask():
        while not ended.is_set():
            answer = client.get(PATH, params={"node": IDS}).json()
            found = {one["probabilities"]["yes"] for one in answer["predictions"]}
            assert found == {chances[answer["version"]]}

    with ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(ask) for _ in range(3)]
        try:
            for version in [1, 2] * 10:
                client.put("/v1/models/m/live", json={"version": version})
                assert served(client) == version
        finally:
            ended.set()
        for asker in askers:
            asker.result()


def test_a_damaged_chunk_is_named_and_the_others_are_served(client, store, refusal):
    Path(store.files.url(f"{publish_model(store).manifest.data}/predictions/c.1.0")).unlink()
    assert served(client) == 1
    assert "predictions/c.1.0" in refusal(client.get(PATH, params={"node": IDS[-1]}), 500)


def test_metrics_count_by_route_and_not_by_path(client, store):
    publish_model(store)
    served(client)
    client.get("/no/such/path")
    text = client.get("/metrics").text
    assert 'count{method="GET",route="/v1/models/{name}/predictions",status="200"} 1.0' in text
    assert 'hopline_jobs{state="queued"} 0.0' in text
    assert "such" not in text
