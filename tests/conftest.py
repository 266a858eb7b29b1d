import os

import pytest
from hypothesis import HealthCheck, settings

from hyperframes.sdk.stack import Stack
from tests.projects import example_project

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

for name in ("HYPERFRAMES_URL", "HYPERFRAMES_TOKEN", "HYPERFRAMES_PROJECT"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def example_stack(tmp_path_factory):
    """One stack on the unchanged example project, for tests that neither edit it nor kill its processes."""
    with Stack(example_project(tmp_path_factory.mktemp("example"))) as stack:
        yield stack
