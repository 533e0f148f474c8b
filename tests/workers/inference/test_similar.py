"""`similar`, for models that don't rank."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from hopline.errors import InputError, NotFoundError
from tests.samples import write_tables


def assert_nearest(answer, ids, features, row):
    cosines = cosine_similarity(features[row : row + 1].astype(np.float64), features)[0]
    found = pd.DataFrame(answer["similar"])
    assert ids[row] not in found["id"].tolist()
    np.testing.assert_allclose(found["score"], -np.sort(-np.delete(cosines, row))[:5], atol=1e-5)
    np.testing.assert_allclose(found["score"], cosines[[*map(ids.index, found["id"])]], atol=1e-5)


@pytest.mark.parametrize(("model", "hops"), [("sgc", 2), ("linear", 0)])
def test_the_nearest_nodes_are_those_by_the_models_own_features(session, tmp_path, model, hops):
    session.run("m", **write_tables(tmp_path, 60), model=model, l2=0.1)
    ids, features = session.features("m", hops=hops)
    ids = ids.to_pylist()
    assert_nearest(session.similar("m", ids[7], count=5), ids, features[:], 7)

    session.update("m", edges=pd.DataFrame({"source": ids[7], "target": ids[30:33]}), gates=False)
    answer = session.similar("m", ids[7], count=5)
    assert_nearest(answer, ids, session.features("m", hops=hops)[1][:], 7)
    with pytest.raises(NotFoundError):
        session.similar("m", "nobody")
    for ask in (
        lambda: session.recommend("m", ids[7]),
        lambda: session.explain("m", ids[7], item="x"),
        lambda: session.score("m", pairs=[{"source": ids[7], "target": ids[8]}]),
    ):
        with pytest.raises(InputError, match=r"has no lists|doesn't rank"):
            ask()
