"""The chunk shape of a matrix of features: blocks of rows by panels of columns.

It follows from the matrix's shape alone, never from the memory or the workers at hand. So every
attempt at a result writes the same chunks, and equal content has an equal digest.
"""

from hopline.storage.arrays.chunked import Array
from hopline.storage.backends.files import Files

BLOCK_VALUES = 1 << 22
"""The most values in a block of rows, across all its panels, unless MIN_BLOCK_ROWS needs more."""
MIN_BLOCK_ROWS = 512
"""With smaller chunks, opening their files takes longer than reading them."""
MAX_BLOCK_ROWS = 1 << 16
PANEL_WIDTHS = (8, 16, 32)


def panel_width(columns: int) -> int:
    """The narrowest panel that holds all the columns, or else the widest."""
    return next((width for width in PANEL_WIDTHS if width >= columns), PANEL_WIDTHS[-1])


def block_rows(rows: int, columns: int) -> int:
    most = min(max(BLOCK_VALUES // max(columns, 1), MIN_BLOCK_ROWS), MAX_BLOCK_ROWS)
    blocks = max(-(-rows // most), 1)
    return max(-(-rows // blocks), 1)


def block_values(rows: int, columns: int) -> int:
    """The most in a block of such a matrix, or of any smaller one."""
    return min(min(rows, MAX_BLOCK_ROWS) * columns, max(BLOCK_VALUES, MIN_BLOCK_ROWS * columns))


def chunk_shape(rows: int, columns: int) -> tuple[int, int]:
    return block_rows(rows, columns), panel_width(columns)


def create_panels(files: Files, key: str, rows: int, columns: int) -> Array:
    """Declare a float32 matrix whose chunks the kernel can use as they are."""
    return Array.create(files, key, (rows, columns), chunk_shape(rows, columns))
