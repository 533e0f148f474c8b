"""One random table, through each library and format that people export with."""

import json
from datetime import date, datetime

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

WORDS = ["jazz", "Åre", "New York", 'say "hi"', "it's", "a/b", "NA", "x-1", "東京"]
EPOCH = date(2020, 1, 1).toordinal()
COLUMNS = {
    "whole": lambda rng: int(rng.integers(-5, 10**6)),
    "fraction": lambda rng: round(rng.normal(), 4) * 10.0 ** int(rng.integers(-4, 6)),
    "flag": lambda rng: bool(rng.integers(2)),
    "category": lambda rng: str(rng.choice([*WORDS, "Salem, OR"])),
    "text": lambda rng: " ".join(rng.choice(WORDS, 7)) + rng.choice([".", ",\nand more"]),
    "day": lambda rng: date.fromordinal(EPOCH + int(rng.integers(900))),
    "moment": lambda rng: datetime(2024, *map(int, rng.integers(1, 12, 5))),
    "vector": lambda rng: rng.normal(size=3).round(3).tolist(),
    "tags": lambda rng: rng.choice(WORDS, rng.integers(1, 4), replace=False).tolist(),
}


def random_table(seed, rows=30):
    rng = np.random.default_rng(seed)

    def values(draw):
        gaps = rng.random(rows) < rng.choice([0, 0.2])
        return [None if gap else draw(rng) for gap in gaps]

    ids = rng.permutation(rows).tolist()
    columns = {"id": ids if rng.integers(2) else [f"{WORDS[at % 9]} {at}" for at in ids]}
    classes = [["p", "q q", "r"], [0, 1, 2]][rng.integers(2)]
    columns["label"] = values(lambda rng: classes[rng.integers(3)])
    chosen = rng.choice([*COLUMNS], 5, replace=False)
    return pa.table(columns | {str(name): values(COLUMNS[name]) for name in chosen})


def duckdb_writer(form):
    return lambda table, path: duckdb.from_arrow(table).query(
        "t", f"copy t to '{path}' (format {form})"
    )


def json_lines(table, path):
    path.write_text("".join(json.dumps(row, default=str) + "\n" for row in table.to_pylist()))


WRITERS = {
    "pandas.csv": lambda table, path: table.to_pandas().to_csv(path, index=False),
    "pandas.jsonl": lambda table, path: table.to_pandas().to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "pandas.parquet": lambda table, path: table.to_pandas().to_parquet(path),
    "polars.csv": lambda table, path: pl.from_arrow(table).write_csv(path),
    "polars.jsonl": lambda table, path: pl.from_arrow(table).write_ndjson(path),
    "polars.parquet": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "pyarrow.csv": pyarrow.csv.write_csv,
    "pyarrow.jsonl": json_lines,  # pyarrow has no writer of its own
    "duckdb.csv": duckdb_writer("csv"),
    "duckdb.jsonl": duckdb_writer("json"),
    "duckdb.parquet": duckdb_writer("parquet"),
}
WRITES_NO_LISTS = {"polars.csv", "pyarrow.csv"}


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))]
)
def test_every_writer_gives_the_same_graph(load, tmp_path, seed):
    nodes = random_table(seed)
    edges = pa.table({"source": nodes["id"][1:], "target": nodes["id"][:-1]})
    flat = nodes.select([field.name for field in nodes.schema if not pa.types.is_list(field.type)])

    def read(table, name, writer):
        paths = tmp_path / f"nodes-{name}", tmp_path / f"edges-{name}"
        writer(table, paths[0]), writer(edges, paths[1])
        return load(*paths)

    whole, without_lists = (read(one, "0.parquet", pq.write_table) for one in (nodes, flat))
    assert whole.ids == [*map(str, nodes["id"].to_pylist())]
    for name, writer in WRITERS.items():
        table, expected = (flat, without_lists) if name in WRITES_NO_LISTS else (nodes, whole)
        graph = read(table, name, writer)
        # Once a label is missing, pandas writes 1 as 1.0, and a name keeps its spelling.
        labels = [label and label.removesuffix(".0") for label in graph.labels]
        assert (graph.ids, labels, graph.pairs) == (expected.ids, expected.labels, expected.pairs)
        assert graph.encoders.names == expected.encoders.names, name
        np.testing.assert_allclose(graph.x, expected.x, atol=1e-5, err_msg=name)
