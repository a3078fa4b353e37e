"""Reading the bodies of requests within the limits on size, time and memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import Message, Receive, Scope

from service.limits import (
    MAX_BODY_BYTES,
    MAX_BRACKETS,
    MAX_HELD_BYTES,
    MAX_ROWS,
    MAX_SEPARATORS,
    SMALL_BODY_BYTES,
    STALL_SECONDS,
    UPLOAD_SECONDS,
)
from service.refusal import Refusal


class Bodies:
    """The bodies that one route holds."""

    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def read(self, scope: Scope, receive: Receive) -> AsyncIterator[bytes]:
        """A request's body, which counts as held until the block ends. Raises Refusal."""
        _check_headers(dict(scope["headers"]))
        deadline = asyncio.get_running_loop().time() + UPLOAD_SECONDS
        # Bytes count as they arrive, so an upload that only announces a size holds nothing.
        arrived, size, more = bytearray(), 0, True
        try:
            while more:
                message = await _next_part(receive, deadline)
                part, more = message.get("body", b""), message.get("more_body", False)
                size += len(part)
                self._held += len(part)
                _check_size(size)
                if self._held > MAX_HELD_BYTES and size > SMALL_BODY_BYTES:
                    reason = f"this route already holds {MAX_HELD_BYTES >> 20} MiB of requests; retry later"
                    raise Refusal(429, reason, {"retry-after": "1"})
                arrived += part
            body = bytes(arrived)
            del arrived
            yield body
        finally:
            self._held -= size


def check_values(body: bytes) -> None:
    """Refuse JSON that would be huge once parsed: `{},` grows 25-fold. Marks inside text count too."""
    if len(body) <= MAX_BRACKETS:
        return
    if max(map(body.count, (b",", b"\n", b"\r"))) > MAX_SEPARATORS:
        raise too_large(f"the body has over {MAX_SEPARATORS:,} commas or lines")
    if body.count(b"[") + body.count(b"{") > MAX_BRACKETS:
        raise too_large(f"the body has over {MAX_BRACKETS:,} objects and arrays")


def check_count(count: int, what: str, limit: int = MAX_ROWS) -> None:
    if count > limit:
        raise too_large(f"the body has {count:,} {what} and the limit is {limit:,}")


def too_large(cause: str) -> Refusal:
    return Refusal(413, f"{cause}; send it in several requests")


def _check_headers(headers: dict[bytes, bytes]) -> None:
    if headers.get(b"content-encoding", b"").lower() not in (b"", b"identity"):
        reason = "the body has a Content-Encoding; send it uncompressed"
        raise Refusal(415, reason, {"accept-encoding": "identity"})
    _check_size(int(headers.get(b"content-length", b"").lstrip(b"0") or 0))


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise too_large(f"the body is over {MAX_BODY_BYTES >> 20} MiB")


async def _next_part(receive: Receive, deadline: float) -> Message:
    try:
        async with asyncio.timeout_at(min(deadline, asyncio.get_running_loop().time() + STALL_SECONDS)):
            message = await receive()
    except TimeoutError:
        reason = f"the body paused for {STALL_SECONDS} seconds, or took over {UPLOAD_SECONDS} in all"
        raise Refusal(408, reason, {"connection": "close"}) from None
    if message["type"] == "http.disconnect":
        raise Refusal(400, "the request was cut short")
    return message
