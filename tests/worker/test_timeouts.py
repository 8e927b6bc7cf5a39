"""A timeout ends the attempt, whatever the handler does, and before the next one starts."""

import pytest

from drayman import JobFailed, Retry
from rig.project import LONG_LEASE, story

TASKS = """
import ctypes, fcntl, socket, subprocess

LIMITED = {"timeout": 0.3, "retry": Retry(attempts=1)}

def begin():
    # The lock lasts as long as the process, so getting it shows that the last attempt's is gone.
    lock = os.open(HERE / f"{current_job().id}.lock", os.O_CREAT | os.O_RDWR)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        mark("overlap")
    mark("start")
    return lock

@app.task(**LIMITED)
async def sleeps() -> None:
    await asyncio.sleep(600)

@app.task(**LIMITED)
def watches() -> str:
    while not current_job().cancelled:
        time.sleep(0.01)
    return "half done"

@app.task(**LIMITED)
def reads() -> None:
    begin()
    ours, theirs = socket.socketpair()
    ours.recv(1)

@app.task(**LIMITED)
def spins() -> None:
    begin()
    while True:
        os.sched_yield()

@app.task(**LIMITED)
async def swallows() -> None:
    begin()
    while True:
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            pass

@app.task(**LIMITED)
async def blocks() -> None:
    begin()
    time.sleep(600)

@app.task(**LIMITED)
def holds_the_gil() -> None:
    begin()
    ctypes.PyDLL(None).sleep(600)

@app.task(run_in="process", **LIMITED)
def in_process() -> None:
    subprocess.run(["sleep", "600"], pass_fds=[begin()])

@app.task
async def quick() -> int:
    return os.getpid()

@app.task(retry=Retry(attempts=1))
async def neighbour() -> None:
    mark("neighbour")
    await await_gate("go")

@app.task(timeout=2, retry=Retry(attempts=1))
def prompt() -> str:
    mark("prompt")
    wait_for("blocked")
    return "in time"

@app.task(run_in="process", timeout=2, retry=Retry(attempts=1))
def prompt_in_process() -> str:
    return prompt()

@app.task
async def blocks_a_while() -> str:
    while (HERE / "marks.jsonl").read_text().count("prompt") < 2:
        await asyncio.sleep(0.01)
    (HERE / "blocked.gate").touch()
    time.sleep(5)
    return "slow"

@app.task
async def gated(gate: str) -> None:
    await await_gate(gate)
"""


def assert_timed_out(job, attempts=1):
    with pytest.raises(JobFailed, match=r"timed out after 0\.3 s"):
        job.result(timeout=60)
    assert job.info().error.type == "TimeoutError"
    charged = [attempt for attempt in story(job) if attempt[1] != "returned"]
    assert charged == [(n + 1, "failed") for n in range(attempts)]


def test_handler_that_stops_when_asked_leaves_its_process_in_place(project):
    tasks = project.write(TASKS)
    project.start_worker()
    pid = tasks.quick.enqueue().result(timeout=20)
    sleeper, watcher = tasks.sleeps.enqueue(), tasks.watches.enqueue()
    assert_timed_out(sleeper)
    assert_timed_out(watcher)
    assert "await asyncio.sleep(600)" in sleeper.info().error.traceback
    assert tasks.quick.enqueue().result(timeout=20) == pid


def test_job_may_have_its_own_timeout(project):
    tasks = project.write(TASKS)
    project.start_worker()
    assert_timed_out(tasks.gated.using(timeout=0.3, retry=Retry(2, delay=0)).enqueue("never"), 2)


def test_handlers_that_will_not_stop_are_killed_before_they_are_retried(project):
    tasks = project.write(TASKS)
    names = ["reads", "spins", "swallows", "blocks", "holds_the_gil", "in_process"]
    twice = Retry(attempts=2, delay=0)
    jobs = [getattr(tasks, name).using(retry=twice).enqueue() for name in names]
    last = tasks.quick.enqueue()
    project.start_worker("--processes", 4, env=LONG_LEASE)
    for job in jobs:
        assert_timed_out(job, attempts=2)
    assert last.result(timeout=30)
    assert len(project.marks("start")) == 12
    assert project.marks("overlap") == []


def test_neighbour_of_a_stuck_thread_finishes_while_a_new_process_takes_over(project):
    tasks = project.write(TASKS)
    neighbour, stuck = tasks.neighbour.enqueue(), tasks.reads.enqueue()
    project.start_worker("--concurrency", 2, "--drain-timeout", 600)
    old = project.wait_for_marks("start")[0]["pid"]
    assert tasks.quick.enqueue().result(timeout=30) != old
    assert stuck.info().state == "active"
    project.open_gate("go")
    assert_timed_out(stuck)
    assert story(neighbour) == [(1, "completed")]


def test_neighbour_of_a_job_that_blocks_the_loop_for_ever_is_handed_back(project):
    tasks = project.write(TASKS)
    neighbour = tasks.neighbour.enqueue()
    project.start_worker("--concurrency", 2)
    project.wait_for_marks("neighbour")
    assert_timed_out(tasks.blocks.enqueue())
    project.open_gate("go")
    neighbour.result(timeout=30)
    assert story(neighbour) == [(1, "returned"), (1, "completed")]


def test_job_that_ends_in_time_is_not_timed_out_by_a_blocked_loop(project):
    tasks = project.write(TASKS)
    project.start_worker("--concurrency", 3)
    jobs = [tasks.prompt_in_process.enqueue()]
    project.wait_for_marks("prompt")
    jobs += tasks.app.enqueue_many([tasks.prompt.call(), tasks.blocks_a_while.call()])
    assert [job.result(timeout=30) for job in jobs] == ["in time", "in time", "slow"]
    assert [story(job) for job in jobs] == [[(1, "completed")]] * 3
