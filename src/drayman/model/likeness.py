"""Whether a value came back from JSON as it went in.

`==` cannot say: a class may ignore fields in it, or compare by identity.
"""

import dataclasses
import marshal
import math
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import msgspec

_SCALARS = frozenset({str, int, float, bool, type(None)})
_COLLECTIONS = (list, tuple, set, frozenset)


def is_pydantic(kind: object) -> bool:
    # A program that has such models has imported Pydantic, so there is no need to do so here.
    pydantic = sys.modules.get("pydantic")
    return pydantic is not None and isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)


def is_plain(value: Any) -> bool:
    """Whether it is made of built-in types alone, with no subclass of one at any depth."""
    if type(value) in _SCALARS:
        return True
    try:
        # This takes just those types, and walks them many times faster than Python code could.
        marshal.dumps(value)
    except ValueError:
        return False
    return True


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if is_pydantic(type(value)):
        return {**vars(value), **(value.model_extra or {}), **(value.__pydantic_private__ or {})}
    return None


def _first_change(pairs: Iterable[tuple[Any, Any]], exact: bool) -> tuple[Any, Any] | None:
    for sent, back in pairs:
        if change := find_change(sent, back, exact):
            return change
    return None


def find_change(sent: Any, back: Any, exact: bool) -> tuple[Any, Any] | None:
    """The first part that differs, as it was sent and as it came back.

    Unless `exact`, a part may come back as another type if it is equal, as 1 does as 1.0.
    """
    same_type = type(sent) is type(back)
    if same_type and type(sent) in _SCALARS:
        return None if sent == back else (sent, back)
    if exact and not same_type:
        return sent, back
    if isinstance(sent, dict) and isinstance(back, dict):
        if len(sent) != len(back):
            return sent, back
        keys = _first_change(zip(sent, back, strict=True), exact)
        if keys and (exact or sent.keys() != back.keys()):
            return keys
        return _first_change(((sent[key], back[key]) for key in sent), exact)
    if any(isinstance(sent, kind) and isinstance(back, kind) for kind in (list, tuple)):
        if len(sent) != len(back):
            return sent, back
        return _first_change(zip(sent, back, strict=True), exact)
    if (fields := _fields(sent)) is not None and (same_type or sent == back):
        theirs = _fields(back) or {}
        # A model keeps the values of its cached properties among its fields.
        names = fields.keys() & theirs.keys() if same_type else fields
        return _first_change(((fields[name], theirs.get(name)) for name in names), exact)
    if isinstance(sent, datetime) and same_type and sent.tzinfo and back.tzinfo:
        # In the hour that repeats when clocks change, == is false across zones.
        is_equal = sent == back or sent.astimezone(UTC) == back.astimezone(UTC)
        return None if is_equal else (sent, back)
    return None if sent == back else (sent, back)


def holds_non_finite(value: Any) -> bool:
    if isinstance(value, float):
        return not math.isfinite(value)
    if isinstance(value, Decimal):
        return value.is_nan()
    if isinstance(value, _COLLECTIONS):
        return any(map(holds_non_finite, value))
    parts = value if isinstance(value, dict) else _fields(value) or {}
    return any(map(holds_non_finite, parts.values()))
