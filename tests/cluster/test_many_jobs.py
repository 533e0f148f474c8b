import itertools
from contextlib import ExitStack

import pytest

from hopline.storage.store import Store
from hopline.workers.commands.verify import verify
from tests.samples import write_tables
from tests.servers import Api, Process


@pytest.mark.cluster
def test_jobs_on_four_workers_each_publish_exactly_once(tmp_path, postgres, request):
    """Jobs share names and inputs, so they race for version numbers and for feature sets."""
    graphs = [write_tables(tmp_path / str(seed), nodes=60, seed=seed) for seed in range(3)]
    env = {"HOPLINE_DATABASE": postgres.new_database(), "HOPLINE_STORE": str(tmp_path / "store")}
    body = {"kind": "run", "model": {"l2": 0.01}}
    with Api(tmp_path, "--no-worker", env=env) as api, ExitStack() as stack:
        ids = [
            api.submit(body | {"name": "ab"[n // 2 % 2], "graph": graphs[n // 4 % 3]})
            for n in range(request.config.getoption("jobs"))
        ]
        for number in range(4):
            command = ["hopline", "worker", "--workers=1"]
            stack.enter_context(Process(command, tmp_path / f"{number}.log", env))
        results = {id: api.result(id) for id in ids}
        assert {api.job(id)["attempt"] for id in ids} == {1}
    store = Store(tmp_path / "store")
    for versions in (store.graphs, store.models):
        published = [*itertools.chain(*map(versions.history, "ab"))]
        assert sorted(version.job for version in published) == sorted(ids)
        assert all(results[one.job][versions.noun]["version"] == one.version for one in published)
    assert verify(store)["damage"] == []
