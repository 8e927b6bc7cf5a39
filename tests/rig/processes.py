"""Seeing that the processes which a test's own process started have ended."""

import psutil

from rig.waiting import wait_until


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def has_ended(process):
    # An orphan stays a zombie where nothing reaps it, as in many containers.
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for_end(processes):
    assert processes
    wait_until(lambda: all(map(has_ended, processes)), 30, what=f"the end of {processes}")
