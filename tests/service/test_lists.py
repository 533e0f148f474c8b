"""Ranked lists over HTTP, and through the client."""

import pandas as pd
import pytest

import hopline
from tests.purchases import ids_of, purchases
from tests.servers import Api

MODEL = "/v1/models/m"


@pytest.fixture
def trained(session):
    session.run("m", edges=purchases(), task="recommend")


def test_the_routes_give_the_stores_answers(trained, session, client, refusal):
    def get(route, **query):
        return client.get(f"{MODEL}/{route}", params=query).json()

    whole = ids_of(session.recommend("m", "3", count=120))
    for options in (
        {},
        {"count": 3},
        {"count": 120},
        {"exclude": whole[:99]},
        {"only": whole[-2:]},
    ):
        expected = session.recommend("m", ["3", "a b"], **options)
        assert get("recommendations", node=["3", "a b"], **options) == expected
        body = {"nodes": [3, "a b"]} | options
        assert client.post(f"{MODEL}/recommendations", json=body).json() == expected
    assert get("similar", node="3", count=4) == session.similar("m", "3", count=4)
    assert get("explanation", node="3", item=whole[2]) == session.explain("m", "3", item=whole[2])
    bought, past = purchases().query("user == '3'")["item"], get("past", node="3", count=50)
    assert sorted(past["past"], key=str) == [{"id": item} for item in sorted(bought)]
    assert get("past", node="3", count=1)["edges"] == len(bought)
    refusal(client.get(f"{MODEL}/past?node=none"), 404)
    edges = [{"source": "new", "target": "41"}]
    for body in ({"edges": edges, "count": 3}, {"pairs": edges}):
        assert client.post(f"{MODEL}/score", json=body).json() == session.score("m", **body)
    assert client.get(MODEL).json()["items"] == 160
    assert len(client.get(f"{MODEL}/export?format=csv").text.splitlines()) == 1 + 160 * 100
    for route in ("predictions?node=3", "top", "top?format=csv"):
        assert "/recommendations" in refusal(client.get(f"{MODEL}/{route}"), 422)
    refusal(client.get(f"{MODEL}/recommendations?node=3&count=0"), 422)
    refusal(client.get(f"{MODEL}/recommendations?node=3&version=2"), 404)
    refusal(client.get(f"{MODEL}/similar?node=none"), 404)


@pytest.mark.slow
def test_a_client_trains_updates_and_asks(tmp_path):
    with Api(tmp_path) as api, hopline.Client(str(api.http.base_url)) as client:
        edges = client.upload(purchases())
        client.wait(client.submit("run", "m", edges=edges, task="recommend", repeats_allowed=True))
        day = client.upload(purchases(users=1, first=160))
        assert client.wait(client.submit("update", "m", edges=day))["result"]["live"]
        store, nodes = hopline.open(tmp_path / "hopline-store"), [160, 3, "nobody"]
        options = {"count": 4, "exclude": "1"}
        answer = client.recommend("m", nodes, batch_size=2, **options)
        assert answer == store.recommend("m", nodes, **options)
        assert client.similar("m", 3) == store.similar("m", 3)
        assert client.explain("m", 3, item=61) == store.explain("m", 3, item=61)
        assert len(client.explain("m", 3, frame=True)[0])
        pairs = pd.DataFrame({"user": [3], "item": [61]})
        assert client.score("m", pairs=pairs) == store.score("m", pairs=pairs)
        assert len(client.score("m", edges=pairs, count=4, frame=True)) == 4
        client.export("m", tmp_path / "lists.parquet", count=4)
        exported = pd.read_parquet(tmp_path / "lists.parquet")
        pd.testing.assert_frame_equal(exported, store.recommend("m", count=4, frame=True))
