"""The HTTP application."""

import time
from collections.abc import Awaitable, Callable
from importlib import metadata
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST

from service import page
from service.guard import READING_METHODS, Guard
from service.hot_routes import HotRoutes
from service.metrics import Metrics, exposition
from service.model_routes import json_response, model_routes
from service.refusal import Refusal
from service.schema import describe_guard, describe_hot_routes, refusal_response

# No page may load anything from elsewhere, or be framed by a site that steers the operator's clicks.
_PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src 'self' data:; "
    "script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
)


def guarded_app(guard: Guard) -> FastAPI:
    """An application whose routes may raise a `Refusal`, and need the guard's leave to change anything."""
    app = FastAPIOffline(title="Surefoot", version=metadata.version("surefoot"), redoc_url=None)

    @app.middleware("http")
    async def protect(request: Request, route: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            if request.method not in READING_METHODS:
                guard.check(request.scope)
            response = await route(request)
        except Refusal as refusal:
            response = JSONResponse({"detail": str(refusal)}, refusal.status, refusal.headers)
        response.headers["content-security-policy"] = _PAGE_POLICY
        return response

    return app


def create_app(exporter: Metrics, guard: Guard) -> FastAPI:
    """One model's routes."""
    app, worker, html = guarded_app(guard), exporter.worker, page.render()
    starting: dict[int | str, dict[str, Any]] = {503: refusal_response("The learner is starting.")}
    # Added last, so that it is outermost and its two routes pay for nothing else.
    app.add_middleware(HotRoutes, worker=worker, guard=guard, latencies=exporter.latencies)

    @app.get("/status", responses=starting)
    async def status() -> Response:
        """The served model, its members, the counts and the latest alarms, searches and promotions."""
        return json_response(worker.status())

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Metrics for Prometheus."""
        return Response(exposition([exporter]), media_type=CONTENT_TYPE_LATEST)

    @app.get("/healthz", responses=starting)
    async def health() -> dict[str, str]:
        """200 once the service has started: `/events` accepts and `/status` answers."""
        worker.served()
        return {"status": "ok"}

    @app.get("/readyz", responses={503: refusal_response("There is no model yet.")})
    async def readiness() -> dict[str, str]:
        """200 once `/predict` answers."""
        if reason := worker.served().snapshot.not_ready:
            raise Refusal(503, reason)
        return {"status": "ready"}

    @app.get("/", response_class=HTMLResponse)
    async def status_page() -> Response:
        """A live page of the model's error, its incidents and the service."""
        return HTMLResponse(html)

    @app.get("/story", include_in_schema=False)
    async def story() -> Response:
        """All that the page shows. Ages are measured from `now`, as the reader's clock may be wrong."""
        return json_response({"status": worker.status(), "story": worker.story(), "now": time.time()})

    app.include_router(model_routes(worker))
    describe_hot_routes(app.openapi())
    describe_guard(app.openapi())
    return app
