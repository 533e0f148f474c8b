"""Linked tables over REST."""

import pytest

from tests.linked import random_warehouse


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
