"""Storing what a question adds to the graph of its entities, and saying the question back."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from hopline.specs.graph import GraphSpec
from hopline.specs.times import format_moment
from hopline.storage.arrays import chunked as arrays
from hopline.storage.graphs.graph import GraphDraft, split_sizes
from hopline.storage.graphs.question import BACKTEST, Answer, ExamplesRecord, QuestionRecord
from hopline.storage.manifests import GraphContents, GraphManifest
from hopline.workers.ingest.labels.report import LabelReport, report_labels
from hopline.workers.ingest.nodes import graph_digest, save_nodes
from hopline.workers.kinds.linked.question.asking import Asking
from hopline.workers.kinds.linked.question.by_cutoff import by_cutoff
from hopline.workers.kinds.linked.question.cutoffs import UnanswerableError
from hopline.workers.kinds.linked.question.examples import Examples, make_examples
from hopline.workers.kinds.linked.question.formulas import Asker
from hopline.workers.kinds.linked.question.lists.edges import store_edges
from hopline.workers.kinds.linked.stored import StoredTables, TableFiles
from hopline.workers.runtime.context import Context

C = TypeVar("C", bound=GraphContents)


def store_question(
    context: Context,
    scratch: str,
    stored: TableFiles,
    spec: GraphSpec,
    contents: C,
    earlier: GraphManifest | None,
) -> C:
    """`contents` are those of the entities, and `earlier` is the graph that these tables follow."""
    asking = Asking.of(stored, spec)
    now, rows = int(stored.load(f"{stored.data}/nows")[0]), asking.entities.rows
    dates = spec.model_dump(mode="json", include={"val_from", "test_from"})
    before = earlier.question if earlier and dates.items() <= earlier.options.items() else None
    asking = replace(asking, now=now, asked_at=before.asked_at if before else now)
    asker = Asker(StoredTables(stored), asking.plan, asking.horizon)
    admitted = asker.admitted(rows, np.full(len(rows), now))
    arrays.save(stored.files, f"{stored.data}/admitted", admitted)
    record, report, labels_until, cutoffs = None, contents.report, None, []
    try:
        labels_until = asking.covered()[1] - asking.horizon
        examples = make_examples(context, scratch, asking)
    except UnanswerableError as error:
        sentence = str(error)
    else:
        nodes, digest = examples.nodes, _save(stored, examples, contents.digest)
        labels, sentence = report_labels(nodes.labels, nodes.classes), _say_back(asking, examples)
        if asking.plan.answer == "list":  # their lengths are no classes
            labels = LabelReport(None, None, labels.labelled)
        record = ExamplesRecord(nodes=len(nodes.ids), labels=labels.record(), digest=digest)
        report = report | labels.entries() | {"split": split_sizes(examples.nodes.split)}
        cutoffs = [*by_cutoff(asking.plan.answer, examples)]
    if asking.plan.answer == "list":
        store_edges(context, asking, examples.cutoffs if record else None)
    asked = QuestionRecord(
        **asking.question.model_dump(exclude={"every"}),
        answer=asking.plan.answer,
        cutoff=now,
        asked_at=asking.asked_at,
        labels_until=labels_until,
        examples=record,
        sentence=sentence,
    )
    shown = asked.summary() | {"admitted": int(admitted.sum()), "cutoffs": cutoffs}
    return contents.model_copy(update={"question": asked, "report": report | {"question": shown}})


def _save(stored: TableFiles, examples: Examples, tables_digest: str) -> str:
    """Gives their digest."""
    draft = GraphDraft(stored.files, f"{stored.data}/{BACKTEST}")
    draft.save_ids(examples.nodes.ids)
    save_nodes(draft, examples.nodes)
    arrays.save(draft.files, f"{draft.data}/examples", examples.entities)
    arrays.save(draft.files, f"{draft.data}/times", examples.cutoffs.times[examples.places])
    return graph_digest(examples.nodes.ids, tables_digest, BACKTEST)


def _say_back(asking: Asking, examples: Examples) -> str:
    question, answer, times = asking.question, asking.plan.answer, examples.cutoffs.times
    among = f" with {question.among}" if question.among else ""
    asks = f"whether {question.target}" if answer == "truth" else f"what {question.target} will be"
    sizes = split_sizes(examples.nodes.split)
    return (
        f"Of {asking.spec.predict}{among}, the question is {asks} over the next "
        f"{question.horizon}: {len(times):,} cutoffs from {format_moment(int(times[0]))} to "
        f"{format_moment(int(times[-1]))} give {sizes['train']:,} train, {sizes['val']:,} val and "
        f"{sizes['test']:,} test examples{''.join(_remarks(answer, examples))}."
    )


def _remarks(answer: Answer, examples: Examples) -> Iterator[str]:
    nodes = examples.nodes
    counts = np.bincount(nodes.labels, minlength=len(nodes.classes))
    if answer == "truth":
        yield f", of which {100 * counts[-1] / counts.sum():.3g}% are true"
    elif answer in ("number", "list"):
        mean = counts @ nodes.classes.numbers[:, 0] / counts.sum()
        yield f", with a mean of {mean:,.4g}{' items' * (answer == 'list')}"
    else:
        yield f", in {len(counts):,} classes"
    if examples.shares:
        kept = (f"{100 * x:.2g}% of {one.name.lower()}" for one, x in examples.shares.items())
        yield f" (there would be too many, so these are a sample: {', '.join(kept)})"
