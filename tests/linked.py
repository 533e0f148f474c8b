"""Random linked tables, and their features as SQL that is written from a feature's name alone."""

import re
from dataclasses import dataclass, replace
from itertools import count

import duckdb
import numpy as np
import pandas as pd

from hopline.specs.propagation import PropagationSpec
from hopline.workers.kinds.registry import kind_of
from hopline.workers.propagate import stage

START = pd.Timestamp("2024-01-01")
_AGGREGATES = {"mean": "avg", "sum": "sum", "min": "min", "max": "max"}


def day(number):
    return START + pd.to_timedelta(number, "D")


@dataclass(frozen=True)
class Warehouse:
    """`p` is predicted, and only links name `z`."""

    frames: dict
    configs: dict

    @property
    def options(self):
        tables = {name: own | {"path": self.frames[name]} for name, own in self.configs.items()}
        reading = {"missing_time": "drop", "unknown_nodes": "drop", "as_of": "latest"}
        return {"predict": "p", "tables": tables, **reading}

    def is_timed(self, name):
        return bool(self.configs.get(name, {}).keys() & {"time_column", "time_link"})

    def times(self, name):
        """NaT where a row has none."""
        own, frame = self.configs[name], self.frames[name]
        if column := own.get("time_link"):
            target = own["links"][column]
            by_id = self.times(target).set_axis(self.frames[target]["id"])
            return by_id.reindex(frame[column]).set_axis(frame.index)
        return frame["at"]

    def until(self, moment):
        """Without the rows that are later."""
        frames = {
            name: frame[self.times(name) <= moment] if self.is_timed(name) else frame
            for name, frame in self.frames.items()
        }
        return replace(self, frames=frames)


def random_warehouse(seed, timed=None):
    """With self-links, double links and empty links. Times fall on every tenth day, so they tie."""
    rng = np.random.default_rng(seed)
    sizes = {"a": int(rng.integers(5, 30)), "b": int(rng.integers(30, 200)), "p": 60, "z": 4}
    wanted = {"a": [], "b": ["a", "a" if seed % 2 else "p"], "p": ["a"]}
    frames, configs = {}, {}
    for name, targets in wanted.items():
        size, links = sizes[name], {}
        frame = pd.DataFrame({"id": [f"{name}{row}" for row in range(size)]})
        frame["x"] = np.where(rng.random(size) < 0.2, np.nan, rng.normal(5, 3, size).round(2))
        frame["c"] = pd.Series(rng.choice(["u", "v", None], size), dtype="string")
        more = [name] * (rng.random() < 0.5) + [*rng.choice([*sizes], rng.integers(2))]
        for number, target in enumerate(map(str, targets + more)):
            ids = pd.Series([f"{target}{row}" for row in rng.integers(sizes[target], size=size)])
            empty = rng.random(size) < rng.choice(
                [0, 0.2, 0.2, 1] if number >= len(targets) else [0, 0.2]
            )
            frame[f"to{number}"], links[f"to{number}"] = ids.astype("string").mask(empty), target
        configs[name], frames[name] = {"links": links}, frame
        if timed is not None and name == "p":
            how = "own" if timed else "none"
        else:
            how = rng.choice(["none", "own", "own", "link"])
        if how == "link" and name == "b" and "time_column" in configs["a"]:
            configs[name]["time_link"] = "to0"
        elif how != "none":
            times = pd.Series(day(10 * rng.integers(20, size=size)))
            frame["at"], configs[name]["time_column"] = times.mask(rng.random(size) < 0.05), "at"
        else:
            configs[name]["static"] = True
    frames["p"]["label"] = rng.choice(["no", "yes"], sizes["p"])
    return Warehouse(frames, configs)


def features_by_name(session, store, name="g", **options):
    """The feature set as a frame, with the ids as its index."""
    graph = store.graph(name)
    key = session.propagate(name, **options)["features"]["key"]
    values = store.feature_sets.find(key).values()
    return pd.DataFrame(
        np.concatenate([values.read_block(block) for block in range(values.grid[0])]),
        graph.ids().to_arrow().to_pylist(),
        stage.feature_names(kind_of(graph.manifest), graph, PropagationSpec(**options)),
    )


class Sql:
    """Each table has the column `t`, its rows' times in days. Without times, it is long ago.

    The times are dates, so a row is known a day later, but a join sees a row with its own date.
    """

    def __init__(self, warehouse, as_of=None, step=None):
        self._links = {name: own["links"] for name, own in warehouse.configs.items()} | {"z": {}}
        self._warehouse = warehouse
        self._aliases, self.database, latest = count(), duckdb.connect(config={"threads": 1}), 0
        for name, frame in warehouse.frames.items():
            days = -1e9
            if warehouse.is_timed(name):
                days = (warehouse.times(name) - pd.Timestamp(0)) / pd.Timedelta(days=1)
                latest = max(latest, days.max() + 1)
            self.database.from_df(frame.assign(t=days)).filter("t IS NOT NULL").create(name)
        self.database.sql("CREATE TABLE z AS SELECT 'z' || range AS id, -1e9 AS t FROM range(4)")
        limit = (as_of - pd.Timestamp(0)).days if as_of else latest
        now = f"least(r.t, {limit})" if warehouse.is_timed("p") else str(limit)
        self.now = f"(floor({now} / {step}) * {step})" if step else now

    def feature(self, name):
        query = f"SELECT r.id, ({self._of(name, 'p', 'r')})::DOUBLE AS value FROM p r"
        return self.database.sql(query).df().set_index("id")["value"]

    def label_mean(self, name):
        """Over the walks along the name's path that end at another row, which is a training row."""
        *steps, label = name.removeprefix("mean(").removesuffix(")").split(".")
        table, joins = "p", ""
        for number, step in enumerate(steps):
            if is_join := step in self._links[table]:
                table, on = self._links[table][step], f"w{number + 1}.id = w{number}.{step}"
            else:
                table, column = self._hop(step, table)
                on = f"w{number + 1}.{column} = w{number}.id"
            seen = self._seen(table, f"w{number + 1}", is_join)
            joins += f" JOIN {table} w{number + 1} ON {on} AND {seen}"
        end = f"w{len(steps)}"
        query = (
            f"SELECT w0.id, avg(({end}.label = '{label.removeprefix('label=')}')::INT) AS value "
            f"FROM p w0{joins} WHERE {end}.split = 'train' AND {end}.id <> w0.id GROUP BY w0.id"
        )
        return self.database.sql(query).df().set_index("id")["value"]

    def _seen(self, table, row, is_join):
        exempt = is_join and "time_link" not in self._warehouse.configs.get(table, {})
        return f"{row}.t + {0 if exempt else 1} <= {self.now}"

    def _hop(self, step, table):
        members, _, column = step.removesuffix("]").partition("[")
        [column] = (
            [column] if column else [c for c, t in self._links[members].items() if t == table]
        )
        return members, column

    def _of(self, name, table, row):
        if found := re.fullmatch(r"(count|mean|sum|min|max)\((.*?)(?:, (\d+)d)?\)", name):
            return self._summary(*found.groups(), table, row)
        if re.fullmatch(r"(to\d\.)*to\d is missing", name):
            return f"(({self._of(name.replace(' is missing', '.id=*'), table, row)}) IS NULL)::INT"
        step, _, rest = name.partition(".")
        if step in self._links[table]:
            return self._join(step, table, row, lambda *there: self._of(rest, *there))
        if name.startswith("days_since("):
            return f"{self.now} - {row}.t"
        if name.endswith(" is missing"):
            return f"({row}.{name.removesuffix(' is missing')} IS NULL)::INT"
        column, _, value = name.partition("=")
        return f"({row}.{column} LIKE '{value.replace('*', '%')}')::INT" if value else f"{row}.x"

    def _join(self, column, table, row, inner):
        target, other = self._links[table][column], f"r{next(self._aliases)}"
        return (
            f"(SELECT {inner(target, other)} FROM {target} {other} "
            f"WHERE {other}.id = {row}.{column} AND {self._seen(target, other, True)})"
        )

    def _summary(self, statistic, path, window, table, row):
        step, _, rest = path.partition(".")
        if step in self._links[table]:
            return self._join(
                step, table, row, lambda *there: self._summary(statistic, rest, window, *there)
            )
        members, column = self._hop(step, table)
        other = f"r{next(self._aliases)}"
        value = self._of(rest, members, other) if rest else "1"
        recent = f" AND {self.now} - ({other}.t + 1) < {window}" if window else ""
        return (
            f"(SELECT {_AGGREGATES.get(statistic, 'count')}(v) FROM (SELECT {value} AS v "
            f"FROM {members} {other} WHERE {other}.{column} = {row}.id "
            f"AND {self._seen(members, other, False)}{recent}))"
        )
