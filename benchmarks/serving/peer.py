"""The few lines of river, FastAPI and kafka-python that Surefoot replaces.

They run in the peers' environment. Libraries are imported late, as the benchmark imports this module too.
"""

import csv
import json
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.peers.learners import RIVER_TREES


def forest() -> Any:
    from river.forest import ARFRegressor

    return ARFRegressor(n_models=RIVER_TREES, seed=1)


def app() -> Any:
    """Async routes that validate nothing and skip FastAPI's encoder: the fastest way to write them."""
    from fastapi import FastAPI, Request
    from fastapi.responses import JSONResponse

    api, model = FastAPI(), forest()

    @api.get("/predict")
    async def one(request: Request) -> JSONResponse:
        row = {name: float(value) for name, value in request.query_params.items()}
        return JSONResponse({"prediction": model.predict_one(row)})

    @api.post("/predict")
    async def many(request: Request) -> JSONResponse:
        return JSONResponse([{"prediction": model.predict_one(row)} for row in await request.json()])

    @api.post("/events")
    async def events(request: Request) -> JSONResponse:
        for event in await request.json():
            model.learn_one(event["features"], event["label"])
        return JSONResponse({})

    return api


def kafka_rate(address: str, topic: str, count: int) -> float:
    """Events learned a second, from the first that arrives."""
    from kafka import KafkaConsumer

    model = forest()
    consumer = KafkaConsumer(topic, bootstrap_servers=address, auto_offset_reset="earliest")
    next(consumer)
    start = time.perf_counter()
    for message in islice(consumer, count):
        event = json.loads(message.value)
        model.learn_one(event["features"], event["label"])
    return count / (time.perf_counter() - start)


def file_rate(path: Path, target: str, count: int) -> float:
    """Rows read, predicted and learned a second."""
    model, start = forest(), time.perf_counter()
    with path.open() as file:
        lines: Iterable[dict[str, str]] = islice(csv.DictReader(file), count)
        for line in lines:
            row = {name: float(value) for name, value in line.items()}
            label = row.pop(target)
            model.predict_one(row)
            model.learn_one(row, label)
    return count / (time.perf_counter() - start)
