"""A reverse proxy that passes bytes on as they come, and hands a copy of each exchange to the session's writer."""

import asyncio
import json
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, suppress
from typing import Self

import httpx2

from agenc_es.providers import network
from agenc_es.providers.transport import MAX_RESPONSE_BYTES, root_cause
from agenc_es.recorder.exchange_events import Received
from agenc_es.recorder.server import Request, Response, serving
from agenc_es.recorder.upstreams import Upstreams
from agenc_es.recorder.writer import RecordingWriter

_HOP_BY_HOP = frozenset(
    "connection keep-alive proxy-authorization proxy-connection te trailer transfer-encoding upgrade".split()
)


class Proxy:
    """Serves on a thread of its own inside a `with` block. `problems` are for the user, once the command has ended."""

    def __init__(self, listener: socket.socket, upstreams: Upstreams, writer: RecordingWriter) -> None:
        self.problems: dict[str, None] = {}
        self._listener, self._upstreams, self._writer = listener, upstreams, writer
        self._clients: dict[tuple[str, bytes], httpx2.AsyncClient] = {}
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._loop.set_exception_handler(self._on_error)  # or asyncio would print into the agent's screen
        self._thread = threading.Thread(target=lambda: self._loop.run_until_complete(self._serve()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def _on_error(self, _: object, context: dict[str, object]) -> None:
        self.problems[f"The proxy failed: {type(context.get('exception')).__name__}. Please report this."] = None

    async def _serve(self) -> None:
        for base in self._upstreams.bases.values():  # loading certificates is slow: do it while the agent starts
            with suppress(httpx2.ProxyError):  # reported if a request needs that proxy
                self._client(base)
        async with serving(self._listener, self._handle):
            await self._stop.wait()

    def _client(self, url: httpx2.URL) -> httpx2.AsyncClient:
        if (origin := (url.scheme, url.netloc)) not in self._clients:
            self._clients[origin] = network.async_client(str(url), {})
        return self._clients[origin]

    async def _handle(self, request: Request, response: Response) -> None:
        if request.header("upgrade").lower() == "websocket":  # a client takes this status as a cue to use HTTP
            return await response.send(426, b"agenc records HTTP, not WebSockets.\n", "text/plain")
        if not request.target.startswith("/") or "#" in request.target:
            return await response.send(400, b"Use this address as the base URL, not as a proxy.\n", "text/plain")
        if refusal := self._upstreams.refusal(request):
            self.problems[refusal] = None
            return await response.send(400, json.dumps({"error": {"message": refusal}}).encode())
        url = self._upstreams.url_for(request)
        received = Received(self._writer.requested(request))
        try:
            await self._forward(request, url, response, received)
        except httpx2.HTTPError as error:  # the agent's connection breaks too, as it would have without a proxy
            received.ended, received.detail = "broken", root_cause(error)
            if isinstance(error, httpx2.ConnectError | httpx2.ProxyError):
                origin = str(url.copy_with(raw_path=b""))
                self.problems[f"Could not reach {origin}: {network.advice(origin, received.detail)}."] = None
        finally:
            self._writer.responded(received)

    async def _forward(self, request: Request, url: httpx2.URL, response: Response, received: Received) -> None:
        client = self._client(url)
        headers = _request_headers(request, readable=client.headers["accept-encoding"].split(", "))
        sent = httpx2.Request(request.method, url, headers=list(headers), content=request.body)
        async with AsyncExitStack() as stack:
            answer = await client.send(sent, stream=True)
            stack.push_async_callback(answer.aclose)
            received.status = answer.status_code
            received.headers = tuple((key.decode(), value.decode("latin-1")) for key, value in answer.headers.raw)
            await response.start(received.status, _end_to_end(received.headers))
            size = 0
            async for chunk in answer.aiter_raw():
                received.first_byte = received.first_byte or time.monotonic()
                if (size := size + len(chunk)) <= MAX_RESPONSE_BYTES:
                    received.body.write(chunk)
                if str(size) == answer.headers.get("content-length"):  # the agent will not wait for more
                    self._complete(received, size)
                await response.write(chunk)
            self._complete(received, size)
            await response.end()

    def _complete(self, received: Received, size: int) -> None:
        """Called ahead of the last bytes, so that the log has a response before the request that it leads to."""
        received.ended = "closed" if size <= MAX_RESPONSE_BYTES else "too_large"
        self._writer.responded(received)


def _end_to_end(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP]


def _request_headers(request: Request, readable: list[str]) -> Iterator[tuple[bytes, bytes]]:
    """The provider is offered only those of the agent's content codings that the recording can decode."""
    for name, value in _end_to_end(request.headers):
        if name.lower() == "accept-encoding":
            offers = [each for each in value.split(",") if each.partition(";")[0].strip() in (*readable, "identity")]
            value = ",".join(offers).strip() or "identity"
        if name.lower() not in ("host", "content-length", "expect"):
            yield name.encode(), value.encode("latin-1")
