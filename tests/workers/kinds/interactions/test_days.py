"""New lists with no retraining, and what the gates make of them."""

import shutil

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.errors import InputError
from tests.purchases import catalogue, ids_of, purchases, shelves_of, with_days, with_split

TABLE, DAY = with_days(purchases()), with_days(purchases(60, 1, seed=1), "2024-04-10", 1)
OPTIONS = {"task": "recommend", "time_column": "day", "model": "sgc"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("days") / "store"
    hopline.open(folder, workers=1).run("m", edges=TABLE, nodes=catalogue(), **OPTIONS)
    return folder


@pytest.fixture
def shop(trained, tmp_path):
    return hopline.open(shutil.copytree(trained, tmp_path / "copy"), workers=1)


def failed(result):
    return [check["name"] for check in result["checks"] if not check["passed"]]


def test_a_day_brings_new_users_and_new_items(shop):
    first = ids_of(shop.recommend("m", "3"))[0]
    more = pd.DataFrame(
        {"user": ["3", "new", "new"], "item": [first, "41", "42"], "day": DAY["day"][0]}
    )
    item = pd.DataFrame({"item": ["fresh"], "shelf": "shelf 2", "price": 6.5})
    result = shop.update("m", edges=[DAY, more], nodes=item)
    assert (result["live"], failed(result)) == (True, [])
    assert result["model"]["training"]["weights_of"] == 1
    assert result["changes"]["sources"] == {"added": 1}
    assert result["changes"]["items"] == {"added": 1, "replaced": 0, "removed": 0}
    assert result["changes"]["edges"]["added"] == len(DAY) + 3
    assert first not in ids_of(shop.recommend("m", "3"))
    assert shelves_of({*ids_of(shop.recommend("m", "new", count=3))} - {"fresh"})[:2] == [2, 2]
    assert (
        shelves_of(one["id"] for one in shop.similar("m", "fresh", count=3)["similar"]) == [2] * 3
    )
    places = [ids_of(shop.recommend("m", user, count=160)).index("fresh") for user in "25"]
    assert places[0] < places[1]
    assert shop.update("m", edges=[DAY, more], nodes=item)["reused"]
    found = shop.diff("m")
    assert (found["nodes"]["added"], found["flips"] < 0.2, shop.verify()["ok"]) == (1, True, True)
    shop.live("m", 1)
    assert ids_of(shop.recommend("m", "3"))[0] == first


def test_an_update_gives_the_lists_of_apply_on_all_the_rows(shop):
    gone, items = TABLE[:5], catalogue()
    items.loc[7, "price"] = 11.5
    changes = {"remove_edges": gone[["user", "item"]], "remove_nodes": items[["item"]][20:22]}
    result = shop.update(
        "m", edges=DAY[~DAY["item"].isin(["20", "21"])], nodes=items[7:8], **changes
    )
    assert result["changes"]["items"] == {"added": 0, "replaced": 1, "removed": 2}
    rows = pd.concat([TABLE[5:], DAY])
    shop.apply("m", edges=rows[~rows["item"].isin(["20", "21"])], nodes=items.drop([20, 21]))
    updated, applied = (shop.recommend("m", frame=True, version=version) for version in (2, 3))
    pd.testing.assert_frame_equal(updated, applied)


def test_a_mistyped_year_does_not_make_every_other_edge_old(shop):
    before = ids_of(shop.recommend("m", "nobody"))
    stray = DAY[:1].assign(day=pd.Timestamp("2204-04-10"))
    shop.run("typo", edges=pd.concat([TABLE, stray]), **OPTIONS)
    [after] = shop.recommend("typo", "nobody")["recommendations"]
    assert len({item["id"] for item in after["items"]} & {*before}) >= 8
    assert after["items"][-1]["score"] > 0.1


def test_the_rows_of_linked_tables_are_refused(shop):
    with pytest.raises(InputError, match="go with linked tables"):
        shop.update("m", rows={"edges": DAY})


def test_a_dropped_edge_waits_for_its_item(shop):
    edge = DAY[:1].assign(user="3", item="late")
    with pytest.raises(InputError, match="no id 'late'"):
        shop.update("m", edges=edge)
    assert shop.update("m", edges=edge, unknown_nodes="drop")["changes"]["edges"]["dropped"] == 1
    arrived = shop.update("m", nodes=catalogue()[:1].assign(item="late"))
    assert arrived["changes"]["edges"]["added"] == 1
    assert ids_of(shop.recommend("m", "3", only="late")) == []


@pytest.mark.parametrize(
    ("changes", "check"),
    [
        ({"edges": DAY.assign(item="p" + DAY["item"]), "unknown_nodes": "add"}, "broken"),
        ({"edges": DAY.assign(item="p" + DAY["item"]), "unknown_nodes": "drop"}, "broken"),
        ({"edges": DAY.assign(user="c" + DAY["user"])}, "broken"),
        ({"edges": DAY.assign(day=pd.Timestamp("1970-01-20"))}, "broken"),
        ({"nodes": catalogue().assign(price=np.nan)}, "broken"),
        ({"remove_edges": TABLE[::3]}, "shrink"),
        (
            {
                "edges": with_days(
                    purchases(each=40).assign(user=lambda x: x["user"][::-1].values),
                    "2024-04-10",
                    1,
                )
            },
            "flips",
        ),
    ],
)
def test_a_bad_day_is_held_back(shop, changes, check):
    before, result = shop.recommend("m", "3"), shop.update("m", **changes)
    assert result["held_back"]
    assert check in failed(result)
    assert shop.recommend("m", "3") == before


def test_a_retraining_is_held_back_if_it_is_worse_or_of_another_task(shop):
    shop.update("m", edges=DAY)
    again = shop.train("m", like="m")
    assert (again["live"], again["graph"]["edges"]) == (True, len(TABLE) + len(DAY))
    shuffled = TABLE.assign(item=TABLE["item"].sample(frac=1, random_state=0).to_numpy())
    assert failed(shop.run("m", edges=shuffled, **OPTIONS)) == ["worse"]
    links = TABLE.set_axis(["source", "target", "day"], axis=1)
    assert "task" in failed(shop.run("m", edges=links, **OPTIONS | {"task": "links"}))


def test_an_updates_edges_count_as_train_where_the_table_gave_the_split(session):
    session.run("m", edges=with_split(purchases()), task="recommend")
    first = ids_of(session.recommend("m", "3"))[0]
    session.update("m", edges=pd.DataFrame({"user": ["3"], "item": first, "split": "test"}))
    assert first not in ids_of(session.recommend("m", "3"))
    session.apply("m", edges=purchases(), gates=False)
    lists = session.recommend("m", frame=True)
    assert lists.merge(purchases(), left_on=["id", "item"], right_on=["user", "item"]).empty
