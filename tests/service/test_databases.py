"""Which databases a job may read, and what becomes of a password."""

from pathlib import Path

import pytest

import hopline
from tests.databases import Db, new_database, with_ring
from tests.servers import Api

LISTED = "postgresql://reader@127.0.0.1:9/shop"


def submit(client, edges):
    return client.post("/v1/jobs", json={"kind": "ingest", "name": "g", "graph": {"edges": edges}})


def test_a_job_names_only_a_listed_database(connect, client, refusal):
    assert "--source-database" in refusal(submit(client, f"{LISTED}#t"), 403)
    listing = connect(source_database=[f"{LISTED}?sslmode=disable"])
    assert submit(listing, f"{LISTED}#t").status_code == 202
    others = [LISTED + "2", LISTED.replace("reader", "admin"), f"{LISTED}?dbname=other"]
    for address in others:
        refusal(submit(listing, f"{address}#t"), 403)
        refusal(listing.post("/v1/configs", json={"folder": address}), 403)


def test_a_job_keeps_no_password(connect, store):
    client = connect(source_database=[LISTED.replace("reader", "reader:servers-own")])
    job = submit(client, LISTED.replace("reader", "reader:senders-own") + "#t").json()
    assert job["request"]["graph"]["edges"] == f"{LISTED}#t"
    stored = b"".join(path.read_bytes() for path in Path(store.files.url("")).glob("jobs.*"))
    assert LISTED.encode() in stored and b"s-own" not in stored


def test_a_database_file_must_lie_under_the_data_root(client, root, refusal):
    for folder in (root, root.parent):
        with_ring(Db("sqlite", str(folder / "shop.sqlite")))
    (root / "link.sqlite").symlink_to(outside := root.parent / "shop.sqlite")
    assert submit(client, "shop.sqlite#edges").status_code == 202
    for path in ("../shop.sqlite", "link.sqlite", outside):
        refusal(submit(client, f"{path}#edges"), 403)
        refusal(client.post("/v1/configs", json={"folder": str(path)}), 403)
    refusal(submit(client, f"{outside}#/../root/edges.csv"), 403)


def test_an_uploaded_database_is_read_and_its_views_reach_no_file(client, root, tmp_path, refusal):
    with_ring(db := Db("duckdb", str(tmp_path / "shop.duckdb")))
    db.run(f"CREATE VIEW peek AS FROM '{root}/nodes.csv'")
    content = Path(db.address).read_bytes()
    upload = client.post("/v1/uploads?filename=shop.duckdb", content=content).json()["address"]
    tables = client.post("/v1/configs", json={"uploads": [upload]}).json()["tables"]
    assert {one["path"] for one in tables} == {f"{upload}#nodes", f"{upload}#edges"}
    assert submit(client, f"{upload}#edges").status_code == 202
    peeked = client.post("/v1/configs", json={"uploads": [f"{upload}#peek"]})
    assert "reads other files" in refusal(peeked, 422)


@pytest.mark.cluster
def test_a_job_retries_a_lost_connection_with_the_servers_password(request, postgres, tmp_path):
    tables = with_ring(db := new_database("postgresql", request, tmp_path))
    tables = {key: one.replace(f":{postgres.password}", "") for key, one in tables.items()}
    flags = "--store", tmp_path / "store", "--source-database", db.address, "--workers", 1
    with db.connect() as blocker, Api(tmp_path, *flags, "--memory", "1GiB") as api:
        blocker.execute("BEGIN; LOCK TABLE edges")
        id = api.submit({"kind": "run", "name": "m", "graph": tables})
        cut = (
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE application_name = 'hopline' AND wait_event_type = 'Lock'"
        )
        api.wait_until(lambda: db.run(cut))
        failed = api.wait_for_job(id, lambda job: job["error"])
        blocker.execute("COMMIT")
        assert failed["error"]["cause"] == "unavailable"
        assert api.result(id)["graph"]["nodes"] == 40 and api.job(id)["attempt"] == 2
        assert hopline.Client(api.url).export("m", db.table("scores"))["out"]["rows"] == 40
        assert postgres.password not in f"{failed} {api.job(id)} {api.output()}"
    assert db.run("SELECT count(*) FROM scores") == [(40,)]
