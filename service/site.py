"""All of a service's models behind one port: each under `/models/NAME`, and a lone one at the root too."""

from collections.abc import Collection, Mapping
from functools import partial
from html import escape
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.types import Receive, Scope, Send

from service.api import create_app, guarded_app
from service.guard import Guard
from service.inference.routes import inference_app
from service.metrics import Metrics, exposition
from service.model_routes import json_response
from service.refusal import Refusal
from service.worker import Worker

_PREFIX = "/models/"


def plain_model(names: Collection[str]) -> str | None:
    """The model that plain `/predict` goes to."""
    return next((name for name in names if len(names) == 1 or name == "default"), None)


class Site:
    def __init__(self, exporters: Mapping[str, Metrics], guard: Guard) -> None:
        self._apps = {name: create_app(exporter, guard) for name, exporter in exporters.items()}
        self._index = _index(exporters, guard)
        self._inference = inference_app(exporters, guard, partial(_check_ready, exporters))
        self._plain = self._apps.get(plain_model(exporters) or "")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, app = scope["path"], self._index
        if path.startswith(_PREFIX):
            name, slash, _ = path.removeprefix(_PREFIX).partition("/")
            if slash and name in self._apps:
                app, scope["root_path"] = self._apps[name], _PREFIX + name
        elif path == "/v2" or path.startswith("/v2/"):
            app = self._inference
        elif self._plain and (path == "/predict" or (len(self._apps) == 1 and path != "/models")):
            app = self._plain
        await app(scope, receive, send)


def _index(exporters: Mapping[str, Metrics], guard: Guard) -> FastAPI:
    """The routes that are about all the models."""
    app, workers = guarded_app(guard), {name: exporter.worker for name, exporter in exporters.items()}

    def states() -> list[dict[str, Any]]:
        return [_state(name, worker) for name, worker in workers.items()]

    @app.get("/models")
    async def models() -> Response:
        """Each model, and why it cannot answer or learn, if it cannot."""
        return json_response(states())

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """Every model's metrics."""
        return Response(exposition(exporters.values()), media_type=CONTENT_TYPE_LATEST)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """200 once every model has started or failed: a restart would mend nothing, and stop the rest."""
        any_started = any(worker.snapshots.served for worker in workers.values())
        for worker in workers.values():
            # A failed learner has no failure while it is being tried again.
            if not ((vitals := worker.vitals).failure or vitals.restarts or (any_started and worker.outage)):
                worker.served()
        return {"status": "ok"}

    @app.get("/readyz")
    async def readiness() -> dict[str, str]:
        """200 once any model answers. Each has a `/readyz` of its own too."""
        _check_ready(exporters)
        return {"status": "ready"}

    @app.get("/", response_class=HTMLResponse)
    async def index() -> Response:
        """Links to the models' pages."""
        items = "".join(
            f'<li><a href="models/{state["name"]}/">{state["name"]}</a>: '
            f"{escape(state['failure'] or state['not_ready'] or 'ready')}"
            for state in states()
        )
        return HTMLResponse(
            f'<!doctype html><title>Surefoot</title><link rel="icon" href="data:,"><ul>{items}</ul>'
        )

    @app.api_route("/{path:path}", methods=["GET", "POST"], include_in_schema=False)
    async def elsewhere(path: str) -> Response:
        name = path.removeprefix("models/")
        if name != path and name in workers:
            return RedirectResponse(f"{name}/")
        raise Refusal(404, f"a model's routes are under /models/NAME/, where NAME is {', '.join(workers)}")

    return app


def _check_ready(exporters: Mapping[str, Metrics]) -> None:
    if all(_state(name, exporter.worker)["not_ready"] for name, exporter in exporters.items()):
        raise Refusal(503, "no model can answer yet; /models says why")


def _state(name: str, worker: Worker) -> dict[str, Any]:
    try:
        not_ready = worker.served().snapshot.not_ready
    except Refusal as refusal:
        not_ready = str(refusal)
    return {"name": name, "not_ready": not_ready, "failure": worker.vitals.failure}
