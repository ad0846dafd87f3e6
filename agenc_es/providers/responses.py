"""OpenAI's Responses format, used without server-side storage. xAI speaks it too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from agenc_es.events.parts import Image, Reasoning, ReplyPart, Text, ToolCall, text_of
from agenc_es.projections.context import Message, Part, ToolResult, author_of
from agenc_es.providers import call_ids, schemas, thinking, wire
from agenc_es.providers.usage import read_usage, stated_cost
from agenc_es.providers.wire import Json, Prompt, Reply, StreamError, Unfinished, string

if TYPE_CHECKING:
    from openai.types.responses import FunctionToolParam
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")


class Responses:
    path = "/responses"
    history_key = "input"

    def head(self, prompt: Prompt) -> Mapping[str, object]:
        settings = prompt.settings
        head: ResponseCreateParamsStreaming = {
            "model": settings.model,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": prompt.cache_key,
            "instructions": prompt.system,
        }
        if settings.max_output_tokens:
            head["max_output_tokens"] = settings.max_output_tokens
        if effort := thinking.effort(settings):
            head["reasoning"] = {"effort": effort}
        tools: list[FunctionToolParam] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": schemas.adapted(tool, settings),
                "strict": False,
            }
            for tool in prompt.tools
        ]
        if tools:
            head["tools"] = tools
        return head

    def opening(self, prompt: Prompt) -> Iterable[object]:
        return ()

    def items(self, message: Message, prompt: Prompt) -> Iterator[Json]:
        if message.role == "user":
            yield {"role": "user", "content": _content(message.parts)}
            return
        own = message.author == author_of(prompt.settings)
        for part in message.parts:
            match part:
                case Reasoning() if own and part.native:
                    yield wire.from_native(part.native)
                case Text():
                    content = [{"type": "output_text", "text": part.text}]
                    phase = wire.from_native(part.native) if own else {}
                    yield {"type": "message", "role": "assistant", "content": content, **phase}
                case ToolCall():
                    arguments = wire.sendable_arguments(part.arguments)
                    call_id = call_ids.sendable(part.id, message, prompt.settings)
                    yield {"type": "function_call", "call_id": call_id, "name": part.name, "arguments": arguments}
                case ToolResult():
                    call_id = call_ids.sendable(part.call_id, message, prompt.settings)
                    yield {"type": "function_call_output", "call_id": call_id, "output": _content(part.content)}

    def parse(self, events: Iterable[Json], provider: str) -> Reply | StreamError | Unfinished:
        items = []
        for event in events:
            if event.get("type") == "response.output_item.done":
                items.append(event["item"])
            elif event.get("type") == "error" or event.get("error"):
                return StreamError(event.get("error") or event)
            elif self.is_terminal(event):
                return _reply(event["type"].removeprefix("response."), event["response"], items)
            elif event.get("object") == "response" and f"response.{event.get('status')}" in _ENDINGS:  # not streamed
                return _reply(event["status"], event, items)
        return Unfinished()

    def is_progress(self, event: Json) -> bool:
        return event.get("type") not in (None, "keepalive", "ping", "response.in_progress", "response.queued")

    def is_terminal(self, event: Json) -> bool:
        return event.get("type") in _ENDINGS

    def text_delta(self, event: Json) -> str:
        return string(event.get("delta")) if event.get("type") == "response.output_text.delta" else ""


def _content(parts: Sequence[Part]) -> str | list[Json]:
    images = [{"type": "input_image", "image_url": wire.data_url(part)} for part in parts if isinstance(part, Image)]
    return [{"type": "input_text", "text": text_of(parts)}, *images] if images else text_of(parts)


def _reply(ending: str, response: Json, done: list[Json]) -> Reply | StreamError:
    statuses, usage = (ending, response.get("status")), read_usage(response.get("usage"))
    if "failed" in statuses or "cancelled" in statuses:
        return StreamError(response.get("error") or {"message": "The response failed."}, usage)
    listed = response.get("output") or ()
    items = done if len(done) >= len(listed) else listed
    reason = (response.get("incomplete_details") or {}).get("reason")
    return Reply(
        parts=tuple(part for item in items for part in _parts(item)),
        stop="end" if "incomplete" not in statuses else "refusal" if reason == "content_filter" else "length",
        usage=usage,
        cost=stated_cost(response.get("usage") or {}, ""),
    )


def _parts(item: Json) -> Iterator[ReplyPart]:
    match item.get("type"):
        case "reasoning":
            text = "\n".join(string(part.get("text")) for part in item.get("summary") or item.get("content") or ())
            # An item with nothing but an id refers to storage that was not asked for, and would be refused.
            returnable = item.get("encrypted_content") or item.get("content")
            fields = {key: value for key, value in item.items() if key != "status" and value is not None}
            yield Reasoning(text, wire.compact(fields) if returnable else "")
        case "message":
            text = "".join(string(part.get("text") or part.get("refusal")) for part in item.get("content") or ())
            yield Text(text, wire.native({"phase": item.get("phase")}))
        case "function_call":
            yield ToolCall(string(item.get("call_id")), string(item.get("name")), string(item.get("arguments")))
        case "custom_tool_call":  # only other agents offer such a tool
            arguments = wire.compact({"input": item.get("input")})
            yield ToolCall(string(item.get("call_id")), string(item.get("name")), arguments)
