"""Updates of linked tables, against `apply` on the merged tables."""

import shutil

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.storage.store import Store
from tests.changes import predictions

START = pd.Timestamp("2024-01-01")
CONFIGS = {
    "accounts": {"links": {"friend": "accounts"}, "static": True},
    "payments": {"links": {"account": "accounts", "device": "devices"}, "time_column": "at"},
    "refunds": {"links": {"review": "reviews"}, "time_link": "review"},
    "reviews": {"links": {"account": "accounts"}, "time_column": "at"},
}


class Shop:
    """It draws a day's rows, and keeps the tables that they add up to."""

    def __init__(self, seed):
        self.rng, self.frames, self.made, self.today = np.random.default_rng(seed), {}, 0, 0
        self.draw({"accounts": 40, "payments": 300, "reviews": 120, "refunds": 30}, days=100)

    def options(self):
        return {name: CONFIGS[name] | {"path": frame} for name, frame in self.frames.items()}

    def draw(self, new, changed=(), removed=(), days=1):
        rows, gone = {}, {}
        for name in removed:
            gone[name] = self.frames[name].sample(3, random_state=self.rng)[["id"]]
            self.frames[name] = self.frames[name].drop(gone[name].index)
            for other, config in CONFIGS.items():
                for column in [key for key, target in config["links"].items() if target == name]:
                    links = self.frames[other][column]
                    self.frames[other][column] = links.mask(links.isin(gone[name]["id"]))
        for name in [
            name for name in sorted(CONFIGS, key="refunds".__eq__) if name in {*new, *changed}
        ]:
            old = self.frames.get(name, pd.DataFrame({"id": []}))
            ids = [*old["id"].sample(3 * (name in changed), random_state=self.rng)]
            ids += [f"{name[0]}{self.made + number}" for number in range(new.get(name, 0))]
            self.made += len(ids)
            rows[name] = self._rows(name, ids, days)
            kept = [old[~old["id"].isin(ids)]] if len(old) else []
            self.frames[name] = pd.concat([*kept, rows[name]], ignore_index=True)
        self.today += days
        return {"rows": rows, "remove_rows": gone}

    def _rows(self, name, ids, days):
        rng, count = self.rng, len(ids)
        frame = pd.DataFrame({"id": ids, "kind": rng.choice(["u", "v", "w"], count)})
        frame["x"] = np.where(rng.random(count) < 0.2, np.nan, rng.normal(5, 3, count))
        for column, target in CONFIGS[name]["links"].items():
            devices = [f"d{number}" for number in range(5 + self.today // 50)]
            known = self.frames[target]["id"] if target in self.frames else ids
            links = rng.choice(devices if target == "devices" else known, count)
            frame[column] = pd.Series(links, dtype="string").mask(rng.random(count) < 0.1)
        if "time_column" in CONFIGS[name]:
            frame["at"] = START + pd.to_timedelta(self.today + days * rng.random(count), "D").round(
                "s"
            )
        if name in ("accounts", "reviews"):
            frame["label"] = np.where(
                frame["x"].fillna(5) + rng.normal(0, 3, count) > 5, "bad", "ok"
            )
        return frame


def trained(session, shop, predict, **options):
    reading = {"predict": predict, "missing_time": "drop"}
    reading |= {"label_horizon": 0} if predict == "reviews" else {"as_of": "latest"}
    options = {"model": "sgc", "l2": 0.01} | options
    return session.run("m", tables=shop.options(), **reading, **options)


@pytest.mark.parametrize(
    ("predict", "options"),
    [("reviews", {"filter": "statistics"}), ("accounts", {"label_features": True})],
)
def test_a_chain_of_updates_equals_apply_on_the_merged_tables(session, tmp_path, predict, options):
    shop = Shop(0)
    trained(session, shop, predict, **options)
    whole = hopline.open(shutil.copytree(tmp_path / "store", tmp_path / "whole"))
    computed = []
    for day in [
        {"new": {"payments": 20, "reviews": 5}},
        {"new": {"accounts": 3, "payments": 9, "refunds": 4}, "changed": ["accounts", "payments"]},
        {"new": {"reviews": 2}, "changed": ["reviews"], "removed": [*CONFIGS]},
    ]:
        updated = session.update("m", **shop.draw(**day))
        applied = whole.apply("m", tables=shop.options())
        found, wanted = (predictions(Store(tmp_path / name), "m") for name in ("store", "whole"))
        pd.testing.assert_frame_equal(found, wanted, atol=1e-4, rtol=0)
        computed.append(updated["changes"]["recomputed"])
        for field in ("tables", "links", "columns", "split", "class_counts", "now"):
            assert updated["graph"]["report"][field] == applied["graph"]["report"][field]
    assert computed[0] == (5 if predict == "reviews" else 40)
    assert updated["changes"]["tables"]["reviews"] == {"added": 2, "replaced": 3, "removed": 3}
    assert "led to removed rows" in updated["warnings"][0]
    assert session.verify()["damage"] == []


def test_links_to_unknown_rows_go_by_unknown_nodes_and_mistakes_are_named(session):
    shop = Shop(1)
    trained(session, shop, "reviews")
    payment = shop.frames["payments"][:1].assign(id="new", account="nobody")
    for changes, words in [
        ({"rows": {"payments": payment}}, "'nobody', which is no id of 'accounts'"),
        ({"rows": {"payment": payment}}, "Did you mean 'payments'"),
        ({"rows": {"payments": payment.drop(columns="x")}}, "lacks columns.*'x'"),
        ({"rows": {"payments": payment.drop(columns="id")}}, "no column 'id'"),
        ({"rows": {"payments": pd.concat([payment] * 2)}}, "'new' is also that of"),
        ({"edges": payment}, "linked tables.*--rows"),
    ]:
        with pytest.raises(hopline.InputError, match=words):
            session.update("m", **changes)
    dropped = session.update("m", rows={"payments": payment}, unknown_nodes="drop", live=False)
    assert "lead to no row" in dropped["warnings"][0]
    added = session.update("m", rows={"payments": payment}, unknown_nodes="add", version=1)
    assert added["changes"]["tables"]["accounts"]["added"] == 1
    assert session.update("m", rows={"payments": payment})["reused"]


@pytest.mark.parametrize(
    ("predict", "link", "options"),
    [("reviews", "account", {}), ("accounts", "friend", {"label_features": True})],
)
def test_known_rows_get_what_an_update_gives_them(session, store, predict, link, options):
    shop = Shop(2)
    trained(session, shop, predict, **options)
    rows, accounts = shop.frames[predict][3:6].copy(), shop.frames["accounts"]["id"]
    payment = shop.frames["payments"][:1].assign(id="new", account=accounts[4])
    first, second, third = rows["id"]
    known = [{"id": third, "x": 20}, {"id": first, link: accounts[4]}, {"id": second}]
    scored = session.score("m", known=known, tables={"payments": payment})["predictions"]
    assert [one["node"] for one in scored] == [third, first, second]

    rows.loc[5, "x"], rows.loc[3, link] = 20, accounts[4]
    session.update("m", rows={predict: rows, "payments": payment}, correct=True)
    wanted = predictions(store, "m").loc[[third, first, second], 0]
    np.testing.assert_allclose([one["probabilities"]["bad"] for one in scored], wanted, atol=1e-5)


def test_a_link_that_was_saved_as_a_float_finds_an_old_row_or_a_new_one(session, tmp_path):
    accounts = pd.DataFrame({"id": range(40), "x": np.arange(40) / 2, "label": [0, 1] * 20})
    payments = pd.DataFrame({"account": range(40), "amount": np.arange(40) / 2})
    tables = {
        "accounts": {"path": accounts},
        "payments": {"path": payments, "links": {"account": "accounts"}},
    }
    session.run("m", tables=tables, predict="accounts", model="sgc", l2=1)
    (path := tmp_path / "payments.csv").write_text("account,amount\n7.0,1\n,2\n40.0,3\n")
    result = session.update("m", rows={"accounts": accounts[:1].assign(id=40), "payments": path})
    [link] = result["graph"]["report"]["links"]
    assert (link["matched"], link["empty"], link["unknown"]) == (42, 1, 0)
