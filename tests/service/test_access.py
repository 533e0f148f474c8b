import pytest

from hopline.errors import InputError
from hopline.service.http.access import Tokens
from hopline.service.server import serve
from hopline.specs.compute import ComputeSpec
from hopline.specs.service import ServeSpec
from tests.samples import publish_model

TOKENS = Tokens(b"full-token", b"read-token")
OPEN = {"/healthz", "/readyz"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def ingest(edges, nodes="nodes.csv"):
    return {"kind": "ingest", "name": "g", "graph": {"edges": str(edges), "nodes": [str(nodes)]}}


def operations(client):
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        yield from ((method.upper(), path.format(name="m", id="0" * 32)) for method in methods)


@pytest.mark.parametrize("tokens", [TOKENS, Tokens(full=b"full"), Tokens(read=b"read")])
def test_with_either_token_only_probes_and_static_pages_are_open(connect, tokens, refusal):
    client = connect(tokens)
    assert client.get("/docs").status_code == 200
    for method, path in operations(client):
        for headers in ({}, bearer("wrong"), bearer(""), {"Authorization": "Basic full"}):
            response = client.request(method, path, headers=headers)
            if path in OPEN:
                assert response.status_code == 200
            else:
                refusal(response, 401)
                assert response.headers["WWW-Authenticate"] == "Bearer"


def test_a_client_can_learn_what_its_token_may_do(connect):
    assert connect().get("/v1/access").json() == {"write": True, "reason": None}
    client = connect(Tokens(b"full", b"read"))
    full, read, none = (
        client.get("/v1/access", headers={"Authorization": f"Bearer {token}"})
        for token in ("full", "read", "other")
    )
    assert (full.json()["write"], read.json()["write"], none.status_code) == (True, False, 401)
    assert "HOPLINE_TOKEN" in read.json()["reason"]


def test_the_read_token_reads_and_predicts_and_changes_nothing(connect, store):
    publish_model(store)
    client = connect(TOKENS)
    for method, path in operations(client):
        reads = method == "GET" or path.endswith(("/predictions", "/recommendations", "/score"))
        status = client.request(method, path, headers=bearer("read-token")).status_code
        assert (status not in (401, 403)) if reads else status == 403
        full = client.request(method, path, headers=bearer("full-token") | {"Host": "team.example"})
        assert full.status_code not in (401, 403)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "http://localhost:8000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "127.0.0.1.other.example:8000"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_with_no_token_a_foreign_host_or_origin_is_refused(client, headers, status):
    assert client.get("/v1/jobs", headers=headers).status_code == status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "team.example"])
def test_with_no_token_the_server_listens_only_on_loopback(store, host, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it listened"))
    with pytest.raises(InputError, match="HOPLINE_TOKEN"):
        serve(store, ServeSpec(host=host), ComputeSpec())


def test_a_job_reads_only_under_the_data_root(client, root, tmp_path, refusal, queue):
    (outside := tmp_path / "root-sibling").mkdir()
    (outside / "edges.csv").write_text("source,target\n")
    (root / "link.csv").symlink_to(outside / "edges.csv")
    (root / "linked").symlink_to(outside)
    for path in (
        *("../root-sibling/edges.csv", "../no-such-file", outside / "edges.csv", "link.csv"),
        *("linked/edges.csv", "linked/*.csv", "*/../../*/edges.csv", f"file://{outside}/edges.csv"),
    ):
        refusal(client.post("/v1/jobs", json=ingest(path)), 403)
        refusal(client.post("/v1/jobs", json=ingest("edges.csv", path)), 403)
    dataset = {"kind": "ingest", "name": "g", "graph": {"dataset": str(outside)}}
    refusal(client.post("/v1/jobs", json=dataset), 403)
    assert queue.unfinished() == []
    for path in ("edges.csv", root / "edges.csv", "e*.csv"):
        assert client.post("/v1/jobs", json=ingest(path)).status_code == 202


def test_a_job_reads_no_dot_file_or_folder(client, root, refusal, queue):
    (root / ".secret").mkdir()
    for path in (".env", ".secret/edges.csv"):
        (root / path).write_text("PASSWORD=swordfish\n")
    (root / "plain.csv").symlink_to(root / ".env")
    (root / ".link.csv").symlink_to(root / "edges.csv")
    for path in (".env", "./.env", ".e*", ".secret", ".secret/edges.csv", "plain.csv", ".link.csv"):
        assert "dot" in refusal(client.post("/v1/jobs", json=ingest("edges.csv", path)), 403)
    assert queue.unfinished() == []
    assert client.post("/v1/jobs", json=ingest("./edges.csv")).status_code == 202


def test_without_a_data_root_a_job_reads_only_uploads(connect, root, refusal, monkeypatch):
    monkeypatch.chdir(root)
    client = connect(data_root=None)
    for path in ("edges.csv", root / "edges.csv", ".env"):
        assert "root is not set" in refusal(client.post("/v1/jobs", json=ingest(path)), 403)
    sent = client.post("/v1/uploads?filename=edges.csv", content=b"source,target\n1,2\n").json()
    assert client.post("/v1/jobs", json=ingest(sent["address"], sent["address"])).status_code == 202


def test_a_job_reads_only_the_listed_s3_prefixes(connect, refusal):
    client = connect(s3_prefix=["s3://team/inputs"])
    assert client.post("/v1/jobs", json=ingest("s3://team/inputs/e.csv")).status_code == 202
    for path in ("team/inputs-2/e.csv", "team/inputs/../e.csv", "team/inp*", "other/inputs/e.csv"):
        assert "--s3-prefix" in refusal(client.post("/v1/jobs", json=ingest(f"s3://{path}")), 403)


@pytest.mark.parametrize("option", ["store", "scheduler", "database", "memory", "out"])
def test_a_request_chooses_neither_store_nor_scheduler(client, option, refusal):
    assert option in refusal(client.post("/v1/jobs", json=ingest("edges.csv") | {option: "x"}), 422)


def test_names_cannot_leave_the_store(client, refusal):
    for name in ("..", "../root/x", "a/b", "", ".hidden", "a\n"):
        refusal(client.post("/v1/jobs", json=ingest("edges.csv") | {"name": name}), 422)
    for name in ("..", "../../../root/x", "a\\b"):
        refusal(client.post("/v1/uploads", params={"filename": name}, content=b"x"), 422)
    refusal(client.post("/v1/jobs", json=ingest(f"upload://{'0' * 32}/../../jobs.sqlite")), 422)
    for path in ("models/%2e%2e", "graphs/%2e%2e", "models/%2e%2e/predictions?node=a"):
        refusal(client.get(f"/v1/{path}"), 422)
