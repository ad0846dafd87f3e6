"""Where a request of another agent stands in its run, told by the tool calls that it holds results for.

An agent may change a request to get past a fault: drop streaming, or add a reminder. So a sweep cannot compare bytes.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from attrs import frozen

from agenc_es.events.blob import digest_of
from agenc_es.events.parts import ToolCall, text_of
from agenc_es.events.types import Record
from agenc_es.projections.exchanges import exchanges
from agenc_es.projections.json_values import Json, as_list, as_object, as_text, at
from agenc_es.providers.formats import wire_of
from agenc_es.providers.sse import Splitter, begins_a_stream
from agenc_es.providers.wire import Reply, arguments_of, decode
from agenc_es.replay.fault_responses import WireName

_WIRES: dict[str, WireName] = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}
_PROVIDERS = {"chat": "openai-compatible", "responses": "openai", "messages": "anthropic"}


class Call(NamedTuple):
    name: str
    arguments: str  # with sorted keys, if they are a JSON object

    @classmethod
    def of(cls, name: object, arguments: object) -> "Call":
        parsed = arguments_of(text := as_text(arguments))
        return cls(as_text(name), text if parsed is None else json.dumps(parsed, sort_keys=True, ensure_ascii=False))


@frozen(kw_only=True)
class Asked:
    """A request to a model. `calls` are those in its history that have results, and `last` names its last message."""

    wire: WireName
    tools: frozenset[str]
    stream: bool
    calls: tuple[Call, ...]
    last: str
    ends_with_a_result: bool


@frozen(kw_only=True)
class Step:
    """A recorded request that the model answered in full."""

    number: int
    asked: Asked
    response: bytes
    text: str
    calls: tuple[ToolCall, ...]


def wire_at(method: str, path: str) -> WireName | None:
    ending = path.partition("?")[0].rstrip("/").endswith
    return next((wire for suffix, wire in _WIRES.items() if method == "POST" and ending(suffix)), None)


def read_request(wire: WireName, body: bytes) -> Asked:
    fields = _object(body)
    history = [as_object(each) for each in as_list(fields.get("messages") or fields.get("input"))]
    parts = [list(_parts(message)) for message in history]
    answered = {id_ for message in parts for id_, call in message if not call}
    return Asked(
        wire=wire,
        tools=frozenset(
            as_text(at(x, "function", "name") or at(x, "name") or at(x, "type")) for x in as_list(fields.get("tools"))
        ),
        stream=bool(fields.get("stream")),
        calls=tuple(call for message in parts for id_, call in message if call and id_ in answered),
        last=digest_of(json.dumps(history[-1].get("content") if history else fields.get("input")).encode()),
        ends_with_a_result=bool(parts and parts[-1] and not parts[-1][-1][1]),
    )


def _parts(message: Json) -> Iterator[tuple[str, Call | None]]:
    """The id of each call in a message, with the call, and of each result, with None."""
    for call in as_list(message.get("tool_calls")):
        yield as_text(at(call, "id")), Call.of(at(call, "function", "name"), at(call, "function", "arguments"))
    if message.get("role") == "tool":
        yield as_text(message.get("tool_call_id")), None
    for part in map(as_object, [message, *as_list(message.get("content"))]):
        match part.get("type"):
            case "function_call" | "custom_tool_call" | "tool_use":
                arguments = part.get("arguments", part.get("input"))
                yield as_text(part.get("call_id") or part.get("id")), Call.of(part.get("name"), arguments)
            case "function_call_output" | "custom_tool_call_output" | "tool_result":
                yield as_text(part.get("call_id") or part.get("tool_use_id")), None


def steps_of(records: Sequence[Record]) -> list[Step]:
    steps = []
    for each in exchanges(records):
        wire = wire_at(each.request.method, each.request.path)
        is_ok = each.response and each.response.exchange.status == 200
        if wire and is_ok and (reply := reply_in(wire, response := each.response_body)):
            calls, text = tuple(x for x in reply.parts if isinstance(x, ToolCall)), text_of(reply.parts)
            asked = read_request(wire, each.body)
            steps.append(Step(number=each.request.number, asked=asked, response=response, text=text, calls=calls))
    return steps


def main_steps(steps: Sequence[Step]) -> list[Step]:
    """Those that offer tools, if any does. An agent may do without the others, such as a request for a title."""
    return [step for step in steps if step.asked.tools] or list(steps)


def reply_in(wire: WireName, body: bytes) -> Reply | None:
    splitter, provider = Splitter(), _PROVIDERS[wire]
    events = chain(splitter.feed(body), splitter.finish()) if begins_a_stream(body) else [_object(body)]
    try:
        found = wire_of(provider).parse(events, provider)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        return None
    found = getattr(found, "if_done", found) if splitter.done else found
    return found if isinstance(found, Reply) else None


def _object(body: bytes) -> Json:
    try:
        return as_object(decode(body.decode(errors="replace")))
    except ValueError:
        return {}
