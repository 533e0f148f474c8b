"""One contract, for SQLite and for PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa

from hopline.errors import InputError, NotFoundError, UnavailableError
from hopline.storage.jobs.database import Database
from hopline.storage.jobs.job import InputRoots, JobError, JobProgress
from hopline.storage.jobs.queue import Queue, QueueFullError
from tests.servers import free_ports, wait_for

ROOTS = InputRoots(data_root="/data")
PROGRESS = JobProgress(stage="Propagating", done=1, total=2)


@pytest.fixture
def queue(store, any_database):
    with closing(Queue(store.files, any_database)) as opened:
        yield opened


def submit(queue, name="a", kind="compare", key=None, room=1000, **body):
    return queue.submit({"kind": kind, "name": name, **body}, ROOTS, room, key)


def test_jobs_for_one_model_take_effect_in_their_order_even_when_one_is_tried_again(queue):
    monday, tuesday = submit(queue, "m", "update"), submit(queue, "m", "update")
    weekly = submit(queue, "g", "train", model={"name": "m"})
    other = submit(queue, "g", "train", model={"name": "other"})
    first = queue.claim(60, 5)
    assert (first.id, queue.claim(60, 5).id, queue.claim(60, 5)) == (monday.id, other.id, None)
    queue.fail(first, JobError(cause="crash", detail="It was killed."), 5)
    for job in (monday, tuesday, weekly):
        claimed = wait_for(lambda: queue.claim(60, 5))
        assert (claimed.id, queue.claim(60, 5)) == (job.id, None)
        queue.succeed(claimed, {}, PROGRESS)


RETRAIN_M = {"name": "g", "kind": "train", "like": "m"}
UPDATE_M = {"name": "m", "kind": "update"}
RUN_M = {"name": "g", "kind": "run", "model": {"name": "m"}}
OTHER = {"model": {"name": "other"}}


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [
        (RETRAIN_M, UPDATE_M, True),
        (UPDATE_M, RETRAIN_M, True),
        (RUN_M, {"name": "g", "kind": "compare"}, True),
        (RUN_M, RUN_M | OTHER, False),
        (RETRAIN_M | OTHER, UPDATE_M, False),
    ],
)
def test_a_job_waits_for_the_model_or_the_graph_that_it_reads(queue, first, second, waits):
    first, _ = submit(queue, **first), submit(queue, **second)
    assert (queue.claim(60, 5).id, queue.claim(60, 5) is None) == (first.id, waits)


def test_jobs_run_oldest_first_and_keep_their_result(queue):
    first, second = submit(queue), submit(queue)
    job = queue.claim(60, 5)
    assert (job.id, job.state, job.attempt) == (first.id, "running", 1)
    assert queue.renew(job, 60, PROGRESS)
    assert queue.get(job.id).progress == PROGRESS
    queue.succeed(job, {"text": "é\0"}, PROGRESS)
    ended = queue.get(job.id)
    assert (ended.state, ended.result) == ("succeeded", {"text": "é\0"})
    assert ended.created <= ended.started <= ended.finished
    assert queue.claim(60, 5).id == second.id
    assert queue.claim(60, 5) is None


def test_each_of_200_jobs_goes_to_one_of_four_workers(store, any_database, queue):
    ids = [submit(queue).id for _ in range(200)]

    def work(_):
        with closing(Queue(store.files, any_database)) as own:
            return [job.id for job in iter(lambda: own.claim(600, 5), None)]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(id for ids in pool.map(work, range(4)) for id in ids) == sorted(ids)


def test_a_job_is_cancelled_or_publishes_and_never_both(queue):
    early, late = submit(queue), submit(queue)
    queue.cancel((job := queue.claim(60, 1)).id)
    assert not queue.renew(job, 60, PROGRESS, publishing=True)
    assert queue.renew(job := queue.claim(60, 1), 60, PROGRESS, publishing=True)
    assert queue.cancel(late.id).state == "running"
    # Its process dies at its last attempt, perhaps with its model published.
    assert queue.fail(job, JobError(cause="crash", detail=""), 1).state == "queued"
    assert (queue.cancel(late.id).state, queue.get(early.id).state) == ("queued", "cancelled")


def test_the_table_of_an_older_hopline_gains_its_new_column(store, any_database, queue):
    id = submit(queue).id
    with closing(Database(any_database)) as database, database.connect() as connection:
        connection.exec_driver_sql("ALTER TABLE hopline_jobs DROP COLUMN publishing")
    with closing(Queue(store.files, any_database)) as upgraded:
        assert upgraded.cancel(id).state == "cancelled"


def test_an_old_sqlite_is_refused_at_the_start(store, monkeypatch):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(InputError, match=r"SQLite 3\.35"):
        Queue(store.files, lazily=True)


@pytest.mark.cluster
def test_no_statement_is_prepared_since_pgbouncer_would_lose_it(postgres):
    with closing(Database(postgres.new_database())) as database, database.connect() as connection:
        count = sa.text("SELECT count(*) FROM pg_prepared_statements")
        assert [connection.scalar(count) for _ in range(20)] == [0] * 20


def test_an_attempt_that_lost_its_lease_can_write_nothing(queue):
    submit(queue)
    stale = queue.claim(0, 5)
    fresh = queue.claim(60, 5)
    assert (fresh.id, fresh.attempt) == (stale.id, 2)
    assert not queue.renew(stale, 60, PROGRESS)
    assert queue.succeed(stale, {}, PROGRESS) is None
    assert queue.fail(stale, JobError(cause="input", detail="x"), 5) is None
    assert queue.hand_back(stale) is None
    assert queue.get(fresh.id) == fresh
    assert queue.succeed(fresh, {}, PROGRESS).error is None


def test_a_job_that_keeps_losing_its_worker_is_given_up(queue):
    id = submit(queue).id
    assert [job.attempt for job in iter(lambda: queue.claim(0, 3), None)] == [1, 2, 3]
    assert queue.get(id).state == "failed"
    assert "lease" in queue.get(id).error.detail


@pytest.mark.parametrize("cause", ["input", "damage", "disk_full"])
def test_a_lasting_cause_is_not_tried_again(queue, cause):
    submit(queue)
    assert queue.fail(queue.claim(60, 5), JobError(cause=cause, detail="x"), 5).state == "failed"


def test_a_passing_cause_is_tried_again_up_to_the_bound(queue):
    submit(queue)
    error = JobError(cause="unavailable", detail="x")
    assert queue.fail(queue.claim(60, 2), error, 2).state == "queued"
    assert queue.fail(wait_for(lambda: queue.claim(60, 2)), error, 2).state == "failed"


def test_handing_back_costs_no_attempt(queue):
    submit(queue)
    for _ in range(3):
        assert queue.hand_back(queue.claim(60, 1)).state == "queued"


def test_cancelling_stops_all_but_ended_jobs(queue):
    ended, running, waiting = (submit(queue) for _ in range(3))
    queue.succeed(queue.claim(60, 5), {}, PROGRESS)
    claimed = queue.claim(60, 5)
    states = [queue.cancel(job.id).state for job in (ended, running, waiting)]
    assert states == ["succeeded", "cancelled", "cancelled"]
    assert not queue.renew(claimed, 60, PROGRESS)
    assert queue.claim(60, 5) is None


def test_an_idempotency_key_gives_one_job(queue):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: submit(queue, key="k", room=1).id, range(8)))) == 1
    with pytest.raises(InputError, match="new key"):
        submit(queue, name="other", key="k")


def test_rivals_cannot_overfill_the_queue(queue):
    def attempt(_):
        with suppress(QueueFullError):
            submit(queue, room=3)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(attempt, range(12)))
    assert queue.counts()["queued"] == 3


def test_pages_are_filtered_and_newest_first(queue):
    ids = [submit(queue, name).id for name in "abaa"]
    page = queue.page(2, name="a", state="queued", kind=None)
    assert [job.id for job in page] == [ids[3], ids[2]]
    assert [job.id for job in queue.page(2, page[-1].number, name="a")] == [ids[0]]
    assert queue.page(2, kind="run") == []


def test_only_old_ended_jobs_are_forgotten(queue):
    ended, waiting = queue.cancel(submit(queue).id), submit(queue)
    assert (queue.forget(3600), queue.forget(0, dry_run=True), queue.forget(0)) == (0, 1, 1)
    assert queue.unfinished() == [waiting]
    with pytest.raises(NotFoundError):
        queue.get(ended.id)


def test_many_processes_can_start_on_an_empty_database(any_database):
    with ThreadPoolExecutor(4) as pool:
        databases = list(pool.map(Database, [any_database] * 4))
    with databases[0].connect() as connection:
        assert connection.scalars(sa.text("SELECT version FROM hopline_schema")).all() == [1]
        connection.execute(sa.text("UPDATE hopline_schema SET version = 2"))
    for database in databases:
        database.close()
    with pytest.raises(InputError, match="Upgrade"):
        Queue(None, any_database)


@pytest.mark.parametrize(
    ("address", "error"),
    [
        ("postgresql://me:hunter22@127.0.0.1:{port}/jobs", UnavailableError),
        ("postgresql://me:x@hunter22@127.0.0.1:{port}/jobs", InputError),
        ("mysql://me:hunter22@127.0.0.1:{port}/jobs", InputError),
        ("hunter22", InputError),
    ],
)
def test_no_error_shows_the_password(address, error):
    with pytest.raises(error) as failure:
        Queue(None, address.format(port=free_ports(1)[0]))
    assert "hunter22" not in str(failure.value)
