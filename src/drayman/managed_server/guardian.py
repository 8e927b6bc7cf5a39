"""A program that runs the server, and stops it when its owner lets go or dies.

It is run by its path, and imports only the standard library, so that it starts at once.
Its standard input is a pipe from the owner, which the kernel closes even after `kill -9`.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys

_PR_SET_PDEATHSIG = 1
_TIME_TO_SAVE = 10.0


def _end_with_guardian() -> None:
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _guard(owner: int, lock: int, owner_file: str, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, pass_fds=[lock], preexec_fn=_end_with_guardian
    )
    try:
        # The pipe alone is not enough: a fork of the owner may be keeping it open.
        while server.poll() is None and os.getppid() == owner:
            if select.select([sys.stdin], [], [], 0.2)[0]:
                break
    finally:
        with contextlib.suppress(OSError):
            os.unlink(owner_file)
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(_TIME_TO_SAVE)
        server.kill()
        server.wait()


if __name__ == "__main__":
    _guard(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4:])
