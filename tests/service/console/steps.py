"""What the console's tests do again and again."""

import csv
import json
import os
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.servers import Api

TOKEN, READ_TOKEN = "full-token-1234", "read-token-1234"
MARKUP = "<img src=x onerror=alert(1)>"
JOB = {"timeout": 300_000}
QUICK = {"propagation": {"hops": 1}, "model": {"type": "sgc", "l2": 0.01}}
RANKING = {"model": {"task": "recommend", "type": "sgc"}}


def installed(variable, *names):
    found = next(filter(None, map(shutil.which, [os.environ.get(variable, ""), *names])), None)
    return found or pytest.fail(f"{names[0]} is missing: install it, or name it in {variable}")


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def serve(folder, *flags):
    return Api(folder, *flags, env={"HOPLINE_TOKEN": TOKEN, "HOPLINE_READ_TOKEN": READ_TOKEN})


def enter(page, api, view="", token=TOKEN):
    page.goto(f"{api.url}/#/{view}")
    page.get_by_role("dialog").get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, label):
    return page.get_by_label(label, exact=True)


def form(view, body):
    """The view of a form that starts with this much of a job."""
    return f"{view}?{urlencode({'body': json.dumps(body)})}"


def rows_of(page, table):
    """The text of each cell, once the table is there."""
    rows = page.get_by_role("group", name=table, exact=True).locator("tbody tr")
    expect(rows.first).to_be_visible(**JOB)
    return rows.evaluate_all("rows => rows.map((row) => [...row.cells].map((c) => c.textContent))")


def suggest(page):
    """Gives what the server was asked, once its answer is in the form."""
    with page.expect_response("**/v1/configs?*", **JOB) as waiting:
        button(page, "Suggest ids, links and times").click()
    expect(page.get_by_text("Reading the tables…")).to_have_count(0)
    return waiting.value.request.post_data_json


def show_the_examples(page):
    button(page, "Show the examples").click()
    expect(button(page, "Train the model")).to_be_visible(**JOB)
    return page.get_by_role("region", name="The examples")


def start_and_open_the_model(page, name):
    field(page, "Name").fill(name)
    button(page, "Start the job").click()
    page.get_by_role("link", name="Open the model").click(**JOB)


def look_up(page, node):
    field(page, "Id").fill(node)
    page.keyboard.press("Enter")
    verdict = page.locator(".verdict")
    expect(verdict.locator("bdi")).to_have_text(node)
    expect(page.get_by_text("Explaining…")).to_have_count(0, **JOB)
    return verdict


def tab_to(page, target):
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    pytest.fail(f"the Tab key never reaches {target}")


def submitted(page, api):
    """Starts the job of the form, and gives its body as the server took it."""
    button(page, "Start the job").click()
    expect(page.get_by_role("region", name="Progress")).to_be_visible()
    return api.job(page.url.rpartition("/")[2])["request"]
