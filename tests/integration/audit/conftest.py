import pytest

from tests.integration.audit.office import clerks_project, office_in


@pytest.fixture(scope="package")
def office(tmp_path_factory):
    """Shared by the tests that leave the ledger sound."""
    with office_in(clerks_project(tmp_path_factory.mktemp("office"))) as office:
        yield office
