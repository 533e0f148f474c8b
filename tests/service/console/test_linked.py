"""Linked tables in the console: the suggested form, the drawing, and the studies of a graph."""

import shutil

import pytest
from playwright.sync_api import expect

from hopline.cli.demo_warehouse import warehouse_tables
from tests.service.console.steps import (
    JOB,
    MARKUP,
    button,
    enter,
    field,
    form,
    look_up,
    submitted,
    tab_to,
    write,
)

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def warehouse(folder):
    (own := folder / "warehouse").mkdir()
    yield [write(own / f"{name}.csv", rows) for name, rows in warehouse_tables(200).items()]
    shutil.rmtree(own)


def drawn(page, kind):
    return page.locator(f".table-map {kind}")


def test_uploads_become_a_suggested_form_and_then_a_model(page, api, warehouse, fits):
    enter(page, api, "new")
    field(page, "Name").fill("churn")
    field(page, "Linked tables").check()
    button(page, "Suggest ids, links and times").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose the tables' files")
    field(page, "Table files").set_input_files(warehouse)
    button(page, "Suggest ids, links and times").click()
    expect(field(page, "Table to predict")).to_have_value("checks", **JOB)
    expect(drawn(page, ".predicted .name")).to_have_text("checks")
    expect(field(page, "Name")).to_have_value("churn")
    page.locator("summary", has_text="orders").click()
    fits("linked-form")
    field(page, "Model").select_option("sgc")
    field(page, "Hops").fill("1")
    page.locator("summary", has_text="Model options").click()
    field(page, "Label horizon").fill("30d")
    tables = submitted(page, api)["graph"]["tables"]
    page.get_by_role("link", name="Read the graph's report").click(**JOB)
    report = api.http.get("/v1/graphs/churn").json()["report"]
    expect(drawn(page, ".box")).to_have_count(len(report["tables"]))
    assert {*drawn(page, ".name").all_text_contents()} >= tables.keys()
    expect(drawn(page, ".link")).to_have_count(len(report["links"]))
    for link in report["links"]:
        row = page.get_by_role("row", name=f"{link['table']}.{link['column']}")
        expect(row).to_contain_text(f"{link['matched']:,}")
    fits("linked-graph")
    page.goto(f"{api.url}/#/models/churn?tab=ranking")
    node = page.get_by_role("group", name="Ranking").get_by_role("link").first.text_content()
    page.get_by_role("link", name="Overview").click()
    look_up(page, node)
    expect(page.get_by_role("group", name="By feature")).to_contain_text("customer")
    expect(page.locator(".neighbourhood")).to_have_count(0)
    fits("linked-model")
    page.get_by_role("link", name="Backtest").click()
    periods = api.http.get("/v1/models/churn").json()["metrics"]["test"]["periods"]
    expect(page.get_by_role("group", name="Periods")).to_contain_text(periods[-1]["from"])
    fits("linked-backtest")


def test_a_suggestion_is_corrected_by_keyboard(page, api, warehouse):
    config = api.http.post("/v1/configs", json={"folder": "warehouse"}).json()["config"]
    enter(page, api, "new")
    field(page, "Name").fill("corrected")
    field(page, "Job").select_option("ingest")
    field(page, "Linked tables").check()
    tab_to(page, field(page, "Or a folder or a database"))
    page.keyboard.type("warehouse\n")
    expect(drawn(page, ".name").first).to_be_visible(**JOB)
    tab_to(page, page.locator("summary", has_text="tickets"))
    page.keyboard.press("Enter")
    tickets = page.get_by_role("group", name="Table tickets")
    tab_to(page, field(tickets, "Times are in"))
    page.keyboard.press("Home")
    tab_to(page, button(tickets, "Remove the link").first)
    page.keyboard.press("Enter")
    expect(button(tickets, "Add a link")).to_be_focused()
    page.keyboard.press("Enter")
    spec = config["graph"]["tables"]["tickets"]
    column = next(iter(spec["links"]))
    page.keyboard.type(column)
    page.keyboard.press("Tab")
    page.keyboard.type(MARKUP)
    expect(drawn(page, ".implied title").last).to_have_text(MARKUP)
    assert page.locator("main img").count() == 0
    del spec["time_column"]
    spec["links"][column] = MARKUP
    assert submitted(page, api)["graph"] == config["graph"]


def test_every_shape_of_links_is_drawn(page, api, fits):
    links = {
        "payments": {"payer": "accounts", "payee": "accounts", "device": "devices", "at": "shops"},
        "accounts": {"referrer": "accounts", "first_payment": "payments", "device": "devices"},
        "a_table_with_a_very_long_name": {"a_column_with_a_very_long_name": "accounts"},
        "alone": {},
    }
    tables = {name: {"path": f"{name}.csv", "links": own} for name, own in links.items()}
    body = {"kind": "run", "graph": {"predict": "payments", "tables": tables}}
    enter(page, api, form("new", body))
    expect(drawn(page, ".box")).to_have_count(6)
    expect(drawn(page, ".link")).to_have_count(7)
    fits("linked-shapes")


def test_a_graph_leads_with_the_verdicts_of_its_studies(page, api, folder, fits):
    files = {"edges": "edges.csv", "nodes": ["nodes.csv"]}
    api.result(api.submit({"kind": "ingest", "name": "studied", "graph": files}))
    enter(page, api, "graphs/studied")
    tab_to(page, page.get_by_role("link", name="Pick models to compare"))
    fits("no-studies")
    page.keyboard.press("Enter")
    for name in ("sgc", "linear"):
        tab_to(page, page.get_by_role("group", name="Models").get_by_label(name, exact=True))
        page.keyboard.press("Space")
    fits("pick-models")
    assert submitted(page, api)["models"] == ["sgc", "linear"]
    analyzed = api.result(api.submit({"kind": "analyze", "name": "studied", "max_hops": 1}))
    compared = api.http.get("/v1/graphs/studied/comparison").json()
    page.goto(f"{api.url}/#/graphs/studied")
    for name, found in {"Does the graph help?": analyzed, "Is the simple model": compared}.items():
        first = page.get_by_role("region", name=name).locator("p").first
        expect(first).to_have_text(found["verdict"]["text"])
    assert analyzed["verdict"]["text"].startswith("The graph helps: ")
    page.get_by_text("The figures").click()
    fits("studies")
