import pytest

from tests.integration.gateway.office import office_stack


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    with office_stack(tmp_path_factory.mktemp("office")) as started:
        yield started
