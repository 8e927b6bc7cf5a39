"""The fixtures come from the installed plugin, as they do for a user."""

import asyncio
import logging
from datetime import date, timedelta

import pytest

from drayman import (
    App,
    BatchJob,
    DraymanError,
    InvalidOption,
    InvalidPayload,
    Retry,
    Snooze,
    current_job,
    gather,
)

DAY = date(2030, 1, 2)
app = App()


@app.task(queue="emails")
def remind(to: str, day: date = DAY) -> str:
    return to


@app.task
async def fan_out(names: list[str]) -> None:
    for name in names:
        await remind.using(queue=f"for-{name}").aenqueue(name)


@app.task(retry=Retry(attempts=3, delay=timedelta(hours=13), max_delay=timedelta(days=9)))
def flaky(succeeds_at: int) -> int:
    if current_job().attempt < succeeds_at:
        raise OSError("not yet")
    return current_job().attempt


@app.task
async def restless() -> None:
    raise Snooze(60)


@app.task
async def stuck() -> None:
    await asyncio.Event().wait()


@pytest.fixture
def jobs(drayman_isolate):
    return drayman_isolate(app)


def test_jobs_are_matched_by_task_and_typed_arguments(jobs):
    first = remind.enqueue("ada")
    second = remind.using(delay=60).enqueue("bob", date.max)
    app.queue("other").add("elsewhere", {"n": 1})
    assert [job.id for job in jobs.enqueued(remind)] == [first.id, second.id]
    assert jobs.assert_enqueued(remind, day=DAY).id == first.id
    assert jobs.assert_enqueued("remind", day=date.max).state == "delayed"
    assert jobs.assert_enqueued("elsewhere", n=1).queue == "other"
    jobs.assert_not_enqueued(remind, to="ada", day=date.max)


def test_failed_assertion_says_what_was_enqueued(jobs):
    with pytest.raises(AssertionError, match=r"one job of remind, and found 0\. Enqueued: nothing"):
        jobs.assert_enqueued(remind)
    remind.enqueue("ada"), remind.enqueue("ada")
    listed = r"\n  remind\(to='ada'\), waiting in 'emails'"
    with pytest.raises(AssertionError, match=rf"remind\(to='bob'\), and found 0.*{listed}"):
        jobs.assert_enqueued(remind, to="bob")
    with pytest.raises(AssertionError, match="found 2"):
        jobs.assert_enqueued(remind, to="ada")
    with pytest.raises(AssertionError, match=f"no job of any task, and found:{listed}"):
        jobs.assert_not_enqueued()


def test_assertion_that_could_never_fail_is_refused(jobs, drayman_isolate):
    with pytest.raises(InvalidPayload, match="Did you mean 'day'"):
        jobs.assert_not_enqueued(remind, dya=DAY)
    with pytest.raises(InvalidPayload, match=r"remind\(day="):
        jobs.assert_not_enqueued(remind, day="2030-01-02")
    with pytest.raises(InvalidOption, match="a task or a task's name"):
        jobs.assert_not_enqueued(remind.call("ada"))
    with pytest.raises(InvalidOption, match="another App"):
        drayman_isolate().assert_not_enqueued(remind)


def test_isolating_twice_keeps_the_jobs(jobs, drayman_isolate):
    remind.enqueue("ada")
    drayman_isolate(app).assert_enqueued(remind)
    assert drayman_isolate().run() == []


def test_run_follows_jobs_into_queues_that_they_create(jobs):
    fan_out.enqueue(["ada"])
    remind.using(delay=3600).enqueue("later")
    ran = [(job.name, job.state, job.result) for job in jobs.run()]
    assert ran == [("fan_out", "completed", None), ("remind", "completed", "ada")]
    jobs.assert_enqueued(remind, to="later")


@pytest.mark.anyio
async def test_async_test_runs_jobs_on_its_own_loop(drayman_isolate):
    jobs, loop = drayman_isolate(), asyncio.get_running_loop()

    @jobs.app.task
    async def is_here() -> bool:
        return asyncio.get_running_loop() is loop

    job = await is_here.aenqueue()
    with pytest.raises(DraymanError, match="arun"):
        jobs.run()
    await jobs.arun()
    assert await job.aresult(0) is True


def test_run_leaves_logging_to_the_test(jobs, caplog):
    loggers = logging.getLogger(), logging.getLogger("drayman")
    before = [(each.level, each.propagate, list(each.handlers)) for each in loggers]
    flaky.enqueue(2)
    assert [(job.state, job.error.message) for job in jobs.run()] == [("delayed", "not yet")]
    assert "not yet" in caplog.text
    assert [(each.level, each.propagate, each.handlers) for each in loggers] == before


def test_skipping_delays_takes_jobs_through_every_attempt(jobs):
    flaky.enqueue(1), flaky.enqueue(3), flaky.enqueue(4)
    app.queue("emails").pause()
    remind.using(delay=60).enqueue("paused")
    ran = [(job.state, job.attempts) for job in jobs.run(skip_delays=True)]
    assert ran == [("completed", 1), ("completed", 3), ("failed", 3)]


def test_skip_ends_delays_and_expires_jobs_without_running_any(jobs):
    soon = remind.using(delay=600).enqueue("a")
    late = remind.using(delay=7200).enqueue("b")
    stale = flaky.using(expires=600).enqueue(1)
    dependent = remind.using(after=stale).enqueue("c")
    jobs.skip(timedelta(hours=1))
    states = [job.info().state for job in (soon, late, stale, dependent)]
    assert states == ["waiting", "delayed", "failed", "failed"]


def test_skip_fires_declared_and_stored_schedules(drayman_isolate):
    jobs = drayman_isolate()
    digest = jobs.app.task(lambda: "sent", name="digest", queue="reports")
    jobs.app.schedule("daily", "0 7 * * *", digest.call())
    jobs.app.queue("other").schedule("weekly", "0 7 * * MON", task="digest")
    for _ in range(2):
        jobs.skip(timedelta(days=7))
        assert {job.schedule for job in jobs.enqueued(digest)} == {"daily", "weekly"}
        assert [job.result for job in jobs.run()] == ["sent", "sent"]


@pytest.mark.parametrize("task", [restless, stuck])
def test_run_that_would_never_end_fails_and_names_the_job(jobs, task):
    task.enqueue()
    with pytest.raises(AssertionError, match=rf"within 1 s.*\n  {task.name}\(\)"):
        jobs.run(skip_delays=True, timeout=1)


def test_run_serves_batches_flows_and_hooks(drayman_isolate):
    jobs, seen = drayman_isolate(), []

    @jobs.app.lifespan
    def pool():
        seen.append("up")
        yield
        seen.append("down")

    @jobs.app.batch(size=3, wait=20, queue="bulk")
    def double(batch: list[BatchJob[int]]) -> list[int]:
        seen.append(len(batch))
        return [2 * job.item for job in batch]

    total = jobs.app.task(lambda numbers: sum(numbers), name="total")
    job = gather(map(double.call, (1, 2, 3))).then(total).enqueue()
    jobs.assert_enqueued(double, item=2)
    assert [each.name for each in jobs.run()] == ["double"] * 3 + ["total"]
    assert (job.result(0), seen) == (12, ["up", 3, "down"])
