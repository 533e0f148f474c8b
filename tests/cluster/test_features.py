"""Neighbour statistics and label features, on Dask workers and an S3 server."""

import numpy as np
import pytest

import hopline
from hopline.storage.store import Store
from tests import oracle
from tests.servers import Dask

pytestmark = pytest.mark.cluster


def test_a_cluster_on_s3_computes_the_same_bits_as_one_process(
    session, store, bucket, seaweed, tmp_path
):
    options = oracle.planted()[0] | {"directed": True, "direction": "both", "l2": 0.01}
    options |= {"filter": "statistics", "label_features": True}
    key = session.run("g", **options)["features"]["key"]
    with Dask(tmp_path, workers=1, env=seaweed.env, threads=2) as dask:
        dask.wait_until_ready()
        hopline.open(bucket).run("g", scheduler=dask.address, **options)
    here, there = (one.feature_sets.find(key).values() for one in (store, Store(bucket)))
    np.testing.assert_array_equal(there.read_block(0), here.read_block(0))
