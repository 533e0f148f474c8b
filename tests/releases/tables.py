"""The generated tables behind a release's store: a day's, and the next day's under `next/`."""

import numpy as np
import pandas as pd

NODES = 48
TOPICS = {"sport": "goal match keeper coach penalty", "food": "soup bread cheese bake serve"}


def write_tables(folder):
    random = np.random.default_rng(0)
    nodes, edges, documents = _nodes(random, NODES + 6), _edges(random), _documents(random)
    first = nodes[:NODES]
    (folder / "next").mkdir(parents=True)
    first.to_csv(folder / "nodes.csv", index=False)
    _among(edges, first).to_csv(folder / "edges.csv", index=False)
    documents[:24].to_csv(folder / "documents.csv", index=False)
    nodes[3:].to_csv(folder / "next/nodes.csv", index=False)
    _among(edges, nodes[3:]).to_csv(folder / "next/edges.csv", index=False)
    documents[2:].to_csv(folder / "next/documents.csv", index=False)


def _nodes(random, count):
    """Each three nodes are a team, and a team has one class."""
    team = np.arange(count) // 3
    kind = team % 2
    days = pd.to_timedelta(random.integers(0, 400, count), "D")
    vectors = random.normal(kind[:, None], 1, (count, 2)).round(2)
    nodes = pd.DataFrame(
        {
            "id": [f"n{number}" for number in range(count)],
            "age": random.normal(30 + 8 * kind, 6).round(1),
            "country": np.where(random.random(count) < 0.3 + 0.4 * kind, "NO", "SE"),
            "joined": (pd.Timestamp("2024-01-01") + days).strftime("%Y-%m-%d"),
            "tags": random.choice(["new", "new|paid", "paid|trial", "trial"], count),
            "bio": random.choice(["likes long walks", "walks the dog", "reads all day"], count),
            "place": [str(vector) for vector in vectors.tolist()],
            "label": np.where(kind == 1, "yes", "no"),
            "topics": np.where(kind == 1, "art|music", random.choice(["art", "film"], count)),
            "spend": random.gamma(4 + 6 * kind).round(2),
            "team": [f"t{number}" for number in team],
            "split": np.array(["train", "train", "val", "test"])[team // 2 % 4],
        }
    )
    nodes.loc[::11, "age"] = np.nan
    return nodes


def _edges(random):
    """Most edges join nodes of one class. A few are loops, and a few pairs come twice."""
    source = random.integers(0, NODES + 6, 170)
    steps = np.where(random.random(170) < 0.85, 6 * random.integers(0, 5, 170), 3)
    target = (source + steps) % (NODES + 6)
    return pd.DataFrame(
        {
            "source": [f"n{number}" for number in source],
            "target": [f"n{number}" for number in target],
            "weight": random.integers(1, 5, 170) / 2,
        }
    )


def _among(edges, nodes):
    return edges[edges["source"].isin(nodes["id"]) & edges["target"].isin(nodes["id"])]


def _documents(random):
    labels = [*TOPICS] * 14
    words = [[*TOPICS[label].split(), "the", "a", "late", "good"] for label in labels]
    return pd.DataFrame(
        {
            "id": [f"d{number}" for number in range(len(labels))],
            "text": [" ".join(random.choice(some, 8)) for some in words],
            "label": labels,
        }
    )
