"""From the bytes of a response to a reply or a typed failure. Any bytes give one or the other."""

import re
from collections import deque
from collections.abc import Container, Iterator
from itertools import chain

from attrs import evolve

from agenc_es.events.facts import Exchange
from agenc_es.events.parts import ReplyPart, Text, ToolCall, text_of
from agenc_es.events.settings import Settings
from agenc_es.events.types import ModelFailed, ModelResponded
from agenc_es.providers import failures
from agenc_es.providers.formats import wire_of
from agenc_es.providers.sse import Splitter, begins_a_stream
from agenc_es.providers.wire import Json, Reply, StreamError, Unfinished, Wire, decode
from agenc_es.util.decoding import well_formed

_USABLE_ID = re.compile(r"[!-~]{1,256}")


def read(
    exchange: Exchange, settings: Settings, *, now: float, request: int, used_ids: Container[str]
) -> ModelResponded | ModelFailed:
    """What the response to request number `request` means. Calls get ids that are not among `used_ids`."""
    wire, retries = wire_of(settings.provider), "stream-retry" not in settings.ablate
    found = reply_in(exchange, wire, now=now, provider=settings.provider, server=settings.base_url, retries=retries)
    if isinstance(found, ModelFailed):
        return evolve(found, exchange=exchange)
    parts = tuple(_normalise(found.parts, request, used_ids))
    if found.stop != "refusal" and not text_of(parts) and not any(isinstance(part, ToolCall) for part in parts):
        why = "It reached the output limit first." if found.stop == "length" else "It had no text and no tool call."
        message = f"The reply was empty. {why}"
        return ModelFailed(
            kind="empty", message=message, retryable=True, usage=found.usage, cost=found.cost, exchange=exchange
        )
    return ModelResponded(parts=parts, stop=found.stop, usage=found.usage, cost=found.cost, exchange=exchange)


def reply_in(
    exchange: Exchange, wire: Wire, *, now: float, provider: str = "", server: str = "the server", retries: bool = True
) -> Reply | ModelFailed:
    """The reply as the provider gave it, with no id or name repaired. Messages call the provider `server`."""
    body = exchange.body.read() if exchange.body else b""
    if exchange.status >= 300:
        return failures.from_response(exchange.status, dict(exchange.headers), body, now)
    splitter = Splitter()
    events = _events(splitter, body)
    try:
        found = wire.parse(events, provider)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return ModelFailed(kind="stream_error", message="The stream held an event of the wrong shape.", retryable=True)
    deque(events, maxlen=0)  # what follows the terminal event may be malformed too
    if isinstance(found, Unfinished) and found.if_done and (splitter.done or not begins_a_stream(body)):
        found = found.if_done  # some servers never send a finish reason
    if isinstance(found, StreamError):
        failure = evolve(failures.from_stream(found.error), usage=found.usage)
        if failure.kind == "stream_error" and isinstance(found.error, str) and not begins_a_stream(body):
            return _not_a_stream(body, server)  # a server's answer to a path that it does not have
        return failure
    if splitter.malformed:  # the lost event may have been part of a command
        message = "The stream held an event that is not JSON."
        return ModelFailed(kind="stream_error", message=message, retryable=True, usage=found.usage)
    if isinstance(found, Reply):
        return found
    return evolve(_unfinished(exchange, body, server, retries), usage=found.usage)


def _events(splitter: Splitter, body: bytes) -> Iterator[Json]:
    """The events come one at a time, since a long reply has tens of thousands."""
    events = chain(splitter.feed(body), splitter.finish())
    first = next(events, None)
    return iter(_whole_body(body)) if first is None else chain([first], events)


def _whole_body(body: bytes) -> list[Json]:
    """Some servers answer a request for a stream with one JSON object."""
    try:
        value = decode(body.decode("utf-8-sig", "replace"))
    except ValueError:
        return []
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _unfinished(exchange: Exchange, body: bytes, server: str, retries: bool) -> ModelFailed:
    if exchange.ended == "cancelled":
        return ModelFailed(kind="interrupted", message="The request was interrupted.")
    if exchange.ended == "stalled":
        return ModelFailed(kind="stall", message=f"The reply made no progress {exchange.detail}.", retryable=True)
    if not exchange.status:
        message = f"Cannot reach {server}: {exchange.detail}."
        return ModelFailed(kind="connection", message=message, retryable=True)
    if exchange.ended == "closed" and not begins_a_stream(body):
        return _not_a_stream(body, server)
    if not retries:
        return ModelFailed(kind="unknown", message="The request failed.")
    how = exchange.detail or "the connection closed"
    return ModelFailed(kind="truncated", message=f"The stream stopped before its end: {how}.", retryable=True)


def _not_a_stream(body: bytes, server: str) -> ModelFailed:
    start = " ".join(body[:120].decode(errors="replace").split())
    message = f"{server} answered with something other than a model's stream: {start!r}."
    return ModelFailed(kind="not_a_stream", message=message, retryable=True)


def _normalise(parts: tuple[ReplyPart, ...], request: int, used_ids: Container[str]) -> Iterator[ReplyPart]:
    """Drop blank text, repair broken characters, and replace ids that are missing or repeated."""
    seen = set()
    for index, part in enumerate(parts):
        if isinstance(part, ToolCall):
            usable = _USABLE_ID.fullmatch(part.id) and part.id not in used_ids and part.id not in seen
            call_id = part.id if usable else f"call_agenc_{request}_{index}"
            seen.add(call_id)
            name = re.sub(r"[^\w-]", "_", part.name[:64], flags=re.ASCII) or "unnamed"  # providers refuse any other
            yield ToolCall(call_id, name, well_formed(part.arguments), part.native)
        elif part.text.strip() or not isinstance(part, Text):
            yield evolve(part, text=well_formed(part.text))
