"""`BlockingClient`: the same client for code without an event loop. It runs one in a thread of its own."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from threading import Thread
from typing import Any, Concatenate, Self

from hyperframes.protocol.errors import SetupError
from hyperframes.sdk.client import AnyPath, Client
from hyperframes.sdk.client_link import Event


def _blocking[**P, T](
    method: Callable[Concatenate[Client, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[BlockingClient, P], T]:
    @wraps(method)
    def call(self: BlockingClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._await(method(self._client, *args, **kwargs))

    return call


class BlockingClient:
    """Has the methods of `Client`. Any number of threads may share one."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="hyperframes-client", daemon=True)
        self._thread.start()
        try:
            self._await(client.__aenter__())
        except BaseException:
            self.close()
            raise

    @classmethod
    def connect(
        cls,
        *,
        project: AnyPath | None = None,
        url: str | None = None,
        token: str | None = None,
        sender: str | None = None,
    ) -> Self:
        return cls(Client.connect(project=project, url=url, token=token, sender=sender))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._loop.is_closed():
            self._await(self._finish())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    start = _blocking(Client.start)
    run = _blocking(Client.run)
    get = _blocking(Client.get)
    wait = _blocking(Client.wait)
    runs = _blocking(Client.runs)
    tasks = _blocking(Client.tasks)
    decide = _blocking(Client.decide)
    signal = _blocking(Client.signal)
    cancel = _blocking(Client.cancel)
    retry = _blocking(Client.retry)
    emit = _blocking(Client.emit)
    send = _blocking(Client.send)
    replies = _blocking(Client.replies)
    upload = _blocking(Client.upload)
    read = _blocking(Client.read)
    download = _blocking(Client.download)
    workflows = _blocking(Client.workflows)

    def events(self, run_id: str, *, after: int = 0) -> Iterator[Event]:
        """The run's log after that id, with live progress in between, until the run ends."""
        events = self._client.events(run_id, after=after)

        async def following() -> Event | None:
            return await anext(events, None)

        # If the caller stops early, the loop closes the generator once it is dropped.
        while (event := self._await(following())) is not None:
            yield event

    async def _finish(self) -> None:
        await self._client.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._loop.shutdown_asyncgens()

    def _await[T](self, work: Coroutine[Any, Any, T]) -> T:
        if self._loop.is_closed():
            work.close()
            raise SetupError("the client is closed; connect again")
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()
