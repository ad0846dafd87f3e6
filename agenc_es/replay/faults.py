"""Provider faults that a test can put into a recording."""

import json
from typing import Literal, get_args

from attrs import frozen

from agenc_es.events.blob import Blob
from agenc_es.events.facts import Exchange
from agenc_es.projections.json_values import Json
from agenc_es.providers.presets import preset_of
from agenc_es.util.errors import BadInput

_InStream = Literal["truncated", "stall", "stream_error"]
_OfOneRequest = Literal["rate_limit", "overload", "server_error", "empty", "connection", "context_overflow"]
_Permanent = Literal["auth", "no_credit"]
FaultKind = Literal[_InStream, _OfOneRequest, _Permanent]
PERMANENT = get_args(_Permanent)
_SAID = "An injected fault."
_TOO_LONG = "This model's maximum context length was exceeded. Your input exceeds the context window of this model."
# The status, the error's type, its code and its message.
_OPENAI_ERRORS = {
    "rate_limit": (429, "requests", "rate_limit_exceeded", f"Rate limit reached. {_SAID}"),
    "overload": (503, "server_error", None, f"The engine is currently overloaded. {_SAID}"),
    "server_error": (500, "server_error", "server_error", f"The server had an error. {_SAID}"),
    "context_overflow": (400, "invalid_request_error", "context_length_exceeded", f"{_TOO_LONG} {_SAID}"),
    "auth": (401, "invalid_request_error", "invalid_api_key", f"Incorrect API key provided. {_SAID}"),
    "no_credit": (429, "insufficient_quota", "insufficient_quota", f"You exceeded your current quota. {_SAID}"),
}
_ANTHROPIC_ERRORS = {
    "rate_limit": (429, "rate_limit_error", None, f"Rate limit reached. {_SAID}"),
    "overload": (529, "overloaded_error", None, f"Overloaded. {_SAID}"),
    "server_error": (500, "api_error", None, f"Internal server error. {_SAID}"),
    "context_overflow": (400, "invalid_request_error", None, f"prompt is too long. {_SAID}"),
    "auth": (401, "authentication_error", None, f"invalid x-api-key. {_SAID}"),
    "no_credit": (402, "billing_error", None, f"Your credit balance is too low. {_SAID}"),
}
_EMPTY = {
    "chat": b'data: {"choices":[{"delta":{},"finish_reason":"stop"}]}\n\n',
    "responses": b'data: {"type":"response.completed","response":{"output":[]}}\n\n',
    "messages": b'data: {"type":"message_stop"}\n\n',
}


@frozen
class Fault:
    """Makes model request number `at` (from 1, as `agenc show` numbers them) fail, `times` times in a row.

    `auth` and `no_credit` are permanent: every later request of the turn fails too.
    """

    kind: FaultKind
    at: int
    times: int = 1

    def __attrs_post_init__(self) -> None:
        if self.kind not in get_args(FaultKind):
            raise BadInput(f"There is no fault {self.kind!r}. Choose one of {', '.join(get_args(FaultKind))}.")
        if min(self.at, self.times) < 1:
            raise BadInput("A fault's `at` and `times` count from 1.")


def exchange_for(fault: Fault, provider: str, recorded: Exchange | None) -> Exchange:
    """The provider's faulty response. A fault in a stream comes halfway through the recorded bytes."""
    body = recorded.body.read() if recorded and recorded.body and recorded.status == 200 else b""
    half = b"".join(event + b"\n\n" for event in body[: len(body) // 2].split(b"\n\n")[:-1][:-1])
    match fault.kind:
        case "truncated":
            return Exchange(status=200, body=Blob.of(half), ended="broken", detail="an injected reset")
        case "stall":
            return Exchange(status=200, body=Blob.of(half), ended="stalled", detail="in an injected stall")
        case "stream_error":
            error = b'data: {"type":"error","error":{"type":"server_error","message":"An injected fault."}}\n\n'
            return Exchange(status=200, body=Blob.of(half + error))
        case "empty":
            return Exchange(status=200, body=Blob.of(_EMPTY[preset_of(provider).wire]))
        case "connection":
            return Exchange(status=0, ended="broken", detail="an injected fault")
    status, said = error_for(fault.kind, preset_of(provider).wire)
    return Exchange(status=status, body=Blob.of(json.dumps(said).encode()))


def error_for(kind: str, wire: str) -> tuple[int, Json]:
    """The status and the body with which a provider of this wire format reports the fault."""
    status, name, code, message = (_ANTHROPIC_ERRORS if wire == "messages" else _OPENAI_ERRORS)[kind]
    if wire == "messages":
        return status, {"type": "error", "error": {"type": name, "message": message}}
    return status, {"error": {"type": name, "code": code, "param": None, "message": message}}
