"""Values to JSON and back. A value that would not come back as it went in is refused."""

import types
import typing
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import msgspec

from drayman.model.likeness import find_change, holds_non_finite, is_plain, is_pydantic

MAX_NESTING = 100
DEFAULT_MAX_PAYLOAD = 1024 * 1024


class Unstorable(Exception):
    """Says what is wrong with a value. The caller knows, and adds, which value it was."""


def describe(value: object) -> str:
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'AEIOaeio' else 'a'} {name}"


def _to_builtin(value: Any) -> Any:
    if is_pydantic(type(value)):
        return msgspec.Raw(value.model_dump_json(by_alias=True, round_trip=True))
    if isinstance(value, PurePath):
        return str(value)
    for plain in (str, int, float):
        if isinstance(value, plain):
            return str.__str__(value) if plain is str else plain(value)
    raise Unstorable(f"{describe(value)} cannot be stored. Pass its id or its plain data instead")


def _from_builtin(kind: Any, value: Any) -> Any:
    if is_pydantic(kind):
        return kind.model_validate_json(msgspec.json.encode(value))
    for base, stored in ((PurePath, str), (str, str), (int, int), (float, float)):
        if type(value) is stored and base in getattr(kind, "__mro__", ()):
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


def _nesting(data: bytes) -> int:
    depth, level = 0, [msgspec.json.decode(data)]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [
            inner for item in level for inner in (item.values() if isinstance(item, dict) else item)
        ]
    return depth


def _as_bytes(data: Any) -> bytes:
    return data.encode() if isinstance(data, str) else bytes(data)


def _is_too_deep(data: bytes) -> bool:
    return (
        len(data) > 2 * MAX_NESTING
        and data.count(b"[") + data.count(b"{") > MAX_NESTING
        and _nesting(data) > MAX_NESTING
    )


class Codec:
    """Encodes and decodes the values of one type hint.

    With `exact`, even an equal value of another type is a change, as 1 is for an IntEnum.
    `remedy` is what to tell a user whose value would change.
    """

    def __init__(self, hint: Any = Any, *, exact: bool = False, remedy: str = "") -> None:
        self._hint = hint
        self._exact = exact
        self._remedy = remedy or (
            "Give it a type hint" if hint is Any else "Make the value and its hint agree"
        )
        self._decoders: list[Callable[[bytes], Any]] = []

    def decode(self, data: Any) -> Any:
        # Built late, so that a hint which cannot be served fails one value, not an import.
        self._decoders = decoders = self._decoders or _decoders(self._hint)
        problem: Exception | None = None
        fitting = []
        for decoder in decoders:
            try:
                value = decoder(data)
                # Decoding ignores unknown fields, so a union's first fit may not be its best.
                if len(decoders) == 1 or _encode(value) == _as_bytes(data):
                    return value
                fitting.append(value)
            except Exception as error:
                problem = problem or error
        if fitting:
            return fitting[0]
        raise Unstorable(f"it does not fit its type hint: {problem}")

    def encode(self, value: Any) -> bytes:
        try:
            data = _encode(value)
            if _is_too_deep(data):
                raise RecursionError
            try:
                self._check_return(value, self.decode(data))
            except (Unstorable, ArithmeticError):
                if holds_non_finite(value):
                    raise Unstorable("JSON has no NaN or infinity. Use None or text") from None
                raise
        except Unstorable:
            raise
        except RecursionError:
            raise Unstorable(
                f"it contains itself, or is nested more than {MAX_NESTING} levels deep"
            ) from None
        except Exception as error:
            raise Unstorable(f"it cannot be written as JSON: {error}") from None
        return data

    def _check_return(self, value: Any, back: Any) -> None:
        if is_plain(value) and back == value:
            return
        if change := find_change(value, back, self._exact):
            sent, got = change
            part = "it" if sent is value else f"{describe(sent)} in it"
            fate = "changed" if type(got) is type(sent) else f"as {describe(got)}"
            raise Unstorable(
                f"{part} would come back {fate}. {self._remedy}, or use plain JSON values"
            )


UNTYPED = Codec()


def check_size(data: bytes, limit: int) -> bytes:
    if len(data) > limit:
        raise Unstorable(
            f"{len(data):,} bytes is over the limit of {limit:,}. "
            "Store the data elsewhere and pass a key, or raise App(max_payload=...)"
        )
    return data
