"""A model that ranks, on Dask workers and an S3 server."""

import pandas as pd
import pytest

import hopline
from tests.purchases import catalogue, purchases, with_days
from tests.questions import random_shop
from tests.servers import Dask

pytestmark = pytest.mark.cluster


def test_a_cluster_on_s3_gives_the_lists_of_one_process(session, bucket, seaweed, tmp_path):
    options = {"edges": with_days(purchases()), "nodes": catalogue(), "time_column": "day"}
    options |= {"task": "recommend", "model": "auto"}
    day, remote = with_days(purchases(users=2, first=160), "2024-04-10", 1), hopline.open(bucket)
    session.run("m", **options)
    session.update("m", edges=day)
    with Dask(tmp_path, workers=1, env=seaweed.env, threads=2) as dask:
        dask.wait_until_ready()
        remote.run("m", scheduler=dask.address, **options)
        assert remote.update("m", edges=day, scheduler=dask.address)["live"]
    here, there = (one.recommend("m", count=3, frame=True) for one in (session, remote))
    pd.testing.assert_frame_equal(there, here, rtol=1e-3)
    assert remote.explain("m", "161")["edges"]
    assert remote.verify()["ok"]


def test_a_question_ranks_there_as_it_does_here(session, bucket, seaweed, tmp_path):
    shop, remote = random_shop(1), hopline.open(bucket)
    asked = {"target": "distinct(orders.lines.product)", "horizon": "30d", "model": "auto"}
    session.run("m", **shop.options, **asked)
    with Dask(tmp_path, workers=1, env=seaweed.env, threads=2) as dask:
        dask.wait_until_ready()
        remote.run("m", scheduler=dask.address, **shop.options, **asked)
    here, there = (one.predict("m", backtest=True, frame=True) for one in (session, remote))
    pd.testing.assert_frame_equal(there, here)
    assert remote.verify()["ok"]
