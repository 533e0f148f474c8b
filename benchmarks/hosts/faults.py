"""What can go wrong: each link is cut, and each kind of process is frozen and killed."""

from dataclasses import dataclass

from benchmarks.hosts.deployment import Deployment

# Dask's workers send each other nothing. Of two hosts of a kind, the first is the one that fails.
_LINKS = (
    *(("dask-1", other) for other in ("s3", "scheduler")),
    *(("worker", other) for other in ("s3", "postgres", "scheduler")),
    *(("api-1", other) for other in ("s3", "postgres")),
)
_PROCESSES = ("s3", "postgres", "scheduler", "dask-1", "worker", "api-1")


@dataclass(frozen=True)
class Fault:
    kind: str
    hosts: tuple[str, ...]

    @property
    def name(self) -> str:
        return ":".join([self.kind, *self.hosts])

    @property
    def stops_no_job(self) -> bool:
        """Whether jobs must end while it lasts, at their first attempt, as the host has a twin."""
        return self.hosts[0] in ("dask-1", "api-1")

    @property
    def silences_an_api(self) -> bool:
        return self.hosts == ("api-1",)

    def begin(self, deployment: Deployment) -> None:
        steps = {"cut": deployment.network.cut, "freeze": deployment.freeze}
        steps.get(self.kind, deployment.kill)(*self.hosts)

    def end(self, deployment: Deployment) -> None:
        steps = {"cut": deployment.network.heal, "freeze": deployment.thaw}
        steps.get(self.kind, deployment.restart)(*self.hosts)


FAULTS = {
    fault.name: fault
    for fault in (
        *(Fault("cut", link) for link in _LINKS),
        *(Fault(kind, (host,)) for kind in ("freeze", "kill") for host in _PROCESSES),
    )
}
