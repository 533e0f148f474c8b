"""A graph as plain dictionaries, which takes a day's changes by the documented rules."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa


@dataclass
class Ledger:
    """It draws random changes, and keeps the tables that they add up to."""

    rng: np.random.Generator
    directed: bool = False
    weighted: bool = False
    duplicates: str = "max"
    nodes: dict = field(default_factory=dict)
    edges: dict = field(default_factory=dict)
    made: int = 0

    def start(self, nodes, edges):
        self.draw(new_nodes=nodes, new_edges=edges)
        return self.tables()

    def tables(self):
        pairs = [(*pair, weight) for pair, weight in self.edges.items()]
        return {"nodes": pd.DataFrame(self.nodes.values()), "edges": self._edge_table(pairs)}

    def draw(self, new_nodes=0, new_edges=0, changed=0, gone_nodes=0, gone_edges=0):
        """The options of one update."""
        cut = self._some(self.edges, gone_edges)
        removed = self._some(self.nodes, min(gone_nodes, len(self.nodes) - 2))
        self.nodes = {name: row for name, row in self.nodes.items() if name not in removed}
        self.edges = {
            pair: weight
            for pair, weight in self.edges.items()
            if pair not in cut and all(end in self.nodes for end in pair)
        }
        names = [*self._some(self.nodes, changed), *removed[: min(new_nodes, 1)]]
        names += [f"n{self.made + number}" for number in range(new_nodes)]
        self.made += new_nodes
        rows = [self._row(name) for name in names]
        for row in rows:  # An empty label keeps the stored one.
            stored = self.nodes.get(row["id"], {})
            self.nodes[row["id"]] = row | {"label": row["label"] or stored.get("label")}

        ends = self.rng.choice([*self.nodes], (new_edges, 2)).tolist()
        ends += [*self._some(self.edges, new_edges // 4), *([end] * 2 for end, _ in ends[:1])]
        added = [(*pair, self.rng.integers(1, 40) / 8 if self.weighted else 1) for pair in ends]
        for source, target, weight in added:
            pair = (source, target) if self.directed else tuple(sorted((source, target)))
            before = self.edges.get(pair, 0)
            self.edges[pair] = before + weight if self.duplicates == "sum" else max(before, weight)
        # An undirected edge may be named from either end.
        cut = [pair if self.directed else pair[::-1] for pair in cut]
        day = {
            "nodes": pd.DataFrame(rows),
            "edges": self._edge_table(added),
            "remove_nodes": pd.DataFrame({"id": removed}),
            "remove_edges": pd.DataFrame(cut, columns=["source", "target"]),
        }
        return {option: table for option, table in day.items() if len(table)}

    def _some(self, keys, count):
        keys = [*keys]
        return [keys[at] for at in self.rng.permutation(len(keys))[: max(count, 0)]]

    def _row(self, name):
        rng, label = self.rng, int(self.rng.integers(3))
        return {
            "id": name,
            "label": "abc"[label] if rng.random() < 0.9 else None,
            "spend": rng.normal(label) if rng.random() < 0.9 else np.nan,
            "age": float(rng.integers(18, 80)),
            "country": str(rng.choice(["NO", "SE", "DK"])),
        }

    def _edge_table(self, rows):
        table = pd.DataFrame(rows, columns=["source", "target", "weight"])
        if self.weighted:
            return table
        table = table.loc[table.index.repeat(table["weight"])]
        return pa.table(table[["source", "target"]].reset_index(drop=True))


def predictions(store, name, version=None):
    """A frame of each node's values, by id."""
    model = store.model(name, version)
    values = model.predictions().read_rows(np.arange(model.manifest.nodes))
    return pd.DataFrame(values, model.ids().to_arrow().to_pylist()).sort_index()
