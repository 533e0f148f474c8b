"""The processes of docs/deployment.md, each on a host of its own, and a supervisor for them."""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.hosts.network import Network
from tests.servers import Api, Postgres, Process, Seaweed, listens, program

HOSTS = ("s3", "postgres", "scheduler", "dask-1", "dask-2", "worker", "api-1", "api-2")
STORE, INPUTS = "s3://hopline/store", "s3://hopline/inputs"
_TOKEN = "token-of-the-trial"


class Deployment:
    """Leases, attempts and Dask's timeouts are the defaults. It ends with this process."""

    def __init__(self, folder: Path) -> None:
        self.network = Network(folder)
        hosts = {name: self.network.add(name) for name in HOSTS}
        on = {name: {"address": one.address, "under": one.under} for name, one in hosts.items()}
        s3 = Seaweed(hosts["s3"].folder, **on["s3"])
        postgres = Postgres(hosts["postgres"].folder, **on["postgres"])
        self.processes: dict[str, Process] = {"s3": s3, "postgres": postgres}
        self.secrets = (postgres.password, s3.env["AWS_SECRET_ACCESS_KEY"], _TOKEN)
        os.environ.update(s3.env)
        env = {"HOPLINE_STORE": STORE, "HOPLINE_DATABASE": postgres.new_database()}

        def start(name: str, command: str, *flags: str) -> None:
            words = [*hosts[name].under, program(command), *flags]
            self.processes[name] = Process(words, hosts[name].folder / "log", env)

        scheduler = f"tcp://{hosts['scheduler'].address}:8786"
        start("scheduler", "dask", "scheduler", f"--host={hosts['scheduler'].address}")
        for name in ("dask-1", "dask-2"):
            flags = [f"--host={hosts[name].address}", "--memory-limit=0", "--nthreads=1"]
            start(name, "dask", "worker", scheduler, *flags)
        s3.wait_until_ready()
        flags = [f"--scheduler={scheduler}", "--memory=2GiB", "--workers=1"]
        start("worker", "hopline", "worker", *flags)
        for name in ("api-1", "api-2"):
            flags = ["--no-worker", f"--host={hosts[name].address}", f"--s3-prefix={INPUTS}"]
            own = env | {"HOPLINE_TOKEN": _TOKEN}
            self.processes[name] = Api(hosts[name].folder, *flags, env=own, wait=False, **on[name])
        self._down, self._lock = set[str](), threading.Lock()
        threading.Thread(target=self._supervise, daemon=True).start()

    def is_up(self) -> bool:
        """Whether both APIs are ready, and both Dask workers have joined the scheduler."""
        from distributed import Client

        for name in ("api-1", "api-2"):
            api = self.processes[name]
            if not listens(api.port, self.network.hosts[name].address):
                return False
            if api.http.get("/readyz").status_code != 200:
                return False
        scheduler = self.network.hosts["scheduler"].address
        with suppress(Exception), Client(f"{scheduler}:8786", set_as_default=False) as client:
            return len(client.run(int, on_error="ignore")) == 2
        return False

    def freeze(self, name: str) -> None:
        """Its kernel still takes connections and acknowledges what is sent."""
        self._signal(name, signal.SIGSTOP)

    def thaw(self, name: str) -> None:
        self._signal(name, signal.SIGCONT)

    def kill(self, name: str) -> None:
        """It stays down until `restart`."""
        with self._lock:
            self._down.add(name)
            self._signal(name, signal.SIGSTOP)  # or it could start another child meanwhile
            self._signal(name, signal.SIGKILL)

    def restart(self, name: str) -> None:
        with self._lock:
            self._down.remove(name)

    def _signal(self, name: str, number: int) -> None:
        """With all its descendants: PostgreSQL's lead groups of their own."""
        first = psutil.Process(self.processes[name].popen.pid)
        first.send_signal(signal.SIGSTOP)
        for process in (*first.children(recursive=True), first):
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def _supervise(self) -> None:
        while True:
            time.sleep(1)
            with self._lock:
                for name, process in self.processes.items():
                    if not process.alive() and name not in self._down:
                        process.signal_group(signal.SIGKILL)
                        process.start()
