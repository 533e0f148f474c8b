"""The console against a store on S3."""

import pytest
from playwright.sync_api import expect

from tests.servers import Api
from tests.service.console.steps import (
    JOB,
    QUICK,
    RANKING,
    TOKEN,
    button,
    enter,
    field,
    form,
    look_up,
    rows_of,
    show_the_examples,
    start_and_open_the_model,
    suggest,
)

pytestmark = pytest.mark.cluster


@pytest.fixture
def api(bucket, tmp_path):
    flags = ["--store", bucket, "--database", f"sqlite:///{tmp_path}/jobs"]
    with Api(tmp_path, *flags, env={"HOPLINE_TOKEN": TOKEN}) as server:
        yield server


def test_a_working_day(page, api, folder):
    """Upload and train, train again without going live, promote that, and roll back elsewhere."""
    enter(page, api, "new")
    field(page, "Edge table").set_input_files(folder / "edges.csv")
    field(page, "Node table").set_input_files(folder / "nodes.csv")
    field(page, "Hops").fill("1")
    start_and_open_the_model(page, "m")
    [record] = api.http.get("/v1/models/m/predictions?node=u1").json()["predictions"]
    expect(look_up(page, "u1")).to_contain_text(record["label"])
    expect(page.locator(".ring")).to_have_count(1)

    page.get_by_role("link", name="Train", exact=True).click()
    expect(field(page, "Hops")).to_have_value("1")
    field(page, "Hops").fill("2")
    field(page, "Store it, and decide later").check()
    button(page, "Start the job").click()
    page.get_by_role("link", name="Open the model").click(**JOB)
    look_up(page, "u1")
    expect(page.locator(".source")).to_have_text("Version 2 not live")
    button(page, "Make live: version 2").click()
    expect(page.locator(".source")).to_have_text("Version 2 live")
    expect(page.locator(".ring")).to_have_count(2)
    api.http.put("/v1/models/m/live", json={"version": 1})
    expect(page.locator(".source")).to_have_text("Version 1 live")
    expect(page.locator(".ring")).to_have_count(1)


def test_a_question_and_recommendations(page, api, shop, purchases):
    enter(page, api, form("ask", QUICK))
    field(page, "Name").fill("churn")
    field(page, "Table files").set_input_files([*shop.iterdir()])
    suggest(page)
    assert rows_of(show_the_examples(page), "Cutoffs")[0][:2] == ["2025-03-26", "Test"]
    button(page, "Train the model").click()
    page.get_by_role("link", name="Open the model").click(**JOB)
    page.get_by_role("link", name="Backtest").click()
    assert rows_of(page, "Periods")[-1][0] == "2025-03-26"
    page.get_by_role("link", name="Today's list").click()
    [first] = api.http.get("/v1/models/churn/top?count=1").json()["predictions"]
    assert rows_of(page, "Ranking")[0][0] == first["node"]

    page.goto(f"{api.url}/#/{form('new', RANKING)}")
    field(page, "Edge table").set_input_files(purchases)
    start_and_open_the_model(page, "basket")
    field(page, "Id").fill("u7")
    page.keyboard.press("Enter")
    item = rows_of(page, "Recommendations")[0][0]
    assert item not in [row[0] for row in rows_of(page, "Past")]
    button(page, f"Why {item}").click()
    button(page.get_by_role("group", name="By edge"), rows_of(page, "By edge")[0][0]).click()
    assert len(rows_of(page, "Similar")) == 10
