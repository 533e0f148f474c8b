"""Turning a graph's sizes and a memory budget into a way to propagate. Pure arithmetic.

Every way that fits is given a projected time, and the fastest is taken. More memory or another core
only adds ways, and another worker makes none of them slower, so none can raise the projected time.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.panels import block_values, chunk_shape
from hopline.workers.runtime.memory import MIB, NODE_BYTES, Budget
from hopline.workers.sparse.formulas import directions, filter_steps, mostly_half, sections
from hopline.workers.sparse.layout import Layout, Option, layouts
from hopline.workers.sparse.operator import panels_needed

SWEEP_NODE_BYTES = 8
"""For each node, where tasks are split by rows: its first edge."""
RESTRICTED_BLOCK_BYTES = 24 * MIB
"""The edges of one block of the adjacency that come from one slab."""
MANY_ENTRIES = 1 << 30
"""Stands for the size of an adjacency that is not known."""
PANEL_TO_SHARE = 128 * MIB
"""Two threads share a panel this large, which is as fast and takes half the memory."""

# Rough costs on one core. Only their ratios matter, since they choose between plans.
EDGE_SECONDS = 8e-9
"""Gathering a row of a panel along one edge."""
SEARCH_SECONDS = 2e-8
"""Finding the edges of one row that come from one slab."""
BYTE_SECONDS = 1e-9
"""Reading or writing a byte of the store."""
TASK_SECONDS = 0.01
SHARING_COST = 0.1
"""Threads that share a task wait for each other. Each doubling of them adds this share."""
SWEEP_COST = 1.25
"""Tasks that are split by rows take more CPU in all, and read and write the store for every hop.
Their time is multiplied by this, so that they replace whole panels only for a clear gain."""
ON_A_GPU = Option(Layout(), 0, 0.01)
"""A GPU takes the edges as they are stored. The cost of its hop is an estimate."""
GPU_TASKS = 2
"""The most at once, as each holds its panels in the GPU's memory."""


@dataclass(frozen=True)
class Sizes:
    nodes: int
    entries: int
    """Of the adjacency: an undirected edge is two."""
    columns: int
    weighted: bool

    @property
    def chunk(self) -> tuple[int, int]:
        return chunk_shape(self.nodes, self.columns)

    @property
    def blocks(self) -> int:
        return -(-self.nodes // self.chunk[0])

    @property
    def panels(self) -> int:
        return -(-self.columns // self.chunk[1])

    @property
    def chunk_bytes(self) -> int:
        return 4 * self.chunk[0] * self.chunk[1]

    @property
    def stored_bytes(self) -> int:
        return self.blocks * self.panels * self.chunk_bytes


class Sweep(NamedTuple):
    """The sizes of one hop that is split by rows. See `sweeps.py`."""

    nodes: int
    entries: int
    height: int
    """The rows of a block."""
    panels: int
    source_bytes: int
    """Of one row of a panel, like the next two."""
    total_bytes: int
    """The running totals."""
    finishing_bytes: int
    """What a thread needs beside those, for the block that it is working on."""

    @property
    def blocks(self) -> int:
        return -(-self.nodes // self.height)

    @property
    def minimum_bytes(self) -> int:
        return SWEEP_NODE_BYTES * self.nodes + self.task_bytes(1, 1, 1)

    def task_bytes(self, span: int, slab: int, threads: int) -> int:
        """For `span` blocks of rows, whose sources are read `slab` blocks at a time."""
        threads = min(threads, span)
        working = slab * self.source_bytes + threads * self.finishing_bytes
        if slab == self.blocks:
            return self.height * (working + threads * self.total_bytes)
        restricted = min(RESTRICTED_BLOCK_BYTES, 8 * self.entries)
        return self.height * (working + span * self.total_bytes) + threads * restricted


@dataclass(frozen=True)
class Machine:
    """One process that runs tasks, and how many such there are."""

    budget: Budget
    cores: int
    cache_bytes: int
    count: int = 1
    gpu: bool = False
    """Whether whole panels go to a GPU. Tasks that are split by rows run on the CPU."""


@dataclass(frozen=True)
class Plan:
    at_once: int
    """Tasks in one process."""
    threads: int
    """In each task."""
    data_bytes: int
    """The projected peak, beyond the process itself."""
    seconds: float
    """The projected time, which is good for comparing plans and for nothing else."""
    read_bytes: int
    """Of the features and their hops, by all the tasks together."""
    tasks: int
    layout: Layout = Layout()  # noqa: RUF009 - it is frozen
    slab_blocks: int | None = None
    """None where a task takes a whole panel through all the hops. Otherwise a task is one hop of
    `span_blocks` row blocks of a panel, and reads this many row blocks of its sources at a time."""
    span_blocks: int = 1
    disk_bytes: int = 0

    def times(self, count: int) -> "Plan":
        """The same, done `count` times in turn."""
        work = {name: getattr(self, name) * count for name in ("seconds", "read_bytes", "tasks")}
        return replace(self, **work)


def minimum_bytes(sizes: Sizes, spec: PropagationSpec | None = None) -> int:
    """The data that a linear filter holds at the minimum. Without `spec`, it is a single hop."""
    return max(_linear_sweep(sizes).minimum_bytes, _join_peak(sizes, spec) if spec else 0)


def hop_bytes(nodes: int, columns: int) -> int:
    """The minimum for one hop, however many edges there are."""
    return minimum_bytes(Sizes(nodes, MANY_ENTRIES, columns, weighted=True))


def joining_bytes(nodes: int, columns: int) -> int:
    """One task that sets sections side by side: a row block of each, and of the whole."""
    return 10 * block_values(nodes, columns)


def plan_propagation(sizes: Sizes, spec: PropagationSpec, machine: Machine) -> Plan:
    """The fastest plan that fits. Raises InputError, with the minimum memory, if none does."""
    machine.budget.require(minimum_bytes(sizes, spec), "propagate this graph")
    plans = [*_whole_panels(sizes, spec, machine)]
    if not (plans and machine.gpu):
        plans.append(plan_sweep(_linear_sweep(sizes), machine).times(spec.hops))
    plan = min(plans, key=lambda plan: plan.seconds).times(len(directions(spec)))

    result = replace(sizes, columns=sizes.columns * sections(spec))
    kept = sum(step.kept for step in filter_steps(spec))
    tasks, temporary = plan.tasks, min(spec.hops - kept, 2) if plan.slab_blocks else 0
    half = spec.precision == "half"
    if _joins(spec) or (half and plan.slab_blocks):
        tasks += result.blocks
        temporary += len(directions(spec)) * kept
    return replace(
        plan,
        data_bytes=max(plan.data_bytes, _join_peak(sizes, spec)),
        tasks=tasks,
        disk_bytes=result.stored_bytes // (2 if half else 1) + temporary * sizes.stored_bytes,
    )


def plan_sweep(sweep: Sweep, machine: Machine) -> Plan:
    """The fastest split of one hop that fits."""
    machine.budget.require(sweep.minimum_bytes, "propagate this graph")
    plans = (
        _split_by_rows(sweep, machine, span, at_once, threads)
        for span in _quotients(sweep.blocks)
        for threads in _quotients(span)
        for at_once in range(1, min(machine.cores // threads, sweep.panels) + 1)
    )
    return min(filter(None, plans), key=lambda plan: plan.seconds)


def _split_by_rows(
    sweep: Sweep, machine: Machine, span: int, at_once: int, threads: int
) -> Plan | None:
    """With the largest slab that fits, if any does."""
    shared, block_bytes = SWEEP_NODE_BYTES * sweep.nodes, sweep.height * sweep.source_bytes
    allowed, slab = (machine.budget.available_bytes - shared) // at_once, sweep.blocks
    if sweep.task_bytes(span, slab, threads) > allowed:
        slab = min((allowed - sweep.task_bytes(span, 0, threads)) // block_bytes, slab - 1)
    if slab < 1:
        return None
    tasks, slabs = sweep.panels * -(-sweep.blocks // span), -(-sweep.blocks // slab)
    searches = sweep.height * slabs if slabs > 1 else 0
    each_block = (
        EDGE_SECONDS * sweep.entries / sweep.blocks
        + SEARCH_SECONDS * searches
        + BYTE_SECONDS * 2 * block_bytes
    )
    # A process reads no faster with more threads, so its tasks wait for each other's reads.
    reading = at_once * BYTE_SECONDS * sweep.blocks * block_bytes
    task = TASK_SECONDS + reading + -(-span // threads) * each_block * _sharing(threads)
    return Plan(
        at_once,
        threads,
        shared + at_once * sweep.task_bytes(span, slab, threads),
        -(-tasks // (at_once * machine.count)) * task * SWEEP_COST,
        tasks * sweep.blocks * block_bytes,
        tasks,
        slab_blocks=slab,
        span_blocks=span,
    )


def _whole_panels(sizes: Sizes, spec: PropagationSpec, machine: Machine) -> Iterator[Plan]:
    """Those that fit. The edges are laid out in memory, or else mapped from the store."""
    panel_bytes, panels = 4 * sizes.nodes * sizes.chunk[1], panels_needed(filter_steps(spec))
    most = max(machine.cores // (2 if panel_bytes >= PANEL_TO_SHARE else 1), 1)
    options = layouts(sizes.nodes, sizes.entries, machine.cache_bytes, mostly_half(spec))
    if machine.gpu:
        options, panels, most = [ON_A_GPU], 1, min(most, GPU_TASKS)
    splits = [
        (at_once, threads)
        for at_once in range(1, min(most, sizes.panels) + 1)
        for threads in range(1, machine.cores // at_once + 1)
    ]
    hop_seconds = EDGE_SECONDS * sizes.entries
    for layout, preparing, hopping in options:
        # A node has its factors, its rank and its first edge, and more while a layout is made.
        shared = layout.bytes(sizes.nodes, sizes.entries, sizes.weighted) + 28 * sizes.nodes
        for at_once, threads in splits:
            working = at_once * (panels * panel_bytes + 2 * threads * sizes.chunk_bytes)
            peak = shared + max(working, 2 * NODE_BYTES * sizes.nodes)
            work = spec.hops * hopping * hop_seconds + BYTE_SECONDS * panel_bytes
            reading = at_once * BYTE_SECONDS * panel_bytes
            task = TASK_SECONDS + reading + work / threads * _sharing(threads)
            rounds = -(-sizes.panels // (at_once * machine.count))
            seconds = preparing * hop_seconds / machine.cores + rounds * task
            if peak <= machine.budget.available_bytes:
                yield Plan(
                    at_once, threads, peak, seconds, sizes.stored_bytes, sizes.panels, layout
                )


def _linear_sweep(sizes: Sizes) -> Sweep:
    height, width = sizes.chunk
    return Sweep(sizes.nodes, sizes.entries, height, sizes.panels, 4 * width, 4 * width, 8 * width)


def _sharing(threads: int) -> float:
    return 1 + SHARING_COST * math.log2(threads)


@cache
def _quotients(number: int) -> list[int]:
    """The sizes of the largest share, however many shares `number` is split into. Falling."""
    found = [number]
    while found[-1] > 1:
        shares = -(-number // (found[-1] - 1))
        found.append(-(-number // shares))
    return found


def _joins(spec: PropagationSpec) -> bool:
    return sections(spec) > 1 or spec.hops == 0


def _join_peak(sizes: Sizes, spec: PropagationSpec) -> int:
    may_join = _joins(spec) or spec.precision == "half"
    return joining_bytes(sizes.nodes, sizes.columns * sections(spec)) if may_join else 0
