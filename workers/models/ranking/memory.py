"""The sizes of a ranking's parts, and what each step holds. Pure arithmetic.

No size depends on the budget, so neither does any list. The edges and the filters are mapped.
"""

from hopline.workers.models.ranking.edges import PIECE_ENTRIES
from hopline.workers.models.ranking.records import Options
from hopline.workers.runtime.libraries import LIGHTGBM
from hopline.workers.runtime.memory import MIB, Need

PANEL = 32
MOST_FREQUENCIES = 512
MOST_CONTENT_COLUMNS = 4096
MOST_PROJECTED_COLUMNS = 256
BATCH = 64
"""The sources that are ranked together."""
MIX_VALUES = 1 << 24
"""The signals that the mix is chosen on."""
TREE_VALUES = 3 << 23
"""The signals that the trees are taught on. They are judged on half as many."""
ENTRY_BYTES = 120
"""An edge while it is selected, sorted and added up."""
TRANSPOSED_ENTRIES = 1 << 22
"""With room for fewer, transposing would take too many passes."""

SIGNALS = 64
"""No pair has more, apart from its source's own features."""
_POOL = 1024
"""No pool is wider."""
_PERIODS = 6


def frequency_columns(targets: int) -> int:
    """The columns that subspace iteration carries, in whole panels."""
    wanted = min(MOST_FREQUENCIES, (1 << 25) // max(targets, 1), targets // 3)
    return max(wanted // PANEL, 1) * PANEL


def content_columns(targets: int, width: int) -> int:
    """Features are kept whole where that is cheap, and are otherwise projected."""
    fitting = max((1 << 24) >> max(targets - 1, 1).bit_length(), 64)
    if width <= min(fitting, MOST_CONTENT_COLUMNS):
        return width
    return min(fitting, MOST_PROJECTED_COLUMNS)


def reading(sources: int, targets: int, entries: int, longest: int = 0) -> Need:
    """Passes over the edges, in the job's process. `longest` is the most edges of one source."""
    piece = min(entries, PIECE_ENTRIES + longest) * ENTRY_BYTES
    return Need(max(piece, min(entries, TRANSPOSED_ENTRIES) * 8), 40 * sources + 112 * targets)


def neighbours(targets: int) -> Need:
    return Need(8 * targets + min(targets, 4096) * 256 * 20, 16 * targets)


def frequencies(sources: int, targets: int) -> Need:
    columns = frequency_columns(targets)
    return Need(4 * PANEL * (sources + 2 * targets) + 8 * MIB, 5 * columns * targets)


def content(targets: int, width: int) -> Need:
    """The vectors as floats and as bytes, and then an index of them and its answers."""
    columns = content_columns(targets, width)
    projecting = 24 * width * columns if columns < width else 0
    blocks = min(48 * MIB, 16 * targets * max(width, targets))
    return Need(blocks + projecting, targets * (5 * columns + 4 * 4 * PANEL + 512))


def ranking(sources: int, targets: int, extra: int = 0, longest: int = 0) -> Need:
    """A task that ranks. `longest` is the most edges of one batch of sources."""
    signals = BATCH * (min(targets, _POOL) * SIGNALS + 256 * extra * 3) * 4
    return Need(
        signals + 8 * max(sources, targets) + longest * ENTRY_BYTES + 12 * MIB, 24 * sources
    )


def learning(sources: int, targets: int, trees: bool) -> int:
    """The examples that the job's process holds, with the copies that are made of them."""
    values = _PERIODS * sources * min(targets, _POOL) * SIGNALS // 4
    return min(10 * values, max(10 * MIX_VALUES, 10 * TREE_VALUES if trees else 0))


def minimum_bytes(
    sources: int, targets: int, entries: int, feature_width: int, options: Options
) -> int:
    """The least that `fit` can run in, unless one source has a large share of the edges."""
    steps = [
        reading(sources, targets, entries, PIECE_ENTRIES),
        neighbours(targets),
        frequencies(sources, targets),
        ranking(sources, targets, longest=min(entries, PIECE_ENTRIES)),
        *([content(targets, feature_width)] if feature_width else []),
    ]
    held = learning(sources, targets, options.trees)
    held += LIGHTGBM.loaded_bytes if options.trees else 0
    return held + max(step.minimum_bytes for step in steps)
