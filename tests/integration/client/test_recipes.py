"""The examples in the manual run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.projects import REPO


def recipes(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (REPO / "docs" / page).read_text(), re.M | re.S)
    assert found
    return found


def run(stack, *command):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=stack.project, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_python_examples_run(stack):
    run(stack, sys.executable, "-c", "\n".join(recipes("client.md", "python")))


@pytest.mark.parametrize("program", ["curl", "grpcurl"])
def test_the_shell_examples_run(stack, program):
    if not shutil.which(program) or not shutil.which("jq"):
        pytest.skip(f"{program} or jq is not installed")
    [recipe] = [text for text in recipes("api.md", "sh") if f" {program} " in text]
    assert "run_completed" in run(stack, "bash", "-euo", "pipefail", "-c", recipe)
