import pytest

FILES = {
    "reviews": "id,account,date,label\n"
    + "".join(
        f"r{n},a{n % 4},2024-{n // 4 + 1:02}-15,{'ok' if n % 3 else 'fraud'}\n" for n in range(40)
    ),
    "accounts": "id,opened,age\n"
    "a0,2023-01-01,20\na1,2023-01-01,30\na2,2023-06-01,\na3,2024-02-01,50\n",
    "payments": "id,account,device,paid_at,amount\n"
    "p0,a0,d0,2023-12-16,10\np1,a0,d1,2024-01-10,30\np2,a1,d1,2024-01-15,5\n"
    "p3,a0,d0,2024-01-16,1000\np4,,d0,2024-03-01,7\np5,a3,d2,2024-03-01,\n",
}
TABLES = {
    "reviews": {"time_column": "date", "links": {"account": "accounts"}},
    "accounts": {"time_column": "opened"},
    "payments": {"time_column": "paid_at", "links": {"account": "accounts", "device": "devices"}},
}


@pytest.fixture
def shop(write):
    """The options for three tables. `edit` has (table, old text, new text), and a table's name
    takes options of its own, of which None removes one."""

    def options(edit=("", "", ""), **own):
        tables = {}
        for name, text in FILES.items():
            path = write(text.replace(*edit[1:]) if name == edit[0] else text, f"{name}.csv")
            config = TABLES[name] | own.pop(name, {}) | {"path": str(path)}
            tables[name] = {key: value for key, value in config.items() if value is not None}
        return {"predict": "reviews", "tables": tables} | own

    return options
