from contextlib import closing

import pytest

from tests.integration.deploy.cluster import Cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as started:
        started.wait_ready()
        yield started
