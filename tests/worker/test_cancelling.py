"""A cancel is stored on the job: it stops the handler, and nothing brings the job back."""

import os
import signal

import pytest

from drayman import JobCancelled
from rig.project import LONG_LEASE, STEADY_LEASE, is_alive, story
from rig.waiting import wait_until

TASKS = """
@app.task
async def on_loop() -> None:
    mark("start")
    try:
        await asyncio.sleep(600)
    finally:
        mark("stopped")
        raise ValueError("this must not lead to a retry")

@app.task
def in_thread() -> None:
    mark("start")
    while not current_job().cancelled:
        time.sleep(0.01)
    mark("stopped")

@app.task(run_in="process")
def in_process() -> None:
    in_thread()

@app.task
def deaf_thread() -> None:
    mark("start")
    wait_for("go")
    mark("stopped")

@app.task(run_in="process")
def deaf_process() -> None:
    deaf_thread()

@app.batch(size=2, wait=600, run_in="process")
def pair(jobs):
    mark("start")
    while not jobs[1].cancelled:
        time.sleep(0.01)
    return [job.cancelled for job in jobs]

@app.task
async def quick() -> str:
    mark("quick")
    return "ok"
"""


def assert_stays_cancelled(project, tasks, job):
    assert tasks.quick.enqueue().result(timeout=30) == "ok"
    with pytest.raises(JobCancelled):
        job.result(timeout=0)
    assert story(job) == [(1, "cancelled")]
    assert len(project.marks("start")) == 1


def test_job_that_is_cancelled_before_any_worker_is_up_never_runs(project):
    job = project.write(TASKS).quick.enqueue()
    assert job.cancel()
    assert project.start_worker("--burst", ready=False).wait() == 0
    assert (job.info().state, project.marks("quick")) == ("cancelled", [])


@pytest.mark.parametrize("name", ["on_loop", "in_thread", "in_process"])
def test_cancel_reaches_a_running_handler_without_waiting_for_a_heartbeat(project, name):
    tasks = project.write(TASKS)
    job = getattr(tasks, name).enqueue()
    project.start_worker(env=LONG_LEASE)
    project.wait_for_marks("start")
    assert job.cancel()
    project.wait_for_marks("stopped")
    assert_stays_cancelled(project, tasks, job)


def test_cancelled_thread_keeps_its_slot_until_it_stops(project):
    tasks = project.write(TASKS)
    job, following = tasks.deaf_thread.enqueue(), tasks.quick.enqueue()
    worker = project.start_worker()
    project.wait_for_marks("start")
    job.cancel()
    worker.wait_for_log("cancelled")
    with pytest.raises(TimeoutError):
        following.result(timeout=0.5)
    project.open_gate("go")
    assert_stays_cancelled(project, tasks, job)


def test_cancelled_process_that_does_not_stop_is_killed(project):
    tasks = project.write(TASKS)
    job = tasks.deaf_process.enqueue()
    project.start_worker()
    pid = project.wait_for_marks("start")[0]["pid"]
    job.cancel()
    assert_stays_cancelled(project, tasks, job)
    assert not is_alive(pid)


def test_batch_in_a_process_sees_which_of_its_jobs_is_cancelled(project):
    tasks = project.write(TASKS)
    kept, dropped = tasks.pair.enqueue(1), tasks.pair.enqueue(2)
    project.start_worker()
    project.wait_for_marks("start")
    dropped.cancel()
    assert kept.result(timeout=30) is False
    assert_stays_cancelled(project, tasks, dropped)


@pytest.mark.parametrize("whole_worker", [False, True])
def test_cancelled_job_is_not_recovered_from_a_worker_that_dies(project, whole_worker):
    tasks = project.write(TASKS)
    # The slot that the dead worker holds is the only one, so it has to be freed.
    tasks.app.queue().configure(concurrency=1)
    job = tasks.deaf_thread.enqueue()
    worker = project.start_worker()
    pid = project.wait_for_marks("start")[0]["pid"]
    job.cancel()
    if whole_worker:
        worker.kill()
        project.start_worker()
    else:
        os.kill(pid, signal.SIGKILL)
    assert_stays_cancelled(project, tasks, job)


def test_cancel_whose_notification_is_lost_is_found_at_the_next_heartbeat(project, start_server):
    server = start_server()
    project.url = server.url
    tasks = project.write(TASKS)
    job = tasks.on_loop.enqueue()
    server.client.execute_command("ACL", "SETUSER", "default", "-subscribe", "-ssubscribe")
    project.start_worker(env=STEADY_LEASE)
    project.wait_for_marks("start")
    job.cancel()
    project.wait_for_marks("stopped")
    wait_until(lambda: story(job) == [(1, "cancelled")])
