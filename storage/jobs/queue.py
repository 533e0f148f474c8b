"""The job queue. Every write to a running job must match its attempt number."""

import re
import uuid
from typing import Any, get_args

import sqlalchemy as sa

from hopline.errors import InputError, NotFoundError
from hopline.storage.backends.files import Files
from hopline.storage.jobs.database import Database, default_file, jobs
from hopline.storage.jobs.job import (
    TRANSITIONS,
    UNFINISHED,
    Event,
    InputRoots,
    Job,
    JobError,
    JobProgress,
    State,
)

_LONGEST_BACKOFF = 60
_PUBLISHING = ("ingest", "run", "train", "apply", "update")
_SILENT = JobError(cause="crash", detail="The job's worker fell silent, and its lease ran out.")


class QueueFullError(InputError):
    """As many jobs wait as may."""


class Queue:
    """Any method raises UnavailableError while the database is away."""

    def __init__(self, files: Files, address: str | None = None, *, lazily: bool = False) -> None:
        """Unless it is opened `lazily`, a database that can't be used raises here.

        A read-only store takes no jobs, so its own queue is an empty one.
        """
        self._database = Database(
            address or (None if files.is_read_only() else default_file(files))
        )
        self._now = self._database.now
        if not lazily:
            self.page(0)

    def submit(
        self, request: dict[str, Any], roots: InputRoots, max_queued: int, key: str | None = None
    ) -> Job:
        """Add a job, unless one was added with this idempotency key."""
        self._database.reserve_disk_space()
        with self._database.exclusive() as connection:
            if earlier := _replay(connection, request, key):
                return earlier
            waiting = sa.select(sa.func.count()).where(jobs.c.state == "queued")
            if connection.execute(waiting).scalar_one() >= max_queued:
                raise QueueFullError(
                    f"The queue is full: {max_queued} jobs are waiting. Try again later."
                )
            insert = sa.insert(jobs).values(
                id=uuid.uuid4().hex,
                idempotency_key=key,
                kind=request["kind"],
                name=request["name"],
                model=(request.get("model") or {}).get("name"),
                like=request.get("like"),
                request=request,
                reach=roots.model_dump(),
                state="queued",
                due=self._now,
                created=self._now,
            )
            return _fetch(connection, insert.returning(jobs))[0]

    def replay(self, request: dict[str, Any], key: str | None) -> Job | None:
        """The job that was submitted with this idempotency key."""
        with self._database.connect() as connection:
            return _replay(connection, request, key)

    def get(self, id: str) -> Job:
        if re.fullmatch("[0-9a-f]{32}", id):
            for job in self._run(sa.select(jobs).where(jobs.c.id == id)):
                return job
        raise NotFoundError(f"There is no job {id[:80]!r}.")

    def page(self, limit: int, before: int | None = None, **filters: str | None) -> list[Job]:
        """The newest jobs with a number below `before` whose columns equal the `filters`."""
        wanted = [jobs.c[column] == value for column, value in filters.items() if value]
        if before is not None:
            wanted.append(jobs.c.number < before)
        return self._run(sa.select(jobs).where(*wanted).order_by(jobs.c.number.desc()).limit(limit))

    def unfinished(self) -> list[Job]:
        return self._run(sa.select(jobs).where(jobs.c.state.in_(UNFINISHED)))

    def counts(self) -> dict[State, int]:
        with self._database.connect() as connection:
            rows = connection.execute(sa.select(jobs.c.state, sa.func.count()).group_by("state"))
            return dict.fromkeys(get_args(State), 0) | {row[0]: row[1] for row in rows}

    def cancel(self, id: str) -> Job:
        """Cancel a job, unless it has ended or has begun to publish.

        Its worker finds out when it next renews the lease.
        """
        self._move("cancel", sa.and_(jobs.c.id == self.get(id).id, ~jobs.c.publishing))
        return self.get(id)

    def claim(self, lease: float, max_attempts: int) -> Job | None:
        """Take the oldest job that is due and waits for no other, for `lease` seconds."""
        due = jobs.c.due <= self._now
        for job in self._run(sa.select(jobs).where(jobs.c.state == "running", due)):
            self._fail(job, _SILENT, max_attempts, 0, due)
        oldest = (
            sa.select(jobs.c.number)
            .where(jobs.c.state == "queued", due, ~_waits_for_another())
            .order_by(jobs.c.number)
            .limit(1)
            .with_for_update(skip_locked=True)
            .correlate(None)
        )
        return self._move(
            "claim",
            jobs.c.number == oldest.scalar_subquery(),
            attempt=jobs.c.attempt + 1,
            due=self._now + lease,
            started=self._now,
            progress={},
        )

    def renew(
        self, job: Job, lease: float, progress: JobProgress, publishing: bool = False
    ) -> bool:
        """Extend the lease. False if the job was cancelled, or has gone to another attempt.

        `publishing` rules out a later cancel, in the same write that finds there has been none.
        """
        update = sa.update(jobs).where(_same_attempt(job), jobs.c.state == "running")
        update = update.values(due=self._now + lease, progress=progress.model_dump())
        if publishing:
            update = update.values(publishing=True)
        return bool(self._run(update.returning(jobs)))

    def succeed(self, job: Job, result: dict[str, Any], progress: JobProgress) -> Job | None:
        """As with `fail` and `hand_back`, None means that this attempt no longer counts."""
        values = {"result": result, "error": None, "progress": progress.model_dump()}
        return self._move("succeed", _same_attempt(job), **values)

    def fail(self, job: Job, error: JobError, max_attempts: int) -> Job | None:
        """Give the job up, or queue it for a later attempt if the cause may pass."""
        if error.cause == "disk_full":
            self._database.release_disk_space()
        return self._fail(job, error, max_attempts, min(2**job.failures, _LONGEST_BACKOFF))

    def hand_back(self, job: Job) -> Job | None:
        """Queue the job again, without counting a failure."""
        return self._move("requeue", _same_attempt(job), due=self._now)

    def forget(self, age: float, dry_run: bool = False) -> int:
        """Delete the jobs that ended at least `age` seconds ago, and count them."""
        old = jobs.c.finished <= self._now - age
        with self._database.connect() as connection:
            if dry_run:
                return connection.execute(sa.select(sa.func.count()).where(old)).scalar_one()
            return connection.execute(sa.delete(jobs).where(old)).rowcount

    def close(self) -> None:
        self._database.close()

    def _fail(
        self, job: Job, error: JobError, max_attempts: int, wait: int, *also: sa.ColumnElement[bool]
    ) -> Job | None:
        failures = job.failures + 1
        # One that has published needs only to say so, which is worth an attempt more.
        again = error.is_transient and failures < max_attempts + self.get(job.id).publishing
        return self._move(
            "requeue" if again else "fail",
            sa.and_(_same_attempt(job), *also),
            failures=failures,
            error=error.model_dump(),
            due=self._now + wait,
        )

    def _move(self, event: Event, which: sa.ColumnElement[bool], **values: Any) -> Job | None:
        sources, target = TRANSITIONS[event]
        if target not in UNFINISHED:
            values["finished"] = self._now
        update = sa.update(jobs).where(which, jobs.c.state.in_(sources))
        return next(iter(self._run(update.values(state=target, **values).returning(jobs))), None)

    def _run(self, statement: sa.Executable) -> list[Job]:
        with self._database.connect() as connection:
            return _fetch(connection, statement)


def _waits_for_another() -> sa.ColumnElement[bool]:
    """Whether an earlier job, running or to be tried again, will change what this one names."""
    earlier = jobs.alias("earlier")
    named = jobs.c.name, jobs.c.model, jobs.c.like
    changes_model = sa.or_(
        sa.func.coalesce(earlier.c.model, earlier.c.name).in_(named),
        sa.func.coalesce(earlier.c.model, earlier.c.like).in_(named),
    )
    makes_graph = sa.and_(earlier.c.kind == "run", earlier.c.name == jobs.c.name)
    return (
        sa.exists()
        .where(
            earlier.c.state.in_(UNFINISHED),
            earlier.c.number < jobs.c.number,
            earlier.c.kind.in_(_PUBLISHING),
            sa.or_(changes_model, makes_graph & (jobs.c.kind != "run")),
        )
        .correlate(jobs)
    )


def _same_attempt(job: Job) -> sa.ColumnElement[bool]:
    return sa.and_(jobs.c.id == job.id, jobs.c.attempt == job.attempt)


def _fetch(connection: sa.Connection, statement: sa.Executable) -> list[Job]:
    return [Job.model_validate(dict(row)) for row in connection.execute(statement).mappings()]


def _replay(connection: sa.Connection, request: dict[str, Any], key: str | None) -> Job | None:
    if key is None:
        return None
    for job in _fetch(connection, sa.select(jobs).where(jobs.c.idempotency_key == key)):
        if job.request != request:
            raise InputError(
                f"This Idempotency-Key was used for job {job.id}, which asked for something else. "
                "Use a new key."
            )
        return job
    return None
