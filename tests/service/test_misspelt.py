"""A slip in the name of a query parameter is refused, and any other unknown name is ignored."""

import pytest


@pytest.mark.parametrize(
    ("path", "meant"),
    [
        ("/v1/models/m/predictions?node=u1&verison=1", "version"),
        ("/v1/models/m/predictions?nodes=u1", "node"),
        ("/v1/models/m/explanation?node=u1&Version=1", "version"),
        ("/v1/models/m/top?unlabeled=true", "unlabelled"),
        ("/v1/jobs?limti=1", "limit"),
    ],
)
def test_the_name_that_was_meant_is_given(client, refusal, path, meant):
    assert f"Did you mean {meant!r}" in refusal(client.get(path), 422)


def test_a_name_like_no_other_is_ignored(client):
    assert client.get("/v1/jobs?limit=1&_=17&utm_source=mail&=").status_code == 200
