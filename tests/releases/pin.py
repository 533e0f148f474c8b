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
from tests.releases.asking import FOLDER, STORE, ask, open_api
from tests.releases.names import public_names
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


MODELS = {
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
}
CANNOT_SCORE = {"network", "smoothed"}
CANNOT_EXPLAIN = CANNOT_SCORE | {"sign"}
NEW_NODE = {"id": "new", "age": 41, "country": "NO", "tags": "paid", "bio": "walks all day"}
NEW_EDGES = [{"source": "n7", "target": "new", "weight": 2}, {"source": "new", "target": "n9"}]


def write_store():
    """Every model; two more versions of `linear`, one by a job; a rollback; and a comparison."""
    session = hopline.open(STORE)
    for name, options in MODELS.items():
        session.run(name, **options)
    session.train("linear", hops=1, live=False)
    session.compare("linear", models=["linear", "sgc"])
    with Api(Path.cwd(), "--store", STORE) as api, hopline.Client(str(api.http.base_url)) as client:
        edges = client.upload("edges.csv")
        job = client.submit("apply", "linear", edges=edges, nodes="nodes.csv")
        client.wait(job, progress=False)
    session.live("linear", 1)
    return job["id"]


def questions(job):
    yield ["list", [], {}]
    for path in ("jobs", f"jobs/{job}", "graphs/linear", "graphs/linear/comparison"):
        yield ["GET", f"/v1/{path}"]
    yield ["GET", "/v1/graphs/directed/features?node=n4"]
    yield ["GET", "/v1/models/linear/predictions?node=n4&version=2"]
    for name, options in MODELS.items():
        yield ["GET", f"/v1/models/{name}"]
        yield from _questions_for(name, options)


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
    yield ["predict", [name, before], {}]
    if name not in CANNOT_SCORE:
        yield ["score", [name, *new], {}]
    if name not in CANNOT_EXPLAIN:
        yield ["explain", [name, before[4]], {"top": 3}]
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
        session = hopline.open(STORE)
        with open_api() as api:
            names = public_names(api.get("/openapi.json").json())
            lines = [json.dumps([each, ask(each, session, api)]) for each in questions(job)]
    target.mkdir()
    (target / "store.tar.xz").write_bytes(archive)
    (target / "names.txt").write_text("\n".join(names) + "\n")
    (target / "answers.jsonl").write_text("\n".join(lines).replace(folder, FOLDER) + "\n")


if __name__ == "__main__":
    pin(Path(__file__).resolve().parent / hopline.__version__)
