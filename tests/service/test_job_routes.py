from pathlib import Path

import pytest

from hopline.storage.jobs.job import JobProgress
from hopline.storage.jobs.uploads import upload_key

INGEST = {"kind": "ingest", "name": "g", "graph": {"edges": "edges.csv", "nodes": ["nodes.csv"]}}


def test_a_job_is_accepted_as_it_was_asked_for(client):
    response = client.post("/v1/jobs", json=INGEST)
    job = response.json()
    assert (response.status_code, job["state"], job["request"]) == (202, "queued", INGEST)
    assert (job["result"], job["error"], job["progress"]["stage"]) == (None, None, None)
    assert client.get(response.headers["Location"]).json() == job
    assert "reach" not in job


def test_a_missing_file_or_a_bad_option_is_refused_at_once(client, refusal):
    graph = INGEST["graph"]
    for change, word in [
        ({"graph": graph | {"edges": "nope.csv"}}, "nope.csv"),
        ({"graph": graph | {"edges": f"upload://{'0' * 32}/e.csv"}}, "no upload"),
        ({"graph": graph | {"edges": "a\0b"}}, "not a path"),
        ({"graph": graph | {"scael": "none"}}, "scael"),
        ({"kind": "dance"}, "dance"),
    ]:
        assert word in refusal(client.post("/v1/jobs", json=INGEST | change), 422)
    assert client.get("/v1/jobs").json() == {"jobs": [], "next": None}


def test_an_idempotency_key_replays_even_when_the_input_is_gone(client, root, refusal):
    key = {"Idempotency-Key": "monday"}
    first = client.post("/v1/jobs", json=INGEST, headers=key).json()
    (root / "edges.csv").unlink()
    assert client.post("/v1/jobs", json=INGEST, headers=key).json() == first
    refusal(client.post("/v1/jobs", json=INGEST | {"name": "other"}, headers=key), 422)


def test_listings_are_paged_and_filtered(client):
    ids = [client.post("/v1/jobs", json=INGEST | {"name": name}).json()["id"] for name in "abaa"]
    client.post(f"/v1/jobs/{ids[1]}/cancel")
    first = client.get("/v1/jobs?name=a&limit=2").json()
    last = client.get(f"/v1/jobs?name=a&limit=2&cursor={first['next']}").json()
    assert [job["id"] for job in first["jobs"] + last["jobs"]] == [ids[3], ids[2], ids[0]]
    assert last["next"] is None
    assert [job["id"] for job in client.get("/v1/jobs?state=cancelled").json()["jobs"]] == [ids[1]]


def test_an_ended_job_cannot_be_cancelled(client, queue, refusal):
    id = client.post("/v1/jobs", json=INGEST).json()["id"]
    queue.succeed(queue.claim(60, 5), {}, JobProgress())
    refusal(client.post(f"/v1/jobs/{id}/cancel"), 409)
    for path in ("nope", "nope/events"):
        refusal(client.get(f"/v1/jobs/{path}"), 404)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"graph": {"edges": "edges.csv", "split_index": 1}}, "graph.split_index"),
        ({"graph": {"edges": "edges.csv"}, "propagation": {"hops": -1}}, "propagation.hops"),
        ({"graph": {"edges": "../../edges.csv"}}, "graph.edges"),
    ],
)
def test_a_refused_job_names_its_field_and_no_path_of_the_server(client, root, body, field):
    refused = client.post("/v1/jobs", json={"kind": "run", "name": "g"} | body).json()
    assert field in refused["fields"]
    assert str(root) not in refused["detail"]
    assert "--" not in refused["detail"].replace("server's --", "")


def test_an_upload_is_stored_whole_under_a_safe_name(client, store):
    answer = client.post("/v1/uploads?filename=_mé edges.csv", content=iter([b"a,", b"b"])).json()
    assert answer["address"].endswith("/_mé edges.csv")
    assert upload_key(answer["address"]).endswith("/file_m__edges.csv")
    assert Path(store.files.url(upload_key(answer["address"]))).read_bytes() == b"a,b"
