import pytest

from hyperframes.sdk.stack import Stack
from tests.integration.security.office import FILES, acting_as
from tests.projects import write_project


@pytest.fixture(scope="package")
def office(tmp_path_factory):
    project = write_project(tmp_path_factory.mktemp("office"), FILES)
    with Stack(project) as stack:
        yield stack


@pytest.fixture
async def local(office):
    async with acting_as(office, "local") as node:
        yield node


@pytest.fixture
async def finance(office):
    async with acting_as(office, "finance-agent") as node:
        yield node


@pytest.fixture
async def report(office):
    async with acting_as(office, "report-agent") as node:
        yield node
