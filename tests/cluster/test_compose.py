"""docker-compose.yml, checked and then run without Docker."""

import json
import os
import re
import subprocess
from contextlib import ExitStack

import httpx
import pytest

from tests.samples import write_tables
from tests.servers import ROOT, Process, Seaweed, free_ports, program, server_folder, wait_for

pytestmark = pytest.mark.cluster


@pytest.fixture
def secrets(postgres, seaweed):
    return {
        "HOPLINE_TOKEN": "token-of-the-tests",
        "POSTGRES_PASSWORD": postgres.password,
        "S3_SECRET": seaweed.env["AWS_SECRET_ACCESS_KEY"],
    }


def config(variables):
    command = [program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


def test_no_secret_has_a_default_and_only_the_api_is_published(secrets):
    for missing in secrets:
        assert missing in config(secrets | {missing: ""}).stderr
    services = json.loads(config(secrets).stdout)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    assert [name for name, service in services.items() if "healthcheck" not in service] == [
        "bucket"
    ]
    assert re.findall(r"^USER (.*)", (ROOT / "Dockerfile").read_text(), re.M) == ["10001"]


def test_one_service_builds_the_image_and_the_open_ports_are_on_a_private_network(secrets):
    whole = json.loads(config(secrets).stdout)
    services = whole["services"]
    assert [name for name, service in services.items() if "build" in service] == ["api"]
    assert services["api"]["pull_policy"] == "never"  # it is then built only if it is missing
    assert whole["networks"]["private"]["internal"]
    for name in ("s3", "scheduler", "postgres"):
        assert [*services[name]["networks"]] == ["private"]


def test_the_services_commands_make_a_working_service(secrets, postgres, tmp_path):
    """Each address becomes one on loopback. PostgreSQL's command is its image's, not ours."""
    text = config(secrets).stdout
    s3 = json.loads(text)["services"]["s3"]
    keys = [s3["environment"][f"AWS_{name}"] for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY")]
    flags = [flag.replace("0.0.0.0", "127.0.0.1") for flag in s3["command"]]
    with ExitStack() as stack:
        seaweed = stack.enter_context(Seaweed(stack.enter_context(server_folder()), flags, keys))
        ports = dict(zip(("8000", "8786", "8787", "8790"), free_ports(4), strict=True))
        ports |= {"8333": seaweed.port, "5432": postgres.port}
        text = text.replace("5432/hopline", f"5432/{postgres.new_database().rpartition('/')[2]}")
        text = re.sub(r"0\.0\.0\.0|(?<=[/@])(s3|postgres|scheduler)(?=:\d)", "127.0.0.1", text)
        text = re.sub(rf"(?<=[:\"])({'|'.join(ports)})\b", lambda port: str(ports[port[0]]), text)
        services = json.loads(text)["services"]
        graph = write_tables(tmp_path / "data")
        # What the image sets, and what keeps the AWS client off the network.
        image = {"HOPLINE_DATA_ROOT": str(tmp_path / "data"), "AWS_EC2_METADATA_DISABLED": "true"}

        def healthy(name):
            """For the service that runs once, whether its command succeeds."""
            service = services[name]
            first, *rest = service.get("healthcheck", {}).get("test", [])[1:] or service["command"]
            env = os.environ | service.get("environment", {}) | image
            check = subprocess.run([program(first), *rest], env=env, capture_output=True)
            return check.returncode == 0

        wait_for(lambda: healthy("s3"), what=seaweed.output)
        started = {}
        for name in ("scheduler", "dask-worker", "api", "worker"):
            for needed in services[name].get("depends_on", {}):
                wait_for(lambda needed=needed: healthy(needed), what=lambda: seaweed.output())
            command, env = services[name]["command"], services[name].get("environment", {}) | image
            process = Process(command, tmp_path / f"{name}.log", env, cwd=tmp_path)
            started[name] = stack.enter_context(process)
        for name, process in started.items():
            process.wait_until(lambda name=name: healthy(name))

        headers = {"Authorization": f"Bearer {secrets['HOPLINE_TOKEN']}"}
        url = f"http://127.0.0.1:{ports['8000']}/v1"
        http = stack.enter_context(httpx.Client(base_url=url, headers=headers, timeout=60))
        id = http.post("/jobs", json={"kind": "run", "name": "shop", "graph": graph}).json()["id"]
        started["worker"].wait_until(lambda: http.get(f"/jobs/{id}").json()["finished"])
        answer = http.get("/models/shop/predictions?node=4").json()
        assert answer.get("version") == 1, started["worker"].output()
        assert httpx.get(f"http://127.0.0.1:{seaweed.port}/hopline/").status_code == 403
