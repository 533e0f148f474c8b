"""Ingest of a table of documents. The edges follow from the words, so only the words are stored."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import xxhash

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.backends.files import Files
from hopline.storage.graphs.description import EntityRecord, GraphDescription
from hopline.storage.graphs.graph import Entities, GraphDraft
from hopline.storage.manifests import GraphContents, GraphManifest
from hopline.workers.ingest.guessing import guess_outline
from hopline.workers.ingest.inputs import Inputs
from hopline.workers.ingest.kind import Ingestion
from hopline.workers.ingest.node_keys import read_keys
from hopline.workers.ingest.nodes import (
    Nodes,
    check_split_dates,
    decode_keys,
    decoding_bytes,
    graph_digest,
    save_nodes,
)
from hopline.workers.ingest.opening import open_input, with_input_types
from hopline.workers.ingest.outline import Outline
from hopline.workers.ingest.report import (
    column_records,
    describe_graph,
    reading_counts,
    reading_warnings,
)
from hopline.workers.ingest.roles import (
    InputTable,
    TableRules,
    check_option,
    find_roles,
)
from hopline.workers.kinds.documents.corpus import Corpus
from hopline.workers.kinds.documents.reading import read_corpus
from hopline.workers.runtime.memory import KEY_BYTES, TASK_BYTES, TooLittleMemoryError
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import find_name, list_names
from hopline.workers.tables.listing import find_sources

_FOR_TABLES = (
    "source_column", "target_column", "weight_column", "column", "directed", "duplicates",
    "unknown_nodes", "scale", "max_width",
)  # fmt: skip


@dataclass(frozen=True)
class _Survey:
    table: InputTable
    """Its one feature is the text."""
    nodes: Nodes
    corpus: Corpus
    words: IdIndex


class DocumentIngester:
    """A table of texts. Those that a model is to score need have no labels and no words."""

    def find_inputs(self, spec: GraphSpec) -> Inputs:
        for option in _FOR_TABLES:
            if not spec.is_default(option):
                flag = "--" + option.replace("_", "-")
                raise InputError(f"--documents makes its own edges and features. Leave {flag} out.")
        return Inputs(spec, [find_sources(str(spec.documents))])

    def learnt(self, files: Files, like: GraphManifest) -> str:
        """The words are matched to the model's only when they are scored."""
        return "for a model"

    def preview(self, job: Ingestion) -> GraphDescription:
        return _describe(_survey(job))

    def build(self, job: Ingestion) -> GraphContents:
        return _save(job.draft, _survey(job))


def _survey(job: Ingestion) -> _Survey:
    context, scratch, spec, [sources] = (
        job.context,
        job.scratch,
        job.inputs.spec,
        job.inputs.sources,
    )
    rules = TableRules("documents", spec, [] if job.like else None)
    opened = open_input(context, f"{scratch}/table", str(spec.documents), sources, rules, job.like)
    [table] = find_roles([opened], rules)
    others = [*table.features, *table.extra]
    if not (text := find_name(others, spec.text_column)):
        raise InputError(
            f"{opened.address} has no column {quote(spec.text_column)} of text. Beside the id, "
            f"label and split it has: {list_names(others) or 'none'}. Name one with --text-column."
        )
    table = replace(table, features={text: "text"}, extra=())

    keys = read_keys(context, f"{scratch}/keys", [table])
    try:
        nodes = decode_keys(context, keys, spec)
        corpus, words = read_corpus(context, f"{scratch}/texts", opened, text, spec.null)
    except TooLittleMemoryError as short:
        needed = short.needed + decoding_bytes(keys, spec) + TASK_BYTES
        most_words = short.needed // KEY_BYTES
        guessed = guess_outline([], keys, spec)
        job.check_budget(replace(guessed, features=most_words, reading_bytes=needed))
        raise
    if not job.like:
        check_option(spec, "ignore_column", {"documents": opened.names})
        check_split_dates(nodes, spec)
        if not len(words):
            raise InputError(f"The column {quote(text)} holds no word. Check --text-column.")
    nodes = replace(nodes, entities=_copies(corpus))
    job.check_budget(Outline.of(nodes, len(words)))
    return _Survey(table, nodes, corpus, words)


def _copies(corpus: Corpus) -> Entities | None:
    """Documents with the same words are one entity, whatever their case and punctuation."""
    texts = (corpus.tokens[start:stop].data for start, stop in pairwise(corpus.starts))
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64)
    _, of_node, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    of_node[(counts[of_node] == 1) | (np.diff(corpus.starts) == 0)] = -1
    record = EntityRecord(name="text", share_split=True)
    return Entities(record, of_node.astype(np.int32)) if (of_node >= 0).any() else None


def _save(draft: GraphDraft, found: _Survey) -> GraphContents:
    """Store every array, and give the manifest's account of them."""
    nodes, corpus, words = found.nodes, found.corpus, found.words
    draft.save_ids(nodes.ids)
    save_nodes(draft, nodes)
    corpus.save(draft.files, draft.data, words)
    text = xxhash.xxh3_128()
    for values in (words.offsets, words.text, corpus.starts, corpus.tokens):
        text.update(values.data)
    return GraphContents(
        **dict(_describe(found)),
        edges=int(corpus.frequencies.sum()),
        weighted=True,
        digest=graph_digest(nodes.ids, "documents", text.hexdigest()),
    )


def _describe(found: _Survey) -> GraphDescription:
    own, lengths, words = found.table, np.diff(found.corpus.starts), len(found.words)
    empty, warnings = int((lengths == 0).sum()), [*reading_warnings([own])]
    if empty:
        first = own.table.where(int(lengths.argmin()))
        warnings.append(f"Documents with no word all get one prediction. The first is {first}.")
    text = {"type": "text", "width": words, "missing": empty}
    columns = [
        column.model_copy(update=text) if column.role == "feature" else column
        for column in with_input_types(column_records(own, []), [(own.name, own.table)])
    ]
    sizes = {
        "words": int(lengths.sum()),
        "distinct_words": words,
        "longest": int(lengths.max()),
        "empty": empty,
    }
    notes = {"documents": sizes, **reading_counts([own.table])}
    return describe_graph(found.nodes, words, columns, notes, warnings)
