"""A new kind of graph is one package and one line of the registry."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hopline.errors import InputError
from hopline.workers import kinds
from hopline.workers.kinds import registry


@pytest.fixture
def chain(monkeypatch, tmp_path):
    """Adds the package `chain`, which borrows --dataset. A label is the sign of the x before."""
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(Path(__file__).parent)])
    monkeypatch.setattr(registry, "KINDS", {"chain": ["dataset"], **registry.KINDS})

    def write(seed):
        x = np.random.default_rng(seed).choice([-2.0, -1.0, 1.0, 2.0], 200)
        labels = np.where(np.roll(x, 1) > 0, "up", "down")
        table = pd.DataFrame({"id": [f"r{row}" for row in range(200)], "x": x, "label": labels})
        table.to_parquet(path := tmp_path / f"chain{seed}.parquet")
        return str(path), table[1:]

    return write


def predicted(session, table):
    return [one["label"] for one in session.predict("g", list(table.id))["predictions"]]


def test_it_is_ingested_trained_and_applied(session, chain):
    path, table = chain(0)
    assert session.ingest("g", dataset=path)["graph"]["edges"] == 199
    assert session.train("g", hops=1)["features"]["columns"] == 2
    assert predicted(session, table) == list(table.label)
    frame = session.propagate("g", hops=1, frame=True)
    assert list(frame.x_1_before[1:]) == list(frame.x_0_before[:-1])

    path, table = chain(1)
    assert session.apply("g", dataset=path)["held_back"]
    assert session.apply("g", dataset=path, gates=False)["live"]
    assert predicted(session, table) == list(table.label)
    assert session.diff("g")["flips"] > 0.3
    assert session.verify()["ok"]


def test_what_it_does_not_offer_is_refused_for_it(session, chain):
    path, _ = chain(0)
    session.run("g", dataset=path)
    for option in ("inductive", "correct_and_smooth", "label_features"):
        with pytest.raises(InputError, match="can't be used on a chain"):
            session.train("g", **{option: True})
    with pytest.raises(InputError, match="trees can't be trained on a chain"):
        session.train("g", model="trees")
    with pytest.raises(InputError, match="no edge list to analyze"):
        session.analyze("g")
    with pytest.raises(InputError, match="Use hopline apply"):
        session.update("g", nodes=path)
    with pytest.raises(InputError, match="was trained on a chain"):
        session.score("g", [{"id": "new", "x": 1}])


def test_a_graph_of_an_unknown_kind_asks_for_an_upgrade(session, chain):
    session.ingest("g", dataset=chain(0)[0])
    del registry.KINDS["chain"]
    with pytest.raises(InputError, match="kind 'chain'"):
        session.train("g")
