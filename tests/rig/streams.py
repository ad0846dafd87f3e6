"""Scripted response bodies and prompts, for testing the wire formats in-process."""

import json

from agenc_es.events.blob import Blob
from agenc_es.events.facts import Exchange
from agenc_es.events.parts import ToolSpec
from agenc_es.events.settings import Settings
from agenc_es.providers import reading
from agenc_es.providers.encoder import Encoder
from agenc_es.providers.wire import Prompt
from tests.rig.wires import WIRES, Call, Turn

URL = "http://127.0.0.1:1/v1"  # never connected to
NOW = 1_800_000_000.0  # Fri, 15 Jan 2027 08:00:00 GMT
TOOL = ToolSpec("exec_command", "Run a command.", '{"type":"object"}')
_PATHS = {"openai-compatible": "/chat/completions", "openai": "/responses", "anthropic": "/messages"}


def settings(provider, **changes):
    return Settings(**{"provider": provider, "model": "scripted", "base_url": URL} | changes)


def sse(*events):
    return b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events)


def chunk(finish=None, **delta):
    """One event of Chat Completions."""
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _turn(finish):
    request = {"stream_options": {"include_usage": True}, "include": ["reasoning.encrypted_content"]}
    calls = [Call("call_1", "exec_command", '{"cmd": "ls"}')]
    return Turn(request, "I will look ✓", "Think first.", calls, finish, 100, 40, 9)


def scripted_events(provider, finish=None):
    """The events of a reply with reasoning, text and a call."""
    events, closing = WIRES[_PATHS[provider]].stream(_turn(finish))
    return events + closing


def scripted_object(provider):
    """The same reply, not streamed."""
    return WIRES[_PATHS[provider]].whole(_turn(None))


def read(body, provider="openai-compatible", *, status=200, headers=(), ended="closed", used_ids=(), **changes):
    """What the harness makes of a body: bytes, or a value sent as JSON."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    exchange = Exchange(status=status, headers=tuple(dict(headers).items()), body=Blob.of(data), ended=ended)
    return reading.read(exchange, settings(provider, **changes), now=NOW, request=7, used_ids=used_ids)


def prompt(provider, messages, *, prefix="prefix", tools=(TOOL,), **changes):
    chosen = settings(provider, **changes)
    return Prompt(settings=chosen, system="Be brief.", tools=tools, messages=(*messages,), cache_key="k", prefix=prefix)


def built(provider, messages, **options):
    """The request's body, read as strictly as a server would."""
    encoder = Encoder()
    encoder.encode(prompt(provider, messages, **options), "turn")
    body = json.loads(b"".join(encoder.pieces).decode())
    json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    return body
