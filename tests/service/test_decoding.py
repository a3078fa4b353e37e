import pytest

from service.decoding import decoder_for
from service.errors import UserError
from service.settings import ServeSettings, load
from streams.errors import Unavailable
from streams.events import Event
from tests.streams.registry import avro, framed, record, running_registry


def test_the_settings_reach_the_decoder_and_the_registry(monkeypatch):
    monkeypatch.setenv("SUREFOOT_IGNORE", "a, b.c")
    monkeypatch.setenv("SUREFOOT_SCHEMA_REGISTRY_PASSWORD", "pw")
    schema = record("Row", no="int", a="int", x="int")
    with running_registry() as registry:
        flags = {"task": "regression", "id": "no", "schema_registry": registry.url}
        decoder = decoder_for(load(ServeSettings, flags | {"schema_registry_user": "me"}))
        raw = framed(registry.add(schema), avro(schema, {"no": 1, "a": 2, "x": 3}))
        assert decoder.decode(raw) == Event({"x": 3}, id="1")
        assert registry.requests == ["Basic bWU6cHc="]
    with pytest.raises(Unavailable, match="cannot reach the schema registry"):
        decoder.decode(framed(2, b""))


def test_a_wrong_registry_url_is_not_echoed():
    with pytest.raises(UserError, match="--schema-registry") as error:
        load(ServeSettings, {"task": "regression", "schema_registry": "me:hunter2@localhost"})
    assert "hunter2" not in str(error.value)
