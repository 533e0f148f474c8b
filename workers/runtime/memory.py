"""How a stage states its memory, and the budget that admits it. Pure arithmetic.

A stage states the bytes that it holds, from sizes alone and with no allowance for error. `Budget`
adds the process and the one margin, and is the one place that refuses.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from hopline.errors import InputError

MIB = 1 << 20
PROCESS_BYTES = 152 * MIB
"""Python with numpy, Arrow, numba and Dask loaded, and what a first run keeps from compiling."""
MARGIN = Fraction(9, 8)
"""All that stages state is multiplied by this, for small arrays and for holes in the heap."""

TASK_BYTES = 80 * MIB
"""A task that parses a file, or reads and converts batches."""
NODE_BYTES = 24
"""A node in a few arrays, such as its label, its split and its place in a sort."""
KEY_BYTES = 64
"""A row or a distinct value that is hashed, sorted and renumbered, apart from its text."""
SURVEY_BYTES = 92 * MIB
"""Every command that reads tables needs this much, so it may be used to learn their sizes."""


class TooLittleMemoryError(InputError):
    """The budget can't hold the `needed` bytes."""

    needed = 0


@dataclass(frozen=True)
class Need:
    """What one stage holds: `task` bytes in each task, and `held` bytes beside them."""

    task: int
    held: int = 0

    @property
    def minimum_bytes(self) -> int:
        return self.held + self.task


READING = Need(TASK_BYTES)


@dataclass(frozen=True)
class Budget:
    """`total` bytes of anonymous memory. Pages mapped from files are the kernel's to reclaim."""

    total: int
    held: int = 0
    """What earlier stages and loaded libraries still hold."""

    @property
    def available_bytes(self) -> int:
        """The most that a stage may state."""
        return (self.total - PROCESS_BYTES) // MARGIN - self.held

    def mib_for(self, needed: int) -> int:
        """The budget that admits a stage of `needed` bytes."""
        return math.ceil((PROCESS_BYTES + MARGIN * (self.held + int(needed))) / MIB)

    def raised_to(self, needed: int) -> "Budget":
        return replace(self, total=max(self.total, self.mib_for(needed) * MIB))

    def tasks_at_once(self, need: Need) -> int:
        """As many as fit, and at least one."""
        return max((self.available_bytes - need.held) // max(need.task, 1), 1)

    def require(self, needed: int, work: str) -> None:
        """Refuse `work` if the `needed` bytes don't fit."""
        if needed > self.available_bytes:
            error = TooLittleMemoryError(
                f"A budget of {self.total // MIB} MiB is too small to {work}. "
                f"For its minimum memory, give --memory {self.mib_for(needed)}MiB."
            )
            error.needed = needed
            raise error
