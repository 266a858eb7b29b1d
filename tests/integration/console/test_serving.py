"""Signing in to the console, and publishing, on real replicas."""

import base64
import hashlib
import json
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from playwright.sync_api import expect

from hyperframes.cli.benchmarks.figures import token
from hyperframes.sdk.stack import Stack
from tests.integration.console.people import button, call, start
from tests.integration.gateway.office import second_gateway
from tests.projects import cli, eventually, example_project, write_project

UNLUCKY = "- {rule_id: unlucky, condition: $.input.n == 13, actions: [{type: reject, reason: Not that one}]}"


def constant(name, value):
    return f"id: {name}\nactivities: [{{id: a, type: SET, value: {value}}}]\n"


class Issuer(BaseHTTPRequestHandler):
    """OpenID Connect's code flow with PKCE, for a user who is already signed in."""

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        if url.path == "/authorize":
            server.asked = asked = dict(parse_qsl(url.query))
            back = urlencode({"code": "one-time", "state": server.state or asked["state"]})
            return self.answer({}, 302, Location=f"{asked['redirect_uri']}?{back}")
        key = jwt.get_algorithm_by_name("ES256").to_jwk(server.key.public_key(), as_dict=True)
        pages = {"jwks_uri": "keys", "authorization_endpoint": "authorize", "token_endpoint": "token"}
        return self.answer(
            {"issuer": server.url, "keys": [key]} | {k: f"{server.url}/{v}" for k, v in pages.items()}
        )

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if (form["code"], proof.decode()) != ("one-time", self.server.asked["code_challenge"]):
            return self.answer({"error": "invalid_grant"}, 400)
        claims = {"iss": self.server.url, "aud": "hf", "sub": "sso-user", "exp": int(time.time()) + 300}
        return self.answer({"access_token": jwt.encode(claims, jwt.Key.load(self.server.key, "ES256"))})

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Access-Control-Allow-Origin": "*", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    project = example_project(
        tmp_path_factory.mktemp("serving"), {"workflows/word.yaml": constant("word", "file")}
    )
    with Stack(project) as running:
        yield running


@pytest.fixture(scope="module")
def deployed(stack):
    """A second gateway as a deployment has it: with an issuer, and with publishing off."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Issuer) as issuer:
        issuer.url, issuer.state = f"http://127.0.0.1:{issuer.server_port}", None
        issuer.key = ec.generate_private_key(ec.SECP256R1())
        Thread(target=issuer.serve_forever, args=(0.05,), daemon=True).start()
        settings = {"OIDC_ISSUER": issuer.url, "OIDC_AUDIENCE": "hf", "OIDC_CLIENT_ID": "console"}
        with second_gateway(stack, PUBLISHING="off", **settings) as (url, _):
            yield url, issuer
        issuer.shutdown()


def in_force(stack, path, url=None):
    files = call(stack, "definitions", url=url).json()["files"]
    return next((file for file in files if file["path"] == path), {"hash": ""})


def publish(stack, path, text, base=None, **how):
    base = in_force(stack, path)["hash"] if base is None else base
    return call(stack, "definitions/versions", {"path": path, "text": text, "base": base}, **how)


def test_the_link_that_up_prints_signs_in_and_leaves_the_address_bar(visit, stack):
    [link] = re.findall(r"file://\S+", cli(stack.project, "up", "--detach").stderr)
    page = visit(None)
    page.goto(link)
    expect(page.get_by_role("link", name="Designer")).to_be_visible()
    assert "token" not in page.url
    assert page.context.cookies() == []
    button(page, "Account and settings").click()
    page.get_by_role("menuitem", name="Sign out").click()

    page.get_by_label("Token").fill("not-a-token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
    page.get_by_label("Token").fill(f" {token(stack, 'ana')} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Runs", "Start", "Inbox"])


def test_a_link_signs_nobody_in_to_a_deployment(visit, stack):
    """Chromium takes any name under localhost to this machine, and the console takes it for a deployment."""
    url = stack.status().url.replace("127.0.0.1", "console.localhost")
    page = visit(None, url=url, at=f"token={token(stack, 'eve')}")
    expect(page.get_by_role("heading", name="Sign in to HyperFrames")).to_be_visible()
    assert "token" not in page.url


def test_the_issuer_signs_a_user_in_and_back_to_their_page(visit, deployed):
    url, issuer = deployed
    page = visit(None, url=url, at="/inbox")
    issuer.state = "of-another-attempt"
    button(page, "Sign in with your organisation").click()
    expect(page.get_by_role("alert")).to_contain_text("state_mismatch")
    issuer.state = None
    button(page, "Sign in with your organisation").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    assert page.url == f"{url}/#/inbox"


def test_the_page_runs_only_its_own_files_and_cannot_be_framed(stack):
    with httpx.Client(base_url=stack.status().url, trust_env=False) as client:
        page = client.get("/")
        policy = page.headers["Content-Security-Policy"]
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(
            policy.split("; ")
        )
        assert "unsafe" not in policy
        assert policy != client.get("/").headers["Content-Security-Policy"]
        files = re.findall(r'(?:src|href)="([^"]+)"', page.text)
        assert files
        assert all(name.startswith("./assets/") and client.get(name[1:]).is_success for name in files)
        assert client.get("/assets/..%2Findex.html").status_code == 404


def test_a_published_version_lies_over_the_file_until_it_is_withdrawn(stack, deployed):
    path, (other, _) = "workflows/word.yaml", deployed
    assert publish(stack, path, constant("word", "published")).json()["source"] == "published"
    assert start(stack, "word", {}, wait=30)["output"] == "published"
    assert (stack.project / path).read_text() == constant("word", "file")

    write_project(stack.project, {path: constant("word", "edited")})
    seen = in_force(stack, path, other)
    assert (seen["source"], seen["file_changed"], seen["versions"][0]["by"]) == ("published", True, "root")
    assert publish(stack, path, None, url=other).json()["source"] == "file"
    assert start(stack, "word", {}, wait=30)["output"] == "edited"


def test_an_engine_that_missed_a_withdrawal_starts_no_run_of_the_withdrawn_version(stack):
    path = "workflows/back.yaml"
    write_project(stack.project, {path: constant("back", "file")})
    eventually(lambda: in_force(stack, path)["hash"])
    publish(stack, path, constant("back", "first"))
    publish(stack, path, None)
    assert start(stack, "back", {}, wait=30)["output"] == "file"
    publish(stack, path, constant("back", "second"))
    assert start(stack, "back", {}, wait=30)["output"] == "second"

    with ThreadPoolExecutor() as threads:
        stack.kill("engine", signal.SIGSTOP)
        try:
            publish(stack, path, None)
            run = threads.submit(start, stack, "back", {}, wait=30)
            time.sleep(0.2)
        finally:
            stack.kill("engine", signal.SIGCONT)
        assert run.result()["output"] == "file"


def test_only_an_admin_publishes_and_only_what_is_valid_and_current(stack, deployed):
    path, text = "workflows/new.yaml", constant("new", 1)
    refused = {
        "forbidden_role": publish(stack, path, text, user=("olga", "operator")),
        "publishing_off": publish(stack, path, text, url=deployed[0]),
        "stale_view": publish(stack, path, text, base="0" * 64),
        "bad_definition": publish(stack, path, "id: new\nactivities: [{id: a, type: TASK, skill: nope}]"),
        "bad_request": publish(stack, "workflows/../agents.yaml", text),
        "not_published": publish(stack, path, None),
    }
    assert {code: answer.json()["code"] for code, answer in refused.items()} == {
        code: code for code in refused
    }
    assert in_force(stack, path) == {"hash": ""}


def test_of_versions_published_at_once_exactly_one_is_kept(stack):
    path = "workflows/race.yaml"
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda n: publish(stack, path, constant("race", n), base=""), range(4)))
    codes = [answer.status_code for answer in answers]
    assert sorted(codes) == [201, 409, 409, 409]
    assert start(stack, "race", {}, wait=30)["output"] == codes.index(201)


def test_versions_are_in_force_from_the_first_frame_after_a_restart_with_no_auditor(stack):
    write_project(stack.project, {"workflows/inner.yaml": constant("inner", 1)})
    outer = "id: outer\nactivities: [{id: a, type: SUBPROCESS, workflow: inner}]"
    assert publish(stack, "workflows/outer.yaml", outer).is_success
    assert publish(stack, "rules/unlucky.yaml", UNLUCKY).is_success
    # One version no longer fits the files. That must not take the rule out of force with it.
    (stack.project / "workflows/inner.yaml").unlink()
    with stack.held_down("auditor"):
        before = stack.pid("router")
        stack.kill("router")
        eventually(lambda: stack.pid("router") not in (None, before))
        assert (
            "Not that one"
            in cli(stack.project, "emit", "counter-agent", "bump", "--payload", '{"n": 13}').stderr
        )
    stack.wait_ready()
    assert "inner" in call(stack, "definitions").json()["problems"][0]
    assert publish(stack, "workflows/outer.yaml", None).is_success
    assert call(stack, "definitions").json()["problems"] == []
