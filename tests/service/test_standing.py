"""A version's standing follows what is served, whatever it was published as."""

import pytest

from hopline.errors import InputError
from tests.accounts import accounts


def test_a_held_back_version_is_promoted_and_rolled_back(session, client):
    def standings():
        versions = client.get("/v1/models/m").json()["versions"]
        [listed] = client.get("/v1/models").json()["models"]
        assert listed["newest"] == {key: versions[-1][key] for key in ("version", "standing")}
        return [one["standing"] for one in versions]

    nodes = (tables := accounts())["nodes"]
    session.run("m", **tables, hops=0, l2=0.1, workers=1)
    session.update("m", nodes=nodes[:9], min_score=1, workers=1)
    assert standings() == ["live", "held back"]
    with pytest.raises(InputError, match="an update that is held back"):
        session.update("m", nodes=nodes[:5], workers=1)
    session.live("m", 2)
    assert standings() == ["replaced", "live"]
    session.live("m", 1)
    assert standings() == ["live", "rolled back"]
    with pytest.raises(InputError, match="an update that is rolled back"):
        session.update("m", nodes=nodes[:5], workers=1)
    session.update("m", nodes=nodes[:5], version=1, live=False, workers=1)
    assert standings() == ["live", "rolled back", "not live"]
