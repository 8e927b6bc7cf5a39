from enum import StrEnum

from drayman.model.checks import check_choice


class State(StrEnum):
    """Where a job is in its life. `failed` is the dead-letter queue."""

    WAITING = "waiting"
    DELAYED = "delayed"
    BLOCKED = "blocked"
    ACTIVE = "active"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


ENDED = (State.COMPLETED, State.FAILED, State.CANCELLED)


def parse_state(value: object) -> State:
    text = value.lower() if isinstance(value, str) else value
    return State(check_choice("state", text, [state.value for state in State]))
