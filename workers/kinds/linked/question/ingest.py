"""Ingest for a question: that of linked tables with the entities as nodes, and then the labels."""

from dataclasses import replace

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.graphs.description import GraphDescription
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphContents, GraphManifest
from hopline.workers.ingest.inputs import Inputs
from hopline.workers.ingest.kind import Ingestion
from hopline.workers.ingest.labels.distinct import distinct_labels
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.ingest.outline import outline_of
from hopline.workers.ingest.roles import InputTables
from hopline.workers.kinds.linked.ingest.examples import PredictedRows
from hopline.workers.kinds.linked.ingest.giveaways import refuse_giveaway_columns, refuse_giveaways
from hopline.workers.kinds.linked.ingest.keys import Keys
from hopline.workers.kinds.linked.ingest.leaks import rows_seen
from hopline.workers.kinds.linked.ingest.measures import MeasureReader
from hopline.workers.kinds.linked.ingest.stage import LinkedIngester
from hopline.workers.kinds.linked.question.asking import Asking
from hopline.workers.kinds.linked.question.backtest import store_question
from hopline.workers.kinds.linked.question.cutoffs import UnanswerableError
from hopline.workers.kinds.linked.question.examples import stand_ins
from hopline.workers.kinds.linked.question.plan import Plan
from hopline.workers.kinds.linked.question.resolving import resolve
from hopline.workers.kinds.linked.schema import Measure, Schema
from hopline.workers.kinds.linked.stored import END_OF_TIME, StoredTables, TableFiles
from hopline.workers.runtime.context import Context


class QuestionIngester(LinkedIngester):
    def find_inputs(self, spec: GraphSpec) -> Inputs:
        for one in (spec, *map(spec.of_table, spec.tables)):
            if not (one.is_default("label_column") and one.is_default("split_column")):
                raise InputError(
                    "A question makes its own labels and split. Leave out label_column and "
                    "split_column, or else the question."
                )
        return super().find_inputs(spec)

    def settle(self, job: Ingestion, schema: Schema, tables: InputTables) -> Schema:
        """Stores the plan, and gives each table the measures that it reads."""
        files, question = job.draft.files, job.inputs.spec.question
        assert question
        if job.like:
            Plan.load(files, job.like.data).save(files, job.draft.data)
            return schema
        columns = {name: own.table.names for name, own in tables.items()}
        plan, measures = resolve(question, schema, columns)
        plan.save(files, job.draft.data)
        changed = dict(schema.tables)
        for name, own in tables.items():
            readers = {sql: MeasureReader.of_files(Measure(sql=sql), own) for sql in measures[name]}
            typed = [Measure(sql=sql, types=reader.types) for sql, reader in readers.items()]
            changed[name] = changed[name].model_copy(update={"measures": typed})
        return schema.model_copy(update={"tables": changed})

    def predicted_rows(
        self, job: Ingestion, stored: TableFiles, tables: InputTables, keys: Keys
    ) -> tuple[PredictedRows, PredictedRows]:
        asking = Asking.of(stored, job.inputs.spec)
        today = PredictedRows(asking.entities.nodes, asking.entities.rows, None, asking.now)
        return today, today if job.like else stand_ins(asking)

    def preview(self, job: Ingestion) -> GraphDescription:
        return self.build(job)

    def build(self, job: Ingestion) -> GraphContents:
        """The later stages' memory follows from the examples, so it is checked once those exist."""
        files, data, spec = job.draft.files, job.draft.data, job.inputs.spec
        contents, tables = self.store_tables(replace(job, check_budget=lambda outline: None))
        stored = TableFiles(files, data, Schema.load(files, data))
        contents = store_question(job.context, job.scratch, stored, spec, contents, job.like)
        assert contents.question
        if not (contents.question.examples or job.like):
            raise UnanswerableError(contents.question.sentence)
        graph = Graph(files, GraphManifest(**dict(contents), name="", data=data, options={}))
        job.check_budget(outline_of(graph if job.like else graph.as_labelled()))
        if not job.like and contents.question.answer != "list":
            _refuse_giveaways(job.context, stored, tables, graph.as_labelled())
        return contents


def _refuse_giveaways(
    context: Context, stored: TableFiles, tables: InputTables, examples: Graph
) -> None:
    (rows, times), schema = StoredTables.of(examples).examples(), stored.schema
    nodes = Nodes(examples.ids(), examples.labels(), distinct_labels(examples), examples.split())
    seen = rows_seen(stored, PredictedRows(nodes, rows, times, END_OF_TIME), END_OF_TIME)
    refuse_giveaway_columns(context, schema, tables, seen)
    encoders = {name: one.column_encoders for name, one in schema.tables.items()}
    refuse_giveaways(context, stored, tables, encoders, seen)
