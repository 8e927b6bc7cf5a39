from datetime import UTC, datetime

import pytest

from drayman import JobFailed, gather
from rig.waiting import wait_until

TASKS = """
from dataclasses import dataclass
from datetime import datetime

@dataclass
class Receipt:
    to: str
    at: datetime

@app.task
async def on_loop(to: str, at: datetime) -> Receipt:
    current_job().progress(50)
    return Receipt(to, at)

@app.task
def in_thread(to: str, at: datetime) -> Receipt:
    return Receipt(to, at)

@app.task(run_in="process", queue="heavy")
def in_process(to: str, at: datetime) -> Receipt:
    current_job().progress(50)
    return Receipt(to, at)

@app.task(retry=Retry(attempts=2, delay=0.01), timeout=10)
async def broken() -> None:
    raise ValueError("no such user")

@app.task
async def square(n: int) -> int:
    return n * n

@app.task(queue="heavy")
def total(numbers: list[int], plus: int = 0) -> int:
    return sum(numbers) + plus

@app.task
def slow() -> str:
    mark("start")
    wait_for("go")
    return "done"
"""


def test_typed_jobs_run_on_every_runner(project):
    tasks = project.write(TASKS)
    project.start_worker()
    at = datetime(2030, 1, 2, tzinfo=UTC)
    for task in (tasks.on_loop, tasks.in_thread, tasks.in_process):
        assert task.enqueue("ada", at).result(timeout=20) == tasks.Receipt("ada", at)


def test_failing_job_is_retried_then_dead_lettered(project):
    job = project.write(TASKS).broken.enqueue()
    project.start_worker()
    with pytest.raises(JobFailed, match="no such user"):
        job.result(timeout=20)
    assert [(run.number, run.outcome) for run in job.info().history] == [
        (1, "failed"),
        (2, "failed"),
    ]
    assert 'raise ValueError("no such user")' in job.info().error.traceback


def test_flow_crosses_queues(project):
    tasks = project.write(TASKS)
    calls = (tasks.square.using(group=f"g{n % 3}").call(n) for n in range(10))
    job = gather(calls).then(tasks.total, plus=15).then(tasks.square).enqueue()
    assert project.start_worker("--burst", "--concurrency", 4, ready=False).wait() == 0
    assert job.result(timeout=0) == 300**2


def test_job_of_a_killed_worker_runs_again(project):
    job = project.write(TASKS).slow.enqueue()
    first = project.start_worker()
    project.wait_for_marks("start")
    first.kill()
    project.open_gate("go")
    second = project.start_worker()
    assert job.result(timeout=20) == "done"
    assert second.stop() == 0
    wait_until(lambda: job.info().history[0].outcome == "crashed")
