"""The recipes for other services run as they are written, with the limited token that they ask for."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from hyperframes.sdk.stack import Stack
from tests.integration.deploy.host import TOOLS, run, tool
from tests.integration.deploy.jobs import succeed
from tests.integration.deploy.manual import documented


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    tool("jq")
    project = tmp_path_factory.mktemp("recipes")
    succeed(project, None, "init")
    path = os.pathsep.join(map(str, (Path(sys.executable).parent, TOOLS, os.environ["PATH"])))
    with Stack(project):
        setup = documented("recipes.md", "sh", "hyperframes token") + "env -0"
        done = run("bash", "-ec", setup, cwd=project, env=os.environ | {"PATH": path})
        yield dict(each.split("=", 1) for each in done.stdout.split("\0") if each)


@pytest.mark.parametrize(
    ("language", "containing", "program", "command"),
    [
        ("python", "BlockingClient", "bash", "python -c"),
        ("sh", "{ curl ", "curl", "bash -euo pipefail -c"),
        ("sh", "{ grpcurl ", "grpcurl", "bash -euo pipefail -c"),
        ("js", "fetch(", "node", "node --input-type=module --eval"),
    ],
    ids=["python", "curl", "grpcurl", "node"],
)
def test_each_recipe_gets_its_four_results(environment, tmp_path, language, containing, program, command):
    tool(program)
    recipe = documented("recipes.md", language, containing)
    assert run(*shlex.split(command), recipe, cwd=tmp_path, env=environment).stdout == "59.97\n" * 4
