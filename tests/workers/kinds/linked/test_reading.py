"""What ingest makes of linked tables: its report, its refusals and its warnings."""

import numpy as np
import pytest

from hopline.errors import InputError
from tests.linked import features_by_name

LINKS = {"account": "accounts", "device": "devices"}


def test_the_report_has_each_tables_rows_and_times_and_each_links_matches(session, shop):
    made = shop(("payments", "p2,a1", "p2,gone"), unknown_nodes="drop")
    report = session.ingest("g", **made)["graph"]["report"]
    tables = {one["name"]: (one["rows"], one["first"], one["last"]) for one in report["tables"]}
    assert tables["payments"] == (6, "2023-12-16", "2024-03-01")
    assert tables["devices"] == (3, None, None)
    link = {"table": "payments", "column": "account", "to": "accounts"}
    assert link | {"matched": 4, "empty": 1, "unknown": 1} in report["links"]
    assert report["split"] == {"train": 24, "val": 8, "test": 8}
    assert report["warnings"] == []


def test_a_row_sees_what_was_there_at_its_time(session, store, shop):
    session.ingest("g", **shop(), scale="none", delay="0")
    found = features_by_name(session, store, filter="statistics")
    expected = {
        "account.age": 20,
        "account.days_since(opened)": 379,
        "count(account.payments)": 2,
        "count(account.payments, 30d)": 1,  # a row that is just 30 days old is outside
        "mean(account.payments.amount)": 20,
        "max(account.payments.amount, 365d)": 30,
        "min(account.payments.days_since(paid_at))": 5,
        "mean(account.payments.device.id=d0)": 0.5,
        "mean(account.payments.count(device.payments))": 1.5,
    }
    assert found.loc["r0", [*expected]].to_dict() == expected
    assert np.isnan(found.loc["r3", "account.age"]), "its account was opened later"
    assert not [name for name in found if "reviews" in name or "label" in name]


def test_a_row_without_a_time_is_never_seen(session, store, shop):
    made = shop(("payments", "2024-01-10", ""), missing_time="drop", scale="none")
    assert session.ingest("g", **made)["graph"]["report"]["tables"][-1]["dropped"] == 1
    assert features_by_name(session, store).loc["r36", "count(account.payments)"] == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predict": "review"}, "no table. Did you mean 'reviews'"),
        (
            {"reviews": {"links": {"account": "acounts"}}},
            "'reviews', links.account.*mean 'accounts'",
        ),
        ({"reviews": {"links": {"acount": "accounts"}}}, "'reviews', links.*mean 'account'"),
        ({"payments": {"time_column": "paid"}}, "'payments', time_column.*mean 'paid_at'"),
        ({"payments": {"time_colum": "paid_at"}}, "'payments'.*'time_colum'.*mean 'time_column'"),
        ({"payments": {"ignore_column": ["amout"]}}, "'payments', ignore_column.*mean 'amount'"),
        (
            {"payments": {"time_column": None, "time_link": "device"}},
            "'devices', which has no times",
        ),
        (
            {
                "accounts": {"time_column": None, "time_link": "age", "links": {"age": "payments"}},
                "payments": {"time_column": None, "time_link": "account"},
            },
            "circle: accounts -> payments -> accounts",
        ),
        ({"edit": ("accounts", "a1,", "a0,")}, "'accounts'.*'a0'"),
        ({"edit": ("payments", "p1,", "p0,")}, "'payments', id_column.*'p0'"),
        (
            {"edit": ("payments", "2024-01-10", "soon")},
            "'payments'.*row 3.*'paid_at'.*'soon' is not a date",
        ),
        ({"edit": ("payments", "2024-01-10", "")}, "'payments', time_column.*--missing-time drop"),
        ({"edit": ("payments", "p2,a1", "p2,gone")}, "links.account.*'gone'.*--unknown-nodes drop"),
        (
            {"payments": {"links": {"device": "accounts"}}, "unknown_nodes": "drop"},
            "'payments', links.device: the link matches nothing in 'accounts'",
        ),
        ({"payments": {"static": True}}, "'payments' has times, and is static"),
        ({"accounts": {"time_column": None, "delay": "2d"}}, "'accounts', delay: it has no times"),
        ({"delay": "soon"}, "'soon' is not a span of time"),
        ({"model": "gcn"}, "gcn.*linked tables"),
        ({"label_features": True, "label_horizon": 0}, "without times"),
        ({"label_horizon": "300d"}, "shorter --label-horizon"),
    ],
)
def test_a_bad_config_is_refused_and_nothing_is_stored(session, shop, stored, changes, message):
    before = stored()
    with pytest.raises(InputError, match=message):
        session.run("g", **shop(**changes))
    assert [file for file in stored() if file.key != "hopline.json"] == before


def test_a_predicted_table_without_times_has_one_now(session, store, shop):
    made = shop(reviews={"time_column": None, "ignore_column": "date"}, scale="none")
    assert session.ingest("g", **made, as_of="latest")["graph"]["report"]["now"] == "2024-03-02"
    assert features_by_name(session, store).loc["r0", "count(account.payments)"] == 3
    session.ingest("g", **made, as_of="2024-01-01")
    assert features_by_name(session, store).loc["r0", "count(account.payments)"] == 1


def test_links_that_pandas_saved_as_floats_match(session, write):
    people = {"path": write("id,boss,x\n1,,5\n2,1.0,6\n3,2.0,7\n"), "links": {"boss": "people"}}
    [link] = session.ingest("g", predict="people", tables={"people": people})["graph"]["report"][
        "links"
    ]
    assert (link["matched"], link["empty"], link["unknown"]) == (2, 1, 0)


def test_a_row_later_than_as_of_still_sees_its_own_columns(session, store, write):
    cases = {"path": write("id,at,x\na,2024-01-01,5\nb,2024-01-02,6\n"), "time_column": "at"}
    session.ingest("g", predict="cases", tables={"cases": cases}, as_of="2020-01-01", scale="none")
    assert features_by_name(session, store)["x"].tolist() == [5, 6]
