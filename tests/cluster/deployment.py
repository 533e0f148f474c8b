"""The whole service on loopback, and the undisturbed results that it must match."""

import threading
from contextlib import ExitStack, contextmanager, suppress

import httpx
import numpy as np

from hopline.specs.compute import ComputeSpec
from hopline.specs.requests import RunRequest
from hopline.storage.store import Store
from hopline.workers.commands.pipeline import execute
from hopline.workers.commands.verify import verify
from hopline.workers.inference.lookups import Lookup
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress
from tests.samples import write_tables
from tests.servers import Api, Dask, Process

NODES = 600
EVERY_NODE = [str(node) for node in range(NODES)]


def chances(answer):
    return np.array([[*one["probabilities"].values()] for one in answer["predictions"]])


class Reference:
    """Tables, on disk and in the bucket, and what a local run makes of them."""

    def __init__(self, folder, inputs):
        self._store = Store(folder / "reference")
        self._local = write_tables(folder / "tables", NODES, columns=96)
        files = Store(inputs).files
        for table in ("edges.parquet", "nodes.parquet"):
            files.create(table, (folder / "tables" / table).read_bytes())
        self._remote = {"edges": files.url("edges.parquet"), "nodes": [files.url("nodes.parquet")]}
        self.expected = {}

    def job(self, number):
        """A job whose features no other has, so that each computes its own."""
        name = f"job-{number}"
        body = {"kind": "run", "name": name, "model": {"l2": 0.01}}
        body["propagation"] = {"filter": "ppr", "alpha": 1 / (number + 2), "hops": 8}
        with open_context(self._store, ComputeSpec(workers=1), Progress()) as context:
            execute(RunRequest.parse(body | {"graph": self._local}), context)
        self.expected[name] = chances(Lookup(self._store.model(name)).answer(EVERY_NODE))
        return body | {"graph": self._remote}

    def check(self, api, store, id):
        """The job succeeded once, with the features and the predictions of the local run."""
        result = api.result(id)
        name, key = result["model"]["name"], result["features"]["key"]
        assert store.graphs.numbers(name) == store.models.numbers(name) == [1]
        ours, theirs = (
            found.feature_sets.find(key).values().read_rows(np.arange(NODES))
            for found in (store, self._store)
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
        assert self.check_served(api, name) == 200

    def check_served(self, api, name):
        response = api.http.post(f"/v1/models/{name}/predictions", json={"nodes": EVERY_NODE})
        if response.status_code == 200:
            np.testing.assert_allclose(chances(response.json()), self.expected[name], atol=1e-4)
        return response.status_code


class Deployment(ExitStack):
    """An API, a job worker and Dask, which share only PostgreSQL and S3."""

    def __init__(self, folder, seaweed, postgres, bucket):
        super().__init__()
        self.folder, self.store = folder, Store(f"{bucket}/store")
        self.env = seaweed.env | {
            "HOPLINE_STORE": f"{bucket}/store",
            "HOPLINE_DATABASE": postgres.new_database(),
            "HOPLINE_S3_PREFIX": f"{bucket}/inputs",
            "HOPLINE_TOKEN": "token-of-the-tests",
        }
        self._secrets = (
            postgres.password,
            "token-of-the-tests",
            seaweed.env["AWS_SECRET_ACCESS_KEY"],
        )
        self.reference = Reference(folder, f"{bucket}/inputs")
        self._workers = 0

    def start(self):
        self.dask = self.enter_context(Dask(self.folder, env=self.env))
        self.api = self.enter_context(Api(self.folder, "--no-worker", env=self.env))
        self.worker = self.add_worker()

    def add_worker(self):
        self._workers += 1
        command = ["hopline", "worker", "--scheduler", self.dask.address, "--workers=1"]
        command += ["--lease=3", "--max-attempts=100"]
        log = self.folder / f"worker-{self._workers}.log"
        return self.enter_context(Process(command, log, self.env))

    def submit(self, number):
        return self.api.submit(self.reference.job(number))

    def check(self, *ids):
        for id in ids:
            self.reference.check(self.api, self.store, id)

    def check_whole(self):
        assert verify(self.store)["damage"] == []
        for log in self.folder.glob("*.log"):
            assert not [secret for secret in self._secrets if secret in log.read_text()]

    @contextmanager
    def readers(self):
        """Ask for the newest models throughout: each is either absent, or whole and right."""
        ended, faults = threading.Event(), []

        def read():
            while not ended.wait(0.2):
                for name in [*self.reference.expected][-3:]:
                    try:
                        with suppress(httpx.TransportError):
                            assert self.reference.check_served(self.api, name) in (200, 404, 503)
                    except AssertionError as fault:
                        faults.append(fault)

        thread = threading.Thread(target=read)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
        assert faults == []
