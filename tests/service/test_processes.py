"""Several processes that serve one store: separate servers, and `serve --processes`."""

import re
import signal

import httpx
import psutil
import pytest

from tests.samples import publish_model, write_tables
from tests.servers import Api, listens, wait_for

LOOKUP = "/v1/models/m/predictions?node=7"
STORES = [
    pytest.param("folder", marks=pytest.mark.slow),
    pytest.param("s3", marks=pytest.mark.cluster),
]


def served(http):
    answer = http.get(LOOKUP).json()
    assert answer["predictions"][0]["probabilities"]["yes"] == answer["version"] / 4
    return answer["version"]


def own_connection(api):
    return httpx.Client(base_url=api.url, timeout=120, trust_env=False)


def answering(api):
    def started():
        text = api.http.get("/metrics").text
        return re.findall(r'^process_start_time_seconds\{process="\d"\}', text, re.M)

    wait_for(lambda: len(started()) == 2)
    children = psutil.Process(api.popen.pid).children()
    found = [child for child in children if "--multiprocessing-fork" in child.cmdline()]
    assert len(found) == 2
    return found


def one_connection_each(api):
    """While one process is paused, the other accepts."""
    for paused in answering(api):
        paused.suspend()
        try:
            (http := own_connection(api)).get("/healthz")
        finally:
            paused.resume()
        yield http


@pytest.mark.parametrize("any_store", STORES, indirect=True)
def test_a_rollback_through_one_server_reaches_another(any_store, tmp_path):
    for version in (1, 2):
        publish_model(any_store, chance=version / 4)
    flags = [
        "--no-worker",
        "--store",
        any_store.files.url(""),
        "--database",
        f"sqlite:///{tmp_path}/jobs",
    ]
    with Api(tmp_path, *flags) as one, Api(tmp_path, *flags) as other:
        assert served(one.http) == served(other.http) == 2
        for version, (asked, told) in zip(
            (1, 2, 1), [(one, other), (other, one)] * 2, strict=False
        ):
            asked.http.put("/v1/models/m/live", json={"version": version})
            assert served(asked.http) == version
            wait_for(lambda told=told, version=version: served(told.http) == version)
            assert told.http.get("/v1/models/m").json()["live"] == version
        publish_model(any_store, chance=3 / 4)
        wait_for(lambda: served(one.http) == served(other.http) == 3)


@pytest.mark.parametrize("any_store", STORES, indirect=True)
def test_the_processes_of_one_server_act_as_one(any_store, tmp_path):
    for version in (1, 2):
        publish_model(any_store, chance=version / 4)
    flags = ["--store", any_store.files.url(""), "--database", f"sqlite:///{tmp_path}/jobs"]
    with Api(tmp_path, *flags, "--processes=2", "--memory=1GiB") as api:
        one, other = one_connection_each(api)
        for version in (1, 2) * 5:
            one.put("/v1/models/m/live", json={"version": version})
            assert served(other) == served(one) == version
        counted = 'count{method="GET",route="/v1/models/{name}/predictions",status="200"} 20.0'
        wait_for(lambda: all(counted in http.get("/metrics").text for http in (one, other)))

        api.result(api.submit({"kind": "ingest", "name": "g", "graph": write_tables(tmp_path)}))
        assert sum(line["message"] == "Waiting for jobs" for line in api.log_lines()) == 1
        assert 'hopline_jobs{state="succeeded"} 1.0' in other.get("/metrics").text

        first = answering(api)
        for process in first:
            process.kill()
        psutil.wait_procs(first, 60)
        api.http = own_connection(api)
        assert counted in api.http.get("/metrics").text
        assert served(api.http) == 2
        api.popen.send_signal(signal.SIGTERM)
        assert api.popen.wait(120) == 0
        assert not listens(api.port)


@pytest.mark.slow
def test_the_processes_end_when_their_parent_is_killed(tmp_path):
    with Api(tmp_path, "--no-worker", "--processes=2") as api:
        assert api.http.get("/healthz").is_success
        api.popen.kill()
        wait_for(lambda: not listens(api.port), pause=0.5)
