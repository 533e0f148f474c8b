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
    _write_days(folder, nodes, edges)
    _write_shop(folder, np.random.default_rng(1))
    _write_sites(folder, np.random.default_rng(2))


def _write_days(folder, nodes, edges):
    """The way from the first tables to the next, as the changes of two days."""
    for day, end in (("day1", NODES + 3), ("day2", NODES + 6)):
        new, known = nodes[end - 3 : end], _among(edges, nodes[:end])
        touching = known["source"].isin(new["id"]) | known["target"].isin(new["id"])
        _write(folder / day, nodes=new, edges=known[touching])
    _write(folder / "day2", gone=nodes[:3][["id"]])


def _write(folder, **tables):
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


def _write_sites(folder, random, count=300):
    """A label with a slope and a step, so that a linear head and trees are best together."""
    slopes, step = random.normal(size=(4, count)).round(1), random.normal(size=count).round(1)
    ids = np.array([f"s{number}" for number in range(count)])
    label = (slopes.sum(0) + 4 * (abs(step) > 0.7)).round(1)
    nodes = pd.DataFrame(
        {"id": ids, **dict(zip("abcd", slopes, strict=True)), "step": step, "label": label}
    )
    edges = pd.DataFrame({"source": ids[1:], "target": ids[random.integers(0, range(1, count))]})
    _write(folder / "sites", nodes=nodes[:-2], edges=edges[:-2])
    _write(folder / "sites1", nodes=nodes[-2:], edges=edges[-2:])


def _write_shop(folder, random):
    """A shop on its first day, the rows that two more days bring, and all of them together."""
    tables = _shop(random)
    for day, name in enumerate(("shop", "shop1", "shop2")):
        own = {key: rows[rows["day"] == day] for key, rows in tables.items()}
        _write(folder / name, **{key: rows.drop(columns="day") for key, rows in own.items()})
    _write(folder / "next", **{key: rows.drop(columns="day") for key, rows in tables.items()})


def _shop(random):
    """Times are dates. Items have the times of their orders, and customers and notes have none."""

    def table(prefix, count, **columns):
        ids = [f"{prefix}{number}" for number in range(count)]
        day = np.repeat([0, 1, 2], [count - 4, 2, 2])
        return pd.DataFrame({"id": ids, "day": day, **columns})

    def dates(count):
        days = pd.to_timedelta(np.arange(count) * 240 // count, "D")
        return (pd.Timestamp("2024-01-01") + days).strftime("%Y-%m-%d")

    def links(prefix, numbers):
        return [f"{prefix}{number}" for number in numbers]

    leaves = np.arange(40) % 2
    asked, buyers, writers = (random.integers(0, 36, count) for count in (120, 150, 50))
    bought = np.append(random.integers(0, 146, 146), [146, 147, 148, 149])
    return {
        "customers": table(
            "c",
            40,
            plan=random.choice(["free", "plus"], 40),
            label=np.where(leaves, "leaves", "stays"),
        ),
        "checks": table(
            "k",
            120,
            customer=links("c", asked),
            date=dates(120),
            label=np.where(leaves[asked] ^ (random.random(120) < 0.1), "leaves", "stays"),
        ),
        "orders": table(
            "o",
            150,
            customer=links("c", buyers),
            placed=dates(150),
            amount=random.gamma(9 - 5 * leaves[buyers]).round(2),
        ),
        "items": table("i", 150, order=links("o", bought), price=random.integers(1, 90, 150)),
        "notes": table(
            "m",
            50,
            customer=links("c", writers),
            mood=random.normal(leaves[writers]).round(2),
        ),
    }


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
