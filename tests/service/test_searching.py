import pytest

from service import searching
from service.settings import ModelSettings


@pytest.mark.parametrize(("cores", "serving"), [(1, 1), (2, 1), (4, 3)])
def test_a_search_beside_requests_leaves_them_a_core(monkeypatch, cores, serving):
    monkeypatch.setattr(searching, "cpu_count", lambda: cores)
    settings = ModelSettings()
    assert searching.search_method(settings, wait=False).keywords == {"cores": serving}
    assert searching.search_method(settings, wait=True).keywords == {"cores": cores}
