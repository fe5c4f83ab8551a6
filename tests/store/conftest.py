import uuid

import pytest

from tests.store.s3 import s3_server
from tradeoff.store.store import Store


@pytest.fixture(scope="session")
def s3():
    with s3_server() as uri:
        yield uri


@pytest.fixture
def on_s3(s3):
    return Store(s3(f"bucket/{uuid.uuid4().hex}")).create()


@pytest.fixture
def in_folder(tmp_path):
    return Store(tmp_path / "store").create()


@pytest.fixture(params=["in_folder", "on_s3"])
def either(request):
    return request.getfixturevalue(request.param)
