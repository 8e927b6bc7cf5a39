"""Fill a queue with no-op jobs and drain it with one worker process, beside BullMQ on Node."""

import signal
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.bench import ROOT, Bench, check_runs, read_line, spread, wait_until
from benchmarks.tasks import app, noop

# Twice the default retention, so that half of Drayman's drain prunes as well.
JOBS = 200_000
GROUPS = 10_000
CHUNK = 1000
CONCURRENCY = 100
_BULLMQ = ROOT / "benchmarks" / "bullmq" / "peer.js"


class Round(NamedTuple):
    filled_per_second: float
    bytes_per_job: float
    drained_per_second: float
    server_micros_per_job: float


def _time_drain(
    bench: Bench, jobs: int, resume: Callable[[], object], completed: Callable[[], int]
) -> tuple[float, float]:
    """From the resume until the server has every job as completed."""
    cpu, began = bench.server_cpu(), time.perf_counter()
    resume()
    wait_until(lambda: completed() == jobs)
    return jobs / (time.perf_counter() - began), (bench.server_cpu() - cpu) / jobs * 1e6


def drayman_round(bench: Bench, jobs: int, groups: int = 0) -> Round:
    bench.reset()
    queue = app.queue()
    queue.pause()
    tasks = [noop.using(group=f"tenant-{n}") for n in range(groups)] or [noop]
    memory, began = bench.server_memory(), time.perf_counter()
    for first in range(0, jobs, CHUNK):
        numbers = range(first, min(first + CHUNK, jobs))
        app.enqueue_many(tasks[i % len(tasks)].call(i) for i in numbers)
    filled = jobs / (time.perf_counter() - began), (bench.server_memory() - memory) / jobs
    (worker,) = bench.start_workers(1, CONCURRENCY)
    unfinished = [f"drayman:{{default}}:{name}" for name in ("waiting", "grouped", "active")]

    def completed() -> int:
        # As light a look as BullMQ's, until the end.
        return 0 if bench.client.exists(*unfinished) else queue.metrics().totals["completed"]

    drained = _time_drain(bench, jobs, queue.resume, completed)
    check_runs(worker, jobs)
    return Round(*filled, *drained)


def bullmq_round(bench: Bench, jobs: int) -> Round:
    bench.reset()
    memory = bench.server_memory()
    filler = bench.start("node", _BULLMQ, "fill", jobs, CHUNK)
    seconds = float(read_line(filler)[1])
    filler.wait()
    filled = jobs / seconds, (bench.server_memory() - memory) / jobs
    worker = bench.start("node", _BULLMQ, "work", CONCURRENCY)
    read_line(worker)
    resume = partial(worker.send_signal, signal.SIGUSR2)
    drained = _time_drain(bench, jobs, resume, lambda: bench.client.zcard("bull:bench:completed"))
    check_runs(worker, jobs)
    return Round(*filled, *drained)


def _compare(bench: Bench, contenders: dict[str, Callable[[], Round]]) -> list[float]:
    """Runs them in turn, so that a slow spell hits all alike. Returns their median drain rates."""
    rounds: dict[str, list[Round]] = {name: [] for name in contenders}
    for _ in range(bench.rounds):
        for name, run in contenders.items():
            rounds[name].append(run())
    labels = ("fill, jobs/s", "bytes per waiting job", "drain, jobs/s", "server us per job")
    for name, results in rounds.items():
        print(f"  {name}")
        for label, values in zip(labels, zip(*results, strict=True), strict=True):
            print(f"    {label:<22} {spread(values)}")
    return [median(each.drained_per_second for each in results) for results in rounds.values()]


def beside_bullmq(bench: Bench) -> None:
    jobs = bench.scaled(JOBS)
    print(f"{jobs:,} no-op jobs, one worker process, concurrency {CONCURRENCY}")
    ours, theirs = _compare(
        bench,
        {
            "Drayman": lambda: drayman_round(bench, jobs),
            "BullMQ on Node": lambda: bullmq_round(bench, jobs),
        },
    )
    bench.judge("drain at 1.5 x BullMQ or better", f"{ours / theirs:.2f} x", ours >= 1.5 * theirs)


def with_groups(bench: Bench) -> None:
    jobs, groups = bench.scaled(JOBS), bench.scaled(GROUPS)
    print(f"{jobs:,} no-op jobs, in no group and in {groups:,} groups")
    plain, grouped = _compare(
        bench,
        {
            "no groups": lambda: drayman_round(bench, jobs),
            "groups": lambda: drayman_round(bench, jobs, groups),
        },
    )
    bench.judge(
        "groups at half the plain rate or better", f"{grouped / plain:.2f} x", grouped >= plain / 2
    )
