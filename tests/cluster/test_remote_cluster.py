import os
import signal
import subprocess
import time
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial

import pytest

import hopline
from hopline.errors import DamagedStoreError, HoplineError, InputError, UnavailableError
from hopline.specs.compute import ComputeSpec
from hopline.workers.runtime import remote_cluster
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress
from hopline.workers.runtime.remote_cluster import RemoteCluster
from tests.servers import ROOT, Dask, Process, after_mounting, free_ports, program, wait_for

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with Dask(folder, env={"PYTHONPATH": str(ROOT)}, threads=3) as started:
        started.wait_until_ready()
        yield started


@pytest.fixture
def cluster(dask, store):
    with closing(RemoteCluster(dask.address, store)) as opened:
        yield opened


def alone(folder, value):
    """Waits until two processes have begun, and fails if its own has another task."""
    (folder / f"{os.getpid()}.busy").touch(exist_ok=False)
    (folder / f"{os.getpid()}.seen").touch()
    wait_for(lambda: len([*folder.glob("*.seen")]) == 2, 30)
    time.sleep(0.05)
    (folder / f"{os.getpid()}.busy").unlink()
    return value


def sign(folder):
    (folder / str(os.getpid())).touch()


def spin(folder):
    (folder / "started").touch()
    try:
        for _ in range(6000):
            time.sleep(0.01)
            checkpoint()
    except CancelledError:
        (folder / "stopped").touch()


def fail_once_started(folder, error):
    wait_for((folder / "started").exists)
    raise error


def die_once(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def test_results_come_in_order_and_no_worker_runs_more_at_once_than_asked(cluster, tmp_path):
    ticks, tasks = [], [partial(alone, tmp_path, number) for number in range(8)]
    assert cluster.run(tasks, 1, partial(ticks.append, 1)) == [*range(8)]
    assert (len(ticks), cluster.threads, cluster.processes) == (8, 6, 2)


def test_every_worker_is_tidied(cluster, dask, tmp_path):
    cluster.tidy(partial(sign, tmp_path))
    wait_for(lambda: all((tmp_path / str(one.popen.pid)).exists() for one in dask.workers), 30)


@pytest.mark.parametrize("error", [InputError("row 7"), DamagedStoreError("c.0"), OSError(28, "x")])
def test_an_error_comes_back_as_it_is_and_stops_the_other_tasks(cluster, tmp_path, error):
    tasks = [partial(spin, tmp_path), partial(fail_once_started, tmp_path, error)]
    with pytest.raises(type(error)) as raised:
        cluster.run(tasks, 2, lambda: None)
    assert raised.value.args == error.args
    wait_for((tmp_path / "stopped").exists, 30)


def test_tasks_stop_when_their_client_is_killed(dask, store, tmp_path):
    script = f"""
from functools import partial
from pathlib import Path
from hopline.storage.store import Store
from hopline.workers.runtime.remote_cluster import RemoteCluster
from tests.cluster.test_remote_cluster import spin
cluster = RemoteCluster({dask.address!r}, Store({store.files.url("")!r}))
cluster.run([partial(spin, Path({str(tmp_path)!r}))], 1, int)
"""
    with subprocess.Popen([program("python"), "-c", script], cwd=ROOT) as client:
        try:
            wait_for((tmp_path / "started").exists)
        finally:
            client.kill()
    wait_for((tmp_path / "stopped").exists, 30)


def test_a_task_whose_worker_dies_is_run_again(cluster, tmp_path):
    assert cluster.run([partial(die_once, tmp_path / "died")], 1, lambda: None) == ["survived"]


@pytest.mark.parametrize("fault", ["store", "version", "memory"])
def test_each_worker_is_probed_even_one_that_joins_late(tmp_path, store, fault):
    (tmp_path / "store").mkdir()
    mounts = {
        "store": f"mount -t tmpfs tmpfs {tmp_path}/store",
        "memory": "mount -t tmpfs tmpfs /sys/fs/cgroup; echo 900000000 > /sys/fs/cgroup/memory.max",
    }
    under = after_mounting(mounts[fault]) if fault in mounts else []
    (tmp_path / "older.py").write_text("import hopline._version as v; v.__version__ = '0.0.1'")
    flags = ["--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--nthreads=1"]
    flags += ["--host=127.0.0.1", *(["--preload=older.py"] if fault == "version" else [])]
    with Dask(tmp_path, 1) as dask, closing(RemoteCluster(dask.address, store)) as early:
        assert early.run([int], 1, lambda: None) == [0]
        command = [*under, program("dask"), "worker", dask.address, *flags]
        odd = dask.enter_context(Process(command, tmp_path / "odd.log", cwd=tmp_path))
        odd.wait_until(lambda: "Registered to" in odd.output())
        with open_context(store, ComputeSpec(scheduler=dask.address), Progress()) as context:
            if fault == "memory":
                assert context.budget.total < 900_000_000
                return
            with pytest.raises(HoplineError, match=f"The Dask worker tcp.*{fault}"):
                context.run("Nothing", [])
        dask.workers[0].kill()
        with pytest.raises(HoplineError, match=f"The Dask worker tcp.*{fault}"):
            early.run([int], 1, lambda: None)


@pytest.mark.parametrize("there", ["", "source,target\\nx,y"], ids=["no file", "another file"])
def test_the_job_copies_an_input_that_the_workers_cannot_see(tmp_path, store, there):
    (edges := tmp_path / "inputs/edges.csv").parent.mkdir()
    edges.write_text("source,target\na,b\nb,c\n")
    planted = f"; printf '{there}' > {edges}" if there else ""
    under = after_mounting(f"mount -t tmpfs tmpfs {edges.parent}{planted}")
    flags = ["--no-nanny", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--host=127.0.0.1"]
    with Dask(tmp_path, 0) as dask:
        command = [*under, program("dask"), "worker", dask.address, *flags]
        blind = dask.enter_context(Process(command, tmp_path / "blind.log"))
        blind.wait_until(lambda: "Registered to" in blind.output())
        session = hopline.open(store.files.url(""), scheduler=dask.address)
        assert session.ingest("g", edges=edges)["graph"]["edges"] == 2


def test_a_scheduler_that_is_wrong_or_absent_is_reported(store, monkeypatch):
    monkeypatch.setattr(remote_cluster, "PATIENCE", 0)
    with pytest.raises(InputError, match="tcp://"):
        RemoteCluster("carrier://pigeon", store)
    with pytest.raises(UnavailableError, match="Dask scheduler"):
        RemoteCluster(f"tcp://127.0.0.1:{free_ports(1)[0]}", store)


def test_tls_comes_from_dasks_own_settings(tmp_path, store):
    from dask import config

    key, cert = str(tmp_path / "key.pem"), str(tmp_path / "cert.pem")
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", "/CN=hopline", "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    settings = {"ca_file": cert}
    for role in ("scheduler", "worker", "client"):
        settings |= {f"{role}.key": key, f"{role}.cert": cert}
    settings = {f"distributed.comm.tls.{name}": value for name, value in settings.items()}
    env = {f"DASK_{name.upper().replace('.', '__')}": value for name, value in settings.items()}
    with (
        Dask(tmp_path, 1, env, "tls") as dask,
        config.set(settings),
        closing(RemoteCluster(dask.address, store)) as cluster,
    ):
        assert cluster.run([partial(abs, -1)], 1, lambda: None) == [1]
