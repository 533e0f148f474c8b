"""Inputs that are awkward for memory. Each writes its files, and gives their options."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

URL = "https://example.org/" + "a-long-path/" * 23
_LINKED = """
[graph]
predict = "accounts"
as_of = "latest"

[graph.tables.accounts]
path = "a.parquet"

[graph.tables.payments]
path = "p.parquet"
time_column = "paid_at"
links = { account = "accounts", device = "devices" }
"""


def _write(folder, name, columns):
    write = pq.write_table if name.endswith(".parquet") else pa.csv.write_csv
    write(pa.table(columns), folder / name)
    return folder / name


def _texts(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def _nodes(count, classes=3, columns=4):
    labels = np.arange(count) % classes
    x = np.random.default_rng(0).standard_normal((columns, count), np.float32)
    x[0] += labels % 3
    numbers = {f"x{number}": values for number, values in enumerate(x)}
    return {"id": np.arange(count), "label": _texts("c", labels), **numbers}


def _edges(nodes, count):
    sources, targets = np.random.default_rng(1).integers(nodes, size=(2, count))
    return {"source": sources, "target": targets}


def _tables(folder, nodes, edges, suffix="parquet"):
    nodes, edges = _write(folder, f"n.{suffix}", nodes), _write(folder, f"e.{suffix}", edges)
    return ["--nodes", nodes, "--edges", edges]


def _url_edges(nodes):
    return {end: _texts(URL, ids) for end, ids in _edges(nodes, 2 * nodes).items()}


def plain(folder):
    return _tables(folder, _nodes(100_000, columns=16), _edges(100_000, 500_000))


def long_ids_of_edges_alone(folder):
    return ["--edges", _write(folder, "e.parquet", _url_edges(300_000))]


def long_ids(folder):
    nodes = _nodes(300_000) | {"id": _texts(URL, np.arange(300_000))}
    return _tables(folder, nodes, _url_edges(300_000))


def long_ids_to_add(folder):
    nodes = _nodes(100_000) | {"id": _texts(URL, np.arange(100_000))}
    return [*_tables(folder, nodes, _url_edges(250_000), "csv"), "--unknown-nodes", "add"]


def derived_long_ids(folder):
    """The files have short ids, from which expressions make long ones."""
    tables = _tables(folder, _nodes(200_000), _edges(200_000, 400_000), "csv")
    ids = {"nodes.id": "id", "edges.source": "source", "edges.target": "target"}
    derived = [f"{name}='{URL}' || {column}" for name, column in ids.items()]
    derived += ["nodes.ratio=x0 / x1", "edges.weight=ln(2 + source::INT % 10)"]
    options = [word for one in derived for word in ("--derive", one)]
    return [*tables, *options, "--where", "edges.source <> target"]


def wide_rows(folder):
    return _tables(folder, _nodes(600, columns=16_000), _edges(600, 3000))


def many_long_columns(folder):
    """In one row group, as pandas writes them."""
    return _tables(folder, _nodes(270_000, columns=60), _edges(270_000, 1000))


def long_vectors(folder):
    x = np.random.default_rng(0).random(1200 * 16_000, np.float32)
    nodes = _nodes(1200) | {"x": pa.FixedSizeListArray.from_arrays(x, 16_000)}
    return _tables(folder, nodes, _edges(1200, 5000))


def _essays(count, words):
    rng = np.random.default_rng(2)
    drawn = _texts("word", (rng.pareto(0.6, count * words) % 50_000).astype(np.int32))
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(count + 1) * words, drawn), " ")


def long_text(folder):
    nodes = _nodes(600) | {"essay": _essays(600, 10_000)}
    return _tables(folder, nodes, _edges(600, 3000))


def long_documents(folder):
    documents = _nodes(1000, columns=1) | {"text": _essays(1000, 1000)}
    return ["--documents", _write(folder, "d.parquet", documents)]


def many_classes(folder):
    return _tables(folder, _nodes(12_000, classes=2000), _edges(12_000, 30_000))


def _lists(count, length, prefix, distinct):
    items = _texts(prefix, np.random.default_rng(4).integers(distinct, size=count * length))
    return pa.ListArray.from_arrays(np.arange(count + 1) * length, items)


def many_tags(folder):
    nodes = _nodes(40_000) | {"tags": _lists(40_000, 60, "tag", 1_000_000)}
    return [
        *_tables(folder, nodes, _edges(40_000, 1000)),
        "--column",
        "tags=tags",
        "--max-width",
        8,
    ]


def label_sets(folder):
    """No two nodes have the same set."""
    nodes = _nodes(50_000) | {"label": _lists(50_000, 30, "a-long-name-of-a-label-", 100)}
    return _tables(folder, nodes, _edges(50_000, 50_000))


def label_vectors(folder):
    values = np.random.default_rng(0).random(30_000 * 100)
    nodes = _nodes(30_000) | {"label": pa.FixedSizeListArray.from_arrays(values, 100)}
    return _tables(folder, nodes, _edges(30_000, 30_000))


def many_amounts(folder):
    nodes = _nodes(1_200_000, columns=1) | {"label": np.random.default_rng(0).random(1_200_000)}
    return _tables(folder, nodes, _edges(1_200_000, 1000))


def many_long_ids(folder):
    nodes = _nodes(600_000, columns=1) | {"id": _texts(URL, np.arange(600_000))}
    return _tables(folder, nodes, _url_edges(1000))


def long_group_ids(folder):
    groups = np.arange(300_000) // 2
    nodes = _nodes(300_000) | {"pair": _texts(URL, groups), "label": _texts("c", groups % 3)}
    return [*_tables(folder, nodes, _edges(300_000, 1000)), "--group-column", "pair"]


def hub(folder):
    count = 2_500_000
    nodes = _nodes(count, columns=1)
    nodes["label"] = pc.if_else(pa.array(np.arange(count) < 50_000), nodes["label"], None)
    star = {"source": np.zeros(count, np.int64), "target": nodes["id"], "weight": nodes["x0"] ** 2}
    return _tables(folder, nodes, star)


def many_nodes(folder):
    """No panel fits, so each hop keeps running totals. The fit comes after they are freed."""
    count = 5_000_000
    x = np.random.default_rng(0).random(16 * count, np.float32)
    labels = pa.array((x[::16] > 0.5).view(np.int8), mask=np.arange(count) % 100 > 0)
    nodes = {"id": np.arange(count), "label": labels, "x": pa.FixedSizeListArray.from_arrays(x, 16)}
    return _tables(folder, nodes, _edges(count, count))


def many_small_files(folder):
    tables = {"nodes": pa.table(_nodes(20_000)), "edges": pa.table(_edges(20_000, 40_000))}
    for name, table in tables.items():
        (folder / name).mkdir()
        for number, batch in enumerate(table.to_batches(len(table) // 500)):
            _write(folder / name, f"{number}.{'csv' if name == 'edges' else 'parquet'}", batch)
    return ["--nodes", folder / "nodes", "--edges", folder / "edges"]


def _payments(accounts, devices):
    rng = np.random.default_rng(5)
    times = rng.integers(19_000, 20_000, len(accounts)).astype("datetime64[D]")
    return {
        "account": accounts,
        "device": devices,
        "paid_at": times,
        "amount": rng.random(len(times)),
    }


def _linked(folder, accounts, payments):
    _write(folder, "a.parquet", accounts), _write(folder, "p.parquet", payments)
    (folder / "hopline.toml").write_text(_LINKED)
    return ["--config", folder / "hopline.toml"]


def linked_tables(folder):
    """Accounts have long ids, and one of them has half of all the payments."""
    payers, devices = np.random.default_rng(3).integers(40_000, size=(2, 400_000))
    payers[::2] = 0
    accounts = _nodes(40_000) | {"id": _texts(URL, np.arange(40_000))}
    return _linked(folder, accounts, _payments(_texts(URL, payers), devices))


def few_devices(folder):
    """Each account reaches all the others through its devices."""
    payers, devices = np.random.default_rng(3).integers(50_000, size=(2, 7_000_000))
    return _linked(folder, _nodes(50_000), _payments(payers, devices % 3))


def wide_payments(folder):
    payers, devices = np.random.default_rng(3).integers(1000, size=(2, 50_000))
    values = np.random.default_rng(0).random(50_000 * 768, np.float32)
    vectors = {"x": pa.FixedSizeListArray.from_arrays(values, 768)}
    return _linked(folder, _nodes(1000), _payments(payers, devices) | vectors)


def one_day(folder):
    """Changes to `plain` that reach most of its nodes."""
    return _tables(folder, _nodes(110_000, columns=16), _edges(110_000, 200_000))


def _crowded_edges():
    edges = _edges(100_000, 700_000)
    edges["source"][:500_000] %= 100
    return edges


def crowded(folder):
    """Its first hundred nodes have most of the edges."""
    return _tables(folder, _nodes(100_000), _crowded_edges())


def edges_removed(folder):
    """From `crowded`. Each of them is two entries."""
    return ["--remove-edges", _write(folder, "cut.parquet", _crowded_edges())]


def hubs_removed(folder):
    """From `crowded`, on a day whose new edges alone are enough for a refusal."""
    edges = {end: ids + 100 for end, ids in _edges(99_900, 650_000).items()}
    hubs = _write(folder, "gone.parquet", {"id": np.arange(100)})
    return ["--edges", _write(folder, "e.parquet", edges), "--remove-nodes", hubs]


def neighbours_listed(folder):
    """A few rows that add many edges to `crowded`, and a few that remove many."""
    listed = pa.ListArray.from_arrays(np.arange(651) * 1000, _edges(100_000, 650_000)["target"])
    added, cut = ({"source": np.arange(650) + first, "target": listed} for first in (1000, 0))
    added, cut = _write(folder, "e.parquet", added), _write(folder, "cut.parquet", cut)
    return ["--edges", added, "--remove-edges", cut]


def more_long_ids(folder):
    """A day for `long_ids`: a third of its nodes are new, and some of those only edges name."""
    (day := folder / "day").mkdir()
    nodes = _nodes(350_000) | {"id": _texts(URL, np.arange(350_000))}
    gone = _write(day, "gone.parquet", {"id": _texts(URL, np.arange(5000))})
    tables = _tables(day, nodes, _url_edges(450_000))
    return [*tables, "--remove-nodes", gone, "--unknown-nodes", "add"]


def more_accounts(folder):
    """A day for `linked_tables`. Half of its new accounts are named only by payments."""
    count = 300_000
    accounts = _nodes(count) | {"id": _texts(URL, np.arange(count))}
    paid = _payments(_texts(URL, count + np.arange(count)), np.zeros(count, np.int64))
    accounts, paid = _write(folder, "a2.parquet", accounts), _write(folder, "p2.parquet", paid)
    return [
        "--rows",
        f"accounts={accounts}",
        "--rows",
        f"payments={paid}",
        "--unknown-nodes",
        "add",
    ]


def purchases(folder):
    """Many more edges than the minimum memory could sort at once, and a day's."""
    rng = np.random.default_rng(0)
    for name, count in (("e.parquet", 2_000_000), ("day.parquet", 1000)):
        users = rng.integers(4000, size=count)
        items = users % 20 * 50 + rng.integers(50, size=count)
        times = 1_700_000_000 + rng.integers(10_000_000, size=count)
        _write(folder, name, {"user": _texts("u", users), "item": _texts("i", items), "at": times})
    return ["--edges", folder / "e.parquet", "--task", "recommend", "--time-column", "at"]
