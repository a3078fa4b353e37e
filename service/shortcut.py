"""Answers `GET /predict` from the connection: an ASGI task and its two writes cost more than a prediction.

Uvicorn still parses the request, orders pipelined ones, and times out and drains the connection.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from service.connections import Connection
from service.queries import Queries

_ANSWER = b"HTTP/1.1 200 OK\r\n%bcontent-type: application/json\r\ncontent-length: %d\r\n%b\r\n%b"


class Shortcut(Connection):
    def __init__(self, routes: Mapping[str, Queries], **settings: Any) -> None:
        super().__init__(**settings)
        self._routes = routes

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        scope = cycle.scope
        queries = self._routes.get(scope["path"])
        # A client that is not reading must be waited for, or its answers would pile up in memory.
        if queries is None or scope["method"] != "GET" or self.flow.write_paused:
            self.start_task(cycle)
        else:
            queries.ask(_Request(self, cycle), scope["query_string"])

    def start_task(self, cycle: RequestResponseCycle) -> None:
        super()._start_asgi_task(cycle, self.app)


class _Request(NamedTuple):
    connection: Shortcut
    cycle: RequestResponseCycle

    def answer(self, body: bytes) -> None:
        cycle = self.cycle
        if cycle.transport.is_closing():
            return
        defaults = b"".join([b"%b: %b\r\n" % header for header in cycle.default_headers])
        closing = b"" if cycle.keep_alive else b"connection: close\r\n"
        cycle.transport.write(_ANSWER % (defaults, len(body), closing, body))
        cycle.response_started = cycle.response_complete = True
        if closing:
            cycle.transport.close()
        self.connection.on_response_complete()

    def pass_on(self) -> None:
        self.connection.start_task(self.cycle)
