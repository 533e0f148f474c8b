"""Random shops, and the examples of a question about them in plain pandas."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

START, DAYS = pd.Timestamp("2024-01-01"), 200
ALWAYS = pd.Timestamp("1900-01-01")
DAY = pd.Timedelta(days=1)


@dataclass
class Shop:
    """Each frame has `known`, the moment at which its row is, which Hopline isn't given."""

    frames: dict
    tables: dict

    @property
    def options(self):
        given = {name: self.raw(name) for name in self.tables}
        tables = {name: own | {"path": given[name]} for name, own in self.tables.items()}
        return {"predict": "customers", "tables": tables}

    def raw(self, name):
        return self.frames[name].drop(columns="known")

    def between(self, start, end):
        """With the rows that become known after `start`, and by `end`."""
        kept = {
            name: rows[(rows.known > start) & (rows.known <= end)]
            for name, rows in self.frames.items()
        }
        return Shop(kept, self.tables)

    def until(self, end):
        return self.between(ALWAYS - DAY, end)

    @property
    def latest(self):
        return max(rows.known.max() for rows in self.frames.values())

    @property
    def arrivals(self):
        customers, gifts = self.frames["customers"], self.frames["gifts"]
        if self.tables.get("customers", {}).keys() & {"time_column", "static"}:
            return customers.set_index("id").known
        ends = (self.frames["orders"], "customer"), (gifts, "giver"), (gifts, "taker")
        return pd.concat(rows.set_index(end).known for rows, end in ends).groupby(level=0).min()

    def paths(self):
        """The rows at the end of each path, with the `entity` that they belong to."""
        orders, gifts = self.frames["orders"], self.frames["gifts"]
        orders = orders.assign(entity=orders.customer)
        lines = self.frames["lines"].merge(
            orders, left_on="order", right_on="id", suffixes=["", "_"]
        )
        lines["known"] = lines[["known", "known_"]].max(axis=1)
        prices = self.frames["products"].set_index("id").price
        return {
            "orders": orders,
            "lines": lines.assign(price=lines["product"].map(prices)),
            "given": gifts.assign(entity=gifts.giver),
        }


def random_shop(seed, customers=40):
    rng = np.random.default_rng(seed)
    ids, tables = np.array([f"c{n}" for n in range(customers)]), {}
    joined = START + pd.to_timedelta(rng.integers(-20, 100, customers), "D")

    def timed(owners, column):
        """Timestamps fall on a few hours of the day, so that many are just at a cutoff."""
        first = np.maximum((joined[owners] - START).days + 1, 0)
        times = START + pd.to_timedelta(rng.integers(first, DAYS), "D")
        unit, delay = DAY, rng.choice([None, None, "0", "2d"])
        if rng.random() < 0.5:
            times, unit = times + pd.to_timedelta(rng.choice([0, 12], len(owners)), "h"), 0 * DAY
        known = times + (unit if delay is None else int(delay[0]) * DAY)
        options = {"time_column": column} | ({} if delay is None else {"delay": str(delay)})
        return {column: times, "known": known}, options

    pace = rng.gamma(1, size=customers) * (np.arange(customers) > 1)
    owners = rng.choice(customers, count := 12 * customers, p=pace / pace.sum())
    times, options = timed(owners, "placed")
    amounts = np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(3, 1, count).round(2))
    orders = pd.DataFrame(
        {"id": [f"o{n}" for n in range(count)], "customer": ids[owners], "amount": amounts}
        | {"status": rng.choice(["paid", "paid", "returned", None], count)}
        | times
    )
    tables["orders"] = options | {"links": {"customer": "customers"}}

    of = orders.iloc[rng.integers(count, size=2 * count)]
    lines = pd.DataFrame(
        {"order": of.id.values, "product": rng.choice([*"abcdefgh"], len(of))}
        | {"units": rng.integers(1, 5, len(of)), "known": of.known.values}
    )
    own = {"time_link": "order"} if seed % 2 else {"static": True}
    tables["lines"] = own | {"links": {"order": "orders", "product": "products"}}
    products = pd.DataFrame({"id": [*"abcdefgh"], "price": rng.random(8) * 9, "known": ALWAYS})
    tables["products"] = {}

    givers = rng.integers(2, customers, 5 * customers)
    times, options = timed(givers, "sent")
    gifts = pd.DataFrame({"giver": ids[givers], "taker": ids[rng.permutation(givers)]} | times)
    tables["gifts"] = options | {"links": {"giver": "customers", "taker": "customers"}}

    people = pd.DataFrame({"id": ids, "age": rng.integers(18, 80, customers), "known": ALWAYS})
    if seed % 4 == 0:
        people = people.assign(joined=joined, known=joined + DAY)
    if seed % 4 < 3:
        tables["customers"] = [{"time_column": "joined"}, {}, {"static": True}][seed % 4]
    frames = {"customers": people, "orders": orders, "lines": lines, "products": products}
    return Shop(frames | {"gifts": gifts}, tables)


class Window:
    """Statistics of the rows that become known after `start`, and by `end`, for some entities."""

    def __init__(self, paths, entities, start, end):
        self.paths, self.entities, self.start, self.end = paths, entities, start, end

    def last(self, days):
        return Window(self.paths, self.entities, self.end - days * DAY, self.end)

    def __call__(self, statistic, path, value="1", where=None):
        rows = self.paths[path]
        rows = rows[(rows.known > self.start) & (rows.known <= self.end)]
        rows = rows.query(where) if where else rows
        found = rows.assign(value=rows.eval(value)).groupby("entity")["value"].agg(statistic)
        found = found.reindex(self.entities)
        return found.fillna(0) if statistic in ("count", "sum", "nunique") else found


def expected_labels(shop, cutoffs, horizon, target, among=None):
    """By id and cutoff. `target` and `among` take a `Window`."""
    paths, arrivals, found = shop.paths(), shop.arrivals, {}
    for cutoff in cutoffs:
        entities = arrivals.index[arrivals <= cutoff]
        if among:
            entities = entities[among(Window(paths, entities, ALWAYS, cutoff)).to_numpy(bool)]
        labels = target(Window(paths, entities, cutoff, cutoff + horizon * DAY))
        found |= {(id, cutoff): label for id, label in labels.dropna().items()}
    return found
