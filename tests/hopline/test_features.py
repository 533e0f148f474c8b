"""A feature set as a `zarr.Array`, from a folder and from S3."""

import pickle

import dask.array
import numpy as np
import pytest
import zarr

import hopline
from tests.samples import write_tables


@pytest.fixture
def session(any_store, tmp_path):
    session = hopline.open(any_store.files.url(""), workers=1)
    session.ingest("g", **write_tables(tmp_path))
    return session


def test_a_feature_set_is_a_zarr_array_in_the_order_of_its_ids(session):
    ids, values = session.features("g", filter="stack", hops=1)
    frame = session.propagate("g", filter="stack", hops=1, frame=True)
    assert isinstance(values, zarr.Array) and values.read_only
    assert ids.to_pylist() == frame.pop("id").tolist()
    assert np.array_equal(values[:], frame.to_numpy())
    sent = pickle.loads(pickle.dumps(values))
    assert np.array_equal(dask.array.from_zarr(sent).compute(), frame.to_numpy())


def test_a_missing_chunk_raises_and_is_not_read_as_zeros(session, any_store):
    _, values = session.features("g")
    [feature_set] = any_store.feature_sets.published()
    any_store.files.remove(feature_set.values().chunk_key((0, 0)))
    with pytest.raises(hopline.DamagedStoreError, match=r"c\.0\.0 is missing"):
        values[0]
