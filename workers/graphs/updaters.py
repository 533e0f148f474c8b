"""What makes a new version of each kind of graph from a day's changes."""

from collections.abc import Callable

from hopline.workers.graphs.changes import Update, Updated
from hopline.workers.graphs.edge_list.update.patching import update_edge_list
from hopline.workers.graphs.linked.update.stage import update_linked

UPDATERS: dict[str, Callable[[Update], Updated]] = {
    "tables": update_edge_list,
    "linked": update_linked,
}
"""A graph of documents has none: one more document changes the weight of every word."""
