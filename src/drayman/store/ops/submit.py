"""Submitting calls, flows included.

A flow is stored last stage first. Each job is stored blocked, and then linked to its prerequisites
as they are stored. So nothing can finish before its dependent exists, and a job that is never
fully linked, because its producer died, fails at a deadline instead of waiting for ever.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from drayman.errors import InvalidOption, JobNotFound, Unavailable
from drayman.model.clock import to_micros
from drayman.model.draft import Draft, derived_id
from drayman.model.options import JobRef
from drayman.store.ops import outbox
from drayman.store.ops.enqueue import Entry, check_room, explain_outage, store_entries
from drayman.store.ops.outbox import Slot
from drayman.store.steps import Run, Steps, pages

_LINK_WITHIN = 60.0
_LINK_TIME_PER_JOB = 0.001


def _identities(draft: Draft) -> set[tuple[str, str, str]]:
    """Whatever could make this draft and another one the same job."""
    given = {"id": draft.options.id, **(draft.extras() if draft.options.extras else {})}
    names = ("id", "idempotency_key", "unique")
    return {(draft.options.queue, name, value) for name in names if (value := given.get(name))}


def _walk(drafts: Sequence[Draft]) -> Iterator[Draft]:
    """Every draft of some flows. Refuses a job that would wait for itself."""
    stack: list[tuple[Draft, frozenset[tuple[str, str, str]]]] = [(d, frozenset()) for d in drafts]
    while stack:
        draft, dependents = stack.pop()
        own = _identities(draft)
        awaited = {(job.queue, "id", job.id) for job in draft.options.after}
        if cycle := (own & dependents) | (awaited & (own | dependents)):
            queue, name, value = min(cycle)
            raise InvalidOption(
                f"this flow has a cycle: the job with {name} {value!r} in queue {queue!r} "
                f"would wait for itself. Give each stage its own {name}."
            )
        above = dependents | own if own else dependents
        stack += [(source, above) for source in draft.sources]
        yield draft


def _check_prerequisites(jobs: set[JobRef]) -> Steps[None]:
    for queue in {job.queue for job in jobs}:
        for ids in pages([job.id for job in jobs if job.queue == queue]):
            found = yield Run("exist", queue, {"ids": ids})
            if 0 in found:
                missing = ids[found.index(0)]
                raise JobNotFound(
                    f"after= names job {missing!r}, which is not in queue {queue!r}. "
                    "It may have been pruned. Nothing was stored.",
                    missing,
                )


def _links(entry: Entry) -> Iterator[tuple[Slot, Draft | JobRef]]:
    draft = entry.draft
    sources: list[Draft | JobRef] = [*draft.sources, *draft.options.after]
    for number, source in enumerate(sources):
        yield Slot(draft.options.queue, entry.id, entry.birth, number), source


def _store_flows(
    roots: list[Entry], stored: list[str], give_up_at: float, link_within: int
) -> Steps[None]:
    level: list[tuple[Slot | None, Entry]] = [(None, entry) for entry in roots]
    with_news: set[str] = set()
    while level:
        for slot, entry in level:
            entry.extras = entry.extras or {}
            if entry.draft.needs:
                entry.extras |= {"needs": entry.draft.needs, "link_within": link_within}
            if slot:
                entry.extras["dependent"] = slot.address
        with_news |= yield from store_entries([entry for _, entry in level], stored, give_up_at)
        links = [(slot, JobRef(e.draft.options.queue, e.id)) for slot, e in level if slot]
        # Without a birth, the job is a duplicate whose flow was submitted before.
        sources = [link for _, entry in level if entry.birth for link in _links(entry)]
        existing = [(slot, job) for slot, job in sources if isinstance(job, JobRef)]
        with_news |= yield from outbox.attach(existing)
        with_news |= yield from outbox.link(links + existing)
        # These ids follow from the slot, so a flow that is submitted again picks up where it was.
        level = [
            (slot, Entry.of(draft, derived_id(slot.address)))
            for slot, draft in sources
            if isinstance(draft, Draft)
        ]
    yield from outbox.relay_if_possible(with_news)


def submit(drafts: Sequence[Draft]) -> Steps[list[Entry]]:
    """Returns an entry for each draft, in order. For a flow, that is its last stage."""
    roots = [Entry.of(draft) for draft in drafts]
    has_flows = any(draft.needs for draft in drafts)
    everything = list(_walk(drafts)) if has_flows else drafts
    patience = max((draft.options.wait_for_room for draft in everything), default=0.0)
    give_up_at = time.monotonic() + patience
    stored: list[str] = []
    try:
        if has_flows:
            yield from _check_prerequisites({job for d in everything for job in d.options.after})
        if len(everything) > 1:
            counts = Counter(draft.options.queue for draft in everything)
            if len(counts) > 1 or len(everything) > len(drafts):
                yield from check_room(counts, give_up_at)
        if has_flows:
            link_within = _LINK_WITHIN + patience + _LINK_TIME_PER_JOB * len(everything)
            yield from _store_flows(roots, stored, give_up_at, to_micros(link_within))
        else:
            yield from store_entries(roots, stored, give_up_at)
    except Unavailable as error:
        if error.job_ids and not (has_flows and stored):
            raise
        # A flow is known by its last stage, whichever request failed.
        cause = error.__cause__ if error.job_ids else error
        outage = Unavailable(str(cause), maybe_stored=bool(stored))
        raise explain_outage(outage, [entry.id for entry in roots], stored) from cause
    return roots
