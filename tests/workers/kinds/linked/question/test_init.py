"""`init` on tables without a label."""

import pandas as pd
import pytest

from hopline.cli.demo_warehouse import invoice_lines, warehouse_tables
from hopline.errors import InputError


@pytest.fixture
def folder(tmp_path):
    (own := tmp_path / "export").mkdir()
    lines = invoice_lines(warehouse_tables(60)["orders"])
    (own / "order lines.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in lines))
    return own


def test_each_of_three_suggested_questions_can_be_answered(session, folder, tmp_path):
    result = session.init(folder, out=(config := tmp_path / "shop.toml"))
    assert result["config"]["graph"]["predict"] == "customers"
    assert len({question["target"] for question in result["questions"]}) == 3
    assert "Quantity" in result["questions"][1]["target"]
    for question in result["questions"]:
        assert session.labels(config=config, out=tmp_path / "labels.csv", **question)["out"]["rows"]


@pytest.mark.parametrize(
    "asked",
    [{"ask": True}, {"predict": "customers"}, {"target": "count(orders) = 0", "horizon": "30d"}],
)
def test_a_table_of_labels_gives_a_question_no_features_of_them(session, tmp_path, asked):
    (own := tmp_path / "warehouse").mkdir()
    for name, rows in warehouse_tables(60).items():
        pd.DataFrame(rows[1:], columns=rows[0]).to_csv(own / f"{name}.csv", index=False)
    result = session.init(own, **asked)
    assert result["config"]["graph"]["tables"]["checks"]["ignore_column"] == ["label"]
    [doubt] = (one for one in result["doubts"] if "'label'" in one["message"])
    assert (doubt["table"], doubt["option"]) == ("checks", "ignore_column")
    assert "ignore_column" not in session.init(own)["config"]["graph"]["tables"]["checks"]


def test_a_given_question_is_checked_and_written(session, folder, tmp_path):
    [name] = session.init(folder)["config"]["graph"]["tables"]
    with pytest.raises(InputError, match="Did you mean 'Quantity'"):
        session.init(folder, target=f'sum("{name}".Quantty)', horizon="30d")
    asked = {"target": f'sum("{name}".Quantity)', "horizon": "30d"}
    result = session.init(folder, "products", out=(config := tmp_path / "shop.toml"), **asked)
    assert (result["config"]["question"], result["questions"]) == (asked, [])
    sentence = session.labels(config=config, out=tmp_path / "labels.csv")["question"]["sentence"]
    assert sentence.startswith("Of products")
