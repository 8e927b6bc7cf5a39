"""`drayman add`."""

import contextlib
import json
import sys
from collections import Counter
from datetime import datetime
from typing import Annotated, Any

import typer

from drayman.app import App
from drayman.cli import flags
from drayman.cli.terminal import plain, print_json
from drayman.errors import InvalidOption, InvalidPayload
from drayman.job import Job
from drayman.model.checks import show
from drayman.model.retry import Retry

_EXAMPLE = """Write it like '{"user_id": 42}', in single quotes."""
_WHY_NOT_CREATED = {
    "same_id": "has this id",
    "idempotent": "has this idempotency key",
    "unique": "has this unique key, and has not started",
    "debounced": "has this unique key, and now has the new data",
}


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Job options")


def add(
    queue: Annotated[str, typer.Argument(metavar="QUEUE", help="The queue to add to.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name of the task.")],
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help="Its arguments as a JSON object, or - for standard input."
        ),
    ] = "{}",
    priority: Annotated[
        str | None, _option("N", "Higher first. Also high, normal or low: 100, 0, -100.")
    ] = None,
    delay: Annotated[float | None, _option("SECONDS", "Wait this long before it may run.")] = None,
    at: Annotated[
        str | None, _option("TIME", "Run no earlier than this, such as 2030-01-02T07:00Z.")
    ] = None,
    expires: Annotated[
        str | None, _option("SECONDS|TIME", "Fail if it has not started by then.")
    ] = None,
    attempts: Annotated[int | None, _option("N", "Tries in all, counting the first.")] = None,
    backoff: Annotated[str | None, _option("KIND", "exponential or fixed.")] = None,
    retry_delay: Annotated[float | None, _option("SECONDS", "The first wait to retry.")] = None,
    timeout: Annotated[float | None, _option("SECONDS", "The limit on one attempt.")] = None,
    id: Annotated[str | None, _option("TEXT", "Your own id. It is added only once.")] = None,
    idempotency_key: Annotated[
        str | None, _option("KEY", "Adding it again within 24 hours gives the first job.")
    ] = None,
    unique: Annotated[
        str | None, _option("KEY", "At most one job with this key is yet to start.")
    ] = None,
    debounce: Annotated[
        float | None, _option("SECONDS", "With --unique: the newest data wins, this much later.")
    ] = None,
    max_wait: Annotated[float | None, _option("SECONDS", "The limit on debouncing.")] = None,
    group: Annotated[str | None, _option("KEY", "A tenant, for fair turns and limits.")] = None,
    after: Annotated[
        list[str] | None, _option("QUEUE/ID", "A job that must complete first. Repeatable.")
    ] = None,
    after_failure: Annotated[
        str | None, _option("WHAT", "If one of those fails: fail, or run.")
    ] = None,
    wait_for_room: Annotated[
        float | None, _option("SECONDS", "How long to wait if the queue is full.")
    ] = None,
    as_json: flags.AsJson = False,
    url: flags.Url = None,
    namespace: flags.Namespace = None,
) -> None:
    """Add a job by its task's name."""
    app = App(url, namespace=namespace)
    retry: dict[str, Any] = {"attempts": attempts, "backoff": backoff, "delay": retry_delay}
    retry = {field: value for field, value in retry.items() if value is not None}
    options: dict[str, Any] = {
        "priority": None if priority is None else _priority(priority),
        "delay": delay,
        "at": None if at is None else _instant("--at", at),
        "expires": None if expires is None else _expiry(expires),
        "retry": Retry(**retry) if retry else None,
        "timeout": timeout,
        "id": id,
        "idempotency_key": idempotency_key,
        "unique": unique,
        "debounce": debounce,
        "max_wait": max_wait,
        "group": group,
        "after": [_prerequisite(app, text) for text in after] if after else None,
        "after_failure": after_failure,
        "wait_for_room": wait_for_room,
    }
    arguments = _parse_data(sys.stdin.buffer.read() if data == "-" else data)
    job = app.queue(queue).add(name, arguments, **options)
    if as_json:
        print_json(
            {"id": job.id, "queue": job.queue, "created": job.created, "admission": job.admission}
        )
    elif job.created:
        print(plain(f"Added {name} to {job.queue} as job {job.id}"))
    else:
        why = _WHY_NOT_CREATED[job.admission or "same_id"]
        print(plain(f"Added no job: job {job.id} in {job.queue} already {why}."))


def _parse_data(text: str | bytes) -> dict[str, Any]:
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats)
    except InvalidPayload:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidPayload(f"DATA is not valid JSON: {error}. {_EXAMPLE}") from None
    if not isinstance(data, dict):
        raise InvalidPayload(f"DATA must be a JSON object of arguments by name. {_EXAMPLE}")
    return data


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(data := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidPayload(f"DATA has the key {show(key)} more than once. Keep one.")
    return data


def _priority(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        return text


def _instant(flag: str, text: str) -> datetime:
    with contextlib.suppress(ValueError):
        if (instant := datetime.fromisoformat(text)).tzinfo:
            return instant
    raise InvalidOption(
        f"{flag} cannot be {show(text)}. Give a time with its zone, "
        "such as 2030-01-02T07:00Z or 2030-01-02T07:00+01:00."
    )


def _expiry(text: str) -> float | datetime:
    try:
        return float(text)
    except ValueError:
        return _instant("--expires", text)


def _prerequisite(app: App, text: str) -> Job[Any]:
    # An id may hold slashes, but a queue's name cannot.
    queue, slash, job_id = text.partition("/")
    if not slash:
        raise InvalidOption(f"--after takes QUEUE/ID, such as default/42, not {show(text)}.")
    return app.queue(queue).job(job_id)
