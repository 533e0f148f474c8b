import itertools
from contextlib import ExitStack

import pytest

from hopline.storage.store import Store
from hopline.workers.commands.verify import verify
from tests.samples import write_tables
from tests.servers import Api, Process

MODELS = ["a1", "a2", "b1", "b2"]


@pytest.mark.cluster
def test_jobs_on_four_workers_each_publish_exactly_once(tmp_path, postgres, request):
    """Jobs for four models share two graphs, so they race for version numbers and feature sets."""
    graphs = [write_tables(tmp_path / str(seed), nodes=60, seed=seed) for seed in range(3)]
    env = {"HOPLINE_DATABASE": postgres.new_database(), "HOPLINE_STORE": str(tmp_path / "store")}
    bodies = [
        {"kind": "run", "name": name[0], "model": {"name": name, "l2": 0.01}} for name in MODELS
    ]
    with Api(tmp_path, "--no-worker", env=env) as api, ExitStack() as stack:
        ids = [
            api.submit(bodies[n % 4] | {"graph": graphs[n // 4 % 3]})
            for n in range(request.config.getoption("jobs"))
        ]
        for number in range(4):
            command = ["hopline", "worker", "--workers=1"]
            stack.enter_context(Process(command, tmp_path / f"{number}.log", env))
        results = {id: api.result(id) for id in ids}
        assert {api.job(id)["attempt"] for id in ids} == {1}
    store = Store(tmp_path / "store")
    for versions, names in ((store.graphs, "ab"), (store.models, MODELS)):
        published = [*itertools.chain(*map(versions.history, names))]
        assert sorted(version.job for version in published) == sorted(ids)
        assert all(results[one.job][versions.noun]["version"] == one.version for one in published)
    for name in MODELS:
        order = [version.job for version in store.models.history(name)]
        assert order == sorted(order, key=ids.index)
    assert verify(store)["damage"] == []
