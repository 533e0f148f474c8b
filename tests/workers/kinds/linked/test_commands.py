"""The commands on linked tables."""

import numpy as np
import pandas as pd
import pytest

from hopline.cli.main import main
from hopline.errors import InputError
from hopline.workers.kinds.linked.features import evaluate, propagator
from tests.linked import features_by_name


def test_max_features_keeps_counts_and_numbers_and_says_what_it_left_out(session, store, shop):
    session.ingest("g", **shop())
    whole, few = (features_by_name(session, store, max_features=most) for most in (None, 12))
    assert few.shape[1] == 12
    assert {"account.age", "count(account.payments)", "mean(account.payments.amount)"} < {*few}
    pd.testing.assert_frame_equal(few, whole[few.columns])
    [warning] = session.propagate("g", max_features=12)["warnings"]
    assert warning.startswith(f"{whole.shape[1] - 12} features were left out")
    paths = {one["path"]: one for one in session.estimate("g", max_features=12)["paths"]}
    assert sum(one["features"] + one["left_out"] for one in paths.values()) == whole.shape[1]
    assert paths["reviews.account.payments"]["work"] > 0


def test_the_command_line_shows_paths_periods_and_named_features(session, shop, tmp_path, capsys):
    def printed(*words):
        assert main([*words, "--store", str(tmp_path / "store")]) == 0
        return capsys.readouterr().out

    session.ingest("g", **shop(), scale="none")
    assert "reviews.account.payments.device.payments " in printed("estimate", "g")
    trained = printed("train", "g", "--l2", "0.1", "--label-horizon", "40d")
    assert [line.split()[:2] for line in trained.splitlines() if " nodes  " in line] == [
        ["train", "20"], ["val", "4"], ["test", "8"], ["2024-09-15", "4"], ["2024-10-15", "4"],
        ["seen", "entities"],
    ]  # fmt: skip
    assert "count(account.payments, 30d)" in printed("explain", "g", "r0", "--top", "0")
    assert len(session.top("g", count=3)["predictions"]) == 3
    printed("propagate", "g", "--wide", "--out", str(tmp_path / "wide.parquet"))
    wide = pd.read_parquet(tmp_path / "wide.parquet").set_index("id")
    assert wide.loc["r0", "mean(account.payments.amount)"] == 20


@pytest.mark.parametrize("model", ["sgc", "mlp", "trees"])
def test_each_head_scores_a_new_row_as_it_predicts_its_twin(session, shop, model):
    brief = {"epochs": 3} if model == "mlp" else {}
    session.run("g", **shop(), model=model, label_horizon=0, **brief)
    [new] = session.score("g", [{"id": "n", "account": "a0", "date": "2024-02-15"}])["predictions"]
    [twin] = session.predict("g", ["r4"])["predictions"]
    assert new["probabilities"] == pytest.approx(twin["probabilities"], abs=1e-5)


def test_a_bad_request_is_refused_by_name(session, shop):
    session.run("g", **shop(), l2=0.1, as_of="2024-12-01", label_horizon=0)
    row = {"id": "n", "account": "a0", "date": "2024-02-15"}
    for nodes, tables, message in [
        ([row | {"id": "r1"}], {}, "already has a row 'r1'"),
        ([row | {"date": None}], {}, "no time. Give its 'date'"),
        ([row | {"account": "gone"}], {}, "'accounts' has no such row"),
        ([row | {"acount": "a1"}], {}, "Did you mean 'account'"),
        ([row], {"payment": [{}]}, "Did you mean 'payments'"),
        ([row], {"payments": [{"paid_at": "2024-01-01", "amount": "x"}]}, "'amount'.*not a number"),
    ]:
        with pytest.raises(InputError, match=message):
            session.score("g", nodes, tables=tables)
    with pytest.raises(InputError, match="trained with a link 'device'"):
        session.apply("g", **shop(payments={"links": {"account": "accounts"}}))
    with pytest.raises(InputError, match="no edge list to analyze"):
        session.analyze("g")
    assert "as_of" not in session.apply("g", **shop())["graph"]["options"]


def test_a_run_that_is_slow_for_its_many_nows_says_so_first(session, monkeypatch, caplog):
    rng, links = np.random.default_rng(0), {"shop": "shops"}

    def table(rows, **columns):
        times = pd.Timestamp("2024-01-01") + pd.to_timedelta(
            rng.integers(2 * 86_400, size=rows), "s"
        )
        return pd.DataFrame({"id": range(rows), "at": times, **columns})

    tables = {
        "orders": {"path": table(2000, shop="s"), "links": links},
        "staff": {"path": table(300, shop="s"), "links": links},
        "shifts": {"path": table(900, by=np.arange(900) % 300), "links": {"by": "staff"}},
    }
    tables = {name: one | {"time_column": "at"} for name, one in tables.items()}
    session.ingest("g", predict="orders", tables=tables)
    monkeypatch.setattr(propagator, "VALUES_A_SECOND", 100_000)
    swept = session.estimate("g")["cpu_seconds"]
    monkeypatch.setattr(evaluate, "SWEPT_QUERIES", 10_000)
    assert session.estimate("g")["cpu_seconds"] > 3 * swept
    [warning] = session.estimate("g")["warnings"]
    assert "mostly on orders.shop.staff" in warning and "With --time-step 1d" in warning
    assert session.estimate("g", time_step="1d")["warnings"] == []
    session.propagate("g")
    assert warning in caplog.text
    monkeypatch.setattr(propagator, "VALUES_A_SECOND", 1)
    with pytest.raises(InputError, match="To run it as it is, give --time-step 1s"):
        session.propagate("g", filter="statistics")
