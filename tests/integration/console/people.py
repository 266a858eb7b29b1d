"""Users of a stack, outside the browser."""

import httpx

from hyperframes.cli.benchmarks.figures import token


def call(stack, path, body=None, user=("root", "admin"), url=None):
    """A GET, or with a body, a POST."""
    return httpx.request(
        "GET" if body is None else "POST",
        f"{url or stack.status().url}/v1/{path}",
        json=body,
        headers={"Authorization": f"Bearer {token(stack, *user)}"},
        timeout=60,
        trust_env=False,
    )


def start(stack, workflow, given, wait=0, user=("root", "admin")):
    answer = call(stack, f"runs?wait={wait}", {"workflow": workflow, "input": given}, user)
    assert answer.is_success, answer.text
    return answer.json()


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path().read_bytes()
