"""A link, or a statistic of rows that time doesn't hide, is refused if it gives the label away."""

import numpy as np
import pandas as pd
import pytest

from hopline.errors import InputError
from tests.leaky import business, options_for

TABLES = business(0, customers=400)
CHECKS = TABLES["checks"]
LEAVES = (CHECKS["label"] == "leaves").to_numpy()
RNG = np.random.default_rng(0)
STATIC = {"static": True, "links": {"customer_id": "customers"}}


def refunds(counts, **columns):
    rows = np.repeat(np.arange(len(CHECKS)), counts)
    frame = pd.DataFrame({"customer_id": CHECKS["customer_id"].to_numpy()[rows]})
    return frame.assign(**{name: make(LEAVES[rows]) for name, make in columns.items()})


def with_table(config, frame):
    options = options_for(TABLES)
    options["tables"]["refunds"] = config | {"path": frame}
    return options


def noise(leaves):
    return RNG.normal(size=len(leaves))


CASES = {
    "any": (STATIC, refunds(LEAVES * (RNG.random(400) < 0.4)), "customer_id"),
    "count": (STATIC, refunds(RNG.integers(1, 4, 400) + 3 * LEAVES), "customer_id"),
    "time_link": (
        {"links": {"check": "checks"}, "time_link": "check"},
        pd.DataFrame({"check": CHECKS["id"][LEAVES]}),
        "check",
    ),
    "mean": (STATIC, refunds(40, amount=lambda leaves: leaves + noise(leaves)), "amount"),
    "category": (
        STATIC,
        refunds(60, why=lambda leaves: np.where(leaves & (noise(leaves) > 1.9), "left", "ok")),
        "why",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_statistic_that_gives_the_label_away_is_refused_until_it_is_named(session, case):
    config, frame, column = CASES[case]
    options, name = with_table(config, frame), f"refunds.{column}"
    with pytest.raises(InputError, match=f"--keep-column {name}.*--ignore-column {name}"):
        session.ingest("g", **options)
    session.ingest("g", **options, keep_column=name)
    columns = session.ingest("g", **options, ignore_column=name)["graph"]["report"]["columns"]
    roles = {f"{one['table']}.{one['name']}": one["role"] for one in columns}
    assert roles[name] == "ignored"


@pytest.mark.parametrize("steps", ["<>", "<<", ">>>", "><>", "<><>"])
def test_a_column_that_gives_the_label_away_is_refused_through_any_links(session, steps):
    """Each step leads to the row that the last one links to, or to one that links to it."""
    options, last = options_for({"checks": CHECKS, "customers": TABLES["customers"]}), "checks"
    tables, ids = options["tables"], CHECKS["id"]
    for number, step in enumerate(steps):
        name = f"t{number}"
        tables[name] = {"path": pd.DataFrame({"id": ids}), "static": True, "links": {}}
        source, target = (last, name) if step == ">" else (name, last)
        own, column, last = tables[source], f"to_{target}", name
        own |= {
            "path": own["path"].assign(**{column: ids}),
            "links": own["links"] | {column: target},
        }
    tables[last]["path"]["amount"] = noise(LEAVES)
    session.ingest("g", **options)
    tables[last]["path"]["amount"] += 20 * LEAVES
    with pytest.raises(InputError, match=f"--keep-column {last}.amount"):
        session.ingest("g", **options)


def test_an_ignored_link_stays_ignored_in_newer_tables(session):
    options = with_table(*CASES["any"][:2])
    ignored = {"ignore_column": "refunds.customer_id", "label_horizon": "0"}
    result = session.run("g", **options, **ignored, hops=1, l2=0.1)
    assert (auc := result["model"]["metrics"]["test"]["roc_auc"]) < 0.7
    day = {"refunds": refunds(1)[:3]}
    for newer in (session.apply("g", **options), session.update("g", rows=day)):
        assert newer["model"]["metrics"]["test"]["roc_auc"] == pytest.approx(auc)


def test_rows_of_the_past_and_rows_that_only_hint_are_no_leak(session):
    early = refunds(LEAVES).assign(at="2024-01-05")
    timed = {"time_column": "at", "links": STATIC["links"]}
    hinting = refunds(RNG.poisson(2 + 2 * LEAVES) + 1, amount=lambda some: some + noise(some))
    for options in (with_table(timed, early), with_table(STATIC, hinting)):
        assert session.ingest("g", **options)["graph"]["report"]["left_out"] == []


@pytest.mark.parametrize(
    "values",
    [np.where(LEAVES, RNG.choice(50, 400).astype(str), None), np.where(LEAVES, "closed", "open")],
    ids=["set for one class", "a status"],
)
def test_a_link_that_gives_the_label_away_is_refused(session, values):
    options = options_for(TABLES | {"checks": CHECKS.assign(reason=values)})
    options["tables"]["checks"]["links"] = {"customer_id": "customers", "reason": "reasons"}
    with pytest.raises(InputError, match=r"--keep-column checks\.reason"):
        session.ingest("g", **options)
    session.ingest("g", **options, ignore_column="checks.reason")


def test_a_questions_answer_is_not_given_away_by_the_state_at_the_export(session):
    days = pd.date_range("2024-01-01", periods=60, freq="5D")
    orders = CHECKS[["customer_id"]].merge(pd.DataFrame({"at": days}), how="cross")
    orders = orders[~np.repeat(LEAVES, len(days)) | (orders["at"] == days[0])]
    customers = TABLES["customers"][["id", "income"]].assign(churned=LEAVES)
    config = {"path": orders, "time_column": "at", "links": STATIC["links"]}
    options = {"predict": "customers", "tables": {"customers": customers, "orders": config}}
    options |= {"target": "count(orders) = 0", "horizon": "30d"}
    with pytest.raises(InputError, match=r"--ignore-column customers\.churned"):
        session.ingest("g", **options)
    session.ingest("g", **options, ignore_column="customers.churned")
