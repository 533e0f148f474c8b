"""Real servers on loopback, as fixtures. This is loaded as a pytest plugin."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parent.parent
PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), str(ROOT / ".servers" / "bin"), os.environ["PATH"]]
)
LOOPBACK = "127.0.0.1"
# PostgreSQL refuses to run as root.
_POSTGRES_USER = "nobody" if os.geteuid() == 0 else None


def pytest_addoption(parser):
    parser.addoption("--jobs", type=int, default=12, help="how many jobs four workers must share")
    parser.addoption("--interleavings", type=int, default=6, help="how many must hold on S3")
    parser.addoption("--screenshots", type=Path, help="a folder for a picture of each console view")


def pytest_configure():
    """Servers have sessions of their own, so they would outlive a run that ended at once."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def program(name):
    return shutil.which(name, path=PATH) or pytest.fail(f"{name} is missing: run `make servers`")


def after_mounting(script):
    """The start of a command that first runs `script`, among mounts that only it can see."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("a small or read-only disk needs a private mount namespace")
    return [*private, "sh", "-ec", f'{script}; exec "$@"', "sh"]


def free_ports(count):
    """Below the range that the system hands out, so one stays free while its server is down."""
    ports = set()
    while len(ports) < count:
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", port := 15000 + secrets.randbelow(15000))),
        ):
            ports.add(port)
    return list(ports)


def wait_for(check, seconds=240, what=None, pause=0.05):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"timed out: {what() if what else check}"
        time.sleep(pause)
    return value


def listens(port, address=LOOPBACK):
    with suppress(OSError), socket.create_connection((address, port), 1):
        return True
    return False


class Process:
    """A program in a process group of its own, which can be killed and started again."""

    def __init__(self, command, log, env=None, **options):
        self.command = [program(str(command[0])), *map(str, command[1:])]
        self.log = Path(log)
        self._options = options | {"env": os.environ | (env or {})}
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._options,
            )

    def alive(self):
        return self.popen.poll() is None

    def signal_group(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.popen.pid, number)

    def kill(self):
        self.signal_group(signal.SIGKILL)
        self.popen.wait()

    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, ready):
        def check():
            assert self.alive(), self.output()[-3000:]
            return ready()

        return wait_for(check, what=lambda: self.output()[-3000:])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Postgres(Process):
    password = "queue-password-7391"

    def __init__(self, folder, address=LOOPBACK, under=()):
        """`under` starts the command on the test host that has this `address`."""
        [self.port], self.address = free_ports(1), address
        (folder / "password").write_text(self.password)
        if _POSTGRES_USER:
            shutil.chown(folder, _POSTGRES_USER)
        options = {"user": _POSTGRES_USER, "cwd": folder}
        initdb = [program("initdb"), "-Dqueue", "-Uhopline", "-Ascram-sha-256", "-EUTF8", "-N"]
        subprocess.run([*initdb, "--pwfile=password"], check=True, capture_output=True, **options)
        command = [program("postgres"), "-Dqueue", f"-h{address}", f"-p{self.port}", "-k", ""]
        if under:
            with (folder / "queue/pg_hba.conf").open("a") as rules:
                rules.write("host all all samenet scram-sha-256\n")
            command = [*under, "setpriv", f"--reuid={options.pop('user')}", *command]
        super().__init__(command, folder / "log", **options)
        self.wait_until(lambda: self._execute("SELECT 1"))

    def url(self, name):
        return f"postgresql://hopline:{self.password}@{self.address}:{self.port}/{name}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.wait_until(lambda: self._execute(f"CREATE DATABASE {name}"))
        return self.url(name)

    def kill(self):
        """As a crash would: its backends lead groups of their own, and only it can end them all."""
        self.popen.send_signal(signal.SIGQUIT)
        self.popen.wait()

    def _execute(self, statement):
        import psycopg

        with suppress(psycopg.OperationalError):
            with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
                connection.execute(statement)
            return True
        return False


class Seaweed(Process):
    """An S3 server with one bucket. `flags` come before those that keep it on loopback."""

    def __init__(
        self,
        folder,
        flags=("server", "-s3"),
        keys=("tester", "s3-secret-48151623"),
        address=LOOPBACK,
        under=(),
    ):
        names = [f"{p}.port{s}" for p in ("s3", "master", "volume", "filer") for s in ("", ".grpc")]
        ports = free_ports(len(names))
        self.port, self.address = ports[0], address
        self.env = {
            "AWS_ENDPOINT_URL": f"http://{address}:{self.port}",
            "AWS_ACCESS_KEY_ID": keys[0],
            "AWS_SECRET_ACCESS_KEY": keys[1],
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        command = [
            *(*under, program("weed"), *flags, f"-dir={folder}"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *(f"-s3.ip.bind={address}", "-s3.port.iceberg=0", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=64", "-master.electionTimeout=1s"),
            *(f"-filer.localSocket={folder}/filer.sock", f"-s3.localSocket={folder}/s3.sock"),
            *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
        ]
        super().__init__(command, folder / "log", self.env, cwd=folder)

    def wait_until_ready(self):
        from pyarrow import fs

        def write():
            with suppress(OSError):
                client.create_dir("hopline")
                with client.open_output_stream("hopline/ready") as file:
                    file.write(b"ready")
                return True

        client = fs.S3FileSystem(
            access_key=self.env["AWS_ACCESS_KEY_ID"],
            secret_key=self.env["AWS_SECRET_ACCESS_KEY"],
            region="us-east-1",
            endpoint_override=self.env["AWS_ENDPOINT_URL"],
            allow_bucket_creation=True,
        )
        self.wait_until(lambda: listens(self.port, self.address) and write())


class Dask(ExitStack):
    """`dask scheduler`, and a `dask worker` for each of `workers`."""

    def __init__(self, folder, workers=2, env=None, protocol="tcp", threads=1):
        super().__init__()
        [self.port] = free_ports(1)
        self.address = f"{protocol}://127.0.0.1:{self.port}"
        env = {"DASK_TEMPORARY_DIRECTORY": str(folder), **(env or {})}
        local = ["--no-dashboard", "--dashboard-address=127.0.0.1:0", f"--protocol={protocol}"]
        local += ["--host=127.0.0.1"]
        scheduler = ["dask", "scheduler", *local, f"--port={self.port}"]
        worker = ["dask", "worker", self.address, *local, f"--nthreads={threads}", "--no-nanny"]
        self.scheduler = self.enter_context(Process(scheduler, folder / "scheduler.log", env))
        self.workers = [
            self.enter_context(Process(worker, folder / f"dask-{number}.log", env, cwd=folder))
            for number in range(workers)
        ]

    def wait_until_ready(self):
        for worker in self.workers:
            worker.wait_until(lambda worker=worker: "Registered to" in worker.output())


class Api(Process):
    """`hopline serve`."""

    def __init__(self, folder, *flags, env=None, wait=True, under=(), address=LOOPBACK):
        """Jobs may read under `folder`, unless the flags or `env` name another."""
        env = {"HOPLINE_DATA_ROOT": str(folder), **(env or {})}
        [self.port] = free_ports(1)
        token = env.get("HOPLINE_TOKEN")
        self.url = f"http://{address}:{self.port}"
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=60,
            trust_env=False,
        )
        command = [*under, program("hopline"), "serve", *flags, "--port", self.port]
        super().__init__(command, folder / f"api-{self.port}.log", env, cwd=folder)
        if wait:
            self.wait_until(lambda: listens(self.port, address))

    def submit(self, body):
        response = self.http.post("/v1/jobs", json=body)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def job(self, id):
        return self.http.get(f"/v1/jobs/{id}").json()

    def wait_for_job(self, id, wanted):
        def check():
            return wanted(job := self.job(id)) and job

        return wait_for(check, what=lambda: (self.job(id), self.output()[-2000:]))

    def finish(self, id):
        return self.wait_for_job(id, lambda job: job.get("finished"))

    def result(self, id):
        job = self.finish(id)
        assert job["state"] == "succeeded", (job["error"], self.output()[-3000:])
        return job["result"]

    def log_lines(self):
        return [json.loads(line) for line in self.output().splitlines()]


@contextmanager
def server_folder():
    """Outside pytest's own, which only its owner may enter, and short enough for a socket."""
    with tempfile.TemporaryDirectory(prefix="hopline-") as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def postgres():
    with server_folder() as folder, Postgres(folder) as server:
        yield server


@pytest.fixture(scope="session")
def seaweed():
    with server_folder() as folder, Seaweed(folder) as server:
        server.wait_until_ready()
        yield server


@pytest.fixture
def bucket(seaweed, monkeypatch):
    """A new prefix on the S3 server, with the AWS_* variables set."""
    for name, value in seaweed.env.items():
        monkeypatch.setenv(name, value)
    return f"s3://hopline/{uuid.uuid4().hex}"


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.cluster)])
def any_store(request, tmp_path):
    from hopline.storage.store import Store

    return Store(
        tmp_path / "store" if request.param == "folder" else request.getfixturevalue("bucket")
    )


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.cluster)])
def any_database(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/jobs.sqlite"
    return request.getfixturevalue("postgres").new_database()
