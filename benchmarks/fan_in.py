"""One job that waits for very many, and the longest that any script holds the server meanwhile."""

import time

from benchmarks.bench import Bench, spread
from benchmarks.tasks import double, total
from drayman import gather

JOBS = 100_000
LONGEST_MS = 25


def _round(bench: Bench, jobs: int) -> tuple[float, float]:
    bench.reset()
    bench.start_workers(1, concurrency=100)
    bench.client.slowlog_reset()
    began = time.perf_counter()
    result = gather(double.call(i) for i in range(jobs)).then(total).enqueue().result(timeout=600)
    seconds = time.perf_counter() - began
    if result != jobs * (jobs - 1):
        raise SystemExit(f"the fan-in gave the wrong sum: {result}")
    # The log also holds the benchmark's own commands, such as the reset of the log itself.
    slow = bench.client.slowlog_get(100_000)
    return seconds, max(e["duration"] for e in slow if e["command"].startswith(b"EVALSHA")) / 1000


def fan_in(bench: Bench) -> None:
    jobs = bench.scaled(JOBS)
    print(f"A fan-in of {jobs:,} jobs into another queue")
    bench.client.config_set("slowlog-log-slower-than", 200, "slowlog-max-len", 100_000)
    seconds, longest = zip(*(_round(bench, jobs) for _ in range(bench.rounds)), strict=True)
    bench.client.config_set("slowlog-log-slower-than", 10_000, "slowlog-max-len", 128)
    print(f"    seconds from submitting to the result: {spread(seconds, '.1f')}")
    target = f"no script call over {LONGEST_MS} ms"
    bench.judge(target, f"longest {spread(longest, '.1f')}", max(longest) <= LONGEST_MS)
