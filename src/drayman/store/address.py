"""A server's URL, checked, with the connection settings that Drayman depends on."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, urlsplit

from redis import ConnectionPool
from redis.connection import parse_url

from drayman.errors import InvalidOption

_EXAMPLE = "Use redis://[user:password@]host:6379/0, rediss://... for TLS, or unix:///path"
# Drayman resends requests itself and reads replies as bytes, so these would only get in its way.
_OVERRULED = (
    "decode_responses",
    "health_check_interval",
    "max_connections",
    "retry_on_error",
    "retry_on_timeout",
    "timeout",
)


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    # The URL without its credentials, for messages.
    shown: str
    db: int
    # How long one try may take. A request makes several within its own deadline.
    try_timeout: float

    def connection_settings(self, parsed: Any, greet: object = None) -> dict[str, Any]:
        kept = {name: value for name, value in parsed.items() if name not in _OVERRULED}
        if "password" not in parsed:
            # A server that wants one hangs up on a long command, but says so to a short one.
            kept["redis_connect_func"] = greet
        timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), self.try_timeout)
        return {"protocol": 2, **kept, **timeouts, "max_connections": 2**31}


def _split(url: object) -> SplitResult:
    # No message here repeats the URL: when it is malformed, the password could be anywhere in it.
    if not isinstance(url, str):
        raise InvalidOption(f"the Redis URL must be a string, not {type(url).__name__}.")
    scheme, separator, _ = url.partition("://")
    if scheme in ("redis+cluster", "redis+sentinel"):
        raise InvalidOption(f"{scheme}:// URLs are not supported yet. {_EXAMPLE}")
    if not separator or scheme not in ("redis", "rediss", "unix"):
        raise InvalidOption(f"the Redis URL does not start with a known scheme. {_EXAMPLE}")
    try:
        parts = urlsplit(url)
        # An @ after the host means that a password was cut short, and its end would be shown.
        has_host = scheme != "unix" or parts.netloc.rpartition("@")[2]
        beyond = parts.fragment + (parts.path + parts.query if has_host else "")
        if parts.port == 0 or "@" in beyond:
            raise ValueError
        (parts.hostname or "").encode("idna")
    except ValueError:
        raise InvalidOption(
            "the Redis URL has a bad host or port. If its password has any of # / ? @ [ ], "
            f"percent-encode them. {_EXAMPLE}"
        ) from None
    if not (parts.path if scheme == "unix" else parts.hostname):
        raise InvalidOption(f"the Redis URL names no server. {_EXAMPLE}")
    if scheme != "unix" and not re.fullmatch(r"/?[0-9]*/?", parts.path):
        raise InvalidOption(f"the Redis URL's path must be a database number. {_EXAMPLE}")
    return parts


def parse_address(url: str, timeout: float) -> Address:
    parts = _split(url)
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    try:
        parsed = parse_url(url)  # type: ignore[no-untyped-call]
        try_timeout = min(parsed.get("socket_timeout") or timeout, 0.4 * timeout)
        if not try_timeout > 0:
            raise ValueError("socket_timeout must be more than 0")
        if parsed.get("protocol", 2) not in (2, 3, "2", "3"):
            raise ValueError("protocol must be 2 or 3")
        address = Address(url, shown, parsed.get("db", 0), try_timeout)
        # This opens no socket, but rejects what a later connection would.
        ConnectionPool(**address.connection_settings(parsed)).make_connection()
    except Exception as error:
        problem = re.sub(r".*unexpected keyword argument", "unknown option", str(error))
        raise InvalidOption(f"the Redis URL {shown} has a bad query: {problem}") from None
    return address
