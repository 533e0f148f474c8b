"""A question's model from day to day: its backtest, today's list, and days that aren't served."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from hopline.cli.demo_warehouse import warehouse_tables
from tests.service.console.conftest import NARROW
from tests.service.console.steps import button, enter, field, rows_of, submitted, write

pytestmark = pytest.mark.browser

CHEAP = {"model": "sgc", "hops": 1, "l2": 0.01, "workers": 1}
LINKS = {"links": {"customer": "customers"}}


@pytest.fixture(scope="module", autouse=True)
def models(session, own_folder, shop):
    """Of `churn`, version 2 added five weeks, and version 3 a day whose amounts are empty."""
    orders = pd.read_csv(shop / "orders.csv").assign(refunded="2026-01-01")
    parts = {
        "orders": orders[orders.placed_at < "2025-03-15"],
        "weeks": orders[orders.placed_at.between("2025-03-15", "2025-04-20")],
        "broken": orders[orders.placed_at > "2025-04-20"].assign(amount=None),
    }
    for name, rows in parts.items():
        rows.to_csv(own_folder / f"{name}.csv", index=False)
    write(own_folder / "customers.csv", (demo := warehouse_tables(200))["customers"])
    write(own_folder / "checks.csv", demo["checks"])

    def table(name, time, **more):
        return {name: {"path": str(own_folder / f"{name}.csv"), "time_column": time} | more}

    tables = table("customers", "joined") | table("orders", "placed_at", **LINKS)
    asked = {"target": "count(orders) = 0", "among": "count(orders, 90d) > 0", "horizon": "30d"}
    session.run("churn", predict="customers", tables=tables, threshold=0.3, **asked, **CHEAP)
    assert session.update("churn", rows={"orders": own_folder / "weeks.csv"}, gates=False)["live"]
    assert session.update("churn", rows={"orders": own_folder / "broken.csv"})["held_back"]
    tables |= table("checks", "date", **LINKS)
    session.run("checks", predict="checks", tables=tables, label_horizon="30d", **CHEAP)


@pytest.fixture(autouse=True)
def _the_second_is_live(session):
    session.live("churn", 2)


def test_the_backtest_has_periods_rules_and_past_answers(page, idle, session, tmp_path, fits):
    enter(page, idle, "models/churn")
    expect(page.locator(".question")).to_contain_text("whether there will be no orders")
    fits("question")
    page.get_by_role("link", name="Backtest").click()
    model = idle.http.get("/v1/models/churn").json()
    test, rules = model["metrics"]["test"], model["metrics"]["baselines"]
    assert rows_of(page, "Periods") == [
        [x["from"], str(x["nodes"]), *(f"{y:.3f}" for y in [x["score"], *x["baselines"].values()])]
        for x in test["periods"]
    ]
    assert [row[2] for row in rows_of(page, "Baselines")] == [
        f"{figures['roc_auc']:.3f}" for figures in [test, *rules.values()]
    ]
    [past] = model["outcomes"]
    [[as_of, version, _, _, score]] = rows_of(page, "Past answers")
    assert (as_of, version, score) == ("2025-03-15", "1", f"{past['figures']['roc_auc']:.3f}")
    fits("backtest")
    with page.expect_download() as waiting:
        button(page, "Download the backtest").click()
    session.predict("churn", backtest=True, out=tmp_path / "churn-v2-backtest.csv")
    saved = waiting.value
    assert saved.path().read_bytes() == (tmp_path / saved.suggested_filename).read_bytes()


def test_a_leak_is_named_and_can_be_kept(page, idle, fits):
    enter(page, idle, "graphs/churn?version=1")
    expect(page.get_by_role("group", name="Cutoffs")).to_be_visible()
    fits("question-graph")
    page.goto(f"{idle.url}/#/models/checks?tab=backtest")
    leaks = page.get_by_role("region", name="Left out as leaks")
    expect(page.get_by_role("group", name="Baselines")).to_be_visible()
    expect(leaks).to_contain_text("orders.refunded It is a date that is mostly later than its row")
    leaks.get_by_role("link", name="Keep orders.refunded").click()
    field(page, "Store it, and decide later").check()
    body = submitted(page, idle)
    assert (body["kind"], body["graph"]["keep_column"]) == ("run", ["orders.refunded"])
    assert (body["model"]["label_horizon"], len(body["graph"]["tables"])) == ("30d", 3)
    page.goto(f"{idle.url}/#/models/churn?tab=backtest")
    leaks.get_by_role("link", name="Keep orders.refunded").click()
    expect(page.locator(".question")).to_contain_text("in the last 90 days")
    expect(field(page, "Keep column")).to_have_value("orders.refunded")


def test_todays_list_has_the_entities_own_ids_and_its_date(page, idle, session, fits):
    enter(page, idle, "models/churn")
    page.get_by_role("link", name="Today's list").click()
    card = page.get_by_role("region", name="Today's list, as of 2025-04-21")
    wanted = [one["node"] for one in session.top("churn", count=25)["predictions"]]
    assert [row[0] for row in rows_of(card, "Ranking")] == wanted
    expect(card.get_by_role("columnheader").first).to_have_text("customers")
    card.get_by_role("link", name=wanted[0], exact=True).click()
    expect(page.locator(".source")).to_contain_text("as of 2025-04-21")
    expect(page.get_by_role("group", name="By feature")).to_contain_text("orders")
    fits("todays-list")


def test_hand_made_rows_show_their_links_and_time(page, idle, own_folder, fits):
    checks = pd.read_csv(own_folder / "checks.csv", index_col="id")
    enter(page, idle, "models/checks?tab=ranking")
    listed = rows_of(page, "Ranking")
    ids = page.get_by_role("group", name="Ranking").get_by_role("link").all_text_contents()
    assert [row[1:3] for row in listed] == checks.loc[ids, ["customer", "date"]].values.tolist()
    fits("hand-made-list")
    field(page, "From the day").fill("2025-04-25")
    times = page.get_by_role("group", name="Ranking").locator("td:nth-child(3)")
    expect(times).to_have_text(["2025-04-25"] * 25)


def test_a_lookup_names_the_threshold(page, idle):
    enter(page, idle, "models/churn?node=c7")
    expect(page.locator(".answer")).to_contain_text("true is given from a probability of 30.0%")


def test_a_days_changes_have_a_picker_for_each_table_and_ask_what_to_build_on(
    page, idle, own_folder, fits
):
    enter(page, idle, "models/churn")
    page.get_by_role("link", name="Add a day's changes").click()
    field(page, "New rows of orders").set_input_files(own_folder / "broken.csv")
    expect(field(page, "New rows of customers")).to_be_visible()
    expect(field(page, "Edges to add")).to_have_count(0)
    page.get_by_text("Rows to remove", exact=True).click()
    field(page, "Rows to remove from customers").set_input_files(own_folder / "customers.csv")
    field(page, "Store it, and decide later").check()
    button(page, "Start the job").click()
    expect(page.get_by_label("Version 2, live")).to_be_focused()
    fits("linked-update")
    page.get_by_label("Version 3, held back").check()
    body = submitted(page, idle)
    files = {key: [*body[key].items()] for key in ("rows", "remove_rows")}
    assert {key: (x, y.rpartition("/")[2]) for key, [(x, y)] in files.items()} == {
        "rows": ("orders", "broken.csv"),
        "remove_rows": ("customers", "customers.csv"),
    }
    assert body["version"] == 3


def test_after_a_rollback_an_update_asks_too_and_train_takes_the_graph_on_screen(page, idle):
    enter(page, idle, "models/churn")
    button(page, "Make live: version 1").click()
    expect(page.locator(".heading")).to_contain_text("Version 1 live")
    page.get_by_role("link", name="Add a day's changes").click()
    expect(page.get_by_label("Version 2, rolled back")).not_to_be_checked()
    for tab, action in [("", "Train"), ("cutoff", "Train with this threshold")]:
        page.goto(f"{idle.url}/#/models/churn?tab={tab}")
        if tab:
            field(page, "Threshold").and_(page.get_by_role("slider")).press("Home")
        page.get_by_role("link", name=action, exact=True).click()
        field(page, "Store it, and decide later").check()
        assert submitted(page, idle)["graph_version"] == 1


def test_new_data_for_linked_tables_needs_each_table(page, idle, own_folder):
    enter(page, idle, "models/churn")
    page.get_by_role("link", name="Apply to new data").click()
    field(page, "All rows of orders").set_input_files(own_folder / "weeks.csv")
    field(page, "Store it, and decide later").check()
    button(page, "Start the job").click()
    expect(field(page, "All rows of customers")).to_be_focused()
    field(page, "All rows of customers").set_input_files(own_folder / "customers.csv")
    assert submitted(page, idle)["graph"]["tables"]["orders"]["path"].endswith("/weeks.csv")


def test_a_held_back_day_is_explained_by_its_own_rows(page, idle, fits):
    enter(page, idle, "models/churn")
    page.get_by_role("link", name="See the differences").click()
    [name, _, missing, *_] = rows_of(page, "New rows")[0]
    assert name.startswith("orders.amount broken")
    assert "is empty in all" in name
    assert missing == "0.0% → 100.0%"
    fits("broken-day")


def test_the_mark_of_a_held_back_version_follows_it_on_a_narrow_screen(page, idle, session, fits):
    """It goes last, as a version that has been served is never held back again."""
    enter(page, idle, "models")
    row = page.get_by_role("row", name="churn")
    expect(row).to_contain_text("version 3 held back")
    fits("models-held-back")
    page.set_viewport_size(NARROW)
    expect(row.get_by_text("ROC AUC").last).to_be_visible()
    row.get_by_role("link").click()
    versions = page.get_by_role("group", name="Versions", exact=True)
    expect(versions.get_by_text("held back")).to_be_visible()
    page.get_by_role("link", name="What changed").click()
    button(page, "Promote: version 3").click()
    expect(page.locator(".heading")).to_contain_text("Version 3 live")
    expect(page.locator("main")).not_to_contain_text("held back")
    session.live("churn", 2)
    expect(versions.get_by_text("rolled back")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("held back")
    page.get_by_role("link", name="Models", exact=True).click()
    expect(row).not_to_contain_text("held back")
