"""A question goes from uploaded files to its backtest through the server alone."""

import pandas as pd
import pytest

import hopline
from tests.questions import DAY, START, random_shop
from tests.servers import Api

FIRST = START + 160 * DAY


@pytest.mark.slow
def test_the_client_gets_what_a_local_store_gives(tmp_path):
    shop, asked = random_shop(3), {"target": "count(orders) = 0", "horizon": "20d"}
    new = shop.between(FIRST, FIRST + 3 * DAY).raw("orders")
    with Api(tmp_path) as server, hopline.Client(server.url) as client:
        path = client.upload(shop.until(FIRST).raw("orders"))
        orders = {"path": path, "time_column": "placed", "links": {"customer": "customers"}}
        options = {"predict": "customers", "tables": {"orders": orders}, "model": "sgc", "l2": 0.01}
        client.wait(client.submit("run", "churn", **options, **asked, max_features=30))
        client.wait(client.submit("update", "churn", rows={"orders": client.upload(new)}))
        client.labels("churn", tmp_path / "labels.csv")
        client.export("churn", tmp_path / "backtest.parquet", backtest=True)
        top = client.top("churn", count=3)
        explained = client.explain("churn", best := top["predictions"][0]["node"])
        scored = client.score("churn", known=[{"id": best}])

    local = hopline.open(tmp_path / "hopline-store")
    local.labels("churn", out=tmp_path / "local.csv")
    assert (tmp_path / "labels.csv").read_text() == (tmp_path / "local.csv").read_text()
    backtest = local.predict("churn", backtest=True, frame=True)
    downloaded = pd.read_parquet(tmp_path / "backtest.parquet")
    pd.testing.assert_frame_equal(downloaded, backtest, check_dtype=False)
    assert top["as_of"] == explained["as_of"] == scored["as_of"] == local.top("churn")["as_of"]
    assert scored["predictions"][0]["probabilities"] == pytest.approx(
        top["predictions"][0]["probabilities"], abs=1e-5
    )


@pytest.mark.slow
def test_a_question_that_ranks_is_run_and_served(tmp_path):
    gifts = random_shop(3).raw("gifts")
    asked = {"target": "distinct(gifts[giver].taker)", "horizon": "30d", "model": "sgc"}
    with Api(tmp_path) as server, hopline.Client(server.url) as client:
        links = {"giver": "customers", "taker": "customers"}
        tables = {"gifts": {"path": client.upload(gifts), "time_column": "sent", "links": links}}
        client.wait(client.submit("run", "next", predict="customers", tables=tables, **asked))
        client.labels("next", tmp_path / "labels.csv")
        client.export("next", tmp_path / "backtest.parquet", backtest=True)
        listed = client.recommend("next", [giver := gifts.giver[0]])
        scored = client.score("next", known=[{"id": giver}])

    local = hopline.open(tmp_path / "hopline-store")
    assert listed == local.recommend("next", [giver])
    assert (scored["as_of"], scored["recommendations"]) == (
        listed["as_of"],
        listed["recommendations"],
    )
    labels = pd.read_csv(tmp_path / "labels.csv").query("split == 'test'")
    backtest = pd.read_parquet(tmp_path / "backtest.parquet")
    assert labels.label.tolist() == backtest.label.map("|".join).tolist()
