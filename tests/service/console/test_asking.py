"""Asking a question: from files to a sentence, to the examples, and to a model."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from playwright.sync_api import expect

from hopline.cli.demo_warehouse import warehouse_tables
from tests.service.console.steps import (
    JOB,
    MARKUP,
    QUICK,
    button,
    enter,
    field,
    form,
    rows_of,
    show_the_examples,
    suggest,
    tab_to,
    write,
)

pytestmark = pytest.mark.browser


def test_uploads_become_a_question_and_its_examples_come_before_training(
    page, api, shop, tmp_path, fits
):
    enter(page, api, form("ask", QUICK))
    expect(field(page, "Name")).to_be_visible()
    fits("ask-empty")
    field(page, "Name").fill("lapse")
    field(page, "Table files").set_input_files([*shop.iterdir()])
    suggest(page)
    said = page.locator(".question")
    expect(said).to_have_text(
        "For the customers with any orders in the last 90 days, predict whether there will be no "
        "orders in the next 30 days."
    )
    field(page, "Which of them").select_option("all of them")
    field(page, "In the next").fill("4w")
    expect(said).to_contain_text("For all customers, predict whether there will be no orders in")
    examples = show_the_examples(page)
    assert api.http.get("/v1/graphs/lapse").status_code == 404
    examples.get_by_role("button", name="Show all").click()
    shown = rows_of(examples, "Cutoffs")
    fits("ask")

    button(page, "Train the model").click()
    page.get_by_role("link", name="Open the model").click(**JOB)
    expect(said).to_contain_text("no orders in the next 4 weeks")
    orders, customers = (pd.read_csv(shop / f"{name}.csv") for name in ("orders", "customers"))
    for cutoff, _, size, share in shown:
        end = str(pd.Timestamp(cutoff) + pd.Timedelta("28D"))[:10]
        buyers = orders.customer[(orders.placed_at >= cutoff) & (orders.placed_at < end)]
        quiet = ~customers.id[customers.joined < cutoff].isin(buyers)
        assert (size, share) == (str(len(quiet)), f"{quiet.mean():.1%}")
    trained = api.http.get("/v1/graphs/lapse").json()["report"]["labelled"]
    assert trained == sum(int(size) for _, _, size, _ in shown)

    page.get_by_role("link", name="Add a day's changes").click()
    today = [[*orders.columns], ["new", "c7", "2025-04-25", 9.5]]
    field(page, "New rows of orders").set_input_files(write(tmp_path / "today.csv", today))
    field(page, "Store it, and decide later").check()
    button(page, "Start the job").click()
    assert rows_of(page, "Tables") == [["orders", "1", "0", "0"]]
    fits("updated")


def test_a_database_is_asked_by_keyboard_and_a_change_takes_the_examples_away(
    page, api, folder, shop, fits
):
    with closing(sqlite3.connect(folder / "shop.sqlite")) as database:
        for name in ("customers", "orders"):
            rows = pd.read_csv(shop / f"{name}.csv").rename(columns={"amount": MARKUP})
            refunds = {"refunded": "2026-01-01"} if name == "orders" else {"label": "x"}
            rows.assign(**refunds).to_sql(name, database, index=False)
    enter(page, api, "ask")
    field(page, "Name").fill("spend")
    tab_to(page, field(page, "Or a folder or a database"))
    page.keyboard.type("shop.sqlite\n")
    expect(field(page, "Ask about")).to_have_value("customers", **JOB)
    page.locator("summary", has_text="orders").click()
    left_out = field(page.get_by_role("group", name="Table orders"), "Columns to leave out")
    expect(left_out).to_have_value("refunded")
    left_out.clear()
    tab_to(page, field(page, "Predict"))
    page.keyboard.press("End")
    expect(field(page, "Target")).to_have_value(f'sum(orders."{MARKUP}")')

    field(page, "Target").fill("sum(orders.price)")
    expect(field(page, "Predict")).to_have_value("as typed below")
    expect(page.locator(".question")).to_contain_text("the sum of orders.price")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("price", **JOB)
    expect(field(page, "Target")).to_have_attribute("aria-invalid", "true")
    fits("ask-refused")
    field(page, "Predict").select_option(f'the sum of orders."{MARKUP}"')
    examples = show_the_examples(page)
    expect(examples.get_by_role("columnheader", name="Mean")).to_be_visible()
    fits("ask-leak")
    button(page, "Keep orders.refunded").click()
    expect(button(page, "Keep orders.refunded")).to_have_count(0)
    expect(button(page, "Train the model")).to_be_visible(**JOB)
    expect(page.get_by_role("region", name="Left out as leaks")).to_have_count(0)
    assert page.locator("main img").count() == 0

    field(page, "In the next").fill("10d")
    expect(examples).to_have_count(0)
    expect(button(page, "Show the examples")).to_be_visible()


def test_the_allowed_databases_are_offered(page, api):
    sources = {"folders": False, "databases": ["postgresql://me@127.0.0.1/shop"]}
    page.route("**/v1/configs/sources?*", lambda route: route.fulfill(json=sources))
    enter(page, api, "ask")
    expect(page.get_by_text("It may read postgresql://me@127.0.0.1/shop.")).to_be_visible()
    expect(page.locator("#databases option")).to_have_attribute("value", sources["databases"][0])


def test_the_readmes_view_asks_of_a_folder(page, api, folder, request):
    (own := folder / "demo-shop").mkdir()
    for name, rows in warehouse_tables().items():
        write(own / f"{name}.csv", rows)
    enter(page, api, "ask")
    field(page, "Name").fill("churn")
    field(page, "Or a folder or a database").fill(own.name)
    suggest(page)
    page.locator("summary", has_text="checks").click()
    button(page.get_by_role("group", name="Table checks"), "Leave this table out").click()
    examples = show_the_examples(page)
    expect(examples.get_by_role("img", name="Share true, at each cutoff")).to_be_visible()
    asked = api.http.get("/v1/jobs?limit=1").json()["jobs"][0]["request"]
    assert asked["graph"]["tables"].keys() == {"customers", "orders", "tickets"}
    if saved := request.config.getoption("--screenshots"):
        top = page.get_by_role("region", name="The question").bounding_box()["y"] - 12
        end, scrolled = examples.bounding_box(), page.evaluate("scrollY")
        size = {"width": 1200, "height": end["y"] + end["height"] + 12 - top}
        clip = {"x": 0, "y": top + scrolled} | size
        page.screenshot(path=saved / "console.png", clip=clip, full_page=True)
