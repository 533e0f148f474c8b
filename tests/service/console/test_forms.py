"""The form for a job loses nothing that was put into it, and says what to change."""

import pytest
from playwright.sync_api import expect

from tests.servers import wait_for
from tests.service.console.steps import JOB, MARKUP, button, enter, field, submitted, write

pytestmark = pytest.mark.browser

RUN = {
    "kind": "run",
    "name": "again",
    "live": False,
    "max_flips": 0.25,
    "propagation": {"hops": 2, "filter": "ppr"},
    "model": {"type": "mlp", "hidden": 8, "calibrate": True},
}
READING = {"column": {"a=b": "text", "zip": "category"}, "null": ["", "n/a"], "directed": False}
LINKED = {"predict": "a", "tables": {"a": {"path": "a.csv", "links": {"b": "others"}}}}


def upload(api, name):
    return api.http.post("/v1/uploads", params={"filename": name}, content=b"a,b").json()["address"]


def edit(page, api, body):
    job = api.submit(body)
    enter(page, api, f"jobs/{job}")
    page.get_by_role("link", name="Edit as a new job").click()
    expect(field(page, "Name")).to_have_value(body["name"])
    return api.job(job)["request"]


def test_an_edited_job_is_the_same_and_one_file_can_be_replaced(page, idle, folder, fits):
    files = {"edges": upload(idle, "e.csv"), "nodes": [upload(idle, f"节点{n}.csv") for n in "12"]}
    request = edit(page, idle, RUN | {"graph": files | READING})
    expect(field(page, "Column")).to_have_value("a=b=text\nzip=category")
    expect(page.get_by_text("Keeps 节点1.csv, 节点2.csv")).to_be_visible()
    fits("edit-job")
    assert submitted(page, idle) == request

    page.get_by_role("link", name="Edit as a new job").click()
    field(page, "Edge table").set_input_files(folder / "edges.csv")
    field(page, "Column").fill("a=b=tags")
    graph = submitted(page, idle)["graph"]
    assert graph["edges"].endswith("/edges.csv")
    assert (graph["nodes"], graph["column"]) == (files["nodes"], {"a=b": "tags"})


@pytest.mark.parametrize("graph", [{"edges": ["a.csv", "b, c.csv"]}, LINKED])
def test_a_job_on_the_servers_files_is_edited_as_it_was(page, idle, own_folder, graph):
    for name in ("a.csv", "b, c.csv"):
        (own_folder / name).touch()
    request = edit(page, idle, {"kind": "ingest", "name": "again", "graph": graph})
    assert submitted(page, idle) == request


def test_a_change_of_kind_keeps_all_that_still_applies(page, idle, folder):
    enter(page, idle, "new")
    field(page, "Name").fill("kept")
    field(page, "Edge table").set_input_files(folder / "edges.csv")
    field(page, "Label column").fill("churned")
    field(page, "Hops").fill("3")
    field(page, "Model").select_option("ssgc")
    for kind in ("ingest", "analyze", "train", "run"):
        field(page, "Job").select_option(kind)
    body = submitted(page, idle)
    assert body["graph"].pop("edges").endswith("/edges.csv")
    assert body == {
        "kind": "run",
        "name": "kept",
        "graph": {"label_column": "churned"},
        "propagation": {"hops": 3},
        "model": {"type": "ssgc"},
    }


@pytest.fixture
def held(page, idle, folder):
    """An upload that has begun, and that goes on only when it is let."""
    routes = []
    page.route("**/v1/uploads?*", lambda route: routes.append(route), times=1)
    enter(page, idle, "new")
    field(page, "Name").fill("slow")
    field(page, "Edge table").set_input_files(folder / "edges.csv")
    field(page, "Node table").set_input_files(folder / "nodes.csv")
    button(page, "Start the job").click()
    return wait_for(lambda: page.wait_for_timeout(20) or routes)[0]


def warns_before_closing(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def test_an_upload_goes_on_under_another_view_and_warns_before_the_tab_closes(page, held, fits):
    page.get_by_role("link", name="Graphs").click()
    expect(page.get_by_role("heading", name="Graphs", exact=True)).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text("Uploading edges.csv")
    assert warns_before_closing(page)
    fits("uploading")
    held.continue_()
    page.get_by_role("status").get_by_role("link", name="run slow").click()
    expect(page.get_by_role("status")).to_have_text("queued")
    assert not warns_before_closing(page)


def test_an_upload_that_fails_under_another_view_says_so(page, held):
    page.get_by_role("link", name="Graphs").click()
    expect(page.get_by_role("heading", name="Graphs", exact=True)).to_be_visible()
    held.abort()
    expect(page.get_by_role("status")).to_contain_text("The job was not started")
    page.get_by_role("link", name="Edit the job").click()
    expect(field(page, "Name")).to_have_value("slow")


def test_an_upload_can_be_stopped(page, held):
    button(page, "Stop the upload").click()
    expect(page.get_by_role("status")).to_have_count(0)
    expect(field(page, "Name")).to_have_value("slow")
    assert not warns_before_closing(page)


def test_a_bad_table_is_called_by_its_own_name_and_the_field_is_marked(
    page, api, folder, tmp_path, fits
):
    name = f"связи 关系 {MARKUP}.csv"
    enter(page, api, "new")
    field(page, "Name").fill("bad")
    rows = [["source", "target"], ["u1", "u2"], ["u1", "nobody"]]
    field(page, "Edge table").set_input_files(write(tmp_path / name, rows))
    field(page, "Node table").set_input_files(folder / "nodes.csv")
    button(page, "Start the job").click()
    expect(page.get_by_role("alert")).to_contain_text(name, **JOB)
    message = page.get_by_role("alert").text_content()
    assert "“Unknown nodes”" in message
    assert not any(text in message for text in ("/", "--", "`"))
    fits("bad-table")
    page.get_by_role("link", name="Change “").click()
    for label in ("Edge table", "Unknown nodes"):
        expect(field(page, label)).to_be_visible()
        expect(field(page, label)).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_text(f"Keeps {name}")).to_be_visible()
    fits("marked-fields")


def test_a_refusal_marks_its_field(page, idle):
    enter(page, idle, 'new?body={"kind":"train","name":"m","propagation":{"time_step":"soon"}}')
    button(page, "Start the job").click()
    expect(page.get_by_role("alert")).to_contain_text("soon")
    expect(field(page, "Time step")).to_have_attribute("aria-invalid", "true")
