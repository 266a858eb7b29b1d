from contextlib import ExitStack

import pytest

from tests.integration.gateway.office import http, office_stack, second_gateway, token_for


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    with office_stack(tmp_path_factory.mktemp("office")) as started:
        yield started


@pytest.fixture(scope="package")
def replica(stack):
    with second_gateway(stack) as (url, _):
        yield url


@pytest.fixture
def person(stack):
    """Makes an HTTP client for a user with these roles."""
    with ExitStack() as clients:
        yield lambda user, *roles, url=None, **limits: clients.enter_context(
            http(url or stack.status().url, token_for(stack, user, *roles, **limits))
        )


@pytest.fixture
def ana(person):
    return person("ana", "analyst")


@pytest.fixture
def admin(person):
    return person("root", "admin")
