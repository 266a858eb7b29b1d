"""Fixtures that pytest finds by itself wherever HyperFrames is installed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from hyperframes.sdk.stack import Stack


@pytest.fixture(scope="session")
def hyperframes_stack(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Stack]:
    """A real stack on a scratch copy of the project. Use it with `Client.connect(project=stack.project)`."""
    from hyperframes.sdk.stack import Stack, copy_project

    start = request.config.invocation_params.dir
    project = next(
        (f for f in (start, *start.parents) if (f / "agents.yaml").exists()), request.config.rootpath
    )
    with Stack(copy_project(project, tmp_path_factory.mktemp("hyperframes"))) as stack:
        yield stack
