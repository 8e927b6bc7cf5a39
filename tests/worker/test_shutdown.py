"""A worker that is told to stop finishes what it can, and hands the rest back at no cost."""

import signal

import pytest

from rig.project import LONG_LEASE, is_alive, story
from rig.waiting import wait_until

TASKS = """
import ctypes

ONCE = Retry(attempts=1)

@app.task(retry=ONCE)
async def on_loop(gate: str) -> str:
    mark("start")
    await await_gate(gate)
    return gate

@app.task(retry=ONCE)
def in_thread(gate: str) -> str:
    mark("start")
    wait_for(gate)
    return gate

@app.task(retry=ONCE, run_in="process")
def in_process(gate: str) -> str:
    return in_thread(gate)

@app.task(retry=ONCE)
async def holding_the_gil() -> None:
    mark("start")
    while True:
        ctypes.PyDLL(None).sleep(600)

@app.task(retry=ONCE)
async def numbered(n: int) -> None:
    await asyncio.sleep(0.01)
    mark("numbered", n=n)

if __name__ == "__main__":
    Worker(app, concurrency=3, drain_timeout=600).run()
"""


def enqueue_on_every_runner(tasks, gate):
    return [task.enqueue(gate) for task in (tasks.on_loop, tasks.in_thread, tasks.in_process)]


def assert_handed_back(job):
    assert (job.info().state, job.info().attempts, story(job)) == ("waiting", 0, [(1, "returned")])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signal_to_the_whole_group_lets_running_jobs_finish_and_starts_no_more(project, number):
    tasks = project.write(TASKS)
    running = enqueue_on_every_runner(tasks, "go")
    waiting = tasks.on_loop.enqueue("go")
    worker = project.start_worker("--concurrency", 3, "--drain-timeout", 600)
    project.wait_for_marks("start", 3)
    worker.signal_group(number)
    worker.wait_for_log("stopping")
    project.open_gate("go")
    assert worker.wait() == 0
    assert [story(job) for job in running] == [[(1, "completed")]] * 3
    assert (waiting.info().state, story(waiting)) == ("waiting", [])
    assert {line["level"] for line in worker.logs()} == {"info"}


def test_jobs_that_outlast_the_drain_are_renewed_and_then_handed_back(project):
    tasks = project.write(TASKS)
    short, long = tasks.on_loop.enqueue("short"), enqueue_on_every_runner(tasks, "long")
    # The drain lasts two leases, and the worker's own sweep would take a lease that lapsed.
    worker = project.start_worker("--concurrency", 4, "--drain-timeout", 3)
    pids = [mark["pid"] for mark in project.wait_for_marks("start", 4)]
    worker.signal(signal.SIGTERM)
    worker.wait_for_log("stopping")
    project.open_gate("short")
    assert worker.wait() == 0
    assert short.result(timeout=0) == "short"
    for job in long:
        assert_handed_back(job)
    wait_until(lambda: not any(map(is_alive, pids)))
    project.open_gate("long")
    assert project.start_worker("--burst", ready=False).wait() == 0
    assert [story(job) for job in long] == [[(1, "returned"), (1, "completed")]] * 3


@pytest.mark.parametrize("embedded", [False, True])
def test_second_signal_hands_jobs_back_at_once(project, app, embedded):
    jobs = enqueue_on_every_runner(project.write(TASKS), "never")
    if embedded:
        worker = project.spawn("tasks.py", env=LONG_LEASE)
    else:
        worker = project.start_worker("--concurrency", 3, "--drain-timeout", 600, env=LONG_LEASE)
    project.wait_for_marks("start", 3)
    worker.signal(signal.SIGINT)
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    for job in jobs:
        assert_handed_back(job)
    assert app.workers() == []


def test_job_that_holds_the_gil_cannot_hold_up_the_stop(project):
    job = project.write(TASKS).holding_the_gil.enqueue()
    worker = project.start_worker("--drain-timeout", 0, env=LONG_LEASE)
    project.wait_for_marks("start")
    assert worker.stop() == 0
    assert_handed_back(job)


def test_no_job_is_lost_or_charged_by_constant_restarts(project, app):
    tasks = project.write(TASKS)
    names = ["a", "b"]
    tasks.app.enqueue_many(tasks.numbered.using(queue=names[n % 2]).call(n) for n in range(2000))
    flags = ["--queue", "a", "--queue", "b", "--drain-timeout", 0]
    for _ in range(5):
        done = len(project.marks("numbered"))
        worker = project.start_worker(*flags, "--concurrency", 8, env=LONG_LEASE, ready=False)
        project.wait_for_marks("numbered", done + 20)
        assert worker.stop() == 0
        assert [app.queue(name).metrics().active for name in names] == [0, 0]
    assert project.start_worker(*flags, "--concurrency", 100, "--burst", ready=False).wait() == 0
    assert {mark["n"] for mark in project.marks("numbered")} == set(range(2000))
    assert [app.queue(name).metrics().completed for name in names] == [1000, 1000]


def test_stop_during_start_up_is_clean(project):
    tasks = project.write(TASKS)
    job = tasks.on_loop.enqueue("never")
    worker = project.start_worker("--drain-timeout", 1, ready=False)
    worker.wait_for_log("serving")
    assert worker.stop() == 0
    assert (job.info().state, job.info().attempts, job.info().crashes) == ("waiting", 0, 0)
