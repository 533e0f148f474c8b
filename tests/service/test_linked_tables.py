"""Linked tables over REST."""

import io

import pandas as pd
import pytest

from hopline.specs.inputs import with_addresses
from hopline.specs.requests import RunRequest
from hopline.workers.commands.pipeline import execute
from tests.linked import random_warehouse
from tests.questions import DAY, START, random_shop


def test_every_tables_path_is_checked(client, refusal, tmp_path):
    def submit(path):
        graph = {"predict": "a", "tables": {"a": {"path": "nodes.csv"}, "b": {"path": path}}}
        return client.post("/v1/jobs", json={"kind": "run", "name": "g", "graph": graph})

    (tmp_path / "outside.csv").write_text("id\n1\n")
    assert "outside the server's --data-root" in refusal(submit("../outside.csv"), 403)
    assert "no file at absent.csv" in refusal(submit("absent.csv"), 422)
    assert submit("edges.csv").status_code == 202


def test_score_takes_new_rows_of_other_tables(client, session):
    made = random_warehouse(1, timed=True)
    session.run("g", **made.options, l2=0.01, hops=1, max_features=40, label_horizon=0)
    nodes = [{"id": "new", "to0": "a-new", "at": "2024-06-01"}]
    answers = []
    for x in (0, 20):
        tables = {"a": [{"id": "a-new", "x": x, "at": "2024-01-01"}]}
        [sent] = client.post("/v1/models/g/score", json={"nodes": nodes, "tables": tables}).json()[
            "predictions"
        ]
        [here] = session.score("g", nodes, tables=tables)["predictions"]
        assert sent["probabilities"] == pytest.approx(here["probabilities"])
        answers.append(sent["probabilities"]["yes"])
    assert answers[0] != answers[1]


def test_top_and_exports_give_links_and_times_beside_the_ids(client, session):
    made = random_warehouse(1, timed=True)
    session.run("g", **made.options, l2=0.01, hops=0, label_horizon=0)
    given = made.frames["p"].set_index("id")
    rows = pd.read_csv(io.BytesIO(client.get("/v1/models/g/export?format=csv").content))
    assert [*rows.columns[:2]] == ["id", "to0"]
    assert rows.to0.fillna("").tolist() == given.to0[rows.id].fillna("").tolist()
    times = pd.to_datetime(given["at"])
    assert pd.to_datetime(rows["at"]).tolist() == times[rows.id].tolist()
    since = times.sort_values().iloc[len(times) // 2]
    listed = client.get("/v1/models/g/top", params={"since": str(since), "count": 999}).json()
    found = {one["node"]: pd.Timestamp(one["at"]) for one in listed["predictions"]}
    assert found == times[times >= since].to_dict()


def test_a_question_is_a_job_with_its_labels_backtest_and_outcomes(client, session, root, context):
    shop, first = random_shop(3), START + 170 * DAY
    tables = {name: own | {"path": f"{name}.csv"} for name, own in shop.tables.items()}
    for name in tables:
        shop.until(first).raw(name).to_csv(root / f"{name}.csv", index=False)
    body = {
        "kind": "run",
        "name": "g",
        "graph": {"predict": "customers", "tables": tables},
        "question": {"target": "count(orders) = 0", "horizon": "20d"},
        "model": {"type": "sgc", "l2": 0.01},
        "propagation": {"hops": 1, "max_features": 20},
    }
    queued = RunRequest.parse(client.post("/v1/jobs", json=body).json()["request"])
    execute(with_addresses(queued, lambda path: str(root / path)), context)
    labels, backtest = (
        pd.read_parquet(io.BytesIO(client.get(path).content))
        for path in ("/v1/graphs/g/labels", "/v1/models/g/export?backtest=true")
    )
    pd.testing.assert_frame_equal(backtest.iloc[:, :4], labels)
    assert [*backtest.columns[3:5]] == ["split", "predicted"]
    answer = client.get("/v1/models/g/predictions?node=c7").json()
    assert pd.Timestamp(answer["as_of"]) == shop.until(first).latest

    later = shop.between(first, shop.latest)
    session.update("g", rows={name: later.raw(name) for name in ("orders", "gifts")}, gates=False)
    [outcome] = client.get("/v1/models/g").json()["outcomes"]
    gauge = f'hopline_model_outcome{{figure="roc_auc",model="g"}} {outcome["figures"]["roc_auc"]}'
    assert gauge in client.get("/metrics").text
