import pytest

from hyperframes.sdk.stack import Stack
from tests.projects import example_project


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    """Tests may edit its files and kill its processes, and leave it as they found it."""
    with Stack(example_project(tmp_path_factory.mktemp("stack"))) as stack:
        yield stack
