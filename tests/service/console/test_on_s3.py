"""The console against a store on S3."""

import pytest
from playwright.sync_api import expect

from tests.servers import Api
from tests.service.console.steps import (
    JOB,
    TOKEN,
    button,
    enter,
    field,
    look_up,
    start_and_open_the_model,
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
