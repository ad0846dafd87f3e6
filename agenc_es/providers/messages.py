"""Anthropic's Messages format."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from agenc_es.events.parts import Image, Reasoning, ReplyPart, Text, ToolCall, Usage
from agenc_es.projections.context import Message, Part, ToolResult, author_of
from agenc_es.providers import call_ids, schemas, thinking, wire
from agenc_es.providers.finish_reasons import finished
from agenc_es.providers.usage import stated_cost
from agenc_es.providers.wire import Json, Prompt, Reply, StreamError, Unfinished, string, token_count

if TYPE_CHECKING:
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

DEFAULT_MAX_TOKENS = 32_000  # the format requires a limit
_DELTA_FIELDS = ("text", "thinking", "signature", "partial_json")


class Messages:
    path = "/v1/messages"
    history_key = "messages"

    def head(self, prompt: Prompt) -> Mapping[str, object]:
        settings = prompt.settings
        # The top-level marker follows the end of the history, so no earlier byte changes as it grows.
        head: MessageCreateParamsStreaming = {
            "model": settings.model,
            "stream": True,
            "max_tokens": settings.max_output_tokens or DEFAULT_MAX_TOKENS,
            "cache_control": {"type": "ephemeral"},
            "system": [{"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}],
            "messages": [],
        }
        fields = {**head, **thinking.messages_fields(settings, head["max_tokens"])}
        if prompt.tools:
            fields["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": schemas.adapted(tool, settings)}
                for tool in prompt.tools
            ]
        return {key: value for key, value in fields.items() if key != self.history_key}

    def opening(self, prompt: Prompt) -> Iterable[object]:
        return ()

    def items(self, message: Message, prompt: Prompt) -> Iterator[Json]:
        def sendable_id(call_id: str) -> str:
            return call_ids.sendable(_plain_id(call_id), message, prompt.settings)

        # A signature covers the system prompt, the tools and every earlier message. Models that take a budget do not
        # check that, and need the thinking that led to a tool call.
        valid = message.prefix == prompt.prefix or thinking.takes_budget(prompt.settings.model)
        signed = valid and message.author == author_of(prompt.settings)
        parts = [part for part in message.parts if not isinstance(part, Reasoning) or (signed and part.native)]
        yield {"role": "assistant" if message.role == "assistant" else "user", "content": _blocks(parts, sendable_id)}

    def parse(self, events: Iterable[Json], provider: str) -> Reply | StreamError | Unfinished:
        blocks: list[tuple[Json, dict[str, list[str]]]] = []
        by_index: dict[str, dict[str, list[str]]] = {}
        usage: Json = {}
        reason = None
        for event in events:
            match event.get("type"):
                case "content_block_start":
                    blocks.append((event["content_block"], defaultdict(list)))
                    by_index[str(event.get("index"))] = blocks[-1][1]
                case "content_block_delta":
                    for field in event["delta"].keys() & _DELTA_FIELDS:
                        by_index[str(event.get("index"))][field].append(string(event["delta"][field]))
                case "message_start" | "message_delta":
                    counts = event.get("message", event).get("usage") or {}  # running totals, some null
                    usage |= {key: value for key, value in counts.items() if value is not None}
                    reason = (event.get("delta") or {}).get("stop_reason") or reason
                case "message_stop":
                    return _reply([part for block in blocks for part in _parts(*block)], reason, usage)
                case "message" if event.get("stop_reason"):  # the whole reply, not streamed
                    parts = [part for block in event["content"] for part in _parts(block, {})]
                    return _reply(parts, event["stop_reason"], event.get("usage") or {})
                case kind if kind == "error" or event.get("error"):
                    return StreamError(event.get("error") or event, _usage(usage))
        whole = _reply([part for block in blocks for part in _parts(*block)], reason, usage) if reason else None
        return Unfinished(_usage(usage), whole)

    def is_progress(self, event: Json) -> bool:
        return event.get("type") not in (None, "ping")

    def is_terminal(self, event: Json) -> bool:
        return event.get("type") in ("message_stop", "error")

    def text_delta(self, event: Json) -> str:
        return string(event["delta"].get("text")) if event.get("type") == "content_block_delta" else ""


def _plain_id(call_id: str) -> str:
    """Ids that other providers made may hold characters that this one refuses."""
    return re.sub(r"[^\w-]", lambda found: f"_{ord(found[0]):x}", call_id, flags=re.ASCII)


def _blocks(parts: Iterable[Part], sendable_id: Callable[[str], str]) -> list[Json]:
    """A blank text block would be refused."""
    return [_block(part, sendable_id) for part in parts if not isinstance(part, Text) or part.text.strip()]


def _block(part: Part, sendable_id: Callable[[str], str]) -> Json:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case Image():
            source = {"type": "base64", "media_type": part.media_type, "data": wire.base64_of(part)}
            return {"type": "image", "source": source}
        case Reasoning():
            fields = wire.from_native(part.native)
            return fields if "type" in fields else {"type": "thinking", "thinking": part.text, **fields}
        case ToolCall():
            arguments = wire.arguments_of(part.arguments) or {}
            return {"type": "tool_use", "id": sendable_id(part.id), "name": part.name, "input": arguments}
        case ToolResult():
            content = _blocks(part.content, sendable_id)
            block: Json = {"type": "tool_result", "tool_use_id": sendable_id(part.call_id), "content": content}
            return block | ({"is_error": True} if part.is_error else {})


def _parts(block: Json, deltas: Mapping[str, list[str]]) -> Iterator[ReplyPart]:
    def field(name: str) -> str:
        return string(block.get(name)) + "".join(deltas.get(name, ()))

    match block.get("type"):
        case "text":
            yield Text(field("text"))
        case "thinking":
            yield Reasoning(field("thinking"), wire.native({"signature": field("signature")}))
        case "redacted_thinking":
            yield Reasoning("", wire.compact(block))
        case "tool_use":
            yield ToolCall(field("id"), field("name"), field("partial_json") or string(block.get("input")))


def _reply(parts: list[ReplyPart], reason: object, usage: Json) -> Reply | StreamError:
    return finished(string(reason) or "end_turn", tuple(parts), _usage(usage), stated_cost(usage, ""))


def _usage(usage: Json) -> Usage:
    cached, written = token_count(usage, "cache_read_input_tokens"), token_count(usage, "cache_creation_input_tokens")
    return Usage(
        input=token_count(usage, "input_tokens") + cached + written,
        cached=cached,
        cache_write=written,
        output=token_count(usage, "output_tokens"),
        reasoning=token_count(usage, "output_tokens_details", "thinking_tokens"),
    )
