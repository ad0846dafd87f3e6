"""From requests and responses, as they passed, to events that hold no key."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO

import httpx2
from attrs import Factory, define

from agenc_es.events import types as e
from agenc_es.events.blob import Blob
from agenc_es.events.facts import Ending, Exchange
from agenc_es.projections.body_deltas import RequestEncoder
from agenc_es.providers.transport import MAX_RESPONSE_BYTES
from agenc_es.recorder import routes, secrets
from agenc_es.recorder.server import Request
from agenc_es.util.redaction import Redactor

_CHUNK_BYTES = 2**12  # decoded at a time, so that the limit on a body's size can stop one that expands
_LAST_EVENT = re.compile(rb'\ndata: ?(\[DONE\]|\{"type": ?"(message_stop|response\.(completed|incomplete|failed))")')


@define
class Received:
    """What has come so far in answer to request `number`. Times are monotonic."""

    number: int
    began: float = Factory(time.monotonic)
    first_byte: float = 0.0
    finished: float = 0.0
    status: int = 0
    headers: secrets.Headers = ()
    body: BytesIO = Factory(BytesIO)
    ended: Ending = "cancelled"
    detail: str = ""


class ExchangeEvents:
    """It adds each key that it sees to `redactor`."""

    def __init__(self, redactor: Redactor, warn: Callable[[str], None]) -> None:
        self._redactor, self._warn, self._encoder = redactor, warn, RequestEncoder()

    def of_request(self, request: Request) -> e.HttpRequested:
        (provider, path), redactor = routes.route(request), self._redactor
        body = self._decoded(request.body, request.headers)
        secrets.learn(redactor, [*secrets.in_request(path, request.headers), *secrets.in_body(body)])
        path, headers = secrets.safe_path(redactor, path), secrets.safe_headers(redactor, request.headers)
        return self._encoder.encode(provider, request.method, path, headers, redactor.clean(body))

    def of_response(self, received: Received) -> e.HttpResponded:
        redactor, body = self._redactor, self._decoded(received.body.getvalue(), received.headers)
        secrets.learn(redactor, secrets.in_body(body))
        # Many clients hang up at a stream's last event, without waiting for the end of its body.
        is_whole = received.ended == "cancelled" and body.endswith((b"\n\n", b"\r\n\r\n")) and _LAST_EVENT.search(body)
        exchange = Exchange(
            status=received.status,
            headers=secrets.safe_headers(redactor, received.headers, received.status),
            body=Blob.of(secrets.safe_response(redactor, body)) if body else None,
            ended="closed" if is_whole else received.ended,
            detail=redactor.clean_text(received.detail),
        )
        first_byte = round(received.first_byte - received.began, 3) if received.first_byte else None
        seconds = round(received.finished - received.began, 3)
        return e.HttpResponded(request=received.number, exchange=exchange, first_byte=first_byte, seconds=seconds)

    def _decoded(self, raw: bytes, headers: secrets.Headers) -> bytes:
        """The body with no content coding, as far as it came. One that cannot be searched for keys is not kept."""
        coding = ",".join(value for name, value in headers if name.lower() == "content-encoding")
        if coding.lower() in ("", "identity") or not raw:
            return raw
        body, chunks = bytearray(), (raw[at : at + _CHUNK_BYTES] for at in range(0, len(raw), _CHUNK_BYTES))
        with suppress(httpx2.DecodingError):
            for piece in httpx2.Response(200, headers={"content-encoding": coding}, content=chunks).iter_bytes():
                body += piece
                if len(body) > MAX_RESPONSE_BYTES:
                    break
        if body in (raw, b"") or len(body) > MAX_RESPONSE_BYTES:
            self._warn(f"A body with the content coding {coding!r} could not be decoded, and is not recorded.")
            return b""
        return bytes(body)
