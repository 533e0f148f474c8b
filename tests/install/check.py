"""What a new user does first, with the `hopline` that is installed beside this Python.

    PYTHON tests/install/check.py

It works in an empty folder, and needs neither torch nor anything of the developers' install.
"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

import hopline

HOPLINE = Path(sys.executable).with_name("hopline")
TABLES = ["--edges=hopline-demo/edges.csv", "--nodes=hopline-demo/nodes.csv"]
SECONDS = 600
"""For one step. Each takes under a minute on an idle machine."""


def command(*arguments):
    return json.loads(subprocess.check_output([HOPLINE, *arguments, "--json"], timeout=SECONDS))


def accuracy(result):
    return result["model"]["metrics"]["test"]["accuracy"]


def the_libraries_that_are_loaded_late_load():
    modules = "adbc_driver_postgresql, distributed, duckdb, matplotlib, psycopg, usearch.index"
    subprocess.run([sys.executable, "-c", f"import {modules}, zarr"], check=True, timeout=SECONDS)


def the_demo_runs():
    assert accuracy(command("demo")) > 0.7


def trees_are_fitted_and_explained():
    assert accuracy(command("run", "trees", *TABLES, "--model=trees")) > 0.6
    assert command("explain", "trees", "u1")["features"]


def a_served_job_gives_predictions():
    log, serve = Path("serve.log"), [HOPLINE, "serve", "--port=0", "--data-root=hopline-demo"]
    with log.open("w") as file, subprocess.Popen(serve, stderr=file) as server:
        try:
            url = _address(server, log)
            with httpx.Client(base_url=url, timeout=SECONDS, trust_env=False) as http:
                _run_a_job(http)
        except BaseException:
            print(log.read_text())
            raise
        finally:
            server.terminate()


def _address(server, log):
    deadline = time.monotonic() + SECONDS
    while not (found := re.search(r'"url": "(.+?)"', log.read_text())):
        assert server.poll() is None and time.monotonic() < deadline, "the server didn't start"
        time.sleep(0.1)
    return found[1]


def _run_a_job(http):
    # Java's HttpClient and `curl --http2` make this offer, after which httptools skips the body.
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    graph = {"edges": "edges.csv", "nodes": ["nodes.csv"]}
    body = {"kind": "run", "name": "served", "graph": graph, "model": {"type": "trees"}}
    id = http.post("/v1/jobs", json=body, headers=offer).raise_for_status().json()["id"]
    http.get(f"/v1/jobs/{id}/events")  # ends when the job does
    job = http.get(f"/v1/jobs/{id}").json()
    assert job["state"] == "succeeded", job["error"]
    assert accuracy(job["result"]) > 0.6
    [found] = http.get("/v1/models/served/predictions?node=u1").json()["predictions"]
    assert found["label"] in {"books", "games", "garden", "sport"}
    assert "<html" in http.get("/").text


if __name__ == "__main__":
    assert Path(hopline.__file__).is_relative_to(sys.prefix), f"{hopline.__file__} is a checkout"
    for name in [name for name in os.environ if name.startswith(("HOPLINE_", "AWS_", "PYTHON"))]:
        del os.environ[name]
    os.environ["PYTHONWARNINGS"] = "error::UserWarning"
    checks = [
        the_libraries_that_are_loaded_late_load,
        the_demo_runs,
        trees_are_fitted_and_explained,
        a_served_job_gives_predictions,
    ]
    with TemporaryDirectory() as folder, chdir(folder):
        for check in checks:
            print(check.__name__.replace("_", " "), flush=True)
            check()
    print(f"{len(checks)} passed, 0 failed")
