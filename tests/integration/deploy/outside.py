"""A NATS and a Redis that an operator runs outside the chart, and that speak only TLS."""

import json
import time
from base64 import urlsafe_b64encode
from secrets import token_bytes

import nkeys
import trustme

from hyperframes.provisioner.accounts import MAX_BUS_PAYLOAD
from tests.integration.deploy.host import free_port, listens
from tests.projects import eventually

HOST = "127.0.0.1"


class Outside:
    def __init__(self, host):
        self.host, self.authority = host, trustme.CA()
        self.ca_file, self._pem = host.folder / "outside-ca.crt", host.folder / "outside.pem"
        self.authority.cert_pem.write_to_path(self.ca_file)
        self.authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(self._pem)

    def tls_secret(self):
        client = self.authority.issue_cert("client.example")
        parts = {
            "ca.crt": self.authority.cert_pem,
            "tls.crt": client.cert_chain_pems[0],
            "tls.key": client.private_key_pem,
        }
        return {name: part.bytes().decode() for name, part in parts.items()}

    def nats(self, port, accounts):
        tls = {"cert_file": self._pem, "key_file": self._pem, "ca_file": self.ca_file, "verify": True}
        own = {"listen": f"{HOST}:{port}", "jetstream": {"store_dir": "outside-nats"}, "tls": tls}
        self._start(["nats-server", "--config"], port, _conf(own) + accounts)

    def redis(self, port, lines, *arguments):
        own = [f"bind {HOST}", "port 0", f"tls-port {port}", "tls-auth-clients no", "tls-replication yes"]
        own += [f"tls-{part}-file {self._pem}" for part in ("cert", "key")]
        own += [f"tls-ca-cert-file {self.ca_file}"]
        self._start(["redis-server"], port, "\n".join([*own, *lines, ""]), *arguments)

    def sentinel(self, port, primary, *lines):
        self.redis(port, [f"sentinel monitor frames {HOST} {primary} 1", *lines], "--sentinel")

    def cluster(self, port, lines):
        self.redis(port, [*lines, "cluster-enabled yes", "tls-cluster yes", f"cluster-port {free_port()}"])

    def _start(self, command, port, config, *arguments):
        path = self.host.folder / f"outside-{port}.conf"
        path.write_text(config)
        self.host.start(path.stem, [*command, path, *arguments])
        eventually(lambda: listens(HOST, port))


def jwt_logins(names):
    """The configuration of a NATS that takes JWTs, and a .creds file for each name, all in one account."""
    operator = _pair(nkeys.PREFIX_BYTE_OPERATOR)
    system, account = (_pair(nkeys.PREFIX_BYTE_ACCOUNT) for _ in range(2))
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    storing = unlimited | dict.fromkeys(("conn", "disk_storage", "mem_storage", "streams", "consumer"), -1)
    config = {
        "max_payload": MAX_BUS_PAYLOAD,
        "operator": _jwt(operator, operator, "operator"),
        "system_account": system.public_key.decode(),
        "resolver": "MEMORY",
        "resolver_preload": {
            each.public_key.decode(): _jwt(operator, each, "account", limits=limits)
            for each, limits in ((system, unlimited), (account, storing))
        },
    }
    users = {name: _pair(nkeys.PREFIX_BYTE_USER) for name in names}
    return _conf(config), {
        f"{name}.creds": _block("NATS USER JWT", _jwt(account, user, "user", **unlimited))
        + _block("USER NKEY SEED", user.seed.decode())
        for name, user in users.items()
    }


def _conf(settings):
    return "".join(f"{key}: {json.dumps(value, default=str)}\n" for key, value in settings.items())


def _pair(kind):
    return nkeys.from_seed(bytearray(nkeys.encode_seed(token_bytes(32), kind)))


def _block(label, text):
    return f"-----BEGIN {label}-----\n{text}\n------END {label}------\n\n"


def _jwt(issuer, subject, kind, **nats):
    def encode(raw):
        return urlsafe_b64encode(raw).rstrip(b"=")

    claims = {"iat": int(time.time()), "iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    parts = {"typ": "JWT", "alg": "ed25519-nkey"}, claims | {"nats": {"type": kind, "version": 2, **nats}}
    signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + encode(issuer.sign(signed))).decode()
