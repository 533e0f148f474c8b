"""A shop's tables as pandas frames, an ordinary next day, and five ways for a feed to break."""

import numpy as np
import pandas as pd

GATES = {"max_flips": 0.2, "max_drift": 0.25, "max_shrink": 0.1}


def accounts(ids, rng):
    bad = rng.random(len(ids)) < 0.3
    return pd.DataFrame(
        {
            "id": [f"u{number}" for number in ids],
            "label": np.where(bad, "fraud", "fine"),
            "spend": rng.lognormal(3 + bad, 0.7).round(2),
            "age": rng.integers(18, 80, len(ids)).astype(float),
            "country": rng.choice(["NO", "SE", "DK"], len(ids), p=[0.5, 0.3, 0.2]),
        }
    )


def payments(nodes, count, rng):
    source, target = rng.choice(nodes["id"], (2, count))
    return pd.DataFrame({"source": source, "target": target})


def first_day(count=600):
    rng = np.random.default_rng(0)
    nodes = accounts(range(count), rng)
    return {"nodes": nodes, "edges": payments(nodes, 3 * count, rng)}


def ordinary_day(tables):
    """A hundredth of the accounts leave, two hundredths change, and as many are new."""
    rng, count = np.random.default_rng(1), len(tables["nodes"])
    nodes = tables["nodes"][count // 100 :].copy()
    nodes.loc[nodes.index[: count // 50], "spend"] += 20
    nodes = pd.concat([nodes, accounts(range(count, count + count // 50), rng)])
    edges = pd.concat([among(tables["edges"], nodes), payments(nodes, count // 20, rng)])
    return {"nodes": nodes, "edges": edges}


def among(edges, nodes):
    return edges[edges["source"].isin(nodes["id"]) & edges["target"].isin(nodes["id"])]


def broken(tables):
    """By name: the tables, the gate that they fail, and the words of their warning."""
    nodes, edges = tables["nodes"], tables["edges"]
    names = {"NO": "Norway", "SE": "Sweden", "DK": "Denmark"}
    return {
        "cents": (
            tables | {"nodes": nodes.assign(spend=100 * nodes["spend"])},
            "max_drift",
            "'spend' has drifted.*median went from",
        ),
        "empty": (tables | {"nodes": nodes.assign(age=np.nan)}, "max_drift", "'age' is empty"),
        "renamed": (
            tables | {"nodes": nodes.assign(country=nodes["country"].map(names))},
            "max_drift",
            "'country' has unseen values in 100%.*Norway",
        ),
        "half the edges": (tables | {"edges": edges[::2]}, "max_shrink", "50% of the edges are"),
        "half the nodes": (
            {"nodes": nodes[::2], "edges": among(edges, nodes[::2])},
            "max_shrink",
            "50% of the nodes are missing",
        ),
    }
