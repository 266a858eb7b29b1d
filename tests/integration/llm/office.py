"""What the tests of models do on a stack."""

import time

from hyperframes.protocol import tokens
from hyperframes.sdk.settings import TOKEN_SECRET, Settings
from tests.projects import eventually

KEY = "sk-test-0123456789"


def environment(provider):
    return {"OPENAI_BASE_URL": f"{provider.url}/v1", "OPENAI_API_KEY": KEY}


def token(stack, user, *roles, **limits):
    secret = Settings.of("gateway", stack.project).secret(TOKEN_SECRET)
    return tokens.issue(secret, tokens.NewToken(user, roles, **limits), now_seconds=int(time.time())).token


def open_task(client, run):
    return eventually(lambda: client.tasks(run.run_id))[0]


def events(client, run, kind):
    return [event for event in client.events(run.run_id) if event["type"] == kind]
