"""The sizes at which a linear fit changes its method, and so the memory that it holds."""

MOST_COVARIANCE_COLUMNS = 1536
STRONG_DIRECTIONS = 256
"""For more columns, the L-BFGS preconditioner has only so many eigenvectors."""
MOST_SPANNING_ROWS = 768
"""So many training rows or fewer, if they are wide, are fitted in the space that they span."""
