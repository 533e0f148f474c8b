"""An expression reaches its own row, and nothing else."""

import pyarrow as pa
import pytest

from hopline.errors import InputError
from hopline.workers.tables.expressions import engine
from hopline.workers.tables.expressions.checking import checked
from hopline.workers.tables.expressions.derivation import read_formatted
from hopline.workers.tables.expressions.engine import connection, evaluate

ROW = {"n": (pa.array([3]), None), "s": (pa.array(["a-b"]), None)}


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("(SELECT 1)", "a subquery"),
        ("n IN (SELECT 1)", "a subquery"),
        ("sum(n)", "more than one row"),
        ("count(*)", "more than one row"),
        ("row_number() OVER ()", "a window"),
        ("unnest([1, 2])", "unnest"),
        ("read_text('notes.txt')", "more than one row"),
        ("COLUMNS(*)", "COLUMNS"),
        ("#1", "positional"),
        ("$1", "parameter"),
        *((sql, "the clock, chance") for sql in ("random()", "uuid()", "now()", "today()")),
        *((sql, "the clock, chance") for sql in ("age(n)", "n.age()", "ago(n)", "pg_sleep(1)")),
        ("current_setting('threads')", "a setting"),
        ("wavg(n, n)", "more than its row"),
        ("lowr(s)", "Did you mean 'lower'"),
        ("1) FROM duckdb_settings() WHERE (true", "isn't one SQL expression"),
        ("1); SELECT (2", "isn't one SQL expression"),
        ("1) UNION SELECT (2", "isn't one SQL expression"),
        ("n +", "syntax error"),
        ("n" + " + n" * 100, "nested past"),
        ("n + " * 2000 + "n", "4,096 characters"),
        ("lpad(s, 2000000000, 'x')", "too large"),
        ("printf('%2000000000d', n)", "too large"),
        ("replace(repeat('x', 9999), 'x', repeat('y', 9999))", "too large"),
        ("levenshtein(repeat(s, 30000), repeat('b', 90000))", "takes too long"),
        ("range(n * 100000000)", "too large"),
        ("repeat(s, n * 100000000)", "too large"),
    ],
    ids=lambda value: value[:30],
)
def test_an_expression_is_refused(sql, reason):
    with pytest.raises(InputError, match=reason):
        evaluate(checked(sql).sql, ROW, 1)


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ("n / 0", None),
        ("levenshtein(lower(s), 'a+b')", 1),
        ("n * 1.5 -- a comment", 4.5),
        ("split_part(s, '-', 2).upper()", "B"),
        ("list_sum(list_transform([1, 2], lambda x: x * n))", 9),
        ("year(to_timestamp(n)) + nullif(n, 0)", 1973),
        ("TIMESTAMP '2024-01-03 12:00' - TIMESTAMP '2024-01-01'", 2.5),
        ("lpad(n::VARCHAR, 3, '0') || replace(s, '-', ' and ')", "003a and b"),
    ],
)
def test_an_expression_of_a_row_is_run(sql, value):
    assert checked(sql).columns.keys() <= ROW.keys()
    assert evaluate(sql, ROW, 1).to_pylist() == [value]


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("list_reduce(range(n * 3000), lambda a, b: a + b)", 100_000),
        ("md5(repeat(s, 90000) || n) || md5(n || repeat(s, 90000))", 100_000),
        (
            "list_reduce(range(n * 10000), lambda a, b: list_reduce(range(b + 1), lambda c, d: d))",
            1,
        ),
    ],
    ids=["lists", "one function", "one row"],
)
def test_a_short_expression_that_is_dear_for_each_row_is_refused(monkeypatch, sql, rows):
    evaluate("n", ROW, 1)  # the first query loads modules
    monkeypatch.setattr(engine, "_FIRST_SECONDS", 0.05)
    monkeypatch.setattr(engine, "_STEP_SECONDS", 0.02)
    columns = {name: (pa.repeat(values[0], rows), None) for name, (values, _) in ROW.items()}
    with pytest.raises(InputError, match="takes too long"):
        evaluate(checked(sql).sql, columns, rows)
    assert evaluate("n + 1", columns, rows).to_pylist() == [4] * rows


def test_the_engine_itself_is_sealed(tmp_path):
    (tmp_path / "notes.txt").write_text("secret")
    for sql in (f"FROM read_text('{tmp_path}/notes.txt')", "SET enable_external_access = true"):
        with pytest.raises(Exception, match=r"disabled|locked"):
            connection().execute(sql)


@pytest.mark.parametrize(
    ("value", "time_format", "time"),
    [
        (50115, "%y%m%d", "2005-01-15 00:00:00"),
        ("2024011509", "%Y%m%d%H", "2024-01-15 09:00:00"),
        ("2024-01-15 09:30:00 PST", "%Y-%m-%d %H:%M:%S %Z", "2024-01-15 17:30:00+00:00"),
        ("N/A", "%y%m%d", "None"),
    ],
)
def test_times_are_read_by_their_format(value, time_format, time):
    assert str(read_formatted(pa.array([value]), time_format)[0].as_py()) == time
