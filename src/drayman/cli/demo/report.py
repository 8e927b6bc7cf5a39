"""What happened in the demo, as the store tells it."""

import json

from drayman.app import App
from drayman.cli.status import print_counts
from drayman.cli.terminal import print_table
from drayman.model.info import JobInfo
from drayman.model.states import ENDED, State

_MOST_JOBS = 30


def _outcome(job: JobInfo) -> str:
    if job.state != State.COMPLETED:
        return job.reason or ""
    return job.result if isinstance(job.result, str) else json.dumps(job.result)


def _note(job: JobInfo) -> str:
    if job.group:
        return f"group {job.group}"
    if job.schedule:
        return "scheduled"
    return f"priority {job.priority}" if job.priority else ""


def print_report(app: App) -> None:
    queues = app.queues()
    jobs = [job for q in queues for state in ENDED for job in q.jobs(state, limit=_MOST_JOBS)]
    jobs = sorted(jobs, key=lambda job: job.ended_at or job.created_at)[-_MOST_JOBS:]
    jobs.sort(key=lambda job: (job.queue, job.started_at or job.created_at))
    print_table(
        "The latest jobs, by queue and start",
        ["task", "note", "state", "tries", "result or reason"],
        ([job.name, _note(job), job.state, job.attempts, _outcome(job)] for job in jobs),
    )
    metrics = {queue.name: queue.metrics() for queue in queues}
    print_counts(metrics)
    completed, retried, failed = (
        sum(each.totals[outcome] for each in metrics.values())
        for outcome in ("completed", "retried", "failed")
    )
    ticks = sum(schedule.fired for queue in queues for schedule in queue.schedules())
    print(
        f"\nCompleted: {completed}. Retries: {retried}. Dead-lettered: {failed}. "
        f"Schedule ticks: {ticks}."
    )
