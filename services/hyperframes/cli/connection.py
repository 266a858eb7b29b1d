"""Which gateway a command talks to, with which token, and the talking itself.

It uses the standard library's HTTP client, because importing a fuller one takes longer than most commands run.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from hashlib import sha256
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from secrets import token_hex
from ssl import SSLCertVerificationError
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from hyperframes.cli.display import say
from hyperframes.protocol import api, names, tokens, wire
from hyperframes.protocol.errors import RejectedError, SetupError, UnavailableError
from hyperframes.protocol.storage import ArtifactInfo
from hyperframes.sdk.settings import TOKEN_SECRET, Settings

_BLOCK_BYTES = 1024 * 1024
_SILENCE_SECONDS = 90.0
_FIRST_CONTACT_SECONDS = 2.0
_RESTART_SECONDS = 30.0
_LOCAL_TOKEN_SECONDS = 3600


def part(text: str) -> str:
    """Text as one part of a path."""
    return quote(text.strip(), safe="", errors="replace") or "-"


class Connection:
    """Requests are repeated while the gateway is out of reach, so every POST carries an idempotency key."""

    def __init__(self, locate: Callable[[], str], token: Callable[[], str]) -> None:
        self._locate, self._token = locate, token
        self.url = locate()
        self.owns_stack = False
        """The stack was started for this command and ends with it."""
        self._patience = _FIRST_CONTACT_SECONDS

    def get[T](self, path: str, shape: type[T], **query: Any) -> T:
        return self._persist(lambda _: self._read(shape, "GET", path, query))

    def post[T](self, path: str, body: Any, shape: type[T], *, key: str | None = None, **query: Any) -> T:
        used = token_hex(16) if key is None else api.checked_key(key)
        headers = {"Content-Type": "application/json", "Idempotency-Key": used}

        def attempt(first: bool) -> T:
            fresh = {api.FRESH_HEADER: "true"} if first and key is None else {}
            return self._read(shape, "POST", path, query, wire.to_json(body), headers | fresh)

        return self._persist(attempt)

    def upload(self, path: Path) -> ArtifactInfo:
        def attempt(first: bool) -> ArtifactInfo:
            if not first and not path.is_file():
                raise api.unreachable(self.url, f"and {path} cannot be read twice")
            name = path.name.encode(errors="replace").decode()
            with path.open("rb") as file:
                return self._read(ArtifactInfo, "POST", "/v1/artifacts", {"name": name}, file)

        return self._persist(attempt)

    def content(self, path: str, **query: Any) -> bytes:
        def attempt(_: bool) -> bytes:
            with self._open("GET", path, query) as response:
                return response.read()

        return self._persist(attempt)

    def save(self, path: str, target: Path, *, expected: str | None = None, **query: Any) -> Path:
        """Stream an answer into a file, which appears only once it is whole and has the `expected` SHA-256."""
        partial = target.with_name(f".{token_hex(8)}.part")

        def attempt(_: bool) -> str:
            digest = sha256()
            with self._open("GET", path, query) as response, _writing(partial, target) as write:
                while block := response.read(_BLOCK_BYTES):
                    digest.update(block)
                    write(block)
                if response.length:
                    raise HTTPException("the answer broke off")
            return digest.hexdigest()

        try:
            if (found := self._persist(attempt)) != (expected or found):
                raise RejectedError(f"{target.name} is not the file that was signed", code="altered_artifact")
            return partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def events(self, run_id: str, after: int = 0) -> Iterator[dict[str, Any]]:
        """A run's events until it ends, each once, through any restart of the gateway."""
        path, query = f"/v1/runs/{part(run_id)}/events", {"after": after}
        while True:
            with ExitStack() as stack:
                response = self._persist(lambda _: stack.enter_context(self._open("GET", path, query)))
                while line := _line_of(response):
                    if line.startswith(api.END_OF_LOG):
                        return
                    if event := api.event_in(line):
                        query["after"] = event.get("id", query["after"])
                        yield event
            time.sleep(0.1)

    def _read[T](
        self,
        shape: type[T],
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: Any = None,
        headers: Mapping[str, str] | None = None,
    ) -> T:
        with self._open(method, path, query, body, headers) as response:
            return api.decode_answer(response.read(), shape)

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: Any = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[HTTPResponse]:
        address = urlsplit(self.url)
        kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
        given = urlencode(
            {name: value for name, value in query.items() if value is not None}, errors="replace"
        )
        target = f"{address.path}{path}?{given}".removesuffix("?")
        with closing(kind(address.netloc, timeout=_SILENCE_SECONDS, blocksize=_BLOCK_BYTES)) as link:
            # A gateway that refuses a large body hangs up before it is all sent, but has answered.
            with suppress(BrokenPipeError):
                link.request(
                    method, target, body, {"Authorization": f"Bearer {self._token()}", **(headers or {})}
                )
            with link.getresponse() as response:
                if response.status >= 300:
                    raise api.error_of(response.status, response.read(_BLOCK_BYTES))
                self._patience = _RESTART_SECONDS
                yield response

    def _persist[T](self, attempt: Callable[[bool], T]) -> T:
        deadline = None
        while True:
            try:
                return attempt(deadline is None)
            except (OSError, HTTPException, UnavailableError) as error:
                deadline = deadline or time.monotonic() + self._patience
                hopeless = isinstance(error, SSLCertVerificationError) or not api.is_outage(error)
                if hopeless or time.monotonic() > deadline:
                    if isinstance(error, UnavailableError):
                        raise
                    raise api.unreachable(self.url, str(getattr(error, "strerror", None) or error)) from error
            time.sleep(0.2)
            self.url = self._locate()


@contextmanager
def connect(project: Path | None = None, *, detach: bool = False) -> Iterator[Connection]:
    """The gateway that HYPERFRAMES_URL names, or else the project's local stack.

    If no stack is up, one is started: for the length of the block or, with `detach`, to be left running.
    The token is HYPERFRAMES_TOKEN, or else that of the local admin.
    """
    settings = Settings.of(names.GATEWAY, project)
    url, token = settings.get("URL"), settings.get("TOKEN")
    if url and not token:
        raise SetupError("HYPERFRAMES_URL is set, so set HYPERFRAMES_TOKEN too", code="no_token")
    bearer = api.checked_token(token) if token else None
    with ExitStack() as owned:
        was_up = bool(url) or settings.stack_is_locked()
        connection = Connection(
            lambda: api.checked_url(url) if url else _local_url(settings, owned, detach),
            lambda: bearer or local_admin_token(settings, _LOCAL_TOKEN_SECONDS),
        )
        connection.owns_stack = not was_up and not detach
        yield connection


def _local_url(settings: Settings, owned: ExitStack, detach: bool) -> str:
    """Asked again when the gateway is lost: the stack may have been another command's, which has now ended."""
    if status := settings.stack():
        return status.url
    from hyperframes.sdk.stack import Stack, ensure_stack

    try:
        if detach and not settings.stack_is_locked():
            url = Stack(settings.project).start(detach=True).url
            say(f"Started the local stack at {url} and left it running; `hyperframes down` stops it.")
            return url
        return owned.enter_context(ensure_stack(settings.project)).url
    except SetupError:
        # Another command may have started one at the same moment.
        if not settings.stack_is_locked():
            raise
        return owned.enter_context(ensure_stack(settings.project)).url


def local_admin_token(settings: Settings, seconds: int) -> str:
    expires_at = int(time.time()) + seconds
    claims = tokens.Claims(iss=tokens.ISSUER, sub=names.LOCAL, exp=expires_at, roles=("admin",))
    return tokens.sign(settings.secret(TOKEN_SECRET), claims)


def _line_of(response: HTTPResponse) -> bytes:
    try:
        return response.readline()
    except OSError, HTTPException:
        return b""


@contextmanager
def _writing(partial: Path, target: Path) -> Iterator[Callable[[bytes], None]]:
    """Keeps a full disk from being taken for a lost connection, which is an OSError too."""

    def refusal(error: OSError) -> SetupError:
        return SetupError(
            f"cannot write {target} ({error.strerror}); choose another place", code="cannot_write"
        )

    def write(block: bytes) -> None:
        try:
            file.write(block)
            file.flush()
        except OSError as error:
            raise refusal(error) from error

    try:
        file = partial.open("wb")
    except OSError as error:
        raise refusal(error) from error
    try:
        yield write
    finally:
        with suppress(OSError):
            file.close()
