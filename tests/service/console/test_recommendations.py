"""A model that ranks: a user's past and list, why an item is there, and the items like one."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.service.console.steps import MARKUP, RANKING, button, enter, field, rows_of, tab_to

pytestmark = pytest.mark.browser

MODEL = "/v1/models/basket"


@pytest.fixture(scope="module")
def bought(api, purchases):
    """The purchases of the model `basket`, in which the newest item of u7 has markup for a name."""
    rows = pd.read_csv(purchases)
    rows = rows.replace(rows["product"][rows.customer == "u7"].iloc[-1], MARKUP)
    rows.to_csv(purchases.with_name("marked-up.csv"), index=False)
    graph = {"edges": "marked-up.csv", "time_column": "date"}
    api.result(api.submit({"kind": "run", "name": "basket", "graph": graph} | RANKING))
    for route in ("explanation?node=u7", "similar?node=jazz-1"):  # the first may compile kernels
        assert api.http.get(f"{MODEL}/{route}", timeout=300).is_success
    return rows


def test_a_users_past_stands_beside_the_list_with_its_reasons(page, api, bought, fits):
    enter(page, api, "models/basket")
    field(page, "Id").fill("u7")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="The list for u7")).to_be_focused()
    [found] = api.http.get(f"{MODEL}/recommendations?node=u7").json()["recommendations"]
    items = [item["id"] for item in found["items"]]
    assert [row[0] for row in rows_of(page, "Recommendations")] == items
    past, own = rows_of(page, "Past"), bought[bought.customer == "u7"]
    assert [time for _, time in past] == [*own.date][::-1][: len(past)]
    assert {*map(tuple, past)} <= {*zip(own["product"], own.date, strict=True)}

    why = api.http.get(f"{MODEL}/explanation", params={"node": "u7", "item": items[-1]}).json()
    last = page.get_by_role("group", name="Recommendations").get_by_role("row").last
    expect(last.get_by_role("cell").last).to_contain_text(why["edges"][0]["target"])
    tab_to(page, button(page, f"Why {items[-1]}"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=f"Why {items[-1]}, at rank 10")).to_be_focused()
    assert [row[0] for row in rows_of(page, "By edge")] == [x["target"] for x in why["edges"]]
    signals = rows_of(page, "By feature")
    *shares, score = (float(row[2].replace("\N{MINUS SIGN}", "-")) for row in signals)
    assert sum(shares) == pytest.approx(score, abs=0.02)

    button(page.get_by_role("group", name="Past", exact=True), MARKUP).click()
    expect(page.get_by_role("heading", name=f"Like {MARKUP}")).to_be_focused()
    similar = api.http.get(f"{MODEL}/similar", params={"node": MARKUP}).json()["similar"]
    page.reload()
    assert [row[0] for row in rows_of(page, "Similar")] == [one["id"] for one in similar]
    expect(page.get_by_role("group", name="By edge")).to_be_visible()
    assert page.locator("main img").count() == 0
    fits("recommendations")
    button(page.get_by_role("group", name="Similar"), similar[0]["id"]).click()
    expect(page.get_by_role("heading", name=f"Like {similar[0]['id']}")).to_be_visible()


def test_an_unknown_user_gets_the_popular_and_only_what_applies_is_offered(page, api, bought, fits):
    enter(page, api, "models/basket?node=nobody&item=nothing")
    expect(page.get_by_text("so it gives the most popular")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("has no item 'nothing'")
    assert [row[0] for row in rows_of(page, "Baselines")][1] == "The most popular, for all"
    tabs = page.get_by_role("navigation", name="Views of the model").get_by_role("link")
    expect(tabs).to_have_text(["Overview", "What changed"])
    page.get_by_role("link", name="graph basket").click()
    expect(page.locator(".tiles")).to_contain_text(f"Items{bought['product'].nunique()}")
    expect(page.get_by_role("link", name="Compare models")).to_have_count(0)
    fits("recommendations-graph")
