import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from tests.oracle import planted
from tests.training import probabilities


@pytest.mark.parametrize("seed", range(3))
def test_units_offsets_and_order_change_no_prediction(session, tmp_path, seed):
    """With no split column, so the split by seed must ignore the order too."""
    tables, rng, labels = planted()[0], np.random.default_rng(seed), np.arange(300) % 3
    nodes = {
        "id": np.arange(300),
        "label": labels,
        "amount": rng.lognormal(labels, 2),
        "year": rng.integers(20, size=300) + 2 * labels,
        "country": rng.choice(["NO", "SE", "DK"], 300),
    }

    def predicted(nodes, edges):
        pa.csv.write_csv(nodes, tmp_path / "nodes.csv")
        session.run("g", nodes=tmp_path / "nodes.csv", edges=edges)
        return probabilities(session)

    before = predicted(pa.table(nodes), tables["edges"])
    nodes |= {"amount": nodes["amount"] * 1000, "year": nodes["year"] + 2000}
    shuffled = pa.table(dict(reversed(nodes.items()))).take(rng.permutation(300))
    after = predicted(shuffled, tables["edges"].take(rng.permutation(1200)))
    assert np.ptp(before) > 0.5
    np.testing.assert_allclose(after, before, atol=1e-4)
