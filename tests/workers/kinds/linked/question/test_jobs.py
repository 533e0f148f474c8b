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
