"""The form for a job loses nothing that was put into it, and says what to change."""

import re

import pytest
from playwright.sync_api import expect

from tests.servers import wait_for
from tests.service.console.steps import JOB, MARKUP, button, enter, field, submitted, suggest, write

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


def held_files(page, label):
    return page.get_by_role("list", name=f"Files of: {label}").locator("bdi")


def names(addresses):
    return [address.rpartition("/")[2] for address in addresses]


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
    expect(held_files(page, "Node table")).to_have_text(["节点1.csv", "节点2.csv"])
    fits("edit-job")
    assert submitted(page, idle) == request

    page.get_by_role("link", name="Edit as a new job").click()
    field(page, "Edge table").set_input_files(folder / "edges.csv")
    field(page, "Column").fill("a=b=tags")
    graph = submitted(page, idle)["graph"]
    assert graph["edges"].endswith("/edges.csv")
    assert (graph["nodes"], graph["column"]) == (files["nodes"], {"a=b": "tags"})


def test_one_of_several_node_tables_is_corrected_and_the_others_stay(page, idle, tmp_path):
    nodes = [upload(idle, f"{name}.csv") for name in "abc"]
    edit(page, idle, RUN | {"graph": {"edges": upload(idle, "e.csv"), "nodes": nodes}})
    field(page, "Node table").set_input_files(write(tmp_path / "b.csv", []))
    field(page, "Replace c.csv").set_input_files(write(tmp_path / "fixed.csv", []))
    field(page, "Add to: Node table").set_input_files(write(tmp_path / "d.csv", []))
    wanted = ["a.csv", "b.csv", "fixed.csv", "d.csv"]
    expect(held_files(page, "Node table")).to_have_text(wanted)
    sent = submitted(page, idle)["graph"]["nodes"]
    assert names(sent) == wanted
    assert [address in nodes for address in sent] == [True, False, False, False]


def test_newer_files_of_an_edited_linked_job_are_used_or_it_does_not_start(
    page, idle, tmp_path, fits
):
    tables = {name: {"path": upload(idle, f"{name}.csv")} for name in ("users", "visits", "plans")}
    tables["visits"]["links"] = {"user": "users"}
    edit(page, idle, RUN | {"graph": {"predict": "users", "tables": tables}})
    newer = ["users.csv", "visits-2025-05.csv", "other.csv"]
    field(page, "Table files").set_input_files([write(tmp_path / name, []) for name in newer])
    button(page, "Start the job").click()
    expect(page.get_by_role("alert")).to_contain_text("No table reads other.csv yet")
    fits("linked-edit")
    button(page, "Remove other.csv").click()
    field(page, "Or a folder or a database").fill("newer")
    button(page, "Start the job").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing has been read from newer yet")
    field(page, "Or a folder or a database").clear()
    sent = submitted(page, idle)["graph"]["tables"]
    assert names(one["path"] for one in sent.values()) == [*newer[:2], "plans.csv"]
    assert [sent[name] == tables[name] for name in tables] == [False, False, True]
    assert sent["visits"]["links"] == {"user": "users"}


def test_suggest_reads_as_the_form_says_and_keeps_what_was_changed(page, idle, tmp_path):
    users = "id,città,left\n" + "".join(f"u{n},Forlì,{n % 2}\n" for n in range(30))
    (tmp_path / "users.csv").write_text(users, "cp1252")
    visits = [["user", "at", "seen"], *([f"u{n}", "2024-01-02", "2024-01-03"] for n in range(30))]
    enter(page, idle, "new")
    field(page, "Name").fill("latin")
    field(page, "Linked tables").check()
    files = [tmp_path / "users.csv", write(tmp_path / "visits.csv", visits)]
    field(page, "Table files").set_input_files(files)
    suggest(page)
    expect(page.get_by_role("alert")).to_contain_text(re.compile("not UTF-8.*“Encoding”"))
    expect(field(page, "Encoding")).to_have_attribute("aria-invalid", "true")
    field(page, "Encoding").fill("cp1252")
    field(page, "Label column").fill("left")
    assert suggest(page).items() >= {"encoding": "cp1252", "label_column": "left"}.items()
    expect(field(page, "Table to predict")).to_have_value("users")

    page.locator("summary", has_text="visits").click()
    editor = page.get_by_role("group", name="Table visits")
    field(editor, "Times are in").select_option("none")
    field(editor, "Or it is static").check()
    field(editor, "Read from").set_input_files(write(tmp_path / "corrected.csv", visits))
    assert suggest(page)["uploads"].keys() == {"users", "visits"}
    tables = submitted(page, idle)["graph"]["tables"]
    assert names(one.pop("path") for one in tables.values()) == ["users.csv", "corrected.csv"]
    assert tables["visits"].items() >= {"static": True, "links": {"user": "users"}}.items()
    assert "time_column" not in tables["visits"]
    assert tables["users"]["label_column"] == "left"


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
    expect(held_files(page, "Edge table")).to_have_text([name])
    fits("marked-fields")


def test_a_refusal_marks_its_field(page, idle):
    enter(page, idle, 'new?body={"kind":"train","name":"m","propagation":{"time_step":"soon"}}')
    button(page, "Start the job").click()
    expect(page.get_by_role("alert")).to_contain_text("soon")
    expect(field(page, "Time step")).to_have_attribute("aria-invalid", "true")
