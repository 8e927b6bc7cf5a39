"""Operations on a whole queue. Long ones go a page at a time."""

from collections.abc import Iterable, Mapping

import msgspec

from drayman.model.info import JobInfo
from drayman.model.states import State
from drayman.store.ops.jobs import to_info
from drayman.store.ops.outbox import relay_if_possible
from drayman.store.steps import Run, Steps

_LISTING_PAGE = 200


def read_meta(queue: str) -> Steps[dict[str, int]]:
    """The queue's meta fields, and the server's time as `now`."""
    return msgspec.msgpack.decode((yield Run("read_meta", queue)), type=dict[str, int])


def write_meta(queue: str, fields: Mapping[str, int | None]) -> Steps[None]:
    yield Run("configure", queue, {"fields": list(fields.items())})
    if fields.get("group_concurrency") or fields.get("group_ordered"):
        after = b""
        while after := (yield Run("count_running", queue, {"after": after.decode()})):
            pass
    if any(name.startswith("group_") for name in fields):
        cursor = b"0"
        while (cursor := (yield Run("review_groups", queue, {"cursor": cursor.decode()}))) != b"0":
            pass


def hold(queue: str, duration: int, group: str | None) -> Steps[None]:
    yield Run("hold", queue, {"duration": duration, "group": group})


def skip_ahead(queue: str, duration: int) -> Steps[None]:
    yield Run("skip_ahead", queue, {"duration": duration})


def _matches(job: JobInfo, wanted: str) -> bool:
    data = job.data if isinstance(job.data, bytes) else msgspec.json.encode(job.data)
    texts = (job.id, job.name, job.group or "", data.decode(errors="replace"))
    return any(wanted in text.casefold() for text in texts)


def list_jobs(
    queue: str, state: State, start: int, limit: int, search: str | None
) -> Steps[list[JobInfo]]:
    # In a search, `start` counts matches, so the walk begins at the first job.
    position, to_skip = (0, start) if search else (start, 0)
    found: list[JobInfo] = []
    while position >= 0 and len(found) < to_skip + limit:
        count = _LISTING_PAGE if search else min(_LISTING_PAGE, limit - len(found))
        args = {"state": state.value, "start": position, "count": count}
        descriptions, position = yield Run("list_jobs", queue, args)
        jobs = (to_info(queue, description) for description in descriptions)
        found += [job for job in jobs if not search or _matches(job, search.casefold())]
    return found[to_skip : to_skip + limit]


def replay_all(queue: str) -> Steps[int]:
    total, after, up_to = 0, 0, None
    while True:
        count, after, up_to = yield Run("replay_page", queue, {"after": after, "up_to": up_to})
        total += count
        if not after:
            yield from relay_if_possible([queue])
            return int(total)


def cleanup(
    queue: str, states: Iterable[State], max_age: int | None, max_count: int | None
) -> Steps[dict[State, int]]:
    deleted = dict.fromkeys(states, 0)
    for state in deleted:
        args, more = {"state": state.value, "max_age": max_age, "max_count": max_count}, True
        while more:
            count, more = yield Run("cleanup", queue, args)
            deleted[state] += count
    yield from relay_if_possible([queue])
    return deleted
