"""Long ids, long names of classes, and many classes."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.service.console.steps import button, enter, look_up, tab_to

pytestmark = pytest.mark.browser

NODES = 600
IDS = np.array([f"https://shop.example/{'catalogue/' * 12}item-{n}/view" for n in range(NODES)])


def train(session, classes):
    rng, codes = np.random.default_rng(0), np.arange(NODES) % classes
    labels = [f"Home_and_Garden>Furniture>Living_Room>Shelves>Kind_{code}" for code in codes]
    values = np.eye(classes)[codes] + rng.normal(scale=0.7, size=(NODES, classes))
    nodes = pd.DataFrame({"id": IDS, "label": labels, "x": [*values]})
    sources = rng.integers(NODES, size=NODES * 2)
    edges = pd.DataFrame({"source": IDS[sources], "target": IDS[(sources + classes) % NODES]})
    return session.run(f"of-{classes}", edges=edges, nodes=nodes, l2=0.01)["model"]


def test_the_worst_of_many_classes_is_one_key_away(page, idle, session, fits):
    measured = train(session, 40)["metrics"]["test"]
    enter(page, idle, "models/of-40")
    rows = page.get_by_role("group", name="Classes").locator("tbody tr")
    tab_to(page, button(page, "F1"))
    for pick in (min, max):
        page.keyboard.press("Enter")
        extreme = pick(figures["f1"] for figures in measured["per_class"].values())
        expect(rows.first.get_by_role("cell").last).to_have_text(f"{extreme:.3f}")
    counts = np.array(measured["confusion_matrix"]["counts"])
    np.fill_diagonal(counts, 0)
    mistakes = page.get_by_role("group", name="Mistakes")
    expect(mistakes.locator("td.number").first).to_have_text(str(counts.max()))
    fits("many-classes")


def test_long_names_are_told_apart(page, idle, session, fits):
    labels = train(session, 4)["metrics"]["test"]["confusion_matrix"]["labels"]
    enter(page, idle, "models/of-4")
    look_up(page, IDS[300])
    drawn = page.locator(".neighbourhood text").all_text_contents()
    assert len(set(drawn)) == len(drawn) > 2
    names = page.get_by_role("rowheader")
    expect(names).to_have_text([f"{n}. {label}" for n, label in enumerate(labels, 1)])
    assert names.evaluate_all("cells => cells.every((c) => c.scrollWidth <= c.clientWidth)")
    fits("long-names")
