"""Smoothing any stored matrix over a graph: the tasks of a plan, in the right order."""

import uuid
from functools import partial

from hopline.errors import DamagedStoreError
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.halves import HalfArray
from hopline.storage.arrays.panels import create_panels
from hopline.storage.graphs.graph import Graph
from hopline.workers.propagate import tasks
from hopline.workers.propagate.joining import join
from hopline.workers.propagate.plan import Machine, Plan, Sizes, plan_propagation
from hopline.workers.propagate.shared import edges_key, freeing
from hopline.workers.propagate.sweeps import sweep
from hopline.workers.propagate.tasks import TaskInputs
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.disk import require_disk
from hopline.workers.sparse.formulas import directions, filter_steps, kept_hops, sections
from hopline.workers.sparse.layout import cache_share


def machine_of(context: Context) -> Machine:
    processes, gpu = context.cluster.processes, context.device != "cpu"
    return Machine(context.budget, _cores(context), cache_share(), processes, gpu)


def sizes_of(graph: Graph, columns: int) -> Sizes:
    manifest = graph.manifest
    return Sizes(manifest.nodes, manifest.entries, columns, manifest.weighted)


def plan_for(context: Context, graph: Graph, columns: int, spec: PropagationSpec) -> Plan:
    return plan_propagation(sizes_of(graph, columns), spec, machine_of(context))


def smooth(
    context: Context, graph: Graph, source: Array, target: Array, spec: PropagationSpec, work: str
) -> None:
    """Fill `target` with `spec`'s filter of `source`. The caller removes the prefix `work`."""
    steps, plan = filter_steps(spec), plan_for(context, graph, source.shape[1], spec)
    direct = sections(spec) == 1 and bool(steps) and target.chunks == source.chunks
    if isinstance(target, HalfArray) and plan.slab_blocks:
        direct = False  # a column's scale follows from all its rows, which no task of a sweep has
    results = []
    for direction in directions(spec):
        hops = [
            target if direct and step.kept else source.like(f"{work}/{direction}-{hop}")
            for hop, step in enumerate(steps, 1)
        ]
        adjacency, owner = graph.adjacency(direction), uuid.uuid4().hex
        inputs = TaskInputs(adjacency, spec, plan, _cores(context), context.device, owner)
        run = _by_rows if plan.slab_blocks else _by_panels
        with freeing(context, inputs.key, edges_key(adjacency), owner=owner):
            run(context, inputs, source, hops)
        results += [[source, *hops][hop] for hop in kept_hops(spec)]
    if not direct:
        join(context, results, target)


def smoothed(
    context: Context, graph: Graph, source: Array, spec: PropagationSpec, key: str
) -> Array:
    """`spec`'s filter of `source`, in single precision, under `key`, which the caller removes."""
    spec = spec.model_copy(update={"precision": None})
    if not graph.manifest.directed:
        spec = spec.model_copy(update={"direction": "in"})
    nodes, columns = source.shape
    plan = plan_for(context, graph, columns, spec)
    require_disk(graph.files, plan.disk_bytes, "propagate this graph")
    target = create_panels(graph.files, f"{key}/values", nodes, columns * sections(spec))
    smooth(context, graph, source, target, spec, f"{key}/work")
    graph.files.remove(f"{key}/work")
    return target


def _cores(context: Context) -> int:
    """Those of one process that runs tasks."""
    return context.cluster.threads // context.cluster.processes


def _by_panels(context: Context, inputs: TaskInputs, source: Array, hops: list[Array]) -> None:
    steps = filter_steps(inputs.spec)
    targets = [array for array, step in zip(hops, steps, strict=True) if step.kept]
    work = [
        partial(tasks.smooth_panel, inputs, source, steps, targets, panel)
        for panel in range(source.grid[1] if steps else 0)
    ]
    if source.shape[1] % source.chunks[1]:
        # A narrow panel is soon done, so last in line it would double what is left to flush.
        work = work[-1:] + work[:-1]
    context.run("Propagating", work, inputs.plan.at_once)


def _by_rows(context: Context, inputs: TaskInputs, source: Array, hops: list[Array]) -> None:
    """Hop by hop. A hop that isn't kept is removed once the next is whole and marked as done."""
    steps = filter_steps(inputs.spec)
    files, marks = source.files, [f"{array.key}.done" for array in hops[:-1]]

    def passed() -> int:
        """The hops that an earlier attempt, or an equal run beside this one, has left behind."""
        done = (hop for hop, mark in enumerate(marks) if not steps[hop].kept and files.exists(mark))
        return max(done, default=-1) + 1

    hop = passed()
    while hop < len(steps):
        before, target = hops[hop - 1] if hop else source, hops[hop]
        reduction = tasks.LinearHop(inputs, source, before, steps[hop], (target,))
        stage = f"Propagating, hop {hop + 1} of {len(steps)}"
        try:
            sweep(context, stage, inputs.adjacency, reduction, inputs.plan)
            if hop < len(marks):
                files.sync(target.key)
                files.create(marks[hop])
                if hop and not steps[hop - 1].kept:
                    files.remove(before.key)
        except (DamagedStoreError, FileNotFoundError):
            # A run that is further on removes the hops that this one was reading or writing.
            if passed() <= hop:
                raise
        hop = max(hop + 1, passed())
