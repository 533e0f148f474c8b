"""Made-up purchases for `hopline demo --recommend`, with the products and one more day."""

import random
from datetime import date, timedelta

Rows = list[list[object]]

CUSTOMERS = 600
PRODUCTS_A_SHELF = 20
SHELVES = ["baking", "board", "camping", "coffee", "crime", "cycling", "garden", "jazz", "poetry"]
FIRST_DAY, DAYS = date(2025, 1, 1), 180


def purchase_tables() -> dict[str, Rows]:
    """A customer buys mostly from two shelves, and each shelf has its best sellers."""
    rng = random.Random(0)
    numbers = range(1, PRODUCTS_A_SHELF + 1)
    products: Rows = [["product", "shelf", "price"]]
    products += [[f"{shelf}-{n}", shelf, rng.randint(5, 60)] for shelf in SHELVES for n in numbers]
    tastes = {f"u{number}": rng.sample(SHELVES, 2) for number in range(CUSTOMERS)}

    def bought(customer: str, count: int) -> list[str]:
        shelves = (
            rng.choice(tastes[customer] if rng.random() < 0.9 else SHELVES) for _ in range(count)
        )
        picks = (
            f"{shelf}-{rng.choices(numbers, [n**-0.6 for n in numbers])[0]}" for shelf in shelves
        )
        return [*dict.fromkeys(picks)]

    header: list[object] = ["customer", "product", "date"]
    purchases = sorted(
        (FIRST_DAY + timedelta(rng.randrange(DAYS)), customer, product)
        for customer in tastes
        for product in bought(customer, rng.randint(6, 20))
    )
    tastes["newcomer"] = ["jazz", "coffee"]
    today, buyers = FIRST_DAY + timedelta(DAYS), [*rng.sample([*tastes][:-1], 25), "newcomer"]
    return {
        "purchases": [header, *([customer, product, day] for day, customer, product in purchases)],
        "products": products,
        "today": [header, *([one, product, today] for one in buyers for product in bought(one, 2))],
        "new_products": [products[0], ["jazz-21", "jazz", 25]],
    }
