import math
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import TYPE_CHECKING, Any, Unpack

from drayman.call import Call
from drayman.errors import InvalidOption
from drayman.job import Job
from drayman.model.checks import (
    check_integer,
    check_key,
    check_known,
    check_label,
    check_name,
    show,
)
from drayman.model.clock import Duration, micros, seconds
from drayman.model.codec import UNTYPED
from drayman.model.cron import Cron
from drayman.model.draft import Draft
from drayman.model.info import Event, JobInfo, Metrics, Minute, ScheduleInfo
from drayman.model.options import JobOptions, Options
from drayman.model.queue_settings import QueueOptions, QueueSettings, from_meta, to_meta
from drayman.model.schedule import ScheduleOptions, define
from drayman.model.signature import encode_untyped
from drayman.model.states import ENDED, State, parse_state
from drayman.store.events import aopen_events, open_events
from drayman.store.ops import metrics, queues, schedules
from drayman.store.steps import Steps

if TYPE_CHECKING:
    from drayman.app import App

Data = Mapping[str, Any]
NewJob = tuple[str, Data] | tuple[str, Data, JobOptions] | Mapping[str, Any]
_MINUTES_KEPT = 24 * 60


class Queue:
    """One queue of an app: add to it by name, look into it, and operate it. Use `App.queue`."""

    def __init__(self, app: "App", name: str) -> None:
        self._app = app
        self.name = check_name("queue name", name)
        self._options = Options().updated({"queue": name})

    def __repr__(self) -> str:
        return f"<Queue {self.name!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Queue) and (self._app, self.name) == (other._app, other.name)

    def __hash__(self) -> int:
        return hash(self.name)

    # Adding

    def add(self, name: str, data: Data | None = None, **options: Unpack[JobOptions]) -> Job[Any]:
        """Add a job by its task's name. `data` holds the arguments by name, as JSON values."""
        return self._call(name, data, options).enqueue()

    async def aadd(
        self, name: str, data: Data | None = None, **options: Unpack[JobOptions]
    ) -> Job[Any]:
        return await self._call(name, data, options).aenqueue()

    def add_many(self, jobs: Iterable[NewJob]) -> list[Job[Any]]:
        """Add `(name, data)`, `(name, data, options)`, or mappings with those three keys."""
        return self._app.enqueue_many(self._calls(jobs))

    async def aadd_many(self, jobs: Iterable[NewJob]) -> list[Job[Any]]:
        return await self._app.aenqueue_many(self._calls(jobs))

    def _call(self, name: Any, data: Any = None, options: Any = None) -> Call[Any]:
        name = check_label("a task's name", name)
        if not isinstance(options, Mapping | None):
            raise InvalidOption(f"a job's options must be a mapping, not {show(options)}.")
        parsed = self._options.updated(options) if options else self._options
        draft = Draft(name, encode_untyped(name, data, self._app._max_payload), parsed)
        return Call(self._app, draft, UNTYPED)

    def _calls(self, jobs: Iterable[NewJob]) -> Iterator[Call[Any]]:
        if not isinstance(jobs, Iterable) or isinstance(jobs, str | Mapping):
            raise InvalidOption(f"add_many takes a list of jobs, not {show(jobs)}.")
        return map(self._call_from, jobs)

    def _call_from(self, job: NewJob) -> Call[Any]:
        if isinstance(job, Mapping):
            check_known("field", job, ("name", "data", "options"))
            return self._call(job.get("name"), job.get("data"), job.get("options"))
        if isinstance(job, tuple | list) and 1 <= len(job) <= 3:
            return self._call(*job)
        raise InvalidOption(f"add_many takes (name, data, options) tuples, not {show(job)}.")

    # Looking

    def job(self, job_id: str) -> Job[Any]:
        """A handle on the job with this id. It asks the server nothing until it is used."""
        return Job(self._app, self.name, check_key("id", job_id))

    def jobs(
        self,
        state: State | str = State.WAITING,
        *,
        start: int = 0,
        limit: int = 20,
        search: str | None = None,
    ) -> list[JobInfo]:
        """A page of the jobs in one state: ended ones newest first, waiting ones next first.

        `search` keeps those whose id, name, group or data holds the text, in any case.
        """
        return self._app._store.run(self._jobs(state, start, limit, search))

    async def ajobs(
        self,
        state: State | str = State.WAITING,
        *,
        start: int = 0,
        limit: int = 20,
        search: str | None = None,
    ) -> list[JobInfo]:
        return await self._app._store.arun(self._jobs(state, start, limit, search))

    def _jobs(self, state: object, start: int, limit: int, search: Any) -> Steps[list[JobInfo]]:
        if not isinstance(search, str | None):
            raise InvalidOption(f"search must be text, not {show(search)}.")
        start, limit = check_integer("start", start, 0), check_integer("limit", limit, 0)
        return queues.list_jobs(self.name, parse_state(state), start, limit, search)

    def metrics(self, window: Duration = 3600) -> Metrics:
        """Counts now, and the percentiles of run time over the last `window`, up to 24 hours."""
        return self._app._store.run(metrics.metrics(self.name, _minutes(window)))

    async def ametrics(self, window: Duration = 3600) -> Metrics:
        return await self._app._store.arun(metrics.metrics(self.name, _minutes(window)))

    def throughput(self, window: Duration = 600) -> list[Minute]:
        """What finished in each minute of the last `window`, up to 24 hours, oldest first."""
        return self._app._store.run(metrics.throughput(self.name, _minutes(window)))

    async def athroughput(self, window: Duration = 600) -> list[Minute]:
        return await self._app._store.arun(metrics.throughput(self.name, _minutes(window)))

    def events(self) -> AbstractContextManager[Iterator[Event]]:
        """Follow what happens from now on: `with queue.events() as events: for event in events`.

        Events are not stored. Those that happen while the connection is down are not seen.
        """
        return open_events(self._app._store, self.name)

    def aevents(self) -> AbstractAsyncContextManager[AsyncIterator[Event]]:
        return aopen_events(self._app._store, self.name)

    # Operating

    def pause(self) -> None:
        """Start no more jobs until `resume`. Running ones go on, and new ones can be added."""
        self._app._store.run(queues.write_meta(self.name, {"paused": 1}))

    async def apause(self) -> None:
        await self._app._store.arun(queues.write_meta(self.name, {"paused": 1}))

    def resume(self) -> None:
        self._app._store.run(queues.write_meta(self.name, {"paused": None}))

    async def aresume(self) -> None:
        await self._app._store.arun(queues.write_meta(self.name, {"paused": None}))

    def is_paused(self) -> bool:
        return "paused" in self._app._store.run(queues.read_meta(self.name))

    async def ais_paused(self) -> bool:
        return "paused" in await self._app._store.arun(queues.read_meta(self.name))

    def hold(self, duration: Duration, *, group: str | None = None) -> None:
        """Start no job of this queue, or of one group, for a while. A duration of 0 lifts it."""
        self._app._store.run(self._hold(duration, group))

    async def ahold(self, duration: Duration, *, group: str | None = None) -> None:
        await self._app._store.arun(self._hold(duration, group))

    def _hold(self, duration: Duration, group: str | None) -> Steps[None]:
        group = None if group is None else check_key("group", group)
        return queues.hold(self.name, micros("a hold", duration), group)

    def retry_all(self) -> int:
        """Replay every failed job, and return how many. Their dependents follow by themselves."""
        return self._app._store.run(queues.replay_all(self.name))

    async def aretry_all(self) -> int:
        return await self._app._store.arun(queues.replay_all(self.name))

    def cleanup(
        self,
        max_age: Duration | None = None,
        max_count: int | None = None,
        *,
        states: Iterable[State | str] = ENDED,
    ) -> dict[State, int]:
        """In each ended state, delete jobs older than `max_age` or beyond the newest `max_count`.

        That includes dead letters, unless `states` leaves them out. Returns the counts deleted.
        """
        return self._app._store.run(self._cleanup(max_age, max_count, states))

    async def acleanup(
        self,
        max_age: Duration | None = None,
        max_count: int | None = None,
        *,
        states: Iterable[State | str] = ENDED,
    ) -> dict[State, int]:
        return await self._app._store.arun(self._cleanup(max_age, max_count, states))

    def _cleanup(
        self, max_age: Duration | None, max_count: int | None, states: Iterable[State | str]
    ) -> Steps[dict[State, int]]:
        if max_age is None and max_count is None:
            raise InvalidOption("cleanup needs max_age, max_count or both.")
        is_many = isinstance(states, Iterable) and not isinstance(states, str)
        chosen = [parse_state(state) for state in states] if is_many else [parse_state(states)]
        if unended := [state for state in chosen if state not in ENDED]:
            raise InvalidOption(f"cleanup deletes only ended jobs. Cancel {unended[0]} ones first.")
        age = None if max_age is None else micros("max_age", max_age)
        count = None if max_count is None else check_integer("max_count", max_count, 0)
        return queues.cleanup(self.name, chosen, age, count)

    def configure(self, **settings: Unpack[QueueOptions]) -> None:
        """Change the given settings, at once and for every worker. None restores a default."""
        self._app._store.run(queues.write_meta(self.name, to_meta(settings)))

    async def aconfigure(self, **settings: Unpack[QueueOptions]) -> None:
        await self._app._store.arun(queues.write_meta(self.name, to_meta(settings)))

    def settings(self) -> QueueSettings:
        return from_meta(self._app._store.run(queues.read_meta(self.name)))

    async def asettings(self) -> QueueSettings:
        return from_meta(await self._app._store.arun(queues.read_meta(self.name)))

    # Schedules

    def schedule(
        self,
        name: str,
        when: str | Duration | Cron,
        data: Data | None = None,
        *,
        task: str | None = None,
        options: JobOptions | None = None,
        **policy: Unpack[ScheduleOptions],
    ) -> None:
        """Store or replace a schedule. Its jobs run the task of the same name, or `task`."""
        self._app._store.run(self._schedule(name, when, data, task, options, policy))

    async def aschedule(
        self,
        name: str,
        when: str | Duration | Cron,
        data: Data | None = None,
        *,
        task: str | None = None,
        options: JobOptions | None = None,
        **policy: Unpack[ScheduleOptions],
    ) -> None:
        await self._app._store.arun(self._schedule(name, when, data, task, options, policy))

    def _schedule(
        self, name: str, when: Any, data: Any, task: Any, options: Any, policy: ScheduleOptions
    ) -> Steps[None]:
        name = check_name("schedule name", name)
        draft = self._call(name if task is None else task, data, options)._draft
        if draft.options.queue != self.name:
            raise InvalidOption(f"a schedule of {self.name!r} cannot add jobs to another queue.")
        return schedules.put(self.name, name, define(when, draft, policy))

    def schedules(self) -> list[ScheduleInfo]:
        """This queue's schedules by name, stored and declared alike, each with its next run."""
        return self._app._store.run(schedules.list_schedules(self.name))

    async def aschedules(self) -> list[ScheduleInfo]:
        return await self._app._store.arun(schedules.list_schedules(self.name))

    def unschedule(self, name: str) -> bool:
        """Remove a schedule. False if there was none."""
        return self._app._store.run(schedules.remove(self.name, check_name("schedule name", name)))

    async def aunschedule(self, name: str) -> bool:
        steps = schedules.remove(self.name, check_name("schedule name", name))
        return await self._app._store.arun(steps)


def _minutes(window: Duration) -> int:
    minutes = math.ceil(seconds("window", window, positive=True) / 60)
    if minutes > _MINUTES_KEPT:
        raise InvalidOption(f"window must be at most 24 hours, not {show(window)}.")
    return minutes
