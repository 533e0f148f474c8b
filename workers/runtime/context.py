"""What every stage is handed: the store, the cluster, the budget and someone to report to."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

from hopline.specs.compute import ComputeSpec
from hopline.storage.store import Store
from hopline.workers.runtime.cluster import Cluster, EmbeddedCluster
from hopline.workers.runtime.heap import free_memory, release_memory, share_one_heap
from hopline.workers.runtime.memory import SURVEY_BYTES, Budget, Need
from hopline.workers.runtime.progress import Progress

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    store: Store
    cluster: Cluster
    budget: Budget
    cores: int
    """The cores that this process may use itself."""
    device: str = "cpu"
    progress: Progress = field(default_factory=Progress)
    job: str | None = None
    """The id of the job that is being run, if there is one."""

    def here(self) -> "Context":
        """The same, with tasks run in this process: for those that fill or read its memory."""
        return replace(self, cluster=EmbeddedCluster(self.cores))

    def holding(self, size: int) -> "Context":
        """The same, with so many bytes of the budget already taken."""
        return replace(self, budget=replace(self.budget, held=self.budget.held + size))

    def surveying(self, size: int = SURVEY_BYTES) -> "Context":
        """The same, with room to learn the input's sizes, so that one refusal covers all stages."""
        return replace(self, budget=self.budget.raised_to(size))

    def run(
        self, stage: str, tasks: Sequence[Callable[[], T]], limit: Need | int | None = None
    ) -> list[T]:
        """Run one stage's tasks. Results are in order.

        `limit` is what the stage holds, which may be refused, or a plan's count of tasks at once.
        """
        if isinstance(limit, Need):
            self.budget.require(limit.minimum_bytes, f"finish {stage[0].lower()}{stage[1:]}")
            limit = self.budget.tasks_at_once(limit)
        self.progress.start(stage, len(tasks))
        release_memory()
        try:
            return self.cluster.run(tasks, limit or self.cluster.threads, self.progress.advance)
        finally:
            release_memory()


@contextmanager
def open_context(
    store: Store, compute: ComputeSpec, progress: Progress, job: str | None = None
) -> Iterator[Context]:
    import dask.system  # here, as the API process imports this module and must not load Dask

    share_one_heap()
    cores = compute.workers or dask.system.cpu_count()
    with store.working(), closing(_open_cluster(store, compute.scheduler, cores)) as cluster:
        budget = Budget(compute.memory or min([free_memory(), *cluster.free_memory()]) * 9 // 10)
        yield Context(store, cluster, budget, cores, compute.device, progress, job)


def _open_cluster(store: Store, scheduler: str | None, cores: int) -> Cluster:
    if scheduler is None:
        return EmbeddedCluster(cores)
    from hopline.workers.runtime.remote_cluster import RemoteCluster

    return RemoteCluster(scheduler, store)
