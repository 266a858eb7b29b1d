import pytest

from tests.integration.llm.provider import Provider


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider
