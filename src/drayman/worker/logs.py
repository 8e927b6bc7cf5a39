"""Log lines: readable on a terminal, JSON otherwise, and always tied to their job."""

import json
import logging
import os
import re
import sys
import time
from datetime import UTC, datetime
from typing import Any, NamedTuple

from drayman.context import CurrentJob, running
from drayman.errors import DraymanError

log = logging.getLogger("drayman")

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")
_COLOURS = {"DEBUG": "2", "INFO": "36", "WARNING": "33", "ERROR": "31", "CRITICAL": "1;31"}
_REMIND_EVERY = 60.0
# A connection that was dropped, and is made again at once, is not worth a line.
_BLIP = 0.3


class JobTag(NamedTuple):
    job_id: str
    queue: str
    task: str
    attempt: int

    @classmethod
    def of(cls, job: CurrentJob) -> "JobTag":
        return cls(job.id, job.queue, job.name, job.attempt)

    def __str__(self) -> str:
        return f"[{self.task} id={self.job_id} queue={self.queue} attempt={self.attempt}]"


def _plain(text: str) -> str:
    """Job text must not move a terminal's cursor, or pass for a line of its own."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def log_job(level: int, tag: JobTag, text: str, traceback: str = "") -> None:
    # The message is whole in itself, for programs that format their logs in their own way.
    extra = {**tag._asdict(), "job_tag": tag, "job_text": text, "job_traceback": traceback}
    trace = f"\n{_indented(traceback)}" if traceback else ""
    log.log(level, "%s%s", _plain(f"{text} {tag}"), trace, extra=extra)


def _indented(traceback: str) -> str:
    return "\n".join(f"    {_plain(line)}" for line in traceback.rstrip().split("\n"))


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool, colour: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._colour = colour

    def format(self, record: logging.LogRecord) -> str:
        job = running.get()
        tag: JobTag | None = getattr(record, "job_tag", None) or (JobTag.of(job) if job else None)
        text = getattr(record, "job_text", None) or record.getMessage()
        trace = getattr(record, "job_traceback", "")
        if record.exc_info:
            trace = self.formatException(record.exc_info)
        moment = datetime.fromtimestamp(record.created, UTC)
        if self._as_json:
            line: dict[str, Any] = {
                "time": moment.isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "logger": record.name,
                "pid": record.process,
                "message": text,
            }
            line |= (tag._asdict() if tag else {}) | ({"traceback": trace} if trace else {})
            return json.dumps(line)
        parts = [
            self._paint("2", f"{moment.astimezone():%H:%M:%S}"),
            self._paint(_COLOURS.get(record.levelname, "0"), f"{record.levelname.lower():<7}"),
            _plain(text),
            *([self._paint("2", _plain(str(tag)))] if tag else []),
        ]
        return " ".join(parts) + (f"\n{_indented(trace)}" if trace else "")

    def _paint(self, code: str, text: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self._colour else text


def set_up_logging(level: str = "info", form: str = "auto") -> None:
    """A program that has set up logging keeps its handlers, unless a form is asked for."""
    root = logging.getLogger()
    if not root.handlers or form != "auto":
        on_terminal = sys.stderr.isatty()
        as_json = form == "json" or (form == "auto" and not on_terminal)
        handler = logging.StreamHandler()
        handler.setFormatter(_Formatter(as_json, on_terminal and not os.environ.get("NO_COLOR")))
        # Debug lines are Drayman's only: those of every library would bury them.
        floor = max(logging.INFO, logging.getLevelNamesMapping()[level.upper()])
        logging.basicConfig(level=floor, handlers=[handler], force=True)
    if log.level == logging.NOTSET:
        log.setLevel(level.upper())


class OutageLog:
    """Turns any number of failed requests into a line at the start, each minute, and the end."""

    def __init__(self) -> None:
        self._began: float | None = None
        self._reported: float | None = None
        self.outages = 0

    @property
    def is_on(self) -> bool:
        return self._began is not None

    def __call__(self, error: DraymanError | None) -> None:
        now = time.monotonic()
        if error is None:
            if self._began is not None and self._reported is not None:
                log.info("Redis is back after %.1f s", now - self._began)
            self._began = self._reported = None
        elif self._began is None:
            self._began = now
            self.outages += 1
        elif self._reported is None:
            if now - self._began > _BLIP:
                self._reported = now
                log.warning("%s The worker will keep trying.", error)
        elif now - self._reported > _REMIND_EVERY:
            self._reported = now
            log.warning("%s Still trying after %.0f s.", error, now - self._began)
