import os
import shlex
import subprocess
import sys

import numpy as np

from tests import feeds
from tests.servers import ROOT, Api

TOKEN = {"HOPLINE_TOKEN": "token-of-the-tests"}


def test_a_good_day_goes_live_a_bad_one_is_held_back_and_a_failed_check_rolls_back(
    tmp_path, session
):
    session.run("shop", **feeds.first_day(), l2=0.001)

    with Api(tmp_path, "--store", "store", env=TOKEN) as api:

        def refresh(day, *options, cents=False):
            rng = np.random.default_rng(day)
            nodes = feeds.accounts(range(1000 * day, 1000 * day + 30), rng)
            nodes["spend"] *= 100 if cents else 1
            command = [sys.executable, ROOT / "examples/daily_refresh.py", "shop", *options]
            for name, table in {"nodes": nodes, "edges": feeds.payments(nodes, 30, rng)}.items():
                table.to_csv(tmp_path / f"{name}.csv", index=False)
                command += [f"--{name}", tmp_path / f"{name}.csv"]
            command += ["--url", str(api.http.base_url)]
            run = subprocess.run(command, env=os.environ | TOKEN, capture_output=True, text=True)
            served = api.http.get("/v1/models/shop/predictions?node=u1000").json()["version"]
            return run.returncode, served, (run.stdout or run.stderr).splitlines()[-1]

        assert refresh(1) == (0, 2, "Version 2 is live.")
        status, served, said = refresh(2, cents=True)
        assert (status, served) == (1, 2)
        assert said.startswith("Held back. spend looks to be in another unit")
        failing = shlex.join([sys.executable, "-c", "raise SystemExit(1)"])
        rolled_back = "The check failed. Rolled back to version 2."
        assert refresh(2, "--version", "2", "--check", failing) == (1, 2, rolled_back)
        known = api.http.post("/v1/models/shop/score", json={"known": [{"id": "u1000", "age": 40}]})
        assert [one["node"] for one in known.json()["predictions"]] == ["u1000"]
