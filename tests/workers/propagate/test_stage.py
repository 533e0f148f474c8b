"""Damage, interruption and limits, on a stored graph."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import dask.array
import pytest

import hopline
from hopline.storage.arrays import panels
from hopline.storage.arrays.chunked import Array
from hopline.storage.backends.folder import Folder
from hopline.workers.propagate import smoothing, tasks
from tests import oracle


@pytest.fixture
def expected(session, monkeypatch):
    """Stores a graph of three blocks by ten panels, and gives its three hops."""
    monkeypatch.setattr(panels, "MAX_BLOCK_ROWS", 100)
    tables, a, x = oracle.planted(columns=320)
    session.ingest("g", **tables)
    return oracle.smoothed(a, x, 3)


def delete(path):
    path.unlink()


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def truncate(path):
    path.write_bytes(b"")


@pytest.mark.parametrize("damage", [delete, flip_a_bit, truncate])
@pytest.mark.parametrize(
    "chunk",
    ["data/*/features/c.1.4", "data/*/adjacency/in/indices/0/c.0", "features/*/values/c.2.0"],
)
def test_a_damaged_chunk_is_an_error_that_names_it(session, store, expected, chunk, damage):
    if chunk.startswith("features"):
        session.propagate("g")
    [path] = store.files.root.glob(chunk)
    damage(path)
    for command in (session.propagate, session.train):
        with pytest.raises(hopline.DamagedStoreError, match=re.escape(str(path))):
            command("g")


@pytest.mark.parametrize(("slab_blocks", "chunks"), [(None, 30), (1, 90)])
def test_an_interrupted_run_keeps_its_whole_chunks(
    session, store, expected, monkeypatch, slab_blocks, chunks
):
    plan_for, write, written = smoothing.plan_for, Array.write_chunk, []

    def fail_once(array, index, values):
        written.append(index)
        if len(written) == chunks - 3:
            raise OSError("the power is out")
        write(array, index, values)

    monkeypatch.setattr(
        smoothing, "plan_for", lambda *a: replace(plan_for(*a), slab_blocks=slab_blocks)
    )
    monkeypatch.setattr(Array, "write_chunk", fail_once)
    with pytest.raises(OSError, match="power"):
        session.propagate("g", hops=3, workers=1)
    assert store.feature_sets.published() == []
    truncate(next(store.files.root.glob("features/*/values/c.0.0")))

    result = session.propagate("g", hops=3)
    oracle.assert_exact(oracle.read_features(result)[1], expected)
    assert len(written) <= chunks + 6
    assert not list(store.files.root.glob("features/*/work"))


@pytest.mark.parametrize(("behind", "ahead"), [(1, 3), (2, 3), (2, 4), (3, None)])
def test_an_equal_propagation_that_is_further_on_spoils_nothing(
    session, store, monkeypatch, behind, ahead
):
    """One run is about to start hop `behind`, when another gets to hop `ahead` or to its end."""
    tables, a, x = oracle.planted()
    session.ingest("g", **tables)
    plan_for, sweep, other = smoothing.plan_for, smoothing.sweep, []

    def overtaken(context, stage, *rest):
        if other == ["running"] and f"hop {ahead} of" in stage:
            raise TimeoutError
        if not other and f"hop {behind} of" in stage:
            other.append("running")
            with suppress(TimeoutError):
                hopline.open(store.files.root).propagate("g", hops=4)
            other.append("waiting")
        sweep(context, stage, *rest)

    monkeypatch.setattr(smoothing, "plan_for", lambda *a: replace(plan_for(*a), slab_blocks=1))
    monkeypatch.setattr(smoothing, "sweep", overtaken)
    result = session.propagate("g", hops=4)
    assert other == ["running", "waiting"]
    oracle.assert_exact(oracle.read_features(result)[1], oracle.smoothed(a, x, 4))
    assert not list(store.files.root.glob("features/*/work"))


@pytest.mark.parametrize(
    ("stored", "wanted", "computed"),
    [
        ([{"hops": 2}], {"hops": 3}, 1),
        ([{"hops": 2}], {"hops": 1}, 1),
        ([{"hops": 2}], {"hops": 3, "filter": "stack"}, 2),
        ([{"hops": 2, "filter": "stack"}], {"hops": 1}, 0),
        ([{"hops": 2, "filter": "stack"}], {"hops": 4}, 2),
        ([{"hops": 1, "filter": "stack"}, {"hops": 2}], {"hops": 2, "filter": "stack"}, 0),
        ([{"hops": 2, "normalization": "mean"}, {"hops": 2, "filter": "ppr"}], {"hops": 3}, 3),
        ([{"hops": 2}], {"hops": 3, "filter": "average"}, 3),
    ],
)
def test_hops_that_are_stored_are_not_computed_again(
    session, monkeypatch, stored, wanted, computed
):
    tables, a, x = oracle.planted()
    session.ingest("g", **tables)
    for options in stored:
        session.propagate("g", **options)
    smooth_panel, hops = tasks.smooth_panel, []

    def counted(inputs, source, steps, *rest):
        hops.extend(steps)
        smooth_panel(inputs, source, steps, *rest)

    monkeypatch.setattr(tasks, "smooth_panel", counted)
    values = oracle.read_features(session.propagate("g", **wanted))[1]
    oracle.assert_exact(values, oracle.smoothed(a, x, **wanted))
    assert len(hops) == computed


def test_dask_reads_a_feature_set_without_hopline(session, expected):
    url = session.propagate("g", hops=3)["features"]["url"]
    oracle.assert_exact(dask.array.from_zarr(url).compute(), expected)


def test_the_estimate_of_the_disk_is_what_gets_stored(session, expected):
    estimate = session.estimate("g", filter="power")
    folder = Path(session.propagate("g")["features"]["url"])
    stored = sum(path.stat().st_size for path in folder.iterdir())
    assert (estimate["disk_mib"], estimate["tasks"]) == (-(-stored // 2**20), 10)


@pytest.mark.parametrize("command", ["propagate", "train"])
def test_a_small_budget_is_refused_with_one_that_does(session, store, expected, command):
    with pytest.raises(hopline.InputError, match="too small") as refusal:
        getattr(session, command)("g", memory="50MiB")
    assert store.feature_sets.published() == []
    least = re.search(r"--memory (\w+)", str(refusal.value))[1]
    result = getattr(session, command)("g", hops=3, memory=least)
    oracle.assert_exact(oracle.read_features(result)[1], expected)


def test_a_small_disk_is_refused_at_the_start(session, store, expected, monkeypatch):
    monkeypatch.setattr(Folder, "free_bytes", lambda self: 1000)
    with pytest.raises(hopline.InputError, match=r"needs 1 MiB"):
        session.propagate("g")
    assert not list(store.files.walk("features"))
