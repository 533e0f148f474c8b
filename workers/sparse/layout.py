"""Choosing how to lay out an adjacency, from its size and this machine's caches."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

SHORT_INDEX_BITS = 16
UNTILED = 31
ROW_BYTES = 128
"""A node's row in a panel of full width."""
EDGES_A_TILE = 20
"""With fewer edges from each tile to a row, starting the row again costs more than a tile saves."""
HALF_COST = 0.6
"""A hop that gathers float16, beside one that gathers float32."""

_TYPICAL_CACHES = (1 << 20, 32 << 20)


@dataclass(frozen=True)
class Layout:
    bits: int = UNTILED
    """A tile is 2**bits sources."""
    reorder: bool = False

    def bytes(self, nodes: int, entries: int, weighted: bool) -> int:
        """The memory that this layout takes, beyond the adjacency that it is made from."""
        if self == Layout():
            return 0
        each = (2 if self.bits <= SHORT_INDEX_BITS else 4) + (4 if weighted else 0)
        return entries * each + nodes * (4 + 8 * tile_count(nodes, self.bits))


def tile_count(nodes: int, bits: int) -> int:
    return (max(nodes - 1, 0) >> bits) + 1


@cache
def cache_share() -> int:
    """The bytes of cache that one core can count on, when others use the last level too."""
    folders = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = sorted(int(path.read_text().strip().removesuffix("K")) << 10 for path in folders)
    own, shared = sizes[-2:] if len(sizes) > 2 else _TYPICAL_CACHES
    return max(own, min(shared // 8, ROW_BYTES << SHORT_INDEX_BITS))


class Option(NamedTuple):
    """A layout and its costs, in hops of one panel over the edges as they are stored."""

    layout: Layout
    preparing: float
    hopping: float


def layouts(nodes: int, entries: int, cache_bytes: int, half: bool = False) -> list[Option]:
    """Those that can repay their preparation on this adjacency, and the stored one."""
    if half:
        as_single = layouts(nodes, entries, min(2 * cache_bytes, ROW_BYTES << SHORT_INDEX_BITS))
        return [option._replace(hopping=HALF_COST * option.hopping) for option in as_single]
    options = [Option(Layout(), 0, 1)]
    if nodes * ROW_BYTES <= cache_bytes:
        return options
    fitting = (cache_bytes // ROW_BYTES).bit_length() - 1
    for bits in range(fitting, fitting + 3):
        tiles = tile_count(nodes, bits)
        if tiles > 1 and entries >= EDGES_A_TILE * tiles * nodes:
            return [
                *options,
                Option(Layout(bits), 1.0, 0.55),
                Option(Layout(bits, True), 2.0, 0.4),
            ]
    # Where rows are very short, a hop is mostly a pass over the panel, whatever the order.
    return [*options, Option(Layout(reorder=True), 1.6, 0.55)] if entries >= 4 * nodes else options


def choose_layout(
    nodes: int, entries: int, uses: float, cache_bytes: int, half: bool = False
) -> Layout:
    """The best layout for an adjacency that will take one panel through a hop `uses` times.

    Costs are compared for each use, since `uses` may be infinite.
    """
    options, uses = layouts(nodes, entries, cache_bytes, half), max(uses, 1)
    return min(options, key=lambda option: option.preparing / uses + option.hopping).layout
