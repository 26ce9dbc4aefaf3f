import pytest


@pytest.fixture(params=["mrc", "metaroce"])
def protocol(request):
    return request.param


@pytest.fixture
def endpoint(endpoint):
    """With a token, and with few sockets, which makes them quick to open."""
    return lambda planes=1, **options: endpoint(
        planes, **{"token": "ours", "entropies": 2} | options
    )
