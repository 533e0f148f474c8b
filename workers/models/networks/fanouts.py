"""How many neighbours the sampled networks draw. Their memory is planned without loading torch."""

SAGE_FANOUTS = (10, 25)
"""The paper's: for a node of the batch, and for each node that it reaches."""
FASTGCN_VALIDATION_FANOUT = 32
