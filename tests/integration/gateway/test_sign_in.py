import json
import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.integration.gateway.office import http, refusal, second_gateway, secret_of, start
from tests.projects import eventually

BUMP = {"receiver": "counter-agent", "skill": "bump", "payload": {"n": 1}}


def me(url, token):
    with http(url, token) as client:
        return client.get("/v1/me")


def test_no_data_is_open_without_a_token(stack, admin):
    paths = admin.get("/openapi.json").json()["paths"]
    operations = [(m, re.sub(r"{\w+}", "x", path)) for path, methods in paths.items() for m in methods]
    with http(stack.status().url) as nobody:
        answers = {path: nobody.request(method, path) for method, path in operations}
    assert answers["/healthz"].is_success and answers["/readyz"].is_success
    assert answers["/openapi.json"].headers["www-authenticate"] == "Bearer"
    guarded = [answer for path, answer in answers.items() if path.startswith("/v1/")]
    assert len(guarded) > 10
    assert {refusal(answer) for answer in guarded} == {(401, "no_token")}


def test_only_a_well_made_unexpired_token_of_this_gateway_signs_in(stack):
    url, secret = stack.status().url, jwt.Key.from_secret(secret_of(stack))
    good = {"iss": "hyperframes", "sub": "ana", "exp": int(time.time()) + 60, "roles": ["analyst"]}
    assert me(url, jwt.encode(good, secret)).json()["role"] == "analyst"
    assert refusal(me(url, jwt.encode(good | {"exp": 1}, secret))) == (401, "expired_token")
    for token in (
        jwt.encode(good, jwt.Key.from_secret("another secret that is long enough too")),
        jwt.encode(good, None, "none"),
        jwt.encode(good | {"iss": "other"}, secret),
        jwt.encode({name: value for name, value in good.items() if name != "exp"}, secret),
        jwt.encode(good | {"roles": "admin"}, secret),
        jwt.encode(good | {"sub": "system:engine"}, secret),
        "a.b.c",
    ):
        assert refusal(me(url, token)) == (401, "invalid_token")


def test_a_token_that_was_good_stops_at_its_expiry(stack, person):
    client = person("brief", lifetime_seconds=2)
    assert client.get("/v1/me").is_success
    assert eventually(lambda: client.get("/v1/me").json().get("code")) == "expired_token"


def test_a_limited_token_does_only_what_it_names(person):
    other_run = start(person("svc"), "listen")["run_id"]
    service = person("svc", "admin", skills=("bump",), workflows=("chain5",))
    sent = service.post("/v1/frames", json=BUMP).json()
    assert service.get(f"/v1/frames/{sent['frame_id']}").json()["replies"][0]["payload"]["n"] == 2
    assert service.get(f"/v1/runs/{start(service, 'chain5', {'n': 0})['run_id']}?wait=30").is_success
    assert [flow["id"] for flow in service.get("/v1/workflows").json()["workflows"]] == ["chain5"]
    for answer in (
        service.post("/v1/frames", json=BUMP | {"skill": "bump_slowly"}),
        service.post("/v1/frames", json=BUMP | {"skill": "bump_slowly", "notify": "ops"}),
        service.post("/v1/runs", json={"workflow": "slow3"}),
        service.get(f"/v1/runs/{other_run}"),
        service.get(f"/v1/runs/{other_run}/events"),
        service.post(f"/v1/runs/{other_run}/cancel"),
        service.get("/v1/tasks"),
        service.get("/v1/events"),
        service.post("/v1/tokens", json={"user": "svc", "skills": ["bump_slowly"]}),
    ):
        assert refusal(answer) == (403, "limited_token")


def test_only_an_admin_issues_tokens_and_never_a_persons(ana, admin):
    assert ana.post("/v1/tokens", json={"user": "svc", "skills": ["bump"]}).status_code == 403
    assert ana.post("/v1/revocations", json={"token_id": "tok-" + "0" * 32}).status_code == 403
    assert admin.post("/v1/tokens", json={"user": "ana", "roles": ["analyst"]}).status_code == 400


def test_a_revocation_reaches_every_replica_and_those_that_start_later(stack, admin, replica):
    issued = admin.post("/v1/tokens", json={"user": "svc", "skills": ["counter-agent.bump"]}).json()
    urls = stack.status().url, replica
    assert all(me(url, issued["token"]).is_success for url in urls)
    assert admin.post("/v1/revocations", json={"token_id": issued["token_id"]}).is_success
    assert refusal(me(urls[0], issued["token"])) == (401, "revoked_token")
    eventually(lambda: me(replica, issued["token"]).status_code == 401)
    with second_gateway(stack) as (later, _):
        assert refusal(me(later, issued["token"])) == (401, "revoked_token")


class Issuer(ThreadingHTTPServer):
    """Speaks OpenID Connect's discovery and key set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), IssuerPages)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.keys = {"first": ("RS256", rsa.generate_private_key(65537, 2048))}
        self.fetches = 0

    def token(self, kid="first", key=None, **changes):
        claims = {"iss": self.url, "aud": "hf", "sub": "ana", "exp": int(time.time()) + 300} | changes
        algorithm, own = self.keys.get(kid, self.keys["first"])
        return jwt.encode(claims, jwt.Key.load(key or own, algorithm), headers={"kid": kid})


class IssuerPages(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        page = {"issuer": issuer.url, "jwks_uri": f"{issuer.url}/keys"}
        if self.path == "/keys":
            issuer.fetches += 1
            keys = [
                jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": kid}
                for kid, (algorithm, key) in issuer.keys.items()
            ]
            page = {"keys": keys}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def guarded(stack):
    """An issuer, and a replica that trusts it and has low limits."""
    with Issuer() as issuer:
        Thread(target=issuer.serve_forever, daemon=True).start()
        settings = {
            "OIDC_ISSUER": issuer.url,
            "OIDC_AUDIENCE": "hf",
            "OIDC_ROLES_CLAIM": "realm.groups",
            "OIDC_ROLE_MAP": "Finance=analyst",
            "REQUESTS_PER_SECOND": 10,
            "OPEN_REQUESTS": 2,
        }
        with second_gateway(stack, **settings) as (url, _):
            yield issuer, url
        issuer.shutdown()


def test_an_oidc_token_signs_in_with_its_mapped_roles(guarded):
    issuer, url = guarded
    with http(url, issuer.token(realm={"groups": ["Finance", "admin"]})) as client:
        [reply] = client.post("/v1/frames", json=BUMP).json()["replies"]
    assert reply["user"] == {"id": "ana", "roles": ["analyst"], "role": "analyst"}


def test_an_oidc_token_for_anything_else_is_refused_without_flooding_the_issuer(guarded):
    issuer, url = guarded
    before = issuer.fetches
    for token in (
        issuer.token(aud="another-service"),
        issuer.token(iss="https://elsewhere.example"),
        issuer.token(exp=1),
        issuer.token(sub="local"),
        issuer.token(key=rsa.generate_private_key(65537, 2048)),
        jwt.encode(
            {"sub": "ana"},
            jwt.Key.load(ec.generate_private_key(ec.SECP256R1()), "ES256"),
            headers={"kid": "first"},
        ),
        jwt.encode({"sub": "ana"}, None, "none"),
        *(issuer.token(kid=f"unknown-{n}") for n in range(10)),
    ):
        assert me(url, token).status_code == 401
    assert issuer.fetches - before <= 2


def test_a_user_past_their_rate_is_told_to_retry_and_slows_nobody_else(guarded, person):
    flooder = person("flooder", url=guarded[1])
    refused = next(answer for _ in range(2000) if not (answer := flooder.get("/v1/me")).is_success)
    assert (refusal(refused), refused.headers["retry-after"]) == ((429, "rate_limited"), "1")
    assert person("calm", url=guarded[1]).get("/v1/me").is_success


def test_open_streams_are_bounded_and_given_back(guarded, person):
    client = person("watcher", url=guarded[1])
    with client.stream("GET", "/v1/events"), client.stream("GET", "/v1/events"):
        assert refusal(client.get("/v1/me")) == (429, "rate_limited")
    eventually(lambda: client.get("/v1/me").is_success)


def test_a_key_that_the_issuer_adds_is_found(guarded):
    issuer, url = guarded
    issuer.keys["second"] = "ES256", ec.generate_private_key(ec.SECP256R1())
    eventually(lambda: me(url, issuer.token("second", sub="bo")).is_success)
