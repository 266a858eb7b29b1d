"""Users of a stack, outside the browser."""

import time

import httpx

from hyperframes.protocol import names, tokens
from hyperframes.sdk.settings import TOKEN_SECRET, Settings


def token_of(stack, user, *roles):
    secret = Settings.of(names.GATEWAY, stack.project).secret(TOKEN_SECRET)
    return tokens.issue(secret, tokens.NewToken(user, roles), now_seconds=int(time.time())).token


def call(stack, path, body=None, user=("root", "admin"), url=None):
    """A GET, or with a body, a POST."""
    return httpx.request(
        "GET" if body is None else "POST",
        f"{url or stack.status().url}/v1/{path}",
        json=body,
        headers={"Authorization": f"Bearer {token_of(stack, *user)}"},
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
