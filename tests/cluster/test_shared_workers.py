"""Propagations that use one Dask cluster at the same time."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from distributed import Client

import hopline
from hopline.storage.arrays import panels
from hopline.workers.propagate import shared, smoothing, tasks
from hopline.workers.runtime.progress import Progress
from tests import oracle
from tests.servers import ROOT, Dask, wait_for

pytestmark = pytest.mark.cluster

operators_made = []


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with Dask(folder, workers=1, env={"PYTHONPATH": str(ROOT)}, threads=2) as started:
        started.wait_until_ready()
        yield started


def count_operators():
    """In a worker: how many it has made since the last call, and how many entries it holds."""
    if isinstance(make := tasks.CpuOperator, type):
        tasks.CpuOperator = lambda *given: operators_made.append(1) or make(*given)
    made = len(operators_made)
    operators_made.clear()
    return made, len(shared._entries)


@pytest.mark.parametrize(("second", "operators"), [("h", 2), ("g", 1)])
def test_a_job_that_comes_and_goes_leaves_anothers_operator(
    dask, store, session, monkeypatch, second, operators
):
    tables, a, x = oracle.planted(columns=320)
    session.ingest("g", **tables)
    session.ingest("h", **tables, directed=True)
    advance, between = Progress.advance, [second]

    def run_the_second_job(progress):
        if between:
            hopline.open(store.files.root).propagate(between.pop(), hops=3, scheduler=dask.address)
        advance(progress)

    monkeypatch.setattr(Progress, "advance", run_the_second_job)
    with Client(dask.address, set_as_default=False) as client:
        client.run(count_operators)
        result = session.propagate("g", scheduler=dask.address)
        assert not between
        assert [made for made, _ in client.run(count_operators).values()] == [operators]
        wait_for(lambda: [*client.run(count_operators).values()] == [(0, 0)], 30)
    oracle.assert_exact(oracle.read_features(result)[1], oracle.smoothed(a, x, 2))


@pytest.mark.parametrize("options", [{"hops": 5}, {"filter": "statistics"}])
def test_equal_propagations_by_slabs_all_finish(dask, store, session, monkeypatch, options):
    monkeypatch.setattr(panels, "MAX_BLOCK_ROWS", 100)
    plan_for, tables = smoothing.plan_for, oracle.planted(columns=40)[0]
    alone = hopline.open(store.files.root.with_name("alone"))
    for one in (session, alone):
        one.ingest("g", **tables)
    expected = oracle.read_features(alone.propagate("g", **options))[1]
    monkeypatch.setattr(smoothing, "plan_for", lambda *a: replace(plan_for(*a), slab_blocks=1))

    def propagate(_):
        return hopline.open(store.files.root).propagate("g", scheduler=dask.address, **options)

    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(propagate, range(3)):
            oracle.assert_exact(oracle.read_features(result)[1], expected)
