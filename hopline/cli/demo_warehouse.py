"""A made-up subscription business, as linked tables with times, for `hopline demo --tables`.

A customer who is about to leave orders less and complains more. Those who were served by one of a
few bad agents are likelier to leave, which only the other customers of that agent can show.
"""

import random
from datetime import date, timedelta

Rows = list[list[object]]

DAYS = 480
CHECKS = range(150, DAYS - 30, 30)
"""The days on which some customers are asked about: will they leave within 30 days?"""
_PLANS = ["basic", "family", "plus"]
_TABLES = """\
[graph.tables.customers]
path = "customers.csv"
time_column = "joined"

[graph.tables.orders]
path = "orders.csv"
time_column = "placed_at"
links = { customer = "customers" }

[graph.tables.tickets]
path = "tickets.csv"
time_column = "opened_at"
links = { customer = "customers", agent = "agents" }
"""
CONFIG = f"""\
[graph]
predict = "checks"

[graph.tables.checks]
path = "checks.csv"
time_column = "date"
links = {{ customer = "customers" }}

{_TABLES}
[model]
type = "auto"
label_horizon = "30d"
"""
SHOP_CONFIG = f"""\
[graph]
predict = "customers"

{_TABLES}
[question]
target = "count(orders) = 0"
among = "count(orders, 90d) > 0"
horizon = "30d"
"""
"""Of the same tables without `checks`, whose place the question takes."""


def invoice_lines(orders: Rows) -> Rows:
    """The same orders as one flat export, with a row for each product of an invoice."""
    rng = random.Random(0)
    prices = [round(rng.lognormvariate(2, 0.6), 2) for _ in range(60)]
    lines: Rows = [["InvoiceNo", "CustomerID", "InvoiceDate", "StockCode", "Quantity", "UnitPrice"]]
    for invoice, customer, day, _ in sorted(orders[1:], key=lambda order: str(order[2])):
        for product in rng.sample(range(len(prices)), rng.randint(1, 3)):
            lines.append(
                [invoice, customer, day, f"p{product}", rng.randint(1, 4), prices[product]]
            )
    return lines


def warehouse_tables(customers: int = 1500) -> dict[str, Rows]:
    rng = random.Random(0)
    tables: dict[str, Rows] = {
        "checks": [["id", "customer", "date", "label"]],
        "customers": [["id", "joined", "plan", "age"]],
        "orders": [["id", "customer", "placed_at", "amount"]],
        "tickets": [["customer", "agent", "opened_at", "stars"]],
    }
    agents, staying = max(customers // 4, 20), []
    for number in range(customers):
        customer, joined = f"c{number}", rng.randrange(-200, 120)
        tables["customers"].append(
            [customer, _day(joined), rng.choice(_PLANS), rng.randint(18, 80)]
        )
        unhappy = DAYS + 100
        days = sorted(rng.sample(range(max(joined, 0), DAYS), rng.randint(1, 5)))
        for day in days:
            agent = rng.randrange(agents)
            if day > unhappy:
                break
            is_bad = agent % 6 == 0
            stars = min(max(round(rng.gauss(2.2 if is_bad else 4, 1)), 1), 5)
            tables["tickets"].append([customer, f"a{agent}", _day(day), stars])
            if rng.random() < (0.7 if is_bad else 0.05):
                unhappy = day
        leaves, day, pace = unhappy + rng.randint(25, 60), max(joined, 0), rng.uniform(6, 20)
        while (day := day + 1 + int(rng.expovariate(1 / pace))) < min(leaves, DAYS):
            if day < unhappy or rng.random() < 0.3:
                amount = round(rng.lognormvariate(3.3, 0.6), 2)
                tables["orders"].append([f"o{len(tables['orders'])}", customer, _day(day), amount])
        for day in CHECKS:
            if day < leaves and rng.random() < 0.5:
                label = "leaves" if leaves <= day + 30 else "stays"
                tables["checks"].append([f"k{len(tables['checks'])}", customer, _day(day), label])
        if leaves > DAYS:
            staying.append(customer)
    for customer in staying:  # today's questions, which have no answer yet
        tables["checks"].append([f"k{len(tables['checks'])}", customer, _day(DAYS), None])
    return tables


def _day(number: int) -> str:
    return (date(2024, 1, 1) + timedelta(number)).isoformat()
