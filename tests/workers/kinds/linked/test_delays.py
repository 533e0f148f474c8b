"""When a row becomes known."""

import pandas as pd
import pytest

from hopline.errors import InputError
from tests.linked import features_by_name

COUNT = "count(customer.orders)"


def tables(checked, ordered, joined="2000-01-01", **orders):
    """One customer, with a check and an order at each of these times."""
    link = {"links": {"customer": "customers"}, "time_column": "at"}

    def rows(times):
        return pd.DataFrame({"id": range(len(times)), "customer": "c", "at": times})

    items = pd.DataFrame({"order": range(len(ordered)), "price": 2.0})
    customers = pd.DataFrame({"id": ["c"], "age": 30, "at": joined})
    found = {
        "checks": link | {"path": rows(checked)},
        "customers": {"path": customers, "time_column": "at"},
        "orders": link | {"path": rows(ordered)} | orders,
        "items": {"path": items, "links": {"order": "orders"}, "time_link": "order"},
    }
    return {"predict": "checks", "tables": found, "scale": "none"}


@pytest.mark.parametrize(
    ("ordered", "own", "unseen", "seen"),
    [
        (["2024-01-05"], {}, "2024-01-05T23:59:59", "2024-01-06T00:00:00"),
        ([pd.Timestamp("2024-01-05")], {}, "2024-01-05", "2024-01-06"),
        ([20240105], {}, "2024-01-05", "2024-01-06"),
        (["2024-01-01"], {}, "2024-01-01", "2024-01-02"),
        (["2024-01-05T09:30:00"], {}, "2024-01-05T09:29:59", "2024-01-05T09:30:00"),
        ([2024], {}, "2024-12-31T23:59:59", "2025-01-01T00:00:00"),
        ([2023], {}, 2023, 2024),
        (["2024-02"], {"time_format": "%Y-%m"}, "2024-02-29", "2024-03-01"),
        (["240201"], {"time_format": "%y%m%d"}, "2024-02-01", "2024-02-02"),
        (["2024-01-05"], {"delay": "2d"}, "2024-01-06", "2024-01-07"),
        (["2024-01-05"], {"delay": 0}, "2024-01-04", "2024-01-05"),
    ],
)
def test_a_row_is_unseen_until_its_delay_is_over(session, store, ordered, own, unseen, seen):
    session.ingest("g", **tables([unseen, seen], ordered, **own))
    found = features_by_name(session, store, window=["1d"])
    assert found[COUNT].tolist() == found["count(customer.orders, 1d)"].tolist() == [0, 1]
    assert found["mean(customer.orders.count(items))"].fillna(0).tolist() == [0, 1]


@pytest.mark.parametrize(("delay", "seen"), [(None, True), ("1d", False)])
def test_a_join_is_exempt_only_from_the_default_of_a_day(session, store, delay, seen):
    made = tables(["2024-01-05", "2024-02-05"], ["2024-01-09"], joined="2024-01-05")
    made["tables"]["checks"]["path"]["split"] = "train"
    session.ingest("g", **made, delay=delay)
    assert features_by_name(session, store)["customer.age"].notna().tolist() == [seen, True]


def test_a_model_keeps_its_delay(session, shop):
    session.run("g", **shop(), model="sgc", l2=1, delay="2d", label_horizon=0)
    assert session.apply("g", **shop())["graph"]["options"]["delay"] == "2d"
    with pytest.raises(InputError, match="another delay in 'payments'"):
        session.apply("g", **shop(payments={"delay": "0"}))
