"""The OpenAPI description of the routes that `service.hot_routes` answers."""

from typing import Any

import msgspec

from service.answers import Prediction
from service.worker import Receipt

_ROW = {"type": "object", "additionalProperties": {"type": ["number", "string", "boolean", "null"]}}
_OBJECT = {"type": "object"}
_REASON = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
_FEATURES = {"x": 1.5, "city": "Oslo"}


def describe_hot_routes(openapi: dict[str, Any]) -> None:
    (prediction, receipt), schemas = msgspec.json.schema_components(
        [Prediction, Receipt], ref_template="#/components/schemas/{name}"
    )
    openapi.setdefault("components", {}).setdefault("schemas", {}).update(schemas)
    too_large = _response("The body is too large.", _REASON)
    refusals = {
        "400": _response("The request cannot be parsed.", _REASON),
        "422": _response("A value is wrong, or the model knows none of a row's features.", _REASON),
        "503": _response("There is no model yet, or a row with an id could not be logged.", _REASON),
    }
    about_ids = "A row with an `id` is logged with its answer, and waits for its label."
    get = {
        "summary": "Predict one row",
        "description": f"Each query parameter is a feature. {about_ids}",
        "parameters": [{"name": "row", "in": "query", "explode": True, "schema": _ROW, "example": _FEATURES}],
        "responses": {"200": _response("The prediction.", prediction), **refusals},
    }
    post = {
        "summary": "Predict one row or many",
        "description": f"An array of rows gets an array of predictions. {about_ids}",
        "requestBody": _body({"application/json": {"schema": _one_or_many(_OBJECT), "example": _FEATURES}}),
        "responses": {"200": _response("The predictions.", _one_or_many(prediction)), "413": too_large}
        | refusals,
    }
    event = {"features": _FEATURES, "label": 3}
    events = {
        "summary": "Send events",
        "description": "One object, an array or JSON Lines. A broken event does not hold back the others.",
        "requestBody": _body(
            {
                "application/json": {"schema": _one_or_many(_OBJECT), "example": event},
                "application/x-ndjson": {"schema": {"type": "string"}},
            }
        ),
        "responses": {
            "202": _response("The accepted events are durable.", receipt),
            "400": _response("The body is empty.", _REASON),
            "413": too_large,
            "422": _response("Every event was rejected.", {"anyOf": [receipt, _REASON]}),
            "503": _response("The log or topic cannot be written to.", _REASON),
        },
    }
    openapi["paths"] = {"/predict": {"get": get, "post": post}, "/events": {"post": events}} | openapi[
        "paths"
    ]


def _one_or_many(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


def _body(content: dict[str, Any]) -> dict[str, Any]:
    return {"required": True, "content": content}


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
