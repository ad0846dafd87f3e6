"""Sending exact bytes through a provider's SDK, and keeping the exact bytes that come back."""

import os
import socket
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from io import BytesIO
from typing import TYPE_CHECKING, Any, Literal

from agenc_es.events.blob import Blob
from agenc_es.events.facts import Ending, Exchange
from agenc_es.events.settings import Settings
from agenc_es.providers import sdk_headers
from agenc_es.providers.addresses import Headers
from agenc_es.providers.formats import wire_of
from agenc_es.providers.presets import preset_of
from agenc_es.providers.sse import Splitter
from agenc_es.util.redaction import Redactor

if TYPE_CHECKING:
    import httpx2

MAX_RESPONSE_BYTES = 128 * 2**20
CONNECT_SECONDS = 5.0
LINGER_SECONDS = 3.0  # how long to wait for usage, and for the close, after the terminal event
BUNDLED_CERTIFICATES = "agenc-ca.pem"  # in the prefix of a Python that was bundled with agenc
_KEPT_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry", "request-id", "x-request-id")


class Transport:
    """One endpoint. Its SDK is imported at the first call, and never retries: every retry is the harness's."""

    def __init__(
        self,
        settings: Settings,
        key: str,
        redactor: Redactor,
        headers: Headers | None = None,
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        self.settings, self.redactor, self._headers, self._environment = settings, redactor, headers, environment
        self.wire = wire_of(settings.provider)
        self._key = key or "none"
        preferred = None if "stall_timeout" in settings.chosen else preset_of(settings.provider).stall_timeout
        self.stall_timeout = preferred or settings.stall_timeout

    @cached_property
    def url(self) -> str:
        """The full URL, or the SDK would join and parse it again for every request."""
        return str(self.client.base_url).removesuffix("/") + self.wire.path

    @cached_property
    def http(self) -> "httpx2.Client":
        """The client under the SDK. It adds the custom headers, but not the key."""
        from agenc_es.providers import network

        return network.client(self._headers)

    @cached_property
    def client(self) -> Any:
        import httpx2

        url = self.settings.base_url
        # A stall is timed by `PendingRequest`; this limit only frees a thread that it has abandoned.
        timeout = httpx2.Timeout(self.stall_timeout + 5, connect=CONNECT_SECONDS)
        common: dict[str, Any] = {"api_key": self._key, "max_retries": 0, "timeout": timeout, "http_client": self.http}
        if preset_of(self.settings.provider).wire == "messages":
            import anthropic

            headers = sdk_headers.for_anthropic(self._environment, self._key, anthropic.Omit())
            return anthropic.Anthropic(base_url=url.removesuffix("/v1"), default_headers=headers, **common)
        import openai

        account = self._environment if self.settings.provider == "openai" else {}  # no other server may see it
        headers = sdk_headers.for_openai(account, self._key, openai.Omit())
        return openai.OpenAI(base_url=url, default_headers=headers, **common)

    def close(self) -> None:
        if "http" in vars(self):
            self.http.close()

    def explain(self, error: BaseException) -> str:
        """Why a request got no response."""
        from agenc_es.providers import network

        return network.advice(self.settings.base_url, root_cause(error))


class _Upload:
    """A body for the HTTP client, which reads it again after a redirect."""

    def __init__(self, pieces: Sequence[bytes], on_sent: Callable[[], None]) -> None:
        self.pieces, self._on_sent, self.was_read = pieces, on_sent, False
        self.error: Exception | None = None

    def __iter__(self) -> Iterator[bytes]:
        yield from self.pieces
        self.was_read = True
        try:
            self._on_sent()
        except Exception as error:
            self.error = error
            raise


class PendingRequest:
    """One request. It is performed on a thread of its own, so that a stall or a signal can end the wait for it.

    `on_sent` is called when it has been sent, and `on_text` with the reply's text as it comes.
    """

    def __init__(
        self, transport: Transport, body: Sequence[bytes], on_sent: Callable[[], None], on_text: Callable[[str], None]
    ) -> None:
        self._transport, self._upload, self._on_text = transport, _Upload(body, on_sent), on_text
        self._body = BytesIO()
        self._response: Any = None
        self._ending: tuple[Ending, str] | None = None
        self._own_error: Exception | None = None
        self._timeout = transport.stall_timeout
        self._progress: float | None = None

    @property
    def sent(self) -> bool:
        return self._upload.was_read

    @property
    def finished(self) -> bool:
        return self._ending is not None

    @property
    def seconds_left(self) -> float:
        """The time until it counts as stalled. Keep-alives do not extend it."""
        return self._timeout - (time.monotonic() - self._progress if self._progress else 0)

    def abandon(self, why: Literal["stalled", "cancelled"]) -> None:
        if not self._ending:
            self._ending = why, f"for {self._timeout:g} s" if why == "stalled" else ""
            with suppress(AttributeError, KeyError, OSError):  # so that the server stops generating
                self._response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)

    def exchange(self) -> Exchange:
        """What came back. An exception in agenc's own code is raised here instead, on the caller's thread."""
        if self._own_error:
            raise self._own_error
        assert self._ending
        redactor, response = self._transport.redactor, self._response
        headers = response.headers if response is not None else {}
        body = self._body.getvalue()
        return Exchange(
            status=response.status_code if response is not None else 0,
            headers=tuple((name, redactor.clean_text(headers[name])) for name in _KEPT_HEADERS if name in headers),
            body=Blob.of(redactor.clean(body)) if body else None,
            ended=self._ending[0],
            detail=redactor.clean_text(self._ending[1]),
        )

    def perform(self) -> None:
        ending: tuple[Ending, str] = "closed", ""
        try:
            with closing(self._receive()) as chunks:
                splitter, size = Splitter(), 0
                for chunk in chunks:
                    self._body.write(chunk)
                    if (size := size + len(chunk)) > MAX_RESPONSE_BYTES or self._ending:
                        ending = "too_large", f"it passed {MAX_RESPONSE_BYTES // 2**20} MiB"
                        break
                    for event in splitter.feed(chunk):
                        if text := self._track(event):
                            self._on_text(text)
        except Exception as error:
            self._own_error = error
        self._ending = self._ending or ending
        self._upload.pieces = ()  # the response holds on to it, in a cycle that waits for the garbage collector

    def _receive(self) -> Generator[bytes, None, None]:
        """The response's chunks. Only an error raised in here counts as the provider's or the network's."""
        import httpx2

        options = {"headers": {"Content-Length": str(sum(map(len, self._upload.pieces)))}}  # or it goes in chunks
        try:
            client, url = self._transport.client, self._transport.url
            if self._ending:
                return
            self._progress = time.monotonic()
            response = client.post(url, cast_to=httpx2.Response, content=self._upload, options=options, stream=True)
            self._response = response
            with closing(response):
                yield from response.iter_bytes()
        except Exception as error:  # each SDK, and the client under it, has its own family of errors
            if self._upload.error:  # ours, which the SDK has reported as a failure to connect
                raise self._upload.error from None
            if (response := getattr(error, "response", None)) is not None and response.status_code >= 300:
                self._response = response
                with suppress(Exception):
                    self._body = BytesIO(response.content)
            else:
                cause = self._transport.explain(error) if self._response is None else root_cause(error)
                self._ending = self._ending or ("broken", cause)

    def _track(self, event: dict[str, Any]) -> str:
        """Update the stall timer, and return the event's text."""
        wire = self._transport.wire
        with suppress(AttributeError, LookupError, TypeError):  # a malformed event is reported when the reply is read
            if wire.is_progress(event):
                self._progress = time.monotonic()
            if wire.is_terminal(event):
                self._timeout = min(self._timeout, LINGER_SECONDS)
            return wire.text_delta(event)
        return ""


def root_cause(error: BaseException) -> str:
    message = str(error) or type(error).__name__
    while cause := error.__cause__ or error.__context__:
        error, message = cause, str(cause) or message
    return message.rstrip(".")
