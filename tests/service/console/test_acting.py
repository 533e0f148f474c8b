"""Acting on a model: its ranking, its threshold, and what changed between its versions."""

import json
import re
from urllib.parse import parse_qs

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.accounts import accounts
from tests.service.console.steps import (
    MARKUP,
    READ_TOKEN,
    button,
    enter,
    field,
    look_up,
    submitted,
    tab_to,
)

pytestmark = pytest.mark.browser

FRAUD, AMOUNT = "<b>fraud</b>", "<script>alert(2)</script>"


def marked_up(seed):
    """The likeliest fraud, the rare class and a column all have markup for a name."""
    tables = accounts(seed)
    tables["nodes"].loc[4, [*"abc"]] = 4.0
    odd = {"n4": MARKUP, "fraud": FRAUD}
    return {name: rows.replace(odd).rename(columns={"a": AMOUNT}) for name, rows in tables.items()}


@pytest.fixture(scope="module", autouse=True)
def models(session):
    """Version 2 of `risk` is live, and version 3 was held back for a broken column."""
    session.run("risk", **marked_up(0), hops=0, threshold="f1", workers=1)
    session.train("risk", name="classes", hops=0, task="multilabel", workers=1)
    day = marked_up(0)
    day["nodes"]["b"] *= 1.2
    session.apply("risk", **day, workers=1)
    day["nodes"][AMOUNT] += 3
    day["nodes"].loc[::2, "c"] = None
    assert session.apply("risk", **day, max_drift=0.3, max_flips=0.1, workers=1)["held_back"]


@pytest.fixture(autouse=True)
def text_stays_text(page, idle):
    idle.http.put("/v1/models/risk/live", json={"version": 2})
    yield
    assert page.locator("main :is(img, script, b)").count() == 0


def ranked(page):
    return page.get_by_role("group", name="Ranking").get_by_role("link")


def test_a_ranking_leads_to_an_explanation_by_keyboard(page, idle, session, fits):
    enter(page, idle, "models/risk")
    tab_to(page, page.get_by_role("link", name="Who to act on"))
    page.keyboard.press("Enter")
    wanted = [one["node"] for one in session.top("risk", count=25)["predictions"]]
    expect(ranked(page)).to_have_text(wanted)
    tab_to(page, field(page, "Only nodes with no label yet"))
    page.keyboard.press("Space")
    wanted = [one["node"] for one in session.top("risk", count=25, unlabelled=True)["predictions"]]
    expect(ranked(page)).to_have_text(wanted)
    fits("ranking")
    tab_to(page, ranked(page).first)
    page.keyboard.press("Enter")
    expect(page.locator(".verdict bdi")).to_have_text(MARKUP)
    expect(page.get_by_role("heading", name=f"Why {FRAUD}, by feature")).to_be_visible()
    fits("ranking-explained")
    expect(ranked(page)).to_have_text(wanted)
    field(page, "Rank by").select_option("ok")
    field(page, "How many").select_option("100")
    others = session.top("risk", label="ok", unlabelled=True)["predictions"]
    expect(ranked(page)).to_have_text([one["node"] for one in others])


def test_the_address_gives_the_list_and_the_explanation_on_screen(page, idle, session):
    enter(page, idle, "models/risk?tab=ranking&node=n1")
    field(page, "Rank by").select_option("ok")
    field(page, "How many").select_option("100")
    field(page, "Only nodes with no label yet").check()
    wanted = session.top("risk", label="ok", unlabelled=True)["predictions"]
    look_up(page, "n2")
    page.reload()
    expect(ranked(page)).to_have_text([one["node"] for one in wanted])
    field(page, "How many").select_option("25")
    page.reload()
    expect(ranked(page)).to_have_count(25)
    expect(page.locator(".verdict bdi")).to_have_text("n2")


def test_downloads_are_of_the_version_on_screen(page, idle, session, tmp_path):
    enter(page, idle, "models/risk?version=3&tab=ranking&unlabelled=true", READ_TOKEN)
    session.top("risk", version=3, count=25, unlabelled=True, out=tmp_path / "risk-v3-top.csv")
    for ending in ("csv", "parquet"):
        session.predict("risk", version=3, out=tmp_path / f"risk-v3.{ending}")
    for name in ("Download this list", "All predictions, as CSV", "All predictions, as Parquet"):
        with page.expect_download() as waiting:
            button(page, name).click()
        saved = waiting.value
        assert saved.path().read_bytes() == (tmp_path / saved.suggested_filename).read_bytes()
    page.route("**/top?*", lambda route: route.abort())
    button(page, "Download this list").click()
    expect(page.get_by_role("region").get_by_role("alert")).to_contain_text("doesn't answer")


def test_numbers_and_several_labels_are_ranked_too(page, idle, session):
    tables = accounts()
    nodes = tables["nodes"].assign(label=lambda rows: rows.a - rows.b)
    session.run("sum", edges=tables["edges"], nodes=nodes, task="regression", hops=0, workers=1)
    enter(page, idle, "models/sum?tab=ranking")
    expect(ranked(page).first).to_have_text(nodes.id[nodes.label.idxmax()])
    expect(page.get_by_role("link", name="Where to cut")).to_have_count(0)
    ranked(page).first.click()
    expect(page.get_by_role("heading", name="Why this value, by feature")).to_be_visible()
    page.goto(f"{idle.url}/#/models/classes?tab=ranking")
    expect(ranked(page).first).to_have_text(MARKUP)


def test_a_threshold_says_what_it_flags_and_fills_the_form(page, idle, session, tmp_path, fits):
    session.predict("risk", out=tmp_path / "all.parquet")
    truth = marked_up(0)["nodes"]
    val = pd.read_parquet(tmp_path / "all.parquet")[truth.split == "val"]

    def says(flagged):
        precision = (truth.label[flagged.index] == FRAUD).mean()
        words = f"{len(flagged)} of the 300 validation nodes are flagged. Of those, {precision:.1%}"
        expect(card).to_contain_text(f"{words} are {FRAUD}")

    enter(page, idle, "models/risk?tab=cutoff")
    card = page.get_by_role("region", name="Where to cut")
    says(val[val.label == FRAUD])
    expect(card).to_contain_text("This is where the version cuts now.")
    tab_to(page, field(page, "Threshold"))
    for _ in range(8):
        page.keyboard.press("ArrowLeft")
    train = card.get_by_role("link", name="Train with this threshold")
    body = json.loads(parse_qs(train.get_attribute("href").partition("?")[2])["body"][0])
    says(val[val[f"probability_{FRAUD}"] >= body["model"]["threshold"]])
    expect(page.get_by_role("region", name="Calibration").locator("circle")).to_have_count(10)
    expect(page.get_by_role("group", name="Features")).to_contain_text(AMOUNT)
    fits("cutoff")
    tab_to(page, train)
    page.keyboard.press("Enter")
    page.get_by_label("Store it, and decide later").check()
    assert submitted(page, idle)["model"] == body["model"]
    assert body["model"]["positive"] == FRAUD


def test_the_docs_view_marks_the_present_and_the_chosen_threshold(page, idle, session, request):
    session.run("accounts", **accounts(), hops=0, workers=1)
    enter(page, idle, "models/accounts?tab=cutoff")
    for _ in range(12):
        field(page, "Threshold").press("ArrowLeft")
    card = page.get_by_role("region", name="Where to cut")
    expect(card.locator(".plain title")).to_have_text("From 50.0%")
    expect(card.locator(".second title")).not_to_have_text("From 50.0%")
    if folder := request.config.getoption("--screenshots"):
        box = card.bounding_box()
        clip = {"x": 0, "y": 0, "width": 1200, "height": box["y"] + box["height"] + 12}
        page.screenshot(path=folder / "console-cutoff.png", clip=clip, full_page=True)


def test_of_many_classes_one_is_first_made_the_positive(page, api, fits):
    enter(page, api, "models/demo?tab=cutoff")
    field(page, "Positive class").select_option("sport")
    fits("no-cutoff")
    page.get_by_role("link", name="Train with this class").click()
    expect(field(page, "Positive")).to_have_value("sport")


def test_a_held_back_version_is_compared_promoted_and_rolled_back(page, idle, session, fits):
    enter(page, idle, "models/risk")
    tab_to(page, page.get_by_role("link", name="See the differences"))
    fits("held-back")
    page.keyboard.press("Enter")
    card, found = page.get_by_role("region", name="What changed"), session.diff("risk", 2, 3)
    expect(card).to_contain_text("Version 3 was held back.")
    expect(card).to_contain_text(re.compile("drifted most.*“Max drift” is 0.3"))
    expect(page.locator(".tiles")).to_contain_text(f"flipped{found['flips']:.1%}")
    for column in found["columns"]:
        row = page.get_by_role("group", name="Drift").get_by_role("row")
        row = row.filter(has=page.get_by_text(column["name"], exact=True))
        expect(row).to_contain_text(f"{column['drift']:.3f}")
    quality = page.get_by_role("region", name="Quality over versions")
    expect(quality.locator("circle")).to_have_count(6)
    expect(quality.locator("circle.hollow")).to_have_count(2)
    fits("changes")
    for action, version in [("Promote", 3), ("Roll back", 2)]:
        tab_to(page, button(page, f"{action}: version {version}"))
        page.keyboard.press("Enter")
        expect(page.locator(".heading")).to_contain_text(f"Version {version} live")
        assert idle.http.get("/v1/models/risk/live").json()["version"] == version
    field(page, "Set version 2 against").select_option("1")
    expect(page.locator(".tiles")).to_contain_text(f"{session.diff('risk', 1, 2)['flips']:.1%}")
    expect(card).not_to_contain_text("held back")


def test_a_reader_sees_the_changes_and_is_offered_no_action(page, idle):
    enter(page, idle, "models/risk?tab=changes", READ_TOKEN)
    expect(page.get_by_role("group", name="Drift")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Promote|Roll|Make live"))).to_have_count(0)
    page.goto(f"{idle.url}/#/models/classes?tab=changes")
    expect(page.get_by_text("This is the only version.")).to_be_visible()
