"""Schemathesis against a running service. For a longer run, raise SUREFOOT_FUZZ_EXAMPLES."""

import os

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

EXAMPLES = int(os.environ.get("SUREFOOT_FUZZ_EXAMPLES", 30))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
VALUE = {"type": ["number", "string", "boolean", "null"]}


def fuzz(service):
    """Gives each method, path and status that was seen. The service has learned `linear_events`."""
    document = service.http.get("/openapi.json").json()
    _name_the_fields(document["paths"])
    schema, seen = schemathesis.openapi.from_dict(document), set()
    with requests.Session() as session:
        session.trust_env = False
        for result in schema.get_all_operations():
            _fuzz_operation(service, result.ok(), session, seen)
    return seen


def _fuzz_operation(service, operation, session, seen):
    takes_input = operation.path in ("/predict", "/events")
    modes = list(schemathesis.GenerationMode) if takes_input else [schemathesis.GenerationMode.POSITIVE]
    headers = {name: value for name, value in service.http.headers.items() if name == "authorization"}

    @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]))
    def call(case):
        response = case.call(base_url=str(service.http.base_url), session=session, headers=headers)
        case.validate_response(response, checks=CHECKS)
        seen.add((case.method.upper(), operation.path, response.status_code))

    call()


def _name_the_fields(paths):
    """The document cannot know a model's features, and rows of random names alone never reach the model."""
    row = {"type": "object", "properties": {"x": {"type": "number"}, "city": VALUE, "id": VALUE}}
    row |= {"required": ["x"], "additionalProperties": False}
    event = {"type": "object", "properties": {"features": row, "label": VALUE, "id": VALUE, "served": {}}}
    event |= {"required": ["features", "label"], "additionalProperties": False}
    paths["/predict"]["get"]["parameters"] += [
        {"name": name, "in": "query", "schema": schema} for name, schema in row["properties"].items()
    ]
    for path, shape in (("/predict", row), ("/events", event)):
        options = paths[path]["post"]["requestBody"]["content"]["application/json"]["schema"]["anyOf"]
        options[:0] = [shape, {"type": "array", "items": shape}]
