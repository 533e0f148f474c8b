"""The OpenAPI document: its examples, what it allows, and what it doesn't."""

import subprocess

import pytest

import hopline
from tests.samples import write_tables
from tests.servers import Api, program

# Half of the names that it tries exist, so that it gets past the first check of each route.
CONFIG = """
[dictionaries.names]
values = ["m"]

[parameters]
"path.name" = { dictionary = "names", probability = 0.5 }
"""


def example_requests(document, job):
    """What /docs sends when nothing is changed, with each example of a body in turn."""
    for path, operations in document["paths"].items():
        # The demo's model doesn't rank.
        ranks = path.endswith(("/recommendations", "/past"))
        for method, operation in () if ranks else operations.items():
            given = {"path": {"id": job}, "query": {}}
            for parameter in operation.get("parameters", []):
                if "example" in parameter:
                    given[parameter["in"]][parameter["name"]] = parameter["example"]
            request = {"method": method, "url": path.format(**given["path"])}
            request["params"] = given["query"]
            content = operation.get("requestBody", {}).get("content", {})
            if "application/json" in content:
                examples = content["application/json"]["examples"].values()
                yield from (request | {"json": example["value"]} for example in examples)
            elif not path.endswith(("/cancel", "/labels")):  # the job has ended, and asked nothing
                yield request


@pytest.mark.slow
def test_every_example_works_on_the_demo(tmp_path):
    subprocess.run([program("hopline"), "demo"], cwd=tmp_path, check=True, capture_output=True)
    with Api(tmp_path) as api:
        api.result(job := api.submit({"kind": "estimate", "name": "demo"}))
        requests = [*example_requests(api.http.get("/openapi.json").json(), job)]
        assert len(requests) > 20
        # Jobs go first: a comparison or a second version can't be shown before there is one.
        for request in sorted(requests, key=lambda request: request["url"] != "/v1/jobs"):
            response = api.http.request(**request)
            assert response.is_success, (request, response.text)
            if response.status_code == 202:
                api.result(response.json()["id"])


@pytest.mark.cluster
def test_no_request_gets_a_5xx(tmp_path):
    session = hopline.open(tmp_path / "hopline-store")
    session.run("m", **write_tables(tmp_path, 60))
    session.compare("m", models=["sgc"])
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with Api(tmp_path, "--no-worker") as api:
        command = [program("schemathesis"), "run", f"{api.http.base_url}/openapi.json"]
        command += ["--checks=not_a_server_error", "--max-examples=25", "--seed=0"]
        command += ["--phases=examples,coverage,fuzzing", "--suppress-health-check=all"]
        command += ["--exclude-path-regex=/events$"]  # a queued job's stream never ends
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-6000:] + run.stderr
        assert api.http.get("/v1/jobs").json()["jobs"]
