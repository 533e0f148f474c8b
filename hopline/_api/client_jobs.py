"""A job as the client sees it: its body, its progress and its end."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich import progress as rich
from rich.console import Console

from hopline._api.client_records import Job, plain
from hopline.errors import DamagedStoreError, HoplineError, InputError, UnavailableError
from hopline.specs.requests import REQUESTS

_CAUSES = {"input": InputError, "damage": DamagedStoreError, "unavailable": UnavailableError}


def job_body(
    kind: str | Mapping[str, Any], name: str | None, options: dict[str, Any]
) -> Mapping[str, Any]:
    """A body goes as it is, so that it can reach what only a newer server knows."""
    if isinstance(kind, Mapping) and name is None and not options:
        return kind
    if not isinstance(kind, str) or kind not in REQUESTS or name is None:
        raise InputError(
            f"Give a kind ({', '.join(REQUESTS)}) and a name, as in "
            "submit('train', 'shop', hops=3), or else the job's whole body alone."
        )
    request = REQUESTS[kind].from_options(name, plain(options))
    return request.model_dump(mode="json", exclude_unset=True) | {"kind": kind}


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Callable[[Job], None]]:
    """Gives the function that shows a job's progress."""
    console = Console(stderr=True)
    if not wanted or not (console.is_terminal or console.is_jupyter):
        yield lambda job: None
        return
    text = rich.TextColumn("{task.description}", markup=False)
    columns = text, rich.BarColumn(), rich.TaskProgressColumn(), rich.TimeElapsedColumn()
    with rich.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:

        def show(job: Job) -> None:
            now = job["progress"]
            stage = f"{job['kind']} {job['name']}: {now['stage'] or job['state']}"
            # A task can't go back to an unknown total, so each stage has its own.
            if [task.description for task in bar.tasks] != [stage]:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(stage, total=None)
            bar.update(bar.task_ids[0], total=now["total"] or None, completed=now["done"])

        yield show


def outcome(job: Job) -> Job:
    """A job that has succeeded. For any other end, the error that a local run would raise."""
    if job["state"] == "succeeded":
        return job
    if job["state"] == "failed" and job["error"]:
        error = _CAUSES.get(job["error"]["cause"], HoplineError)(job["error"]["detail"])
        error.add_note(f"This is the failure of job {job['id']}.")
        raise error
    raise HoplineError(f"Job {job['id']} was {job['state']}.")
