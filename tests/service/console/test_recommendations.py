"""A model that ranks: a user's past and list, why an item is there, and the items like one."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.service.console.steps import (
    JOB,
    MARKUP,
    RANKING,
    button,
    enter,
    field,
    form,
    rows_of,
    show_the_examples,
    suggest,
    tab_to,
    write,
)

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


def test_a_question_asks_which_items_come_next(page, api, folder, purchases, fits):
    (own := folder / "next-shop").mkdir()
    rows = pd.read_csv(purchases)
    rows = rows[rows.customer.isin(rows.customer.unique()[:150]) | (rows.customer == "u7")]
    rows[["customer", "product", "date"]].to_csv(own / "purchases.csv", index=False)
    for end in ("customer", "product"):
        pd.DataFrame({"id": rows[end].unique()}).to_csv(own / f"{end}s.csv", index=False)
    enter(page, api, form("ask", {"name": "next", "model": {"type": "sgc"}}))
    field(page, "Or a folder or a database").fill(own.name)
    suggest(page)
    field(page, "Predict").select_option("which purchases.product they will have")
    expect(field(page, "Target")).to_have_value("distinct(purchases.product)")
    show_the_examples(page)
    fits("ask-next")
    button(page, "Train the model").click()
    page.get_by_role("link", name="Open the model").click(**JOB)
    expect(page.locator(".question")).to_contain_text("which purchases.product they will have")

    as_of = look_a_list_up(page, api, "next", "u7")["as_of"]
    expect(page.locator(".answer")).to_contain_text(f"as of {as_of}")
    fits("next")
    page.get_by_role("link", name="Backtest").click()
    metrics = api.http.get("/v1/models/next").json()["metrics"]
    assert [float(row[2]) for row in rows_of(page, "Baselines")] == pytest.approx(
        [x["recall_at_20"] for x in [metrics["test"], *metrics["baselines"].values()]], abs=1e-3
    )
    fits("next-backtest")
    page.get_by_role("link", name="graph next").click()
    expect(page.get_by_text("Each is a list of items.")).to_be_visible()
    expect(page.get_by_role("link", name="Compare models")).to_have_count(0)


def test_a_model_of_links_lists_nodes(page, api, folder, fits):
    pairs = [(f"n{x}", f"n{(x + step) % 120}") for x in range(120) for step in range(1, 6)]
    graph = {"edges": write(folder / "ring.csv", [("source", "target"), *pairs]).name}
    model = {"task": "links", "type": "sgc"}
    api.result(api.submit({"kind": "run", "name": "ring", "graph": graph, "model": model}))
    enter(page, api, "models/ring")
    assert rows_of(page, "Baselines")[1][0] == "The most popular, for all"
    look_a_list_up(page, api, "ring", "n7")
    fits("links")


def look_a_list_up(page, api, name, node):
    """Goes from the list to why its first item is there, and to those like that."""

    def ask(route, **query):  # the first may compile kernels
        return api.http.get(f"/v1/models/{name}/{route}", params=query, timeout=300).json()

    answer = ask("recommendations", node=node)
    items = [item["id"] for item in answer["recommendations"][0]["items"]]
    why, like = ask("explanation", node=node, item=items[0]), ask("similar", node=items[0])
    field(page, "Id").fill(node)
    page.keyboard.press("Enter")
    assert [row[0] for row in rows_of(page, "Recommendations")] == items
    assert rows_of(page, "Past")
    button(page, f"Why {items[0]}").click()
    assert [row[0] for row in rows_of(page, "By edge")] == [x["target"] for x in why["edges"]]
    button(page.get_by_role("group", name="Recommendations"), items[0]).click()
    assert [row[0] for row in rows_of(page, "Similar")] == [x["id"] for x in like["similar"]]
    return answer
