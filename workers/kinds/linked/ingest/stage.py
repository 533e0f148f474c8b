"""Ingest of linked tables: their keys, then what is learnt of them, and then their values."""

from collections import Counter
from dataclasses import dataclass, replace

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.specs.tables import did_you_mean
from hopline.storage.backends.files import Files
from hopline.storage.graphs.description import GraphDescription
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphContents, GraphManifest
from hopline.workers.ingest.inputs import Inputs
from hopline.workers.ingest.kind import Ingestion
from hopline.workers.ingest.opening import with_input_types
from hopline.workers.ingest.outline import Outline
from hopline.workers.ingest.report import reading_counts, reading_warnings
from hopline.workers.ingest.roles import InputTables
from hopline.workers.kinds.linked.ingest.assembly import (
    Timing,
    assemble,
    reversing_bytes,
    time_spans,
)
from hopline.workers.kinds.linked.ingest.delays import check_same_delays, with_delays
from hopline.workers.kinds.linked.ingest.examples import PredictedRows, read_predicted
from hopline.workers.kinds.linked.ingest.fitting import learn_schema
from hopline.workers.kinds.linked.ingest.keys import Keys, store_keys
from hopline.workers.kinds.linked.ingest.label_cutoffs import keep_label_cutoffs, labelled_as_of
from hopline.workers.kinds.linked.ingest.report import describe_tables, find_warnings, table_columns
from hopline.workers.kinds.linked.ingest.required import require_times
from hopline.workers.kinds.linked.ingest.roles import (
    declared_schema,
    naming_table,
    open_tables,
    without_ignored_links,
)
from hopline.workers.kinds.linked.ingest.values import store_values
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.kinds.linked.stored import StoredTables, TableFiles, latest_cutoff
from hopline.workers.kinds.linked.versions.changes import Changes
from hopline.workers.kinds.linked.versions.keeping import keep_past, looks_back
from hopline.workers.kinds.linked.versions.successors import find_successors
from hopline.workers.kinds.linked.versions.valid_from import (
    Versioned,
    count_missing,
    find_versions,
    fold,
    folded_keys,
    value_rows,
)
from hopline.workers.runtime.disk import require_disk
from hopline.workers.runtime.memory import KEY_BYTES
from hopline.workers.tables.listing import find_sources


@dataclass(frozen=True)
class _Survey:
    stored: TableFiles
    tables: InputTables
    keys: Keys
    predicted: PredictedRows
    warnings: list[str]
    versioned: dict[str, Versioned]

    def describe(
        self, spec: GraphSpec, timing: Timing, missing: dict[str, Counter[str]]
    ) -> GraphDescription:
        schema, tables, keys = self.stored.schema, self.tables, self.keys
        warnings = [*reading_warnings(tables.values()), *self.warnings]
        warnings += find_warnings(schema, keys.link_counts, spec)
        opened, nodes = [(name, own.table) for name, own in tables.items()], self.predicted.nodes
        columns = with_input_types(table_columns(schema, tables, missing), opened)
        notes = reading_counts([one.table for one in tables.values()])
        return describe_tables(
            schema, nodes, keys.rows, timing, keys.link_counts, columns, notes, warnings
        )


class LinkedIngester:
    """Tables that are joined by keys. The graph's nodes are the rows of the predicted one."""

    def find_inputs(self, spec: GraphSpec) -> Inputs:
        """The files of each table, in the order of the tables' names."""
        if not spec.predict:
            raise InputError(
                'Name the table whose rows get predictions, as predict = "NAME" below [graph]. '
                + did_you_mean("", spec.tables)
            )
        if spec.predict not in spec.tables and not spec.question:
            raise InputError(
                f"The predicted table {spec.predict!r} has no file, and so no labels. Ask a "
                "question of it with --target and --horizon, or give it a path."
            )
        sources = []
        for name, table in sorted(spec.tables.items()):
            with naming_table(name):
                sources.append(find_sources(table.path))
        return Inputs(
            without_ignored_links(spec), sources, [f"rows.{name}" for name in sorted(spec.tables)]
        )

    def learnt(self, files: Files, like: GraphManifest) -> str:
        """Labels take their cutoffs, and rows their earlier versions, from that very graph."""
        schema = Schema.load(files, like.data)
        return schema.model_dump_json() + (like.data if looks_back(like) else "")

    def settle(self, job: Ingestion, schema: Schema, tables: InputTables) -> Schema:
        """With what follows from the names and types of the columns alone."""
        return schema

    def predicted_rows(
        self, job: Ingestion, stored: TableFiles, tables: InputTables, keys: Keys
    ) -> tuple[PredictedRows, PredictedRows]:
        """Those that become the graph's nodes, and those that learning the columns goes by."""
        name = stored.schema.predict
        found = read_predicted(job.context, stored, tables[name], keys.ids[name])
        return found, found

    def preview(self, job: Ingestion) -> GraphDescription:
        found, spec = _survey(self, job), job.inputs.spec
        return found.describe(spec, time_spans(found.stored, latest_cutoff(spec)), {})

    def build(self, job: Ingestion) -> GraphContents:
        return self.store_tables(job)[0]

    def store_tables(self, job: Ingestion) -> tuple[GraphContents, InputTables]:
        found, draft, spec = _survey(self, job), job.draft, job.inputs.spec
        stored, nodes, rows = found.stored, found.predicted.nodes, found.keys.rows
        context = job.context.holding(_held_bytes(found.predicted))
        widths = (table.stored_width * rows[name] for name, table in stored.schema.tables.items())
        require_disk(draft.files, 8 * sum(widths), "store these tables")
        rows = value_rows(stored, found.keys, found.versioned)
        missing = store_values(context, stored, job.scratch, found.tables, rows)
        given = {name: fold(stored, one) for name, one in found.versioned.items()}
        missing |= {name: count_missing(stored, found.tables[name]) for name in given}
        found = replace(found, keys=folded_keys(stored, found.keys, found.versioned))
        earlier = job.like and Graph(draft.files, job.like)
        changes = None
        if earlier and looks_back(earlier.manifest) and not job.correct:
            old = StoredTables.of(earlier)
            changes = Changes(old, stored, find_successors(old.stored, stored))
        latest = keep_past(context, stored, spec, given, changes)
        digest, timing = assemble(context, stored, found.predicted.rows, nodes, latest)
        labelled = keep_label_cutoffs(earlier, stored, nodes.ids, spec, digest) if earlier else None
        contents = GraphContents(
            **dict(found.describe(spec, timing, missing)),
            edges=sum(counts["matched"] for counts in found.keys.link_counts),
            directed=True,  # as results have always given it: a link leads from one row to another
            digest=digest,
            labelled_digest=labelled,
            labelled_as_of=labelled_as_of(spec, job.like),
        )
        return contents, found.tables


def _survey(ingester: LinkedIngester, job: Ingestion) -> _Survey:
    """Stores the schema, ids, times and link targets."""
    context, draft, scratch, spec = job.context, job.draft, job.scratch, job.inputs.spec
    declared = declared_schema(spec)
    learnt = Schema.load(draft.files, job.like.data) if job.like else None
    if learnt:
        _check_same(learnt, declared)
        check_same_delays(learnt, spec)
    else:
        require_times(spec, declared.predict)
    stored = TableFiles(draft.files, draft.data, learnt or declared)
    tables = open_tables(job, stored.schema)
    stored = replace(stored, schema=ingester.settle(job, stored.schema, tables))
    longest = max(one.table.rows for one in tables.values())
    own_rows = tables[declared.predict].table.rows if declared.predict in tables else 0
    # What the later stages need follows from the schema, so it is learnt under any budget.
    context = context.surveying(reversing_bytes(longest) + 2 * KEY_BYTES * own_rows)
    versioned, tables, firsts = find_versions(context, tables, stored.schema)
    keys = store_keys(context, stored, scratch, tables, firsts)
    stored = replace(stored, schema=learnt or with_delays(stored, tables, spec))
    predicted, examples = ingester.predicted_rows(
        replace(job, context=context), stored, tables, keys
    )
    warnings = list[str]()
    if not learnt:
        schema, warnings = learn_schema(context, stored, tables, keys, examples, spec)
        stored = replace(stored, schema=schema)
    found, nodes = _Survey(stored, tables, keys, predicted, warnings, versioned), predicted.nodes
    targets = max(len(one.ids) for one in keys.ids.values())
    needed = _held_bytes(predicted) + reversing_bytes(targets)
    stored.schema.save(draft.files, draft.data)
    features = sum(len(table.features) for table in stored.schema.tables.values())
    outline = replace(Outline.of(nodes, features), reading_bytes=needed, times=predicted.times)
    job.check_budget(replace(outline, stored_at=(draft.files, draft.data)))
    return found


def _held_bytes(predicted: PredictedRows) -> int:
    return KEY_BYTES * len(predicted.rows) + predicted.nodes.held_bytes


def _check_same(learnt: Schema, declared: Schema) -> None:
    """The model's features follow these very links and times."""

    def facts(schema: Schema) -> set[str]:
        listed = [table for table in schema.tables.values() if not table.from_links]
        return {
            f"predictions for {schema.predict!r}",
            *(f"a table {table.name!r}" for table in listed),
            *(f"times in {table.name!r}" for table in listed if table.timed),
            *(f"a time_link {one.time_link!r} in {one.name!r}" for one in listed if one.time_link),
            *(
                f"a link {one.column!r} from {one.table!r} to {one.target!r}"
                for one in schema.links
            ),
        }

    for fact in sorted(facts(learnt) - facts(declared), key=len):
        raise InputError(f"The model was trained with {fact}. Give the same, or use hopline run.")
    for fact in sorted(facts(declared) - facts(learnt), key=len):
        raise InputError(f"The model was trained without {fact}. Leave it out, or use hopline run.")
