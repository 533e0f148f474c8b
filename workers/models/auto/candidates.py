"""The models that `auto` may try, in the order that a graph's columns suggest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from hopline.storage.graphs.graph import Graph
from hopline.workers.kinds.linked.features.windows import suited_windows
from hopline.workers.tables.encoders.fitted import Encoders

_TABLE_COLUMNS = {"number", "date", "category"}
MOST_TABLE_FEATURES = 1000
FEW_FEATURES = 32
"""A vector of so few numbers is treated as table columns."""
LEAST_WIDE_ROWS = 500
"""From fewer training examples, only a linear head learns which of thousands of words matter."""


@dataclass(frozen=True)
class Candidate:
    type: str
    propagation: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    follows: tuple["Candidate", ...] = field(default=(), compare=False)
    """It is dropped where each of these, which are like it, has fallen clearly behind."""
    essential: bool = field(default=False, compare=False)
    """Whether it is tried however much more work it is than the others."""
    least_rows: int = field(default=0, compare=False)
    """The training examples that it needs."""

    def having(self, **options: Any) -> Self:
        """A variant that follows this one."""
        return replace(self, options={**self.options, **options}, follows=(self,), essential=False)

    def after(self, *others: "Candidate") -> Self:
        return replace(self, follows=others)

    def always(self) -> Self:
        return replace(self, follows=(), essential=True)


_STATISTICS = {"filter": "statistics", "hops": 2}

SGC = Candidate("sgc", {"hops": 2})
LINEAR = Candidate("linear")
STACK = Candidate("sgc", {"filter": "stack", "hops": 3})
TREES = Candidate("trees", _STATISTICS)
LINEAR_ON_STATISTICS = Candidate("sgc", _STATISTICS)


def _labelled(candidate: Candidate) -> Candidate:
    return candidate.having(label_features=True)


def all_labelled(candidates: list[Candidate]) -> list[Candidate]:
    """Under --label-features every candidate has them, and those that then coincide are one."""
    found: list[Candidate] = []
    for candidate in candidates:
        follows = tuple(map(_labelled, candidate.follows))
        own = replace(candidate, options=_labelled(candidate).options, follows=follows)
        if own not in found:
            found.append(own)
    return found


def _other_trees(trees: Candidate) -> list[Candidate]:
    """They err in other ways, so their mean is better than any one of them."""
    return [trees.having(splits="random", leaves=32), trees.having(leaves=6)]


def _further(trees: Candidate) -> Candidate:
    return replace(trees.having(splits="random", leaves=32), propagation=_STATISTICS | {"hops": 3})


def _on_a_table() -> list[Candidate]:
    linear = _labelled(LINEAR_ON_STATISTICS)
    return [
        SGC.always(),
        _labelled(TREES).always(),
        TREES.always(),
        *_other_trees(_labelled(TREES)),
        *_other_trees(TREES),
        linear.after(),
        LINEAR_ON_STATISTICS.after(linear),
        _further(_labelled(TREES)),
        _labelled(Candidate("sign", _STATISTICS)).after(linear, _labelled(TREES)),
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
    linear = _labelled(LINEAR)
    return [
        SGC.always(),
        linear.always(),
        LINEAR.after(linear),
        _labelled(SGC).after(linear),
        _labelled(SGC).having(unit_rows=True),
        _wide(_labelled(TREES).after()),
        Candidate("sgc", {"hops": 3}).after(SGC),
        Candidate("ssgc").after(SGC),
        Candidate("sgc", {"hops": 1}).after(SGC, LINEAR),
        STACK,
        _wide(TREES.after(_labelled(TREES))),
        _wide(Candidate("mlp").after(LINEAR)),
        _wide(Candidate("sign").after(STACK)),
    ]


def _has_table_columns(graph: Graph) -> bool:
    types = {column.type for column in Encoders.load(graph.files, graph.manifest.data).columns}
    most = MOST_TABLE_FEATURES if types & _TABLE_COLUMNS else FEW_FEATURES
    return graph.manifest.features <= most


def _for_an_edge_list(graph: Graph) -> list[Candidate]:
    return _on_a_table() if _has_table_columns(graph) else _on_words_or_vectors()


def _windowed(trees: Candidate, windows: list[str]) -> Candidate:
    return replace(trees.having(leaves=6), propagation={**trees.propagation, "window": windows})


def _for_linked_tables(graph: Graph) -> list[Candidate]:
    """All read statistics, so that they share few feature sets."""
    timed = graph.manifest.report["timed"]
    linear, trees = (Candidate(name, _STATISTICS | {"hops": 1}) for name in ("sgc", "trees"))
    windows = suited_windows(graph)
    return [
        linear.always(),
        trees.always(),
        TREES.always(),
        *(_windowed(one, windows) for one in (TREES, trees) if windows),
        LINEAR_ON_STATISTICS,
        *([] if timed else [_labelled(linear).after(), _labelled(trees).after()]),
        *_other_trees(TREES),
        *_other_trees(trees),
    ]


CANDIDATES: dict[str, Callable[[Graph], list[Candidate]]] = {
    "edge_list": _for_an_edge_list,
    "linked": _for_linked_tables,
}
"""For each kind of graph. The first is a linear head, which the least budget must allow."""

_SUITS_TREES: dict[str, Callable[[Graph], bool]] = {
    "edge_list": _has_table_columns,
    "linked": lambda graph: True,
}


def suits_trees(graph: Graph) -> bool:
    """Whether its columns are those on which `auto` always tries trees."""
    kind = graph.manifest.kind
    return kind in _SUITS_TREES and _SUITS_TREES[kind](graph)
