"""Tables as they are exported. Two customers are each checked twice, and order before each check,
so the right count of orders is 1, 1, 2, 2."""

import json
import re
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopline.errors import InputError
from tests.linked import features_by_name

RIGHT = [1, 1, 2, 2]
TIMES = pd.to_datetime(["2024-01-15", "2024-01-20", "2024-03-15", "2024-03-20"])
TIMES += pd.Timedelta("09:30:00")
ORDERS = pd.DataFrame({"customer": ["c1", "c2"] * 2, "at": TIMES, "amount": [5, 7, 9, 11]})
CHECKS = pd.DataFrame(
    {
        "id": ["k1", "k2", "k3", "k4"],
        "customer": ["c1", "c2"] * 2,
        "at": ["2024-02-01"] * 2 + ["2024-04-01"] * 2,
        "label": [0, 1, 0, 1],
    }
)
CUSTOMERS = pd.DataFrame({"id": ["c1", "c2"], "age": [30, 40]})
TIMED = {"links": {"customer": "customers"}, "time_column": "at"}


class Shop:
    def __init__(self, session, store, folder):
        self.session, self.store, self.folder = session, store, folder
        folder.mkdir()
        self.save(checks=CHECKS, customers=CUSTOMERS, orders=ORDERS)

    def save(self, **tables):
        """None removes a table."""
        for name, rows in tables.items():
            (path := self.folder / f"{name}.csv").parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if rows is None else rows.to_csv(path, index=False)

    def tables(self, **options):
        given = {"checks": TIMED, "customers": {"static": True}, "orders": TIMED}
        return {
            name: {"path": str(self.folder / f"{name}.csv")} | given.get(name, {}) | own
            for name, own in ({name: {} for name in given} | options).items()
        }

    def counts(self, **options):
        return self._counts(self.tables(**options))

    def init(self, predict="checks", **options):
        return self.session.init(self.folder, predict, **options)

    def counts_by_init(self, **options):
        """With the choices made that init leaves to the user."""
        tables = self.init(**options)["config"]["graph"]["tables"]
        for own in tables.values():
            own |= {} if own.keys() & {"time_column", "time_link"} else {"static": True}
        return self._counts(tables)

    def features(self, **options):
        return features_by_name(self.session, self.store, **options)

    def _counts(self, tables):
        self.session.ingest("g", predict="checks", tables=tables, scale="none")
        features = self.features(hops=3)
        [name] = (one for one in features if re.fullmatch(r"count\(\w+\.orders\)", one))
        return features[name].round().tolist()


@pytest.fixture
def shop(session, store, tmp_path):
    return Shop(session, store, tmp_path / "shop")


def doubts(result):
    return " ".join(one["message"] for one in result["doubts"])


def days_since(start):
    return (TIMES - pd.Timestamp(start)).days


@pytest.mark.parametrize(
    ("times", "named", "options"),
    [
        (TIMES.strftime("%y%m%d"), "time_format = '%y%m%d'", {"time_format": "%y%m%d"}),
        (TIMES.strftime("%F %T PST"), "time_format", {"time_format": "%Y-%m-%d %H:%M:%S %Z"}),
        (TIMES.strftime("%Y%m%d%H%M"), "'%Y%m%d%H%M'", {"time_format": "%Y%m%d%H%M"}),
        (TIMES.strftime("%Y%m%d%H"), "time_format = '%Y%m%d%H'", {"time_format": "%Y%m%d%H"}),
        (days_since("1970"), "derive", {"derive": {"at": "DATE '1970-01-01' + to_days(\"at\")"}}),
        (
            days_since("1899-12-30"),
            r"TIMESTAMP '1899-12-30' \+ to_seconds\(86400.0 \* COLUMN\)",
            {"derive": {"at": "TIMESTAMP '1899-12-30' + to_seconds(86400.0 * \"at\")"}},
        ),
    ],
)
def test_a_rare_spelling_of_times_is_refused_with_what_reads_it(shop, times, named, options):
    shop.save(orders=ORDERS.assign(at=times))
    assert ("orders", "time_format") in {(d["table"], d["option"]) for d in shop.init()["doubts"]}
    with pytest.raises(InputError, match=named):
        shop.counts_by_init()
    assert shop.counts(orders=options) == RIGHT


def test_init_takes_the_options_for_reading(shop):
    shop.save(orders=ORDERS.assign(at=TIMES.strftime("%y%m%d"), amount=[1, "none yet", 2, 3]))
    assert shop.counts_by_init(time_format="%y%m%d", null="none yet") == RIGHT


def test_init_joins_a_date_and_a_clock_time(shop):
    """Orders on the day of a check are seen only if they came before it."""
    times = pd.to_datetime(["2024-02-01 09:00", "2024-02-01 10:00", "2024-02-01 15:00"] * 2)
    orders = pd.DataFrame({"customer": ["c1", "c2"] * 3, "date": times.date, "time": times.time})
    shop.save(orders=orders, checks=CHECKS.assign(at=CHECKS["at"] + " 12:00"))
    assert shop.counts_by_init() == [2, 2, 3, 3]


def test_init_joins_the_folders_of_a_date(shop):
    shop.save(orders=None)
    for at, time in enumerate(TIMES):
        folder = f"orders/year={time.year}/month={time.month:02}/day={time.day}"
        shop.save(**{f"{folder}/part": ORDERS.drop(columns="at")[at : at + 1]})
    assert shop.counts_by_init() == RIGHT


@pytest.mark.parametrize("unset", ["0001-01-01T00:00:00Z", 2**63 - 1])
def test_an_unset_time_is_missing(shop, unset):
    if isinstance(unset, str):
        times = pa.array([*TIMES.strftime("%FT%TZ"), unset])
    else:
        times = pa.array([*TIMES.as_unit("us").asi8, unset]).cast(pa.timestamp("us"))
    path = shop.folder / "orders.parquet"
    pq.write_table(pa.table({"customer": [*ORDERS.customer, "c1"], "at": times}), path)
    with pytest.raises(InputError, match=r"is empty in .*row 5"):
        shop.counts(orders={"path": str(path)})
    assert shop.counts(orders={"path": str(path), "missing_time": "drop"}) == RIGHT


@pytest.mark.parametrize("late", ["9999-12-31", "2204-03-21"])
def test_one_far_date_may_not_set_the_cutoff(shop, late):
    orders = ORDERS.assign(at=[*TIMES.strftime("%F")[:3], late])
    shop.save(orders=orders, customers=CUSTOMERS.assign(label=[0, 1]))
    tables = {
        name: one
        for name, one in shop.tables(customers={"static": False}).items()
        if name != "checks"
    }
    with pytest.raises(InputError, match=f"row 5 is dated {late}"):
        shop.session.ingest("g", predict="customers", tables=tables, as_of="latest")


def test_a_column_that_is_filled_only_later_takes_any_value(shop):
    checks = pd.concat([CHECKS] * 5).assign(
        id=range(20), at=pd.date_range("2024-02-01", periods=20)
    )
    shop.save(checks=checks, orders=ORDERS.assign(channel=["", "", "app", "web"]))
    options = {"model": "sgc", "l2": 1, "label_horizon": "0"}
    result = shop.session.run("m", predict="checks", tables=shop.tables(), **options)
    [column] = (one for one in result["graph"]["report"]["columns"] if one["name"] == "channel")
    assert column["type"] == "category"
    updated = shop.session.update("m", rows={"orders": ORDERS[3:].assign(channel="shop")})
    assert updated["changes"]["tables"]["orders"]["added"] == 1


def test_codes_with_letters_are_text(shop):
    shop.save(orders=ORDERS.assign(product=["71053", "85123A", "22752", "21730"]))
    report = shop.session.ingest("g", predict="checks", tables=shop.tables())["graph"]["report"]
    assert {one["name"]: one["type"] for one in report["columns"]}["product"] == "category"


def test_one_flat_table_links_to_its_customers_products_and_invoices(session, tmp_path):
    rows = np.arange(3000)
    codes = [f"{20000 + one % 400}{'A' * (one % 400 < 40)}" for one in range(3000)]
    lines = {"InvoiceNo": 500000 + rows // 5, "StockCode": codes, "CustomerID": rows // 10 + 1.0}
    pd.DataFrame(lines | {"label": rows % 2}).to_csv(tmp_path / "lines.csv", index=False)
    graph = session.init(tmp_path)["config"]["graph"]
    expected = {"InvoiceNo": "invoices", "StockCode": "products", "CustomerID": "customers"}
    assert graph["tables"]["lines"]["links"] == expected
    assert session.ingest("g", **graph)["graph"]["nodes"] == 3000


def test_init_keeps_a_column_with_a_typing_error_and_names_its_row(shop):
    shop.save(orders=ORDERS.assign(amount=["5.25", "7.5", "12.5O", "3"]))
    result = shop.init()
    assert "Row 4 has '12.5O' in 'amount'" in doubts(result)
    assert "ignore_column" not in result["config"]["graph"]["tables"]["orders"]
    assert shop.counts_by_init() == RIGHT


def test_init_derives_a_key_of_two_columns_on_both_sides(shop):
    """c2 shares its number with c1, and its region with a third."""
    key = {"region": ["eu", "us"] * 2, "number": 1}
    shop.save(
        customers=pd.DataFrame({"region": ["eu", "us", "us"], "number": [1, 1, 2], "age": 30}),
        orders=ORDERS.drop(columns="customer").assign(**key),
        checks=CHECKS.drop(columns="customer").assign(**key),
    )
    assert shop.counts_by_init() == RIGHT
    with pytest.raises(InputError, match="derive"):
        shop.counts(customers={"id_column": ["region", "number"]})


def test_init_derives_an_id_for_the_predicted_table(shop):
    shop.save(checks=CHECKS.drop(columns="id"))
    assert shop.counts_by_init() == RIGHT
    assert shop.store.graph("g").ids().to_arrow()[0].as_py() == "c1|2024-02-01"


def test_a_year_is_a_time(shop):
    shop.save(checks=None, customers=None, orders=None)
    seasons = pd.DataFrame({"playerID": ["p1", "p2"] * 10, "yearID": 2003 + np.arange(20) // 2})
    shop.save(
        players=pd.DataFrame({"playerID": ["p1", "p2"], "debut": ["2001-04-01", "2002-05-01"]}),
        batting=seasons.assign(hits=range(20)),
        awards=seasons.assign(label=[0, 1] * 10),
    )
    graph = shop.init("awards")["config"]["graph"]
    times = {name: own["time_column"] for name, own in graph["tables"].items()}
    assert times == {"awards": "yearID", "batting": "yearID", "players": "debut"}
    report = shop.session.ingest("g", **graph, scale="none", val_from=2010, test_from="2012")[
        "graph"
    ]["report"]
    assert report["split"] == {"train": 14, "val": 4, "test": 2}
    features = shop.features(window="3y")
    [name] = (one for one in features if "count(" in one and "3y" in one and "batting" in one)
    assert features[name].round().tolist()[::2] == [0, 1, 2, *[3] * 7]


def test_of_two_full_exports_init_takes_the_newest(shop):
    shop.save(orders=None, **{"orders_2024-02-01": ORDERS[:2], "orders_2024-04-01": ORDERS})
    assert "Only the newest is read" in doubts(shop.init())
    assert shop.counts_by_init() == RIGHT


@pytest.mark.parametrize(
    "part", ["orders_000{}_part_00", "orders00000000000{}.csv", "orders_2024-0{}-01.csv"]
)
def test_parts_are_one_table_and_other_files_are_named(shop, part):
    shop.save(orders=None)
    for at in (0, 1):
        ORDERS[2 * at : 2 * at + 2].to_csv(shop.folder / part.format(at), index=False)
    (shop.folder / "returns.csv.zip").write_bytes(b"PK\x03\x04")
    assert "aren't read: 'returns.csv.zip'" in doubts(shop.init())
    assert shop.counts_by_init() == RIGHT


def test_an_ignored_column_may_hold_a_list_of_objects(shop):
    shop.save(orders=None)
    rows = ORDERS.astype(str).assign(items=[[{"sku": "a"}]] * 4).to_dict("records")
    (path := shop.folder / "orders.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match=r"'items' is nested.*ignore-column"):
        shop.counts(orders={"path": str(path)})
    assert shop.counts_by_init() == RIGHT


def test_a_link_as_r_writes_it_finds_its_id(shop):
    ids = {"c1": "100000", "c2": "1200000"}
    shop.save(customers=CUSTOMERS.replace(ids), checks=CHECKS.replace(ids))
    shop.save(orders=ORDERS.replace({"c1": "1e+05", "c2": "1.2e+06"}))
    assert shop.counts() == RIGHT


def test_ids_of_sixteen_bytes_are_uuids(shop):
    ids = {"c1": uuid.UUID(int=2**127 + 1), "c2": uuid.UUID(int=2**127 + 2)}
    shop.save(orders=ORDERS.replace(ids), checks=CHECKS.replace(ids))
    column = pa.array([one.bytes for one in ids.values()], pa.binary(16))
    pq.write_table(pa.table({"id": column}), path := shop.folder / "customers.parquet")
    assert shop.counts(customers={"path": str(path)}) == RIGHT


def test_the_items_of_a_dropped_order_are_dropped(shop):
    orders = pd.concat([ORDERS, ORDERS[:1].assign(at=None)]).assign(id=[f"o{n}" for n in range(5)])
    shop.save(orders=orders, items=pd.DataFrame({"order": orders.id, "price": 1.5}))
    items = {"links": {"order": "orders"}, "time_link": "order"}
    tables = shop.tables(orders={"missing_time": "drop"}, items=items)
    report = shop.session.ingest("g", predict="checks", tables=tables)["graph"]["report"]
    dropped = {one["name"]: one["dropped"] for one in report["tables"]}
    assert (dropped["orders"], dropped["items"]) == (1, 1)
    assert shop.counts_by_init() == RIGHT


def test_a_file_without_bytes_is_refused_and_a_header_alone_is_read(shop):
    shop.save(orders=ORDERS[:0])
    report = shop.session.ingest("g", predict="checks", tables=shop.tables())["graph"]["report"]
    assert any("'orders' has no row" in warning for warning in report["warnings"])
    (shop.folder / "orders.csv").write_bytes(b"")
    with pytest.raises(InputError, match="is empty, as a failed export"):
        shop.counts()


def test_the_numbers_that_pandas_writes_above_text_ids_are_a_header(session, tmp_path):
    pd.DataFrame([("a", "b"), ("b", "c")]).to_csv(path := tmp_path / "edges.csv", index=False)
    assert session.ingest("g", edges=path)["graph"]["nodes"] == 3
