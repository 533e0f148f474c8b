"""Ingest of a table of documents. The edges follow from the words, so only the words are stored."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.backends.files import Files
from hopline.storage.graphs.graph import Graph, GraphDraft, Split
from hopline.storage.manifests import GraphManifest
from hopline.workers.ingest.digests import graph_digest
from hopline.workers.ingest.guessing import guess_outline
from hopline.workers.ingest.inputs import Inputs
from hopline.workers.ingest.labels.report import report_labels
from hopline.workers.ingest.node_keys import read_keys
from hopline.workers.ingest.nodes import Nodes, decode_keys, decoding_bytes
from hopline.workers.ingest.outline import BudgetCheck, Outline
from hopline.workers.ingest.reading_report import reading_counts, reading_warnings
from hopline.workers.ingest.roles import NodeTable, check_ignored, node_roles
from hopline.workers.kinds.documents.corpus import Corpus, load_words
from hopline.workers.kinds.documents.reading import read_corpus
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import KEY_BYTES, TASK_BYTES, TooLittleMemoryError
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_name, list_names
from hopline.workers.tables.sources import find_sources
from hopline.workers.tables.table import open_table

_FOR_TABLES = (
    "source_column", "target_column", "weight_column", "column", "directed", "duplicates",
    "unknown_nodes", "scale", "max_width",
)  # fmt: skip


@dataclass(frozen=True)
class _Survey:
    table: NodeTable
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

    def preview(
        self, context: Context, draft: GraphDraft, scratch: str, inputs: Inputs
    ) -> dict[str, Any]:
        found = _survey(context, scratch, inputs, lambda outline: None, for_model=False)
        return {"nodes": len(found.corpus), "features": len(found.words), "report": _report(found)}

    def build(
        self,
        context: Context,
        draft: GraphDraft,
        scratch: str,
        inputs: Inputs,
        check_budget: BudgetCheck,
        like: GraphManifest | None,
    ) -> dict[str, Any]:
        return _save(draft, _survey(context, scratch, inputs, check_budget, like is not None))

    def check_whole(self, context: Context, graph: Graph) -> None:
        Corpus.load(graph), load_words(graph)


def _survey(
    context: Context, scratch: str, inputs: Inputs, check_budget: BudgetCheck, for_model: bool
) -> _Survey:
    spec, [sources] = inputs.spec, inputs.sources
    opened = open_table(
        context, f"{scratch}/table", str(spec.documents), sources, Expected(spec, False)
    )
    [table] = node_roles([opened], spec, [] if for_model else None)
    others = [*table.features, *table.extra]
    if not (text := find_name(others, spec.text_column)):
        raise InputError(
            f"{opened.address} has no column {quote(spec.text_column)} of text. Beside the id, "
            f"label and split it has: {list_names(others) or 'none'}. Name one with --text-column."
        )
    table = replace(table, features={text: "text"}, extra=())

    keys = read_keys(context, f"{scratch}/keys", [table], spec.null)
    try:
        nodes = decode_keys(context, keys, spec)
        corpus, words = read_corpus(context, f"{scratch}/texts", opened, text, spec.null)
    except TooLittleMemoryError as short:
        needed = short.needed + decoding_bytes(keys, spec) + TASK_BYTES
        most_words = short.needed // KEY_BYTES
        guessed = guess_outline([], keys, spec)
        check_budget(replace(guessed, features=most_words, reading_bytes=needed))
        raise
    if not for_model:
        check_ignored([opened], spec)
        if nodes.split is None and (spec.val_from or spec.test_from):
            raise InputError("--val-from and --test-from need a date column as --split-column.")
        if not len(words):
            raise InputError(f"The column {quote(text)} holds no word. Check --text-column.")
    labels = nodes.labels, nodes.classes, nodes.split, None, nodes.decimal
    check_budget(Outline(len(corpus), len(words), *labels))
    return _Survey(table, nodes, corpus, words)


def _save(draft: GraphDraft, found: _Survey) -> dict[str, Any]:
    """Store every array, and give the manifest's account of them."""
    nodes, corpus, words = found.nodes, found.corpus, found.words
    draft.save_ids(nodes.ids)
    draft.save_labels(nodes.labels, nodes.classes)
    if nodes.split is not None:
        draft.save_split(nodes.split)
    corpus.save(draft.files, draft.data, words)
    text = xxhash.xxh3_128()
    for values in (words.offsets, words.text, corpus.starts, corpus.tokens):
        text.update(values.data)
    return {
        "nodes": len(corpus),
        "edges": int(corpus.frequencies.sum()),
        "features": len(words),
        "weighted": True,
        "digest": graph_digest(nodes.ids, "documents", text.hexdigest()),
        "has_split": nodes.split is not None,
        "report": _report(found),
    }


def _report(found: _Survey) -> dict[str, Any]:
    node, split, lengths = found.table, found.nodes.split, np.diff(found.corpus.starts)
    empty = int((lengths == 0).sum())
    labels, warnings = report_labels(found.nodes.labels, found.nodes)
    if empty:
        first = node.table.where(int(lengths.argmin()))
        warnings.append(f"Documents with no word all get one prediction. The first is {first}.")
    text = {"type": "text", "width": len(found.words), "missing": empty}
    return {
        "columns": [
            {"table": "documents", "name": name, "role": node.role(name)}
            | (text if name in node.features else {"type": None, "width": 0})
            for name in node.table.names
        ],
        **labels,
        "split": None
        if split is None
        else {one.name.lower(): int((split == one).sum()) for one in [*Split][1:]},
        "documents": {
            "words": int(lengths.sum()),
            "distinct_words": len(found.words),
            "longest": int(lengths.max()),
            "empty": empty,
        },
        **reading_counts([node.table]),
        "warnings": reading_warnings([node.table]) + warnings,
    }
