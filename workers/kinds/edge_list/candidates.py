"""The models that `auto` tries on an edge list, in the order that its columns suggest."""

from dataclasses import replace

from hopline.storage.graphs.graph import Graph
from hopline.workers.models.auto.candidates import (
    LINEAR_ON_STATISTICS,
    STATISTICS,
    TREES,
    Candidate,
    labelled,
    other_trees,
)
from hopline.workers.tables.encoders.fitted import Encoders

_TABLE_COLUMNS = {"number", "date", "category"}
MOST_TABLE_FEATURES = 1000
FEW_FEATURES = 32
"""A vector of so few numbers is treated as table columns."""
LEAST_WIDE_ROWS = 500
"""From fewer training examples, only a linear head learns which of thousands of words matter."""

SGC = Candidate("sgc", {"hops": 2})
LINEAR = Candidate("linear")
STACK = Candidate("sgc", {"filter": "stack", "hops": 3})


def _further(trees: Candidate) -> Candidate:
    return replace(trees.having(splits="random", leaves=32), propagation=STATISTICS | {"hops": 3})


def _on_a_table() -> list[Candidate]:
    linear = labelled(LINEAR_ON_STATISTICS)
    return [
        SGC.always(),
        labelled(TREES).always(),
        TREES.always(),
        *other_trees(labelled(TREES)),
        *other_trees(TREES),
        linear.after(),
        LINEAR_ON_STATISTICS.after(linear),
        _further(labelled(TREES)),
        labelled(Candidate("sign", STATISTICS)).after(linear, labelled(TREES)),
        Candidate("sgc", {"hops": 1}).after(SGC, linear),
        Candidate("sgc", {"hops": 3}).after(SGC),
        Candidate("ssgc").after(SGC),
        STACK.after(SGC, linear),
        LINEAR.after(STACK),
        Candidate("mlp").after(LINEAR),
        Candidate("sign").after(STACK),
    ]


def _wide(candidate: Candidate) -> Candidate:
    return replace(candidate, least_rows=LEAST_WIDE_ROWS)


def _on_words_or_vectors() -> list[Candidate]:
    linear = labelled(LINEAR)
    return [
        SGC.always(),
        linear.always(),
        LINEAR.after(linear),
        labelled(SGC).after(linear),
        labelled(SGC).having(unit_rows=True),
        _wide(labelled(TREES).after()),
        Candidate("sgc", {"hops": 3}).after(SGC),
        Candidate("ssgc").after(SGC),
        Candidate("sgc", {"hops": 1}).after(SGC, LINEAR),
        STACK,
        _wide(TREES.after(labelled(TREES))),
        _wide(Candidate("mlp").after(LINEAR)),
        _wide(Candidate("sign").after(STACK)),
    ]


def has_table_columns(graph: Graph) -> bool:
    types = {column.type for column in Encoders.load(graph.files, graph.manifest.data).columns}
    return bool(types & _TABLE_COLUMNS) and graph.manifest.features <= MOST_TABLE_FEATURES


def auto_candidates(graph: Graph) -> list[Candidate]:
    like_a_table = has_table_columns(graph) or graph.manifest.features <= FEW_FEATURES
    return _on_a_table() if like_a_table else _on_words_or_vectors()
