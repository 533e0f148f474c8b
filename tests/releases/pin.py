"""`make pin-release`: have this Hopline write a store, and keep it with its answers and names.

A feature that stores something new gets a model in `MODELS` before its release is pinned.
"""

import io
import json
import lzma
import sqlite3
import sys
import tarfile
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import hopline
from tests.releases.asking import FOLDER, STORE, ask, open_api, pinned_answers
from tests.releases.names import public_names
from tests.releases.shown import Docs, shown_fields
from tests.releases.tables import write_tables
from tests.servers import Api

TARGETS = ["label", "topics", "spend", "team"]


def tables(label="label", *also, **options):
    ignored = [name for name in TARGETS if name not in (label, *also)]
    return {
        "edges": "edges.csv",
        "nodes": ["nodes.csv"],
        "label_column": label,
        "ignore_column": ignored,
        "column": {"tags": "tags", "bio": "text"},
        "max_width": 8,
    } | options


def linked_tables(folder):
    people = {
        "path": f"{folder}/nodes.csv",
        "ignore_column": ["topics"],
        "links": {"team": "teams"},
    }
    edges = {"path": f"{folder}/edges.csv", "links": {"source": "people", "target": "people"}}
    tables = {"people": people | {"column": {"tags": "tags", "bio": "text"}}, "edges": edges}
    return {"predict": "people", "tables": tables, "max_width": 8}


def shop(folder, predict="checks"):
    """Checks have times of their own. Customers have none, and are predicted without checks."""
    customer = {"links": {"customer": "customers"}}
    tables = {
        "customers": {"ignore_column": ["label"]} if predict == "checks" else {},
        "orders": customer | {"time_column": "placed"},
        "items": {"links": {"order": "orders"}, "time_link": "order"},
        "notes": customer,
    }
    if predict == "checks":
        tables["checks"] = customer | {"time_column": "date"}
    paths = {name: table | {"path": f"{folder}/{name}.csv"} for name, table in tables.items()}
    return {"predict": predict, "tables": paths}


def edge_list_day(number):
    removals = {"remove_nodes": "day2/gone.csv"} if number == 2 else {}
    return {"nodes": f"day{number}/nodes.csv", "edges": f"day{number}/edges.csv"} | removals


def shop_day(number, predict="checks"):
    tables = shop(f"shop{number}", predict)["tables"]
    return {"rows": {name: table["path"] for name, table in tables.items()}}


PATHS = {"filter": "statistics", "window": ["14d", "60d"], "max_features": 40}
TREES = {"model": "trees", "epochs": 12, "leaves": 4}
SITES = {"edges": "sites/edges.csv", "nodes": ["sites/nodes.csv"]}
MODELS = {
    "ensemble": SITES | {"task": "regression", "model": "auto"},
    "linear": tables(),
    "sign": tables(model="sign", hidden=8, epochs=20),
    "network": tables(model="gcn", hidden=8, epochs=20),
    "directed": tables(directed=True, direction="both", filter="ppr", duplicates="sum"),
    "inductive": tables(inductive=True, normalization="mean", self_loops="add"),
    "smoothed": tables(correct_and_smooth=True, filter="average"),
    "multilabel": tables("topics", task="multilabel", filter="stack"),
    "regression": tables("spend", task="regression", log_target=True),
    "groups": tables("label", "team", group_column="team", part_column="country"),
    "documents": {"documents": "documents.csv"},
    "linked": linked_tables(".") | {"filter": "statistics", "label_features": True},
    "trees": tables(label_features=True, **TREES),
    "threshold": tables(positive="yes", metric="pr_auc", threshold="f1", refit=True),
    "updated": tables(),
    "gated": tables(),
    "timed": shop("shop") | PATHS | {"label_horizon": "7d"},
    "timed-trees": shop("shop") | PATHS | TREES | {"label_horizon": "7d", "time_step": "7d"},
    "as-of": shop("shop", "customers") | PATHS | {"as_of": "2024-07-01"},
}
CANNOT_SCORE = {"network", "smoothed"}
CANNOT_EXPLAIN = CANNOT_SCORE | {"sign"}
UPDATED = {"updated": 3, "gated": 2, "timed": 2}
"""The newest version of each model that `update` added to."""
NEW_NODE = {"id": "new", "age": 41, "country": "NO", "tags": "paid", "bio": "walks all day"}
NEW_EDGES = [{"source": "n7", "target": "new", "weight": 2}, {"source": "new", "target": "n9"}]


def write_store():
    """Every model; two more versions of `linear`, one by a job; a rollback; and a comparison."""
    session = hopline.open(STORE, workers=1)
    for name, options in MODELS.items():
        model = session.run(name, **options)["model"]
        if options.get("model") == "auto":
            assert len(model["training"].get("members", [])) > 1, "auto kept a single model"
    session.train("linear", hops=1, live=False)
    session.compare("linear", models=["linear", "sgc"])
    with Api(Path.cwd(), "--store", STORE) as api, hopline.Client(str(api.http.base_url)) as client:
        edges = client.upload("edges.csv")
        job = client.submit("apply", "linear", edges=edges, nodes="nodes.csv")
        client.wait(job, progress=False)
    session.live("linear", 1)
    _write_updates(session)
    return job["id"]


def _write_updates(session):
    """Two days in a row on an edge list, one that a gate holds back, and one on linked tables."""
    for day in (1, 2):
        assert not session.update("updated", **edge_list_day(day)).get("held_back")
    assert session.update("gated", remove_nodes="day2/gone.csv", max_shrink=0.01)["held_back"]
    assert not session.update("timed", **shop_day(1)).get("held_back")


def questions(job):
    yield ["list", [], {}]
    for path in ("jobs", f"jobs/{job}", "graphs/linear", "graphs/linear/comparison"):
        yield ["GET", f"/v1/{path}"]
    yield ["GET", "/v1/graphs/directed/features?node=n4"]
    yield ["GET", "/v1/models/linear/predictions?node=n4&version=2"]
    for name, newest in UPDATED.items():
        yield ["diff", [name, 1, newest], {}]
    yield ["predict", ["gated", ["n4", "n5"]], {"version": 2}]
    for name, options in MODELS.items():
        yield ["GET", f"/v1/models/{name}"]
        yield ["top", [name], {"count": 3} | _top_label(options)]
        if name == "ensemble":
            yield from _site_questions(name)
        elif options.get("predict") in ("checks", "customers"):
            yield from _shop_questions(name, options)
        else:
            yield from _questions_for(name, options)


def _site_questions(name):
    ids = [f"s{number}" for number in range(299, 0, -20)]
    new = {"id": "new", "a": 0.5, "b": -1, "c": 0, "d": 2, "step": 1.5}
    yield ["predict", [name, ids[1:]], {}]
    yield ["score", [name, [new], [{"source": "new", "target": "s7"}]], {}]
    yield ["explain", [name, "s7"], {"top": 3}]
    yield ["update", [name], {"edges": "sites1/edges.csv", "nodes": "sites1/nodes.csv"}]
    yield ["predict", [name, ids], {}]
    yield ["apply", [name], SITES]
    yield ["predict", [name, ids[1:]], {}]


def _top_label(options):
    return {"label": "art"} if options.get("task") == "multilabel" else {}


def _shop_questions(name, options):
    predict = options["predict"]
    before, after = (pd.read_csv(f"{at}/{predict}.csv")["id"].tolist() for at in ("shop", "next"))
    if predict == "checks":
        new, customer = {"id": "new", "customer": "c7", "date": "2024-08-20"}, "c7"
    else:
        new, customer = {"id": "new", "plan": "plus"}, "new"
    order = {"id": "o-new", "customer": customer, "placed": "2024-06-25", "amount": 3.5}
    yield ["predict", [name, before[::3]], {}]
    yield ["score", [name, [new]], {"tables": {"orders": [order]}}]
    yield ["explain", [name, before[-1]], {"top": 3}]
    for day in (2,) if name in UPDATED else (1, 2):
        yield ["update", [name], shop_day(day, predict)]
    yield ["predict", [name, after[::-3]], {}]
    yield ["diff", [name], {}]
    yield ["apply", [name], shop("next", predict)]
    yield ["predict", [name, after[::-3]], {}]


def _questions_for(name, options):
    if "documents" in options:
        ids = pd.read_csv("documents.csv")["id"], pd.read_csv("next/documents.csv")["id"]
        new, newer = (
            [[{"id": "new", "text": "a late goal, and soup"}]],
            {"documents": "next/documents.csv"},
        )
    elif "tables" in options:
        ids = pd.read_csv("nodes.csv")["id"], pd.read_csv("next/nodes.csv")["id"]
        new, newer = [[NEW_NODE | {"team": "t2"}]], linked_tables("next")
    else:
        column = options.get("group_column", "id")
        ids = pd.read_csv("nodes.csv")[column], pd.read_csv("next/nodes.csv")[column]
        new = [[NEW_NODE | {column: "new"}], NEW_EDGES]
        newer = {"edges": "next/edges.csv", "nodes": ["next/nodes.csv"]}
    before, after = (column.unique().tolist() for column in ids)
    yield ["predict", [name, after if name == "updated" else before], {}]
    if name not in CANNOT_SCORE:
        yield ["score", [name, *new], {}]
    if name not in CANNOT_EXPLAIN:
        yield ["explain", [name, before[4]], {"top": 3}]
    if name in ("trees", "threshold", "gated"):
        yield ["update", [name], edge_list_day(1) | {"version": 1}]
        yield ["predict", [name, after[-12:-3]], {}]
    if name == "updated":
        yield ["update", [name], {"remove_edges": "day1/edges.csv"}]
        yield ["predict", [name, after], {}]
    yield ["apply", [name], newer]
    yield ["predict", [name, after], {}]


def hide_folder(folder):
    """Put `FOLDER` wherever a manifest or a job names the working folder."""
    for path in Path(STORE).rglob("*.json"):
        path.write_text(path.read_text().replace(folder, FOLDER))
    with closing(sqlite3.connect(f"{STORE}/jobs.sqlite", isolation_level=None)) as database:
        for column in ("request", "reach", "result"):
            update = f"UPDATE hopline_jobs SET {column} = replace({column}, ?, ?)"
            database.execute(update, (folder, FOLDER))
        database.execute("VACUUM")
    Path(f"{STORE}/jobs.sqlite-reserve").unlink()


def pack():
    def anonymous(entry):
        return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:xz") as tar:
        for path in sorted(Path().iterdir()):
            tar.add(path, filter=anonymous)
    return archive.getvalue()


def write_promises(target, names, docs):
    """Of the names, and of the fields of the answers in `target`, keep those that `docs` show."""
    answers = [answer for _, answer in pinned_answers(target)]
    (target / "names.txt").write_text("\n".join(filter(docs.show_name, names)) + "\n")
    (target / "fields.txt").write_text("\n".join(shown_fields(answers, docs)) + "\n")


def pin(target):
    if target.exists():
        sys.exit(f"{target.name} is pinned already. Raise hopline.__version__ for a new release.")
    with TemporaryDirectory() as temporary, chdir(temporary):
        folder = str(Path.cwd())
        write_tables(Path())
        job = write_store()
        hide_folder(folder)
        archive = pack()
        assert folder.encode() not in lzma.decompress(archive)
        session = hopline.open(STORE, workers=1)
        with open_api() as api:
            names = public_names(api.get("/openapi.json").json())
            lines = [json.dumps([each, ask(each, session, api)]) for each in questions(job)]
    target.mkdir()
    (target / "store.tar.xz").write_bytes(archive)
    answers = "\n".join(lines).replace(folder, FOLDER) + "\n"
    (target / "answers.jsonl.xz").write_bytes(lzma.compress(answers.encode()))
    write_promises(target, names, Docs(target.parents[2]))


if __name__ == "__main__":
    pin(Path(__file__).resolve().parent / hopline.__version__)
