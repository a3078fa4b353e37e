"""The HTTP application."""

from importlib import metadata, resources
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from service.hot_routes import HotRoutes
from service.metrics import Metrics
from service.schema import describe_hot_routes
from service.worker import Refusal, Worker

_PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'"
)


def create_app(worker: Worker) -> FastAPI:
    app = FastAPI(title="Surefoot", version=metadata.version("surefoot"), redoc_url=None)
    exporter = Metrics(worker)
    app.add_middleware(HotRoutes, worker=worker, metrics=exporter)
    html = resources.files("service").joinpath("status.html").read_text(encoding="utf-8")
    starting: dict[int | str, dict[str, Any]] = {503: {"description": "The learner is starting."}}

    @app.exception_handler(Refusal)
    async def refuse(request: Request, refusal: Refusal) -> Response:
        return JSONResponse({"detail": str(refusal)}, refusal.status)

    @app.get("/status", responses=starting)
    async def status() -> Response:
        """The served model, its members, the counts and the latest alarms, searches and promotions."""
        return Response(msgspec.json.encode(worker.status()), media_type="application/json")

    @app.get("/metrics", response_class=PlainTextResponse, responses=starting)
    async def metrics() -> Response:
        """Metrics for Prometheus."""
        return Response(exporter.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/healthz", responses=starting)
    async def health() -> dict[str, str]:
        """200 once the service has started: `/events` accepts and `/status` answers."""
        worker.served()
        return {"status": "ok"}

    @app.get("/readyz", responses={503: {"description": "There is no model yet."}})
    async def readiness() -> dict[str, str]:
        """200 once `/predict` answers."""
        if reason := worker.served().snapshot.not_ready:
            raise Refusal(503, reason)
        return {"status": "ready"}

    @app.get("/", response_class=HTMLResponse)
    async def status_page() -> Response:
        """A live page of the status."""
        return HTMLResponse(html, headers={"content-security-policy": _PAGE_POLICY})

    describe_hot_routes(app.openapi())
    return app
