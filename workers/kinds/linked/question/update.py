"""The update for a question: that of linked tables, and then the labels are made anew."""

from dataclasses import replace

from hopline._arrays import Int32s
from hopline.workers.ingest.changes import Update, Updated
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.kinds.linked.question.backtest import store_question
from hopline.workers.kinds.linked.question.entities import find_entities
from hopline.workers.kinds.linked.question.plan import Plan
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.kinds.linked.update.merging import Merger
from hopline.workers.kinds.linked.update.stage import update_linked


def update_question(update: Update) -> Updated:
    files, before, spec = update.graph.files, update.graph.manifest, update.spec
    graph = (updated := update_linked(update, _entities)).graph
    Plan.load(files, before.data).save(files, update.data)
    stored = TableFiles(files, update.data, Schema.load(files, update.data))
    manifest = store_question(update.context, update.scratch, stored, spec, graph.manifest, before)
    return replace(updated, graph=replace(graph, manifest=manifest))


def _entities(merger: Merger) -> tuple[Int32s, Nodes]:
    entities = find_entities(merger.new, merger.update.spec)
    return entities.rows, entities.nodes
