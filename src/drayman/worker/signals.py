"""SIGINT and SIGTERM belong to the worker, and not to the processes that its handlers fork."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

_are_taken = False
_forking = threading.local()


def take_stop_signals(on_signal: Callable[[], object]) -> None:
    global _are_taken
    _are_taken = True
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: on_signal())


@contextlib.contextmanager
def borrow_stop_signals(on_signal: Callable[[], object]) -> Iterator[None]:
    """Does nothing outside the main thread, where Python takes no signals."""
    global _are_taken
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    were_taken, before = _are_taken, {number: signal.getsignal(number) for number in STOP_SIGNALS}
    take_stop_signals(on_signal)
    try:
        yield
    finally:
        _are_taken = were_taken
        for number, handler in before.items():
            signal.signal(number, handler)


def _before_fork() -> None:
    # Held back until the fork has handlers of its own, since it may be terminated at once.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS) if _are_taken else None


def _after_fork() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _in_fork() -> None:
    global _are_taken
    if _are_taken:
        _are_taken = False
        # Through the shared descriptor, a signal to the fork would reach the worker's event loop.
        signal.set_wakeup_fd(-1)
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_fork)
