"""A report or a result shows all that it holds, in the words of the form."""

import re

import pytest
from playwright.sync_api import expect

from tests.service.console.steps import MARKUP, READ_TOKEN, button, enter, write

pytestmark = pytest.mark.browser


def test_each_count_of_what_was_not_read_as_it_stood_is_shown(page, api, folder, fits):
    edges = [["a", "b", "2024-01-01"], *[["b", "c", "2024-09-01"]] * 3, *[["a", "c", ""]] * 2]
    write(folder / "dated.csv", [["source", "target", "at"], *edges])
    write(folder / "short.csv", [["id", "x", "y"], ["a", 1, 2], ["b", 2], ["c", 3, 1]])
    graph = {"edges": "dated.csv", "nodes": ["short.csv"], "time_column": "at"}
    graph |= {"as_of": "2024-06-01", "missing_time": "drop", "short_rows": "pad"}
    api.result(api.submit({"kind": "ingest", "name": "dated", "graph": graph}))

    def with_a_new_entry(route):
        found = route.fetch().json()
        route.fulfill(json=found | {"report": found["report"] | {"rows_of_a_later_release": 7}})

    page.route("**/v1/graphs/dated?*", with_a_new_entry)
    enter(page, api, "graphs/dated")
    card = page.get_by_role("region", name="What was read")
    for text in ("“As of”, left out3", "without a time, dropped2", "values1", "later release7"):
        expect(card).to_contain_text(text)
    expect(card).to_contain_text("Short rows, padded")
    expect(card).not_to_contain_text("Nothing was")
    fits("counts")


def test_results_warnings_and_hints_have_no_flags(page, api, fits):
    job = api.submit({"kind": "estimate", "name": "demo"})
    memory = api.result(job)["memory_mib"]
    said = f"The column '--x {MARKUP}' is odd. Give --keep-column, or act with hopline top."

    def with_a_warning(route):
        found = route.fetch().json()
        route.fulfill(json=found | {"result": found["result"] | {"warnings": [said]}})

    page.route(f"**/v1/jobs/{job}?*", with_a_warning)
    enter(page, api, f"jobs/{job}")
    result = page.get_by_role("region", name="Result")
    expect(result.locator("dl").first).to_contain_text(f"Memory{memory:,} MiB")
    expect(result.locator(".notice")).to_have_text(
        f"The column '--x {MARKUP}' is odd. Give “Keep column”, or act with the ranked list."
    )
    fits("estimate")
    page.get_by_role("link", name="New job", exact=True).click()
    expect(button(page, "Start the job")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text(re.compile(r"(?<!server's )--[a-z]"))


def test_the_reference_offers_a_reader_only_what_reads(page, api, fits):
    enter(page, api, token=READ_TOKEN)
    page.get_by_role("link", name="API", exact=True).click()
    expect(page.get_by_text("GET /v1/models", exact=True)).to_be_visible()
    expect(page.get_by_text("Read only")).to_be_visible()
    expect(page.get_by_role("link", name="New job")).to_have_count(0)
    for name, offered in [
        ("POST /v1/jobs", 0),
        ("PUT /v1/models/{name}/live", 0),
        ("POST /v1/models/{name}/score", 1),
    ]:
        page.get_by_text(name, exact=True).click()
        expect(button(page, "Send")).to_have_count(offered)
    fits("reference-read-only")
