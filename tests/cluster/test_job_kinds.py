"""Every kind of job, on S3 and a Dask cluster, beside the same command run here."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hopline
from hopline.specs.service import GcSpec
from hopline.storage.maintenance.garbage import collect
from hopline.storage.store import Store
from tests import feeds
from tests.cluster.deployment import chances
from tests.linked import random_warehouse
from tests.oracle import planted
from tests.texts import topic_table

pytestmark = pytest.mark.cluster


@pytest.fixture
def local(tmp_path):
    return hopline.open(tmp_path / "store", workers=1)


def people(seed):
    made = planted(90, seed=seed)[0]
    ages = pa.array(np.random.default_rng(seed).normal(40, 9, 90))
    return made | {"nodes": made["nodes"].append_column("age", ages)}


def teams(seed):
    made = people(seed)
    nodes = made["nodes"].drop_columns("split").append_column("team", pa.array(np.arange(90) % 30))
    return made | {"nodes": nodes}


def texts(seed):
    return {"documents": pa.Table.from_pandas(topic_table(60, seed))}


def sent(service, name, tables):
    """The tables in the bucket, as a job names them."""
    files, graph = Store(service.env["HOPLINE_S3_PREFIX"]).files, {}
    for role, table in tables.items():
        with files.writer(key := f"{name}/{role}.parquet") as file:
            pq.write_table(table, file)
        graph[role] = files.url(key)
    return graph


def job(service, kind, name, **fields):
    return service.api.result(service.api.submit({"kind": kind, "name": name, **fields}))


@pytest.mark.parametrize(
    ("name", "tables", "reading", "model", "ids"),
    [
        ("people", people, {}, {"inductive": True}, ["1", "2", "89"]),
        ("teams", teams, {"group_column": "team"}, {}, ["1", "2", "29"]),
        ("texts", texts, {}, {}, ["d1", "d2", "d59"]),
    ],
)
def test_run_and_apply_give_the_local_answers(service, local, name, tables, reading, model, ids):
    def check(version):
        def get(route, nodes):
            query = {"node": nodes, "version": version}
            return service.api.http.get(f"/v1/models/{name}/{route}", params=query).json()

        here = local.predict(name, ids, version=version)
        np.testing.assert_allclose(chances(get("predictions", ids)), chances(here), atol=1e-4)
        logit = local.explain(name, ids[0], version=version)["logit"]
        assert get("explanation", ids[0])["logit"] == pytest.approx(logit, abs=1e-3)

    model = model | {"l2": 0.01}
    local.run(name, **tables(0), **reading, **model)
    job(service, "run", name, graph=sent(service, f"{name}-0", tables(0)) | reading, model=model)
    local.apply(name, **tables(1), gates=False)
    job(service, "apply", name, graph=sent(service, f"{name}-1", tables(1)), gates=False)
    collect(service.store, GcSpec(database=service.env["HOPLINE_DATABASE"]))
    check(1)
    check(2)
    service.check_whole()


@pytest.mark.parametrize("count", [1, 60])
def test_update_gives_the_local_answers_whether_it_scores_few_nodes_or_all(service, local, count):
    name, tables = f"daily{count}", feeds.first_day(4000)
    day = {"edges": tables["edges"][:count], "remove_nodes": tables["nodes"][-1:]}
    day["edges"] = day["edges"].assign(target="u0")
    tables, day = ({k: pa.Table.from_pandas(v) for k, v in one.items()} for one in (tables, day))
    local.run(name, **tables, l2=0.01, hops=1 if count == 1 else 3)
    options = {"model": {"l2": 0.01}, "propagation": {"hops": 1 if count == 1 else 3}}
    job(service, "run", name, graph=sent(service, f"{name}-0", tables), **options)
    here = local.update(name, **day)["changes"]
    assert job(service, "update", name, **sent(service, f"{name}-1", day))["changes"] == here
    assert (here["recomputed"] < 100) == (count == 1)
    there = service.api.http.get(f"/v1/models/{name}/predictions?node=u0&node=u1").json()
    wanted = chances(local.predict(name, ["u0", "u1"]))
    np.testing.assert_allclose(chances(there), wanted, atol=1e-4)
    service.check_whole()


def test_compare_analyze_and_estimate_give_the_local_figures(service, local):
    def scores(rows):
        return [row["metrics"]["val"]["score"] for row in rows]

    local.ingest("studied", **people(0))
    job(service, "ingest", "studied", graph=sent(service, "studied", people(0)))
    models, brief = ["sgc", "sampled-gcn"], {"epochs": 3}
    there = job(service, "compare", "studied", models=models, model=brief)
    here = local.compare("studied", models=models, **brief)
    assert scores(there["models"]) == scores(here["models"])
    assert service.api.http.get("/v1/graphs/studied/comparison").json()["models"] == there["models"]
    here = local.analyze("studied", max_hops=1)
    there = job(service, "analyze", "studied", max_hops=1)
    assert scores(there["sweep"]) == scores(here["sweep"])
    assert there["edge_homophily"] == here["edge_homophily"]
    assert there["largest_eigenvalue"] == pytest.approx(here["largest_eigenvalue"], abs=1e-3)
    assert job(service, "estimate", "studied")["tasks"] == local.estimate("studied")["tasks"]
    service.check_whole()


def test_linked_tables_give_the_local_answers(service, local):
    made, ids = random_warehouse(401, timed=False), ["p1", "p2", "p59"]
    paths = sent(service, "linked", {name: pa.table(one) for name, one in made.frames.items()})
    tables = {name: own | {"path": paths[name]} for name, own in made.configs.items()}
    graph, model = made.options | {"tables": tables}, {"l2": 0.01, "label_features": True}
    local.run("linked", **made.options, **model, max_features=100)
    job(service, "run", "linked", graph=graph, model=model, propagation={"max_features": 100})
    job(service, "apply", "linked", graph=graph)
    collect(service.store, GcSpec(database=service.env["HOPLINE_DATABASE"]))
    there = service.api.http.get("/v1/models/linked/predictions", params={"node": ids}).json()
    np.testing.assert_allclose(chances(there), chances(local.predict("linked", ids)), atol=1e-4)
    nodes = [{"id": "new", "to0": "a1", "x": 3}]
    there = service.api.http.post("/v1/models/linked/score", json={"nodes": nodes}).json()
    np.testing.assert_allclose(chances(there), chances(local.score("linked", nodes)), atol=1e-4)
    service.check_whole()
