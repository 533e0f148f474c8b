import re

import psutil
import pytest
import torch

import hopline
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.workers.commands import budget, pipeline
from hopline.workers.ingest import changes
from hopline.workers.kinds.registry import kind_of
from hopline.workers.models.config import with_defaults
from hopline.workers.models.model_type import Shape
from hopline.workers.runtime.heap import _cgroup_free_bytes, release_memory
from hopline.workers.runtime.memory import MIB
from tests import feeds, oracle


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)


def test_a_limit_on_a_parent_control_group_counts(tmp_path):
    files = {
        "proc/self/cgroup": "0::/pod/box\n",
        "sys/fs/cgroup/pod/box/memory.max": "max\n",
        "sys/fs/cgroup/pod/memory.max": "1000\n",
        "sys/fs/cgroup/pod/memory.stat": "anon 300\nfile 600\n",
    }
    lay_out(tmp_path, files)
    assert _cgroup_free_bytes(tmp_path) == [700]


def test_a_limit_of_the_first_version_of_control_groups_counts(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu:/\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000\n",
        "sys/fs/cgroup/memory/memory.stat": "cache 900\ntotal_rss 500\n",
    }
    lay_out(tmp_path, files)
    assert _cgroup_free_bytes(tmp_path) == [1500]


@pytest.mark.parametrize("memory", ["1MiB", "170MiB"])
def test_a_run_is_refused_before_it_stores_anything_with_a_budget_that_does(session, store, memory):
    tables, *_ = oracle.planted()
    with pytest.raises(hopline.InputError, match="too small") as refusal:
        session.run("g", **tables, memory=memory)
    assert store.graphs.names() == []
    minimum = re.search(r"--memory (\w+)", str(refusal.value))[1]
    assert session.run("g", **tables, memory=minimum)["model"]["version"] == 1


def on_minimum_memory(method, *arguments, **options):
    with pytest.raises(hopline.InputError, match="too small") as refusal:
        method(*arguments, **options, memory="1MiB")
    return method(*arguments, **options, memory=re.search(r"--memory (\w+)", str(refusal.value))[1])


@pytest.mark.parametrize("option", ["label_features", "inductive", "refit"])
def test_the_minimum_memory_for_training_suffices_for_every_stage(session, option):
    session.ingest("g", **oracle.planted()[0])
    assert on_minimum_memory(session.train, "g", l2=0.01, **{option: True})["model"]["version"] == 1


def test_the_minimum_memory_for_propagating_suffices_to_write_the_file(session, tmp_path):
    session.ingest("g", **oracle.planted()[0])
    assert on_minimum_memory(session.propagate, "g", out=tmp_path / "x.parquet")["out"]["rows"]


@pytest.mark.parametrize("change_bytes", [256, 1 << 20])
def test_the_minimum_memory_for_an_update_suffices_for_all_its_tables(
    session, monkeypatch, change_bytes
):
    for module in (changes, budget):
        monkeypatch.setattr(module, "BYTES_PER_CHANGE", change_bytes)
    session.run("g", **feeds.first_day(), l2=0.01)
    day = feeds.first_day(700)
    assert on_minimum_memory(session.update, "g", **day)["graph"]["nodes"] == 700


@pytest.mark.parametrize("model", ["sgc", "mlp", "trees", "gcn", "gat", "sage", "sampled-gcn"])
def test_a_model_needs_no_less_for_more_columns(session, store, model):
    session.ingest("g", **oracle.planted()[0])
    kind = kind_of(store.graph("g").manifest)
    config = with_defaults(kind, PropagationSpec(), ModelSpec(type=model), False)
    for nodes in (300, 70_000, 10**7):
        needs = [config.working_bytes(Shape(nodes, 0, columns, 5)) for columns in range(1, 9000, 7)]
        assert needs == sorted(needs)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_is_refused_without_a_gpu(session):
    with pytest.raises(hopline.InputError, match="Use --device cpu"):
        session.run("g", **oracle.planted()[0], device="cuda")


def test_what_a_gpu_takes_of_the_host_counts_against_the_budget(session, monkeypatch):
    monkeypatch.setattr(pipeline, "start_device", lambda device: 1024 * MIB)
    with pytest.raises(hopline.InputError, match=r"--memory 1\d{3}MiB"):
        session.run("g", **oracle.planted()[0], device="cuda", memory="1GiB")


def test_a_full_gpu_is_refused_with_the_remedy_in_any_stage(session, monkeypatch):
    def overflow(request, context):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(pipeline, "start_device", lambda device: 0)
    monkeypatch.setitem(pipeline.COMMANDS, "run", overflow)
    with pytest.raises(hopline.InputError, match=r"GPU has too little memory.*--device cpu"):
        session.run("g", **oracle.planted()[0], device="cuda")


def test_a_control_group_without_figures_still_gives_a_budget(tmp_path):
    (group := tmp_path / "sys/fs/cgroup").mkdir(parents=True)
    (group / "memory.max").write_text(f"{64 << 30}\n")
    [free] = _cgroup_free_bytes(tmp_path)
    assert 32 << 30 < free < 64 << 30


def test_holes_in_the_heap_are_handed_back():
    pieces = [bytearray(60_000) for _ in range(3_000)]
    full, pieces = psutil.Process().memory_info().rss, pieces[::-10]
    release_memory()
    assert full - psutil.Process().memory_info().rss > 100 * MIB
