"""A job stays with a living worker however it behaves, and one that lost it writes nothing."""

import os
import signal
import time

import pytest

from drayman import JobNotFound
from rig.project import STEADY_LEASE, is_alive, story
from rig.waiting import wait_until

TASKS = """
import ctypes

@app.task
async def hog(how: str, seconds: int) -> str:
    mark("start", how=how)
    if how == "await":
        await asyncio.sleep(seconds)
    elif how == "sleep":
        time.sleep(seconds)
    elif how == "spin":
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            os.sched_yield()
    else:
        ctypes.PyDLL(None).sleep(seconds)
    return how

@app.task
async def contested() -> str:
    mark("start")
    if os.environ["NAME"] == "second":
        current_job().progress(40)
        await await_gate("second")
        return "second"
    try:
        await await_gate("first")
    except asyncio.CancelledError:
        mark("cancelled")
    current_job().progress(99)
    if os.environ.get("FAIL"):
        raise GiveUp("stale")
    return "first"

@app.task
async def quick(n: int) -> None:
    mark("quick", n=n)

@app.task
async def wait() -> int:
    mark("start")
    await await_gate("go")
    return os.getpid()

if __name__ == "__main__":
    Worker(app, queues=sys.argv[1:]).run()
"""


def test_job_that_hogs_its_process_for_three_leases_starts_once(project):
    tasks = project.write(TASKS)
    ways = ["await", "sleep", "spin", "gil"]
    worker = project.start_worker("--processes", 4)
    worker.wait_for_log("is ready", 4)
    project.start_worker()
    jobs = [tasks.hog.enqueue(how, 5) for how in ways]
    assert [job.result(timeout=40) for job in jobs] == ways
    assert sorted(mark["how"] for mark in project.marks("start")) == sorted(ways)
    lines = [line for each in project.workers for line in each.logs()]
    blamed = {line["job_id"] for line in lines if "blocked the event loop" in line["message"]}
    assert blamed >= {job.id for job in jobs[1:3]}
    assert jobs[0].id not in blamed


def test_embedded_worker_keeps_a_job_that_blocks_its_loop(project):
    job = project.write(TASKS).hog.enqueue("sleep", 5)
    project.spawn("tasks.py", "default")
    project.wait_for_marks("start")
    project.start_worker()
    assert job.result(timeout=30) == "sleep"
    assert story(job) == [(1, "completed")]


def take_over(project, **env):
    job = project.write(TASKS).contested.enqueue()
    first = project.start_worker(env={"NAME": "first", **env})
    project.wait_for_marks("start")
    first.signal_group(signal.SIGSTOP)
    project.start_worker(env={"NAME": "second", **STEADY_LEASE})
    wait_until(lambda: job.info().progress == 40, 30)
    return job, first


def test_worker_that_lost_its_lease_stops_the_handler_and_writes_nothing(project):
    job, first = take_over(project)
    first.signal_group(signal.SIGCONT)
    project.wait_for_marks("cancelled")
    assert first.stop() == 0
    assert (job.info().state, job.info().progress) == ("active", 40)
    project.open_gate("second")
    assert job.result(timeout=20) == "second"
    assert story(job) == [(1, "crashed"), (1, "completed")]


@pytest.mark.parametrize("fail", ["", "yes"])
def test_late_outcome_does_not_bring_back_a_deleted_job(project, app, fail):
    job, first = take_over(project, FAIL=fail)
    project.open_gate("second")
    assert job.result(timeout=20) == "second"
    assert job.discard()
    project.open_gate("first")
    first.signal_group(signal.SIGCONT)
    first.wait_for_log("no longer this worker's")
    assert first.stop() == 0
    with pytest.raises(JobNotFound):
        job.info()
    totals = app.queue().metrics().totals
    assert (totals["completed"], totals["failed"]) == (1, 0)


def test_frozen_process_loses_its_job_and_is_replaced(project):
    job = project.write(TASKS).wait.enqueue()
    project.start_worker()
    frozen = project.wait_for_marks("start")[0]["pid"]
    os.kill(frozen, signal.SIGSTOP)
    project.wait_for_marks("start", 2)
    project.open_gate("go")
    assert job.result(timeout=30) != frozen
    assert story(job) == [(1, "crashed"), (1, "completed")]
    assert not is_alive(frozen)


def test_only_worker_keeps_its_job_through_a_pause_longer_than_the_lease(project):
    job = project.write(TASKS).wait.enqueue()
    worker = project.start_worker()
    pid = project.wait_for_marks("start")[0]["pid"]
    worker.signal_group(signal.SIGSTOP)
    time.sleep(2)
    worker.signal_group(signal.SIGCONT)
    time.sleep(0.5)
    project.open_gate("go")
    assert job.result(timeout=30) == pid
    assert story(job) == [(1, "completed")]


def test_eager_sweeps_take_nothing_from_living_workers(project, app):
    tasks = project.write(TASKS)
    env = {"HEARTBEAT_INTERVAL_MS": "10", "STALL_THRESHOLD_MS": "3000"}
    workers = [project.start_worker("--concurrency", 5, env=env, ready=False) for _ in range(4)]
    for worker in workers:
        worker.wait_for_log("is ready")
    tasks.app.enqueue_many(tasks.quick.call(n) for n in range(3000))
    wait_until(lambda: app.queue().metrics().completed == 3000, 60)
    assert sorted(mark["n"] for mark in project.marks("quick")) == list(range(3000))
    assert app.queue().metrics().totals["stalled"] == 0
