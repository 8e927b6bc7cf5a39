"""Counts, percentiles and throughput."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from drayman.model.clock import to_datetime
from drayman.model.histogram import percentiles
from drayman.model.info import Metrics, Minute
from drayman.model.states import State
from drayman.store.steps import Run, Steps

_TOTALS = ("completed", "failed", "cancelled", "retried", "stalled", "unknown")


class _Tallies(NamedTuple):
    outcomes: Counter[str]
    buckets: Counter[int]

    @classmethod
    def parse(cls, flat: Sequence[Any]) -> "_Tallies":
        tallies = cls(Counter(), Counter())
        for field, count in zip(flat[::2], flat[1::2], strict=True):
            name = field.decode() if isinstance(field, bytes) else field
            if name.isdigit():
                tallies.buckets[int(name)] += int(count)
                name = "completed"
            tallies.outcomes[name] += int(count)
        return tallies


class _Reading(NamedTuple):
    facts: dict[str, Any]
    minutes: dict[int, _Tallies]
    totals: Counter[str]


def _read(queue: str, span: int) -> Steps[_Reading]:
    packed, closed, open_fields, totals = yield Run("metrics", queue, {"minutes": span})
    facts, open_minute = msgspec.msgpack.decode(packed), _Tallies.parse(open_fields)
    # A minute is stored twice if the server's clock is set back across it.
    fields: dict[int, list[Any]] = {}
    for minute, flat in [
        *map(msgspec.msgpack.decode, closed),
        (facts.get("open_minute"), open_fields),
    ]:
        if minute is not None and minute > facts["minute"] - span:
            fields.setdefault(minute, []).extend(flat)
    minutes = {minute: _Tallies.parse(flat) for minute, flat in fields.items()}
    return _Reading(facts, minutes, _Tallies.parse(totals).outcomes + open_minute.outcomes)


def metrics(queue: str, span: int) -> Steps[Metrics]:
    facts, minutes, totals = yield from _read(queue, span)
    buckets = sum((tallies.buckets for tallies in minutes.values()), Counter[int]())
    return Metrics(
        **{state.value: facts[state.value] for state in State},
        paused=facts["paused"],
        oldest_waiting=facts["oldest_age"] / 1e6 if "oldest_age" in facts else None,
        **percentiles(buckets),
        totals={name: totals[name] for name in _TOTALS},
    )


def throughput(queue: str, span: int) -> Steps[list[Minute]]:
    facts, minutes, _ = yield from _read(queue, span)
    series = []
    for minute in range(facts["minute"] - span + 1, facts["minute"] + 1):
        outcomes, buckets = minutes.get(minute) or _Tallies.parse(())
        series.append(
            Minute(
                time=to_datetime(minute * 60_000_000),
                completed=outcomes["completed"],
                failed=outcomes["failed"],
                **percentiles(buckets),
            )
        )
    return series


def is_drained(queue: str) -> Steps[bool]:
    """Whether nothing runs, and nothing is ready to. A paused queue's jobs are not ready."""
    facts = (yield from _read(queue, 0)).facts
    ready = 0 if facts["paused"] else facts["waiting"] + facts["due"]
    return not (ready or facts["active"] or facts["news"])
