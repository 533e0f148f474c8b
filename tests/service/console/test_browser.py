"""The console in Chromium, against `hopline serve` with a token."""

import random
import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from hopline.cli.demo import INTERESTS, demo_tables
from tests.service.console.steps import (
    JOB,
    MARKUP,
    READ_TOKEN,
    button,
    enter,
    field,
    look_up,
    serve,
    start_and_open_the_model,
    tab_to,
    write,
)

pytestmark = pytest.mark.browser


def hold_back_the_end(route):
    """A small job can start and end between two of the page's requests."""
    job = route.fetch().json()
    if job["state"] == "succeeded":
        job |= {"state": "running", "finished": None, "result": None}
    route.fulfill(json=job)


def test_from_upload_to_explanation_markup_stays_text(page, api, tmp_path, fits):
    odd = {"u1": MARKUP, "books": "<b>books</b>", "clicks_games": "<script>alert(2)</script>"}
    enter(page, api, "new")
    for name, rows in demo_tables().items():
        path = write(tmp_path / f"{name}.csv", ([odd.get(x, x) for x in row] for row in rows))
        field(page, f"{name[:-1].title()} table").set_input_files(path)
    fits("new-job")
    field(page, "Name").fill("shop")
    field(page, "Model").select_option("sgc")
    page.route("**/v1/jobs/*", hold_back_the_end)
    button(page, "Start the job").click()
    expect(page.get_by_role("status")).to_have_text("running", **JOB)
    fits("job-running")
    page.unroute_all(behavior="wait")
    expect(page.get_by_role("status")).to_have_text("succeeded", **JOB)
    fits("job")

    page.get_by_role("link", name="Read the graph's report").click()
    expect(page.get_by_role("group", name="Columns")).to_contain_text(odd["clicks_games"])
    expect(page.get_by_role("group", name="Classes")).to_contain_text(odd["books"])
    expect(page.locator(".tiles")).to_contain_text("Nodes2,000")
    fits("graph")
    page.go_back()
    page.get_by_role("link", name="Open the model").click()
    accuracy = api.http.get("/v1/models/shop").json()["metrics"]["test"]["accuracy"]
    expect(page.locator(".tiles").first).to_contain_text(f"{accuracy:.3f}")

    verdict = look_up(page, MARKUP)
    why = api.http.get("/v1/models/shop/explanation", params={"node": MARKUP, "top": 20}).json()
    expect(verdict).to_contain_text(why["label"])
    drawn = page.locator(".neighbourhood title").all_text_contents()
    assert {text.rsplit(": ", 1)[0] for text in drawn} == {
        MARKUP,
        *(n["node"] for n in why["nodes"]),
    }
    assert page.locator(".neighbourhood :is(.branch, .edge)").count() >= len(why["edges"]) > 0
    page.get_by_text("As a table").click()
    for name in ("By node", "By feature"):
        cells = page.get_by_role("group", name=name).locator("td.number").all_text_contents()
        *shares, logit = (float(cell.replace("\N{MINUS SIGN}", "-")) for cell in cells)
        assert sum(shares) == pytest.approx(logit, abs=0.02)
        assert logit == pytest.approx(why["logit"], abs=1e-3)
    fits("markup")
    assert page.locator("main :is(img, script, b)").count() == 0

    page.locator(".dot.opens").first.click()
    expect(page.locator(".verdict")).not_to_contain_text(MARKUP)
    page.go_back()
    expect(page.locator(".verdict")).to_contain_text(MARKUP)
    field(page, "Id").fill(f"{MARKUP}?")
    button(page, "Look up").click()
    expect(page.get_by_role("alert")).to_contain_text(f"has no node '{MARKUP}?'")


def test_the_token_is_asked_for_until_it_is_right_and_can_be_forgotten(page, api, fits):
    enter(page, api, token="wrong")
    expect(page.get_by_role("dialog")).to_contain_text("refused that token")
    fits("token")
    page.keyboard.type(f"{READ_TOKEN}\n")
    expect(page.get_by_role("link", name="demo", exact=True)).to_be_visible()
    fits("models")
    button(page, "Forget token").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("valid token")
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_the_keyboard_alone_looks_a_node_up_and_rolls_back(page, api):
    enter(page, api)
    tab_to(page, page.get_by_role("link", name="demo", exact=True))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="demo")).to_be_focused()
    tab_to(page, field(page, "Id"))
    page.keyboard.type("u2\n")
    expect(page.locator(".verdict")).to_be_focused()
    other = page.get_by_role("group", name="Probabilities").get_by_role("button").last
    name = other.text_content()
    tab_to(page, other)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=f"Why {name}, by node")).to_be_visible()
    for version in (1, 2):
        tab_to(page, button(page, f"Make live: version {version}"))
        page.keyboard.press("Enter")
        expect(page.locator(".heading")).to_contain_text(f"Version {version} live")
        assert api.http.get("/v1/models/demo/predictions?node=u2").json()["version"] == version


def test_jobs_appear_and_are_cancelled_and_an_outage_is_outlasted(page, tmp_path, fits):
    with serve(tmp_path, "--no-worker") as idle:
        enter(page, idle, "jobs")
        expect(page.get_by_text("No jobs yet")).to_be_visible()
        fits("empty")
        first = idle.submit({"kind": "train", "name": "first"})
        button(page, "Cancel train first").focus()
        idle.kill()
        expect(page.get_by_role("alert")).to_contain_text("doesn't answer")
        idle.start()
        expect(page.get_by_role("alert")).to_have_count(0)
        second = idle.submit({"kind": "train", "name": "second"})
        expect(button(page, "Cancel train second")).to_be_visible()
        page.keyboard.press("Enter")
        expect(page.get_by_role("row", name="train first")).to_contain_text("cancelled")
        assert [idle.job(id)["state"] for id in (first, second)] == ["cancelled", "queued"]


def test_a_refusal_keeps_the_form_and_a_failed_job_says_why_and_is_edited(page, api, fits):
    enter(page, api, "new")
    field(page, "Name").fill("faulty")
    field(page, "Files on the server").check()
    field(page, "Edges").fill("absent.csv")
    field(page, "Nodes").fill("nodes.csv")
    page.get_by_text("Reading options").click()
    field(page, "Id column").fill("customer")
    field(page, "Directed").check()
    button(page, "Start the job").click()
    expect(page.get_by_role("alert")).to_contain_text("absent.csv")
    fits("options")
    field(page, "Edges").fill("edges.csv")
    button(page, "Start the job").click()
    expect(page.get_by_role("alert")).to_contain_text("customer", **JOB)
    fits("job-failed")
    given = {
        "edges": "edges.csv",
        "nodes": ["nodes.csv"],
        "id_column": "customer",
        "directed": True,
    }
    request = api.job(page.url.rpartition("/")[2])["request"]
    assert request == {"kind": "run", "name": "faulty", "graph": given}

    page.get_by_role("link", name="Edit as a new job").click()
    field(page, "Id column").fill("id")
    field(page, "Job").select_option("ingest")
    page.get_by_text("Job options").click()
    field(page, "Dry run").check()
    button(page, "Start the job").click()
    expect(page.get_by_role("group", name="Columns")).to_contain_text("clicks_books", **JOB)
    fits("dry-run")
    assert api.job(page.url.rpartition("/")[2])["request"]["graph"] == given | {"id_column": "id"}


def test_a_comparison_is_started_from_a_model_and_shown_with_it(page, api, fits):
    enter(page, api, "models/demo")
    page.get_by_role("link", name="Compare models").click()
    for name in ("linear", "sgc"):
        page.get_by_role("group", name="Models").get_by_label(name, exact=True).check()
    expect(field(page, "Model")).to_have_count(0)
    fits("new-comparison")
    button(page, "Start the job").click()
    expect(page.get_by_role("status")).to_have_text("succeeded", **JOB)
    found = api.http.get("/v1/graphs/demo/comparison").json()
    page.goto(f"{api.url}/#/models/demo?node=u1")
    card = page.get_by_role("region", name="Is the simple model enough?")
    expect(card).to_contain_text(found["verdict"]["text"])
    for row in found["models"]:
        score = f"{row['metrics']['test']['score']:.3f}"
        expect(card.get_by_role("row", name=row["type"])).to_contain_text(score)
    expect(page.locator(".neighbourhood")).to_be_visible()
    fits("model")


def test_an_analysis_is_started_from_a_graph_and_shown(page, api, fits):
    enter(page, api, "graphs/demo")
    page.get_by_role("link", name="Analyze").click()
    field(page, "Max hops").fill("2")
    button(page, "Start the job").click()
    sweep = page.get_by_role("group", name="Quality by hop count")
    expect(sweep).to_be_visible(**JOB)
    found = api.job(page.url.rpartition("/")[2])["result"]
    expect(page.locator(".tiles")).to_contain_text(f"{found['edge_homophily']:.3f}")
    for one in found["sweep"]:
        row = sweep.get_by_role("row", name=re.compile(rf"^{one['hops']} "))
        expect(row).to_contain_text(f"{one['metrics']['val']['score']:.3f}")
    fits("analysis")


def test_the_docs_view_draws_both_rings(page, api, request):
    enter(page, api, "models/demo?node=u1")
    expect(page.locator(".ring")).to_have_count(2)
    if folder := request.config.getoption("--screenshots"):
        box = page.get_by_role("region", name="Look a node up").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1200, "height": box["y"] + box["height"] + 12}
        page.screenshot(path=folder / "console-explanation.png", clip=clip, full_page=True)


def test_documents_are_uploaded_and_explained_by_their_words(page, api, tmp_path, fits):
    rng = random.Random(0)
    topics = {"sport": ["goal", "match", "coach"], "food": ["soup", "bread", "cheese"]}
    rows = [
        [f"d{number}", " ".join(rng.choices([*topics[label], "today", "town"], k=8)), label]
        for number, label in enumerate([*topics] * 40)
    ]
    enter(page, api, "new")
    field(page, "Documents").check()
    path = write(tmp_path / "news.csv", [["id", "text", "label"], *rows])
    field(page, "Document table").set_input_files(path)
    start_and_open_the_model(page, "news")
    expect(look_up(page, "d0")).to_contain_text("sport")
    expect(page.get_by_role("group", name="By feature")).to_contain_text(re.compile("goal|coach"))
    expect(page.locator(".neighbourhood")).to_contain_text(re.compile("goal|coach"))
    page.get_by_text("Training", exact=True).click()
    expect(page.get_by_role("group", name="Word search")).to_contain_text("Stop words")
    fits("documents")
    page.get_by_role("link", name="graph news").click()
    expect(page.get_by_role("group", name="Classes")).to_contain_text("sport")
    fits("documents-graph")


@pytest.mark.parametrize(("task", "metric"), [("multilabel", "Micro F1"), ("regression", "R²")])
def test_a_task_is_chosen_and_its_answers_are_shown(
    page, api, folder, tmp_path, fits, task, metric
):
    nodes = pd.read_csv(folder / "nodes.csv")
    tags = nodes["label"] + (nodes["clicks_books"] > 20).map({True: "|reader", False: ""})
    nodes["label"] = tags if task == "multilabel" else nodes.pop("clicks_books") * 1.37
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    enter(page, api, "new")
    field(page, "Edge table").set_input_files(folder / "edges.csv")
    field(page, "Node table").set_input_files(tmp_path / "nodes.csv")
    field(page, "Task").select_option(task)
    field(page, "Model").select_option("sgc")
    start_and_open_the_model(page, task)
    expect(page.locator(".tiles").first).to_contain_text(metric)
    [record] = api.http.get(f"/v1/models/{task}/predictions?node=u2").json()["predictions"]
    shown = record["labels"] if task == "multilabel" else [f"{record['value']:.3f}"]
    expect(look_up(page, "u2").locator(".badge")).to_have_text(shown)
    expect(page.locator(".neighbourhood")).to_be_visible()
    fits(task)


def test_a_group_is_looked_up_and_drawn_with_its_members(page, api, folder, tmp_path, fits):
    nodes = pd.read_csv(folder / "nodes.csv").dropna()
    nodes["team"] = nodes["label"] + "-" + (nodes.index % 30).astype(str)
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    enter(page, api, "new")
    field(page, "Edge table").set_input_files(folder / "edges.csv")
    field(page, "Node table").set_input_files(tmp_path / "nodes.csv")
    field(page, "Group column").fill("team")
    field(page, "Model").select_option("sgc")
    page.get_by_text("Reading options").click()
    field(page, "Unknown nodes").select_option("drop")
    start_and_open_the_model(page, "teams")
    expect(look_up(page, f"{INTERESTS[0]}-1").locator(".badge")).to_have_text(INTERESTS[0])
    expect(page.locator(".dot")).to_have_count(21)
    expect(page.locator(".dot.opens")).to_have_count(0)
    fits("groups")
    for section in ("Graphs", "Jobs"):
        page.get_by_role("link", name=section, exact=True).click()
        expect(page.get_by_role("group", name=section)).to_contain_text("teams")
        fits(section.lower())


def test_a_model_with_no_explanation_says_why(page, api, fits):
    model = {"type": "mlp", "name": "deep", "epochs": 5}
    api.result(api.submit({"kind": "train", "name": "demo", "model": model}))
    enter(page, api, "models/deep")
    expect(look_up(page, "u2").locator(".badge")).to_have_count(1)
    expect(page.get_by_text("No explanation.")).to_contain_text("hidden layers")
    fits("unexplained")


def test_the_reference_lists_every_route_offline_and_tries_one(page, api, fits):
    page.goto(f"{api.url}/docs")
    for path, methods in api.http.get("/openapi.json").json()["paths"].items():
        for method in methods:
            expect(page.get_by_text(f"{method.upper()} {path}", exact=True)).to_be_visible()
    page.get_by_text("GET /v1/models/{name}/predictions", exact=True).click()
    route = page.locator("details[open]").first
    field(route, "name").fill("demo")
    field(route, "node").fill("u1\nu2")
    button(route, "Send").click()
    page.get_by_role("dialog").get_by_label("Token").fill(READ_TOKEN)
    page.keyboard.press("Enter")
    expect(route.get_by_role("status")).to_contain_text('"node": "u2"')
    page.get_by_text("POST /v1/jobs", exact=True).click()
    page.get_by_role("link", name="RunRequest").first.click()
    page.get_by_role("link", name="PropagationSpec").locator("visible=true").first.click()
    expect(page.get_by_role("group", name="PropagationSpec")).to_contain_text("At most 64.")
    fits("reference")
