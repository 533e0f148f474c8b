"""What makes a new version of each kind of graph from a day's changes."""

from hopline.workers.ingest.changes import Updater
from hopline.workers.kinds.edge_list.update.counting import measure_edge_list
from hopline.workers.kinds.edge_list.update.patching import update_edge_list
from hopline.workers.kinds.linked.update.day import measure_linked
from hopline.workers.kinds.linked.update.stage import update_linked

UPDATERS = {
    "edge_list": Updater(update_edge_list, measure_edge_list),
    "linked": Updater(update_linked, measure_linked),
}
"""A graph of documents has none: one more document changes the weight of every word."""
