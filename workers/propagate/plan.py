"""Turning a graph's sizes and a memory budget into a way to propagate. Pure arithmetic."""

from dataclasses import dataclass, replace

from hopline.specs.propagation import PropagationSpec
from hopline.storage.panels import chunk_shape
from hopline.workers.runtime.memory import MIB, Budget
from hopline.workers.sparse.formulas import directions, filter_steps, sections
from hopline.workers.sparse.layout import Layout, choose_layout
from hopline.workers.sparse.operator import panels_needed

NODE_BYTES = 28
"""For each node, whatever the plan: its factors, its rank and where its edges start."""
PREPARING_NODE_BYTES = 48
"""Held for each node while a layout is made, before there are any panels."""
RESTRICTED_BLOCK_BYTES = 24 * MIB
"""The edges of one block of the adjacency that come from one slab."""
PANEL_TO_SHARE = 128 * MIB
"""Two threads share a panel this large, which is as fast and takes half the memory."""
EDGES_TO_SHARE = 1 << 24
"""A hop with fewer entries isn't worth sharing between machines."""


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


@dataclass(frozen=True)
class Machine:
    """One process that runs tasks, and how many such there are."""

    budget: Budget
    cores: int
    cache_bytes: int
    count: int = 1


@dataclass(frozen=True)
class Plan:
    at_once: int
    """Tasks in one process."""
    threads: int
    """In each task."""
    layout: Layout
    slab_blocks: int | None
    """None where a task takes a whole panel through all the hops. Otherwise a task is one hop of
    this many row blocks of a panel, and reads its sources as many at a time."""
    data_bytes: int
    """The projected peak, beyond the process itself."""
    tasks: int = 0
    disk_bytes: int = 0


def least_bytes(sizes: Sizes, spec: PropagationSpec | None = None) -> int:
    """The data that a propagation holds at the very least. Without `spec`, it is a single hop."""
    hopping = NODE_BYTES * sizes.nodes + _slab_bytes(sizes, 1)
    return max(hopping, _join_peak(sizes, spec) if spec else 0)


def joining_bytes(nodes: int, columns: int) -> int:
    """One task that sets sections side by side: a row block of each, and of the whole."""
    return 10 * chunk_shape(nodes, columns)[0] * columns


def plan_propagation(sizes: Sizes, spec: PropagationSpec, machine: Machine) -> Plan:
    """The fastest plan that fits. Raises InputError, with the least budget, if none does."""
    machine.budget.require(least_bytes(sizes, spec), "propagate this graph")
    too_few_panels = sizes.panels < machine.count and sizes.entries >= EDGES_TO_SHARE
    whole = None if too_few_panels else _whole_panels(sizes, spec, machine)
    plan = whole or _slabs(sizes, machine)

    result = replace(sizes, columns=sizes.columns * sections(spec))
    kept = sum(step.kept for step in filter_steps(spec))
    tasks, temporary = sizes.panels * len(directions(spec)) if spec.hops else 0, 0
    if plan.slab_blocks:
        tasks *= spec.hops * -(-sizes.blocks // plan.slab_blocks)
        temporary = min(spec.hops - kept, 2)
    if _joins(spec):
        tasks += result.blocks
        temporary += len(directions(spec)) * kept
    return replace(
        plan,
        data_bytes=max(plan.data_bytes, _join_peak(sizes, spec)),
        tasks=tasks,
        disk_bytes=result.stored_bytes + temporary * sizes.stored_bytes,
    )


def _joins(spec: PropagationSpec) -> bool:
    return sections(spec) > 1 or spec.hops == 0


def _join_peak(sizes: Sizes, spec: PropagationSpec) -> int:
    return joining_bytes(sizes.nodes, sizes.columns * sections(spec)) if _joins(spec) else 0


def _whole_bytes(sizes: Sizes, panels: int, at_once: int, threads: int) -> int:
    return at_once * (panels * 4 * sizes.nodes * sizes.chunk[1] + 2 * threads * sizes.chunk_bytes)


def _whole_panels(sizes: Sizes, spec: PropagationSpec, machine: Machine) -> Plan | None:
    """The edges are laid out in memory if they fit too. If not, they are mapped from the store."""
    uses = sizes.panels * spec.hops / machine.count
    best = choose_layout(sizes.nodes, sizes.entries, uses, machine.cache_bytes)
    panels = panels_needed(filter_steps(spec))
    sharing = 2 if 4 * sizes.nodes * sizes.chunk[1] >= PANEL_TO_SHARE else 1
    most = min(max(machine.cores // sharing, 1), sizes.panels)
    for layout in (best, Layout()):
        shared = layout.bytes(sizes.nodes, sizes.entries, sizes.weighted) + NODE_BYTES * sizes.nodes
        for at_once in range(most, 0, -1):
            threads = machine.cores // at_once
            working = _whole_bytes(sizes, panels, at_once, threads)
            peak = shared + max(working, PREPARING_NODE_BYTES * sizes.nodes)
            if peak <= machine.budget.available_bytes:
                return Plan(at_once, threads, layout, None, peak)
    return None


def _slab_bytes(sizes: Sizes, blocks: int) -> int:
    return (2 * blocks + 2) * sizes.chunk_bytes + min(RESTRICTED_BLOCK_BYTES, 8 * sizes.entries)


def _slabs(sizes: Sizes, machine: Machine) -> Plan:
    shared = NODE_BYTES * sizes.nodes
    available = machine.budget.available_bytes - shared
    at_once = max(min(machine.cores, available // _slab_bytes(sizes, 1)), 1)
    fitting = (available // at_once - _slab_bytes(sizes, 0)) // (2 * sizes.chunk_bytes)
    spread = -(-sizes.blocks * sizes.panels // (at_once * machine.count))
    blocks = max(min(fitting, spread, sizes.blocks), 1)
    return Plan(at_once, 1, Layout(), blocks, shared + at_once * _slab_bytes(sizes, blocks))
