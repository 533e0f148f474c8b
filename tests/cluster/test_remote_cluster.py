import os
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial

import pytest

import hopline
from hopline.errors import DamagedStoreError, HoplineError, InputError, UnavailableError
from hopline.specs.compute import ComputeSpec
from hopline.workers.runtime import remote_cluster, roster
from hopline.workers.runtime.cluster import checkpoint
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress
from hopline.workers.runtime.remote_cluster import RemoteCluster
from hopline.workers.runtime.roster import Roster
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


def freeze_once(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGSTOP)
    return os.getpid()


def miss_once(marker):
    if not marker.exists():
        marker.touch()
        raise UnavailableError("S3 is away.")
    return "found"


def compute_until(folder, number):
    (folder / f"{number}.busy").touch()
    return wait_for(lambda: sum(range(100_000)) and (folder / "enough").exists(), pause=0)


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
def test_each_worker_is_checked_even_one_that_joins_late(tmp_path, store, fault, caplog):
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

        def only_the_good_one_works():
            pids = early.run([os.getpid] * 4, 1, lambda: None)
            assert pids == [dask.workers[0].popen.pid] * 4
            return re.search(f"The Dask worker tcp.* gets no tasks.*{fault}", caplog.text)

        only_the_good_one_works()
        command = [*under, program("dask"), "worker", dask.address, *flags]
        odd = dask.enter_context(Process(command, tmp_path / "odd.log", cwd=tmp_path))
        odd.wait_until(lambda: "Registered to" in odd.output())
        if fault != "memory":
            wait_for(only_the_good_one_works, pause=0.5)
            dask.workers[0].kill()
            dask.scheduler.wait_until(lambda: "Remove worker" in dask.scheduler.output())
        with open_context(store, ComputeSpec(scheduler=dask.address), Progress()) as context:
            if fault == "memory":
                assert context.budget.total < 900_000_000
                return
            with pytest.raises(HoplineError, match=f"No Dask worker .* tcp.*{fault}") as raised:
                context.run("Nothing", [int])
            assert not isinstance(raised.value, UnavailableError)


def test_a_frozen_workers_task_goes_to_another_and_it_is_used_again_once_it_wakes(
    tmp_path, store, caplog, monkeypatch
):
    monkeypatch.setattr(roster, "SILENCE", 5)
    monkeypatch.setattr(roster, "_CHECK_EVERY", 0.2)
    with Dask(tmp_path, env={"PYTHONPATH": str(ROOT)}) as dask:
        dask.wait_until_ready()
        with closing(RemoteCluster(dask.address, store)) as cluster:
            [other] = cluster.run([partial(freeze_once, tmp_path / "froze")], 1, lambda: None)
            [frozen] = [one for one in dask.workers if one.popen.pid != other]
            address = re.search(r"Start worker at: +(\S+)", frozen.output())[1]
            assert f"{address} gets no tasks for now. It has not answered" in caplog.text
            frozen.signal_group(signal.SIGCONT)
            wait_for(lambda: frozen.popen.pid in cluster.run([os.getpid] * 4, 1, lambda: None))


def test_a_job_that_ends_before_a_check_does_still_names_the_worker(
    dask, store, caplog, monkeypatch
):
    ended = threading.Event()
    monkeypatch.setattr(Roster, "_check", lambda *_: ended.wait())
    monkeypatch.setattr(roster, "_SLOW", 0)
    with closing(RemoteCluster(dask.address, store)) as cluster:
        cluster.run([], 1, lambda: None)
    ended.set()
    assert re.search(r"The Dask worker tcp\S+ has not shown", caplog.text)


def test_a_worker_whose_threads_are_all_busy_goes_on_passing_its_checks(
    tmp_path, store, monkeypatch
):
    """The tasks end only once it has passed three checks while they ran."""
    passed, check = [], Roster._fault

    def counted(roster, address, probe):
        is_busy, fault = len([*tmp_path.glob("*.busy")]) == 2, check(roster, address, probe)
        passed.append(is_busy and not fault)
        if sum(passed) >= 3:
            (tmp_path / "enough").touch()
        return fault

    monkeypatch.setattr(Roster, "_fault", counted)
    monkeypatch.setattr(roster, "_CHECK_EVERY", 0.2)
    with (
        Dask(tmp_path, 1, {"PYTHONPATH": str(ROOT)}, threads=2) as dask,
        closing(RemoteCluster(dask.address, store)) as cluster,
    ):
        tasks = [partial(compute_until, tmp_path, number) for number in range(2)]
        assert cluster.run(tasks, 2, lambda: None) == [True, True]


def test_a_task_that_finds_the_store_away_is_run_again_and_its_worker_named(
    cluster, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(roster, "_CHECK_EVERY", 0.2)
    assert cluster.run([partial(miss_once, tmp_path / "missed")], 1, lambda: None) == ["found"]
    assert re.search(r"The Dask worker tcp\S+ gets no tasks for now. S3 is away", caplog.text)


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
