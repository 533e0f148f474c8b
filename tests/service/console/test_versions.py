"""A model's page shows one version, and all that it does is of that version."""

import pytest
from playwright.sync_api import expect

from tests.service.console.steps import READ_TOKEN, button, enter, field, look_up, submitted

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def session(session, folder):
    """The model m has two versions, and the second is live."""
    tables = {"edges": folder / "edges.csv", "nodes": folder / "nodes.csv"}
    session.run("m", **tables, hops=0, l2=0.5, class_weights="balanced", calibrate=False)
    session.train("m", filter="ppr", hops=3, l2=0.01)
    return session


@pytest.fixture(autouse=True)
def _the_second_is_live(session):
    session.live("m", 2)


def expect_answer(page, session, version, state="live"):
    [record] = session.predict("m", ["u1"], version=version)["predictions"]
    expect(page.locator(".source")).to_have_text(f"Version {version} {state}")
    row = page.get_by_role("group", name="Probabilities").get_by_role("row", name=record["label"])
    expect(row).to_contain_text(f"{record['probability']:.1%}")


def test_after_a_rollback_the_answer_is_the_live_versions_and_says_so(page, idle, session):
    enter(page, idle, "models/m?version=2")
    look_up(page, "u1")
    expect_answer(page, session, 2)
    button(page, "Make live: version 1").click()
    expect_answer(page, session, 1)
    look_up(page, "u2")
    look_up(page, "u1")
    expect_answer(page, session, 1)


def test_apply_takes_the_version_on_screen(page, idle, folder, fits):
    enter(page, idle, "models/m")
    page.get_by_role("link", name="Version 1", exact=True).click()
    expect(page.get_by_text("version 2 is being served")).to_be_visible()
    fits("older-version")
    page.get_by_role("link", name="Apply to new data").click()
    expect(field(page, "Version")).to_have_value("1")
    field(page, "Edge table").set_input_files(folder / "edges.csv")
    field(page, "Serve the new version at once").check()
    body = submitted(page, idle)
    assert (body["kind"], body["version"], body["live"]) == ("apply", 1, True)


@pytest.mark.parametrize(("shown", "named"), [(1, 1), (2, None)])
def test_a_days_changes_build_on_the_version_on_screen(page, idle, folder, fits, shown, named):
    enter(page, idle, f"models/m?version={shown}")
    page.get_by_role("link", name="Add a day's changes").click()
    field(page, "Edges to remove").set_input_files(folder / "edges.csv")
    field(page, "Store it, and decide later").check()
    fits("update")
    body = submitted(page, idle)
    assert (body["kind"], body.get("version"), len(body["remove_edges"])) == ("update", named, 1)


def test_train_starts_from_the_versions_options_and_asks_whether_to_go_live(page, idle, fits):
    enter(page, idle, "models/m?version=1")
    page.get_by_role("link", name="Train", exact=True).click()
    expect(field(page, "Class weights")).to_have_value("balanced")
    button(page, "Start the job").click()
    expect(field(page, "Serve the new version at once")).to_be_focused()
    fits("train-again")
    field(page, "Store it, and decide later").check()
    assert submitted(page, idle) == {
        "kind": "train",
        "name": "m",
        "graph_version": 1,
        "live": False,
        "propagation": {"hops": 0},
        "model": {
            "type": "sgc",
            "name": "m",
            "l2": 0.5,
            "class_weights": "balanced",
            "calibrate": False,
        },
    }


def test_the_page_follows_a_change_made_elsewhere_and_keeps_ones_place(page, idle, session):
    enter(page, idle, "models/m?node=u1")
    page.get_by_text("Propagation", exact=True).click()
    field(page, "Id").fill("half typ")
    session.live("m", 1)
    expect(page.locator(".heading")).to_contain_text("Version 1 live")
    expect_answer(page, session, 1)
    expect(page.get_by_text("Self loops")).to_be_visible()
    page.keyboard.type("ed")
    expect(field(page, "Id")).to_have_value("half typed")


def test_a_page_of_one_version_stops_calling_it_live(page, idle, session):
    enter(page, idle, "models/m?version=2&node=u1")
    expect_answer(page, session, 2)
    session.live("m", 1)
    expect_answer(page, session, 2, "not live")
    page.get_by_role("link", name="Show version 1").click()
    expect_answer(page, session, 1)
    page.get_by_role("link", name="Models", exact=True).click()
    version = page.get_by_role("group", name="Models").get_by_role("cell").nth(4)
    expect(version).to_have_text("1")
    session.live("m", 2)
    expect(version).to_have_text("2")


def test_a_model_with_no_live_version_says_so_until_one_is(page, idle, session, request):
    session.train("m", name="unserved", hops=0, l2=0.5, live=False)
    request.addfinalizer(lambda: session.delete("model", "unserved"))
    enter(page, idle, "models")
    expect(page.get_by_role("row", name="unserved")).to_contain_text("not live")
    page.get_by_role("link", name="unserved").click()
    expect(page.get_by_text("No version of this model is being served")).to_be_visible()
    session.live("unserved", 1)
    expect(page.locator(".heading")).to_contain_text("Version 1 live")


def test_a_comparison_for_another_task_is_not_shown_as_the_models(page, idle, session, folder):
    def compare(label, task):
        session.ingest("m", **tables, label_column=label)
        return session.compare("m", models=["linear"], task=task, l2=0.1)["verdict"]["text"]

    tables = {"edges": folder / "edges.csv", "nodes": folder / "nodes.csv"}
    card = page.get_by_role("region", name="Is the simple model enough?")
    enter(page, idle, "models/m")
    expect(card).to_contain_text("No models have been compared")
    for label, task, said in [
        ("clicks_books", "regression", "another task: it was for regression"),
        ("clicks_books", "classification", "another task: it was for the label column clicks_b"),
    ]:
        compare(label, task)
        page.reload()
        expect(card).to_contain_text(said)
        expect(card.get_by_role("table")).to_have_count(0)
    verdict = compare("label", "classification")
    page.reload()
    expect(card).to_contain_text(verdict)
    expect(card).to_contain_text("This version of the model is on version 1")


def test_the_read_token_is_offered_nothing_that_it_cannot_do(page, idle, fits):
    job = idle.submit({"kind": "train", "name": "m"})
    enter(page, idle, token=READ_TOKEN)
    expect(page.get_by_text("Read only")).to_be_visible()
    headings = {"models": "Models", "models/m": "m", "jobs": "Jobs", "graphs/m": "m"}
    for view, heading in (headings | {f"jobs/{job}": "train m", "new": "New job"}).items():
        page.goto(f"{idle.url}/#/{view}")
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
        expect(page.locator("a:is([href^='#/new'], [href^='#/ask']):visible")).to_have_count(0)
        for action in ("Make live", "Cancel", "Start"):
            expect(page.get_by_role("button", name=action)).to_have_count(0)
    expect(page.get_by_text("only reads and predicts")).to_be_visible()
    page.goto(f"{idle.url}/#/models/m")
    look_up(page, "u1")
    fits("read-only")
