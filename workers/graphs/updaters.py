"""What makes a new version of each kind of graph from a day's changes."""

from hopline.workers.graphs.changes import Updater
from hopline.workers.graphs.edge_list.update.counting import count_changes
from hopline.workers.graphs.edge_list.update.patching import update_edge_list
from hopline.workers.graphs.linked.update.day import count_rows
from hopline.workers.graphs.linked.update.stage import update_linked

UPDATERS = {
    "tables": Updater(update_edge_list, count_changes),
    "linked": Updater(update_linked, count_rows),
}
"""A graph of documents has none: one more document changes the weight of every word."""
