"""The HTTP responses of a fault sweep, in each wire format: faults, and replies that the recording does not have."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal

from attrs import frozen

from agenc_es.events.parts import ToolCall
from agenc_es.projections.json_values import Json, as_list, as_text, at
from agenc_es.providers.sse import Splitter, begins_a_stream
from agenc_es.providers.wire import arguments_of
from agenc_es.replay.faults import FaultKind, error_for

WireName = Literal["chat", "responses", "messages"]


@frozen
class Answer:
    """`then` is what follows the body: a proper end, a closed connection, or silence. Status 0 sends nothing."""

    status: int
    body: bytes = b""
    then: Literal["end", "break", "silence"] = "end"


def faulty(kind: FaultKind, wire: WireName, whole: bytes, calls: Sequence[ToolCall]) -> Answer:
    """The fault in place of the response `whole`, which holds these calls."""
    match kind:
        case "connection":
            return Answer(0, then="break")
        case "empty":
            return Answer(200, written(wire, "", (), stream=begins_a_stream(whole)))
        case "truncated" | "stall":
            return Answer(200, _first_part(whole, calls), "break" if kind == "truncated" else "silence")
        case "stream_error":
            error = error_for("server_error", wire)[1]
            if wire == "responses":
                failed = {"id": "resp_agenc", "object": "response", "status": "failed", "output": [], **error}
                error = {"type": "response.failed", "response": failed}
            return Answer(200, _first_part(whole, calls) + _frame(error))
    status, error = error_for(kind, wire)
    return Answer(status, json.dumps(error).encode())


def _first_part(whole: bytes, calls: Sequence[ToolCall]) -> bytes:
    """A reply up to the middle of its last call's arguments, or of its text. Its calls get ids of their own."""
    for call in calls:
        if call.id:
            whole = whole.replace(f'"{call.id}"'.encode(), f'"{call.id[:-3]}cut{calls.index(call)}"'.encode())
    if not begins_a_stream(whole):
        return whole[: len(whole) // 2]
    frames = re.findall(rb".*?\r?\n\r?\n", whole, re.DOTALL)
    sizes = [sum(_fragment_size(event, bool(calls)) for event in Splitter().feed(frame)) for frame in frames]
    middle = sum(sizes) - (len(calls[-1].arguments) if calls else sum(sizes)) / 2
    kept = sum(so_far <= middle for so_far in accumulate(sizes)) if any(sizes) else 1
    return b"".join(frames[: min(kept, len(frames) - 1)])


def _fragment_size(event: Json, of_a_call: bool) -> int:
    delta = at(next(iter(as_list(event.get("choices"))), event), "delta")
    if isinstance(delta, str):
        is_call = as_text(event.get("type")).endswith(("arguments.delta", "input.delta"))
        return len(delta) * (is_call == of_a_call)
    if not of_a_call:
        return len(as_text(at(delta, "content") or at(delta, "text")))
    pieces = [at(delta, "partial_json"), *(at(x, "function", "arguments") for x in as_list(at(delta, "tool_calls")))]
    return sum(len(as_text(piece)) for piece in pieces)


def written(wire: WireName, text: str, calls: Sequence[ToolCall], *, stream: bool) -> bytes:
    """The body of a reply with this text and these calls."""
    whole, events = {"chat": _chat, "responses": _responses, "messages": _messages}[wire](text, calls)
    if not stream:
        return json.dumps(whole).encode()
    return b"".join(map(_frame, events)) + b"data: [DONE]\n\n" * (wire == "chat")


def _frame(event: Json) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _chat(text: str, calls: Sequence[ToolCall]) -> tuple[Json, list[Json]]:
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"index": index, "id": x.id, "type": "function", "function": {"name": x.name, "arguments": x.arguments}}
            for index, x in enumerate(calls)
        ]
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    head = {"id": "chatcmpl-agenc", "created": 0, "model": "replay", "usage": usage}
    choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    whole = head | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    return whole, [head | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}]


def _responses(text: str, calls: Sequence[ToolCall]) -> tuple[Json, list[Json]]:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    items: list[Json] = [{"type": "message", "id": "msg_agenc", "role": "assistant", "content": content}] * bool(text)
    items += [
        {"type": "function_call", "id": f"fc_{x.id}", "call_id": x.id, "name": x.name, "arguments": x.arguments}
        for x in calls
    ]
    head = {"id": "resp_agenc", "object": "response", "created_at": 0, "model": "replay"}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    events: list[Json] = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        events += [
            {"type": f"response.output_item.{x}", "output_index": index, "item": item} for x in ("added", "done")
        ]
    return whole, [*events, {"type": "response.completed", "response": whole}]


def _messages(text: str, calls: Sequence[ToolCall]) -> tuple[Json, list[Json]]:
    blocks: list[Json] = [{"type": "text", "text": text}] * bool(text)
    blocks += [
        {"type": "tool_use", "id": x.id, "name": x.name, "input": arguments_of(x.arguments) or {}} for x in calls
    ]
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {"id": "msg_agenc", "type": "message", "role": "assistant", "model": "replay", "usage": usage}
    stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    return head | stop | {"content": blocks}, [
        {"type": "message_start", "message": head | {"content": [], "stop_reason": None}},
        *(event | {"index": index} for index, block in enumerate(blocks) for event in _block_events(block)),
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def _block_events(block: Json) -> Iterator[Json]:
    if block["type"] == "text":
        start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        start, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    yield {"type": "content_block_start", "content_block": start}
    yield {"type": "content_block_delta", "delta": delta}
    yield {"type": "content_block_stop"}
