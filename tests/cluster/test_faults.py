"""The whole service on loopback. test_hosts.py has the faults of its links and processes."""

import signal

import pytest

pytestmark = pytest.mark.cluster


def test_an_upload_reaches_workers_that_share_no_disk(service):
    def upload(name):
        content = (service.folder / "tables" / name).read_bytes()
        return service.api.http.post(f"/v1/uploads?filename={name}", content=content).json()

    edges, nodes = (upload(name)["address"] for name in ("edges.parquet", "nodes.parquet"))
    body = {"kind": "ingest", "name": "sent", "graph": {"edges": edges, "nodes": [nodes]}}
    graph = service.api.result(service.api.submit(body))["graph"]
    assert (graph["nodes"], graph["features"]) == (600, 96)
    body["graph"]["edges"] = f"{service.env['HOPLINE_S3_PREFIX']}/none.csv"
    job = service.api.finish(service.api.submit(body))
    assert (job["error"]["cause"], job["attempt"]) == ("input", 1)


def test_a_worker_that_wakes_after_its_lease_changes_nothing(service):
    with service.readers():
        id = service.submit(0)
        service.api.wait_for_job(id, lambda job: job["progress"]["finished"])
        service.worker.signal_group(signal.SIGSTOP)
        try:
            rival = service.add_worker()
            service.check(id)
            ended = service.api.job(id)
        finally:
            service.worker.signal_group(signal.SIGCONT)
        rival.kill()
        service.check(service.submit(1), id)
    assert ended["attempt"] == 2
    assert service.api.job(id) == ended
    service.check_whole()
