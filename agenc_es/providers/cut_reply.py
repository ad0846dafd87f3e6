"""What a model had written when its stream broke off, in any wire format."""

from collections.abc import Iterator
from typing import Any

from agenc_es.events.facts import Exchange
from agenc_es.providers.sse import Splitter
from agenc_es.util.decoding import well_formed

_CONTAINERS = ("choices", "delta", "tool_calls", "function")
_TEXTS = ("delta", "content", "text", "thinking", "reasoning", "reasoning_content", "arguments", "partial_json")


def streamed_text(exchange: Exchange) -> str:
    """Its reasoning, its text and its calls' arguments, as they came."""
    deltas = (event for event in _events(exchange) if "delta" in event or "choices" in event)
    return well_formed("".join(map(_text, deltas)))


def streamed_size(exchange: Exchange) -> int | None:
    """The characters of that text. None if no stream began."""
    return len(streamed_text(exchange)) if any(not event.get("error") for event in _events(exchange)) else None


def _events(exchange: Exchange) -> Iterator[dict[str, Any]]:
    return Splitter().feed(exchange.body.read() if exchange.status == 200 and exchange.body else b"")


def _text(value: object) -> str:
    if isinstance(value, dict):
        return "".join(_text(item) for name, item in value.items() if name in _CONTAINERS + _TEXTS)
    if isinstance(value, list):
        return "".join(map(_text, value))
    return value if isinstance(value, str) else ""
