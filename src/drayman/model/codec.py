"""Values to JSON and back. A value that would not come back as it went in is refused."""

import dataclasses
import sys
import types
import typing
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

import msgspec

MAX_NESTING = 100
DEFAULT_MAX_PAYLOAD = 1024 * 1024


class Unstorable(Exception):
    """Says what is wrong with a value. The caller knows, and adds, which value it was."""


def _is_pydantic(kind: object) -> bool:
    # A program that has such models has imported Pydantic, so there is no need to do so here.
    pydantic = sys.modules.get("pydantic")
    return pydantic is not None and isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)


def describe(value: object) -> str:
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'AEIOUaeio' else 'a'} {name}"


def _to_builtin(value: Any) -> Any:
    if _is_pydantic(type(value)):
        return msgspec.Raw(value.model_dump_json(by_alias=True, round_trip=True))
    if isinstance(value, PurePath):
        return str(value)
    for plain in (str, int, float):
        if isinstance(value, plain):
            return str.__str__(value) if plain is str else plain(value)
    raise Unstorable(f"{describe(value)} cannot be stored. Pass its id or its plain data instead")


def _from_builtin(kind: Any, value: Any) -> Any:
    if _is_pydantic(kind):
        return kind.model_validate_json(msgspec.json.encode(value))
    if isinstance(kind, type) and issubclass(kind, PurePath) and isinstance(value, str):
        return kind(value)
    return value


_encode = msgspec.json.Encoder(enc_hook=_to_builtin).encode


def _decoders(hint: Any) -> list[Callable[[bytes], Any]]:
    try:
        return [msgspec.json.Decoder(hint, dec_hook=_from_builtin).decode]
    except Exception as error:
        if typing.get_origin(hint) not in (typing.Union, types.UnionType):
            raise Unstorable(f"its type hint is not supported: {error}") from None
    # msgspec takes only unions whose members JSON tells apart. Try the others member by member.
    return [decoder for member in typing.get_args(hint) for decoder in _decoders(member)]


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    return dict(value) if _is_pydantic(type(value)) else None


def _equivalent(sent: Any, back: Any) -> bool:
    """Equality that also sees through `eq=False`, and the hour that repeats when clocks change."""
    if isinstance(sent, datetime) and isinstance(back, datetime) and sent.tzinfo and back.tzinfo:
        return sent.astimezone(UTC) == back.astimezone(UTC)
    if isinstance(sent, dict) and isinstance(back, dict):
        return sent.keys() == back.keys() and all(_equivalent(sent[k], back[k]) for k in sent)
    if type(sent) is type(back):
        if isinstance(sent, list | tuple):
            return len(sent) == len(back) and all(map(_equivalent, sent, back))
        if (fields := _fields(sent)) is not None:
            return _equivalent(fields, _fields(back))
    return bool(sent == back)


def _nesting(data: bytes) -> int:
    depth, level = 0, [msgspec.json.decode(data)]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [
            inner for item in level for inner in (item.values() if isinstance(item, dict) else item)
        ]
    return depth


class Codec:
    """Encodes and decodes the values of one type hint."""

    def __init__(self, hint: Any = Any) -> None:
        self._hint = hint
        self._decoders: list[Callable[[bytes], Any]] = []

    def decode(self, data: Any) -> Any:
        # Built late, so that a hint which cannot be served fails one value, not an import.
        self._decoders = decoders = self._decoders or _decoders(self._hint)
        problem: Exception | None = None
        for decoder in decoders:
            try:
                return decoder(data)
            except Exception as error:
                problem = problem or error
        raise Unstorable(f"it does not fit its type hint: {problem}")

    def encode(self, value: Any) -> bytes:
        try:
            data = _encode(value)
            if (
                len(data) > 2 * MAX_NESTING
                and data.count(b"[") + data.count(b"{") > MAX_NESTING
                and _nesting(data) > MAX_NESTING
            ):
                raise RecursionError
            back = self.decode(data)
            if back == value or _equivalent(value, back):
                return data
        except Unstorable:
            raise
        except RecursionError:
            raise Unstorable(
                f"it contains itself, or is nested more than {MAX_NESTING} levels deep"
            ) from None
        except Exception as error:
            raise Unstorable(f"it cannot be written as JSON: {error}") from None
        remedy = "Give it a type hint" if self._hint is Any else "Make the value and its hint agree"
        change = "changed" if type(back) is type(value) else f"as {describe(back)}"
        raise Unstorable(f"it would come back {change}. {remedy}, or use plain JSON values")


UNTYPED = Codec()


def check_size(data: bytes, limit: int) -> bytes:
    if len(data) > limit:
        raise Unstorable(
            f"{len(data):,} bytes is over the limit of {limit:,}. "
            "Store the data elsewhere and pass a key, or raise App(max_payload=...)"
        )
    return data
