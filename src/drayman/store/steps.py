"""Store operations are written once, free of I/O, as generators that yield these requests.

A driver, sync or async, carries out each request and sends its reply back in, or throws its error.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

# The most items, and about the most bytes, that go into one script call.
PAGE = 500
PAGE_BYTES = 4_000_000


class Run(NamedTuple):
    """Run a script on a queue's keys."""

    script: str
    queue: str
    args: Any = None


class OnKey(NamedTuple):
    """Send a plain command about one key. `blocks` is how long the server may hold the reply."""

    command: str
    queue: str
    key: str
    args: tuple[str | float, ...] = ()
    blocks: float = 0.0


class Pause(NamedTuple):
    seconds: float


Request = Run | OnKey | Pause
Steps = Generator[Request, Any, T]


def pages(
    items: Sequence[T], size_of: Callable[[T], int] = lambda _: 0, most: int = PAGE
) -> Iterator[Sequence[T]]:
    start = size = 0
    for end, item in enumerate(items, 1):
        size += size_of(item)
        if end - start == most or size >= PAGE_BYTES or end == len(items):
            yield items[start:end]
            start, size = end, 0
