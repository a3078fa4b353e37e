"""`/predict` and `/events` as bare ASGI: FastAPI's routing and validation cost more than a prediction."""

import asyncio
import codecs
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import msgspec
from pydantic_core import from_json
from starlette.types import ASGIApp, Receive, Scope, Send

from service.metrics import Metrics
from service.worker import Refusal, Scored, Worker
from streams.values import quoted

LARGEST_BODY = 32 * 2**20
_INLINE_BODY = 32 * 2**10


class HotRoutes:
    """Middleware that answers the two routes itself. `service.schema` describes them."""

    def __init__(self, app: ASGIApp, worker: Worker, metrics: Metrics) -> None:
        self._app = app
        self._worker = worker
        self._metrics = metrics
        # Apart from the threads that write, which an outage of the log can tie up.
        self._scoring = ThreadPoolExecutor(1, "scoring")
        self._routes = {
            "/predict": {"GET": self._predict_query, "POST": self._predict_body},
            "/events": {"POST": self._events},
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        methods = self._routes.get(scope["path"]) if scope["type"] == "http" else None
        if methods is None:
            await self._app(scope, receive, send)
            return
        start = time.perf_counter()
        headers = [(b"content-type", b"application/json")]
        try:
            if scope["method"] not in methods:
                headers.append((b"allow", ", ".join(methods).encode()))
                raise Refusal(405, f"{scope['path']} takes {' or '.join(methods)}")
            status, answer = await methods[scope["method"]](scope, receive)
        except Refusal as refusal:
            status, answer = refusal.status, {"detail": str(refusal)}
        body = msgspec.json.encode(answer)
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        self._metrics.observe(scope["path"], status, time.perf_counter() - start)

    async def _predict_query(self, scope: Scope, receive: Receive) -> tuple[int, object]:
        try:
            pairs = parse_qsl(scope["query_string"].decode(), keep_blank_values=True, errors="strict")
        except UnicodeDecodeError:
            raise Refusal(400, "the query is not UTF-8") from None
        record = dict(pairs)
        if len(record) < len(pairs):
            ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
            raise Refusal(422, f"{quoted(name)} is given more than once")
        return await self._answer(self._worker.predict([record], numbered=False), many=False)

    async def _predict_body(self, scope: Scope, receive: Receive) -> tuple[int, object]:
        if scope["query_string"]:
            raise Refusal(422, "POST /predict takes its rows, and their ids, in the body, not in the query")
        body = await _read(receive)
        # A large request is scored on a thread, so that the small ones do not queue behind it.
        if len(body) > _INLINE_BODY:
            return await self._answer(*await asyncio.wrap_future(self._scoring.submit(self._score, body)))
        return await self._answer(*self._score(body))

    def _score(self, body: bytes) -> tuple[Scored, bool]:
        try:
            rows = from_json(body.removeprefix(codecs.BOM_UTF8))
        except ValueError as error:
            raise Refusal(400, f"the body is not JSON: {error}") from None
        many = isinstance(rows, list)
        return self._worker.predict(rows if many else [rows], numbered=many), many

    async def _answer(self, scored: Scored, many: bool) -> tuple[int, object]:
        if scored.events:
            await asyncio.to_thread(self._worker.append, scored.events, scored.ids)
        if scored.not_ready:
            raise Refusal(503, scored.not_ready)
        return 200, scored.answers if many else scored.answers[0]

    async def _events(self, scope: Scope, receive: Receive) -> tuple[int, object]:
        receipt = await asyncio.to_thread(self._worker.take, await _read(receive))
        if receipt.rejected:
            self._worker.rejections.add(len(receipt.rejected))
        return 422 if receipt.rejected and not receipt.accepted else 202, receipt


async def _read(receive: Receive) -> bytes:
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refusal(400, "the request was cut short")
        body += message.get("body", b"")
        if len(body) > LARGEST_BODY:
            raise Refusal(413, f"the body is over {LARGEST_BODY >> 20} MiB; send it in several requests")
        if not message.get("more_body"):
            return bytes(body)
