"""The processes of `drayman worker`: how they are started, listed and replaced."""

import socket

import pytest

from drayman import JobFailed
from rig.project import LONG_LEASE, is_alive, story
from rig.waiting import wait_until

TASKS = """
import threading

LOCK, HOARD, ARGUMENTS = threading.Lock(), [], sys.argv[1:]
ONCE = Retry(attempts=1)

if "--burst" in sys.argv and not is_open("locked"):
    # Only in the supervisor, which imports this first. A fork would inherit the lock, held.
    (HERE / "locked.gate").touch()
    holder = threading.Thread(target=LOCK.acquire)
    holder.start()
    holder.join()

@app.task(retry=ONCE)
def work(n: int, leak: int = 0) -> int:
    with LOCK:
        HOARD.append(b"x" * (leak << 20))
    time.sleep(0.005)
    mark("work", n=n)
    return os.getpid()

@app.task(retry=ONCE, run_in="process")
def work_in_process(n: int, leak: int = 0) -> int:
    return work(n, leak)

@app.task(retry=ONCE)
async def gated() -> None:
    mark("start")
    await await_gate("go")

@app.task
async def arguments() -> list[str]:
    print("said by a handler")
    return ARGUMENTS
"""
RUNNERS = pytest.mark.parametrize("name", ["work", "work_in_process"])


def test_each_process_is_listed_from_its_start_to_its_stop(project, app):
    tasks = project.write(TASKS)
    tasks.app.enqueue_many(tasks.gated.call() for _ in range(4))
    env = {"STALL_THRESHOLD_MS": "600000"}
    worker = project.start_worker("--processes", 2, "--concurrency", 2, env=env)
    pids = {mark["pid"] for mark in project.wait_for_marks("start", 4)}
    wait_until(lambda: [each.running for each in app.workers()] == [2, 2])
    assert {each.pid for each in app.workers()} == pids
    first = app.workers()[0]
    assert (first.host, first.queues, first.concurrency) == (socket.gethostname(), ("default",), 2)
    assert "gated" in first.tasks
    project.open_gate("go")
    assert worker.stop() == 0
    assert app.workers() == []


def test_killed_worker_drops_off_the_list(project, app):
    project.write(TASKS)
    worker = project.start_worker()
    wait_until(app.workers)
    worker.kill()
    wait_until(lambda: app.workers() == [])


def test_lock_that_is_held_at_the_start_is_not_inherited(project):
    tasks = project.write(TASKS)
    jobs = [tasks.work.enqueue(0), tasks.work_in_process.enqueue(1)]
    assert project.start_worker("--burst", ready=False).wait() == 0
    assert (project.folder / "locked.gate").exists()
    assert [job.info().state for job in jobs] == ["completed"] * 2


def test_process_has_the_arguments_of_the_command_and_prints_at_once(project):
    tasks = project.write(TASKS)
    worker = project.start_worker(env={"PYTHONUNBUFFERED": ""})
    assert tasks.arguments.enqueue().result(timeout=30) == ["worker", "tasks:app"]
    assert "said by a handler\n" in worker.output


def run_all(project, jobs, *flags):
    """Returns how many jobs each process ran."""
    assert project.start_worker("--burst", *flags, env=LONG_LEASE, ready=False).wait(90) == 0
    assert all(story(job) == [(1, "completed")] for job in jobs)
    assert sorted(mark["n"] for mark in project.marks("work")) == list(range(len(jobs)))
    pids = [job.result(timeout=0) for job in jobs]
    wait_until(lambda: not any(map(is_alive, pids)))
    return [pids.count(pid) for pid in set(pids)]


def test_process_is_replaced_after_its_share_of_jobs(project, app):
    tasks = project.write(TASKS)
    jobs = tasks.app.enqueue_many(tasks.work.call(n) for n in range(70))
    assert sorted(run_all(project, jobs, "--max-jobs", 25, "--concurrency", 8)) == [20, 25, 25]


@RUNNERS
def test_process_that_leaks_is_replaced(project, app, name):
    task = getattr(project.write(TASKS), name)
    jobs = [task.enqueue(n, leak=60) for n in range(6)]
    assert max(run_all(project, jobs, "--max-memory", 150)) <= 4


def test_process_that_is_replaced_gives_its_jobs_all_the_time_they_need(project):
    tasks = project.write(TASKS)
    slow = tasks.gated.enqueue()
    project.start_worker("--max-jobs", 1, "--drain-timeout", 0)
    old = project.wait_for_marks("start")[0]["pid"]
    assert tasks.work.enqueue(0).result(timeout=30) != old
    project.open_gate("go")
    wait_until(lambda: not is_alive(old))
    assert story(slow) == [(1, "completed")]


def test_runner_is_reused(project):
    task = project.write(TASKS).work_in_process
    project.start_worker()
    assert len({task.enqueue(n).result(timeout=30) for n in range(3)}) == 1


def test_task_that_has_left_the_code_on_disk_does_not_hang_its_job(project, app):
    tasks = project.write(TASKS)
    project.start_worker()
    project.write("")
    job = tasks.work_in_process.enqueue(0)
    wait_until(lambda: app.queue().metrics().totals["unknown"], 30)
    project.write(TASKS)
    job.result(timeout=30)
    assert story(job) == [(1, "completed")]


def test_runner_that_cannot_start_is_a_failed_attempt_and_not_a_crash(project):
    tasks = project.write(TASKS)
    worker = project.start_worker()
    (project.folder / "tasks.py").write_text("raise RuntimeError('half deployed')")
    job = tasks.work_in_process.enqueue(0)
    with pytest.raises(JobFailed, match="exited with status 1 as it started"):
        job.result(timeout=30)
    assert story(job) == [(1, "failed")]
    assert any("half deployed" in line.get("traceback", "") for line in worker.logs())
