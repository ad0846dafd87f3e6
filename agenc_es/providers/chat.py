"""Chat Completions, with the dialects of DeepSeek, Gemini, OpenRouter and local servers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from agenc_es.events.parts import Image, Reasoning, ToolCall, Usage, text_of
from agenc_es.projections.context import Message, ToolResult, author_of
from agenc_es.projections.json_values import as_object
from agenc_es.providers import call_ids, schemas, thinking, wire
from agenc_es.providers.chat_draft import ReasoningDetails, ReplyDraft, content_text
from agenc_es.providers.finish_reasons import finished
from agenc_es.providers.usage import read_usage, stated_cost
from agenc_es.providers.wire import Json, Prompt, Reply, StreamError, Unfinished, string

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionContentPartParam, ChatCompletionMessageParam, ChatCompletionToolParam

_OPENAI = re.compile(r"https://[\w.-]*(api\.openai|\.openai\.azure)\.com/")
_FOREIGN_CALL = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class ChatCompletions:
    path = "/chat/completions"
    history_key = "messages"

    def head(self, prompt: Prompt) -> Mapping[str, object]:
        settings = prompt.settings
        head: Json = {"model": settings.model, "stream": True, "stream_options": {"include_usage": True}}
        if settings.max_output_tokens:
            at_openai = _OPENAI.match(settings.base_url)  # its reasoning models refuse the older name
            head["max_completion_tokens" if at_openai else "max_tokens"] = settings.max_output_tokens
        match settings.provider, thinking.effort(settings):
            case _, None:
                pass
            case "deepseek", "none":
                head["thinking"] = {"type": "disabled"}
            case "openrouter", effort:
                head["reasoning"] = {"effort": effort}
            case _, effort:
                head["reasoning_effort"] = effort
        if settings.provider == "openrouter":
            head["session_id"] = prompt.cache_key
            head["plugins"] = [{"id": "context-compression", "enabled": False}]  # it would cut the prompt unasked
            if "claude" in settings.model:
                head["cache_control"] = {"type": "ephemeral"}
        tools: list[ChatCompletionToolParam] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": schemas.adapted(tool, settings),
                },
            }
            for tool in prompt.tools
        ]
        return head | ({"tools": tools} if tools else {})

    def opening(self, prompt: Prompt) -> Iterable[ChatCompletionMessageParam]:
        return [{"role": "system", "content": prompt.system}]

    def items(self, message: Message, prompt: Prompt) -> Iterator[ChatCompletionMessageParam | Json]:
        if message.role == "assistant":
            yield _assistant(message, prompt)
            return
        for result in message.parts:
            if isinstance(result, ToolResult):
                call_id = call_ids.sendable(result.call_id, message, prompt.settings)
                yield {"role": "tool", "tool_call_id": call_id, "content": text_of(result.content)}
        text, images = text_of(message.parts), _images(message)
        if (text or images) and call_ids.is_mistral(prompt.settings) and _follows_results(message, prompt):
            yield {"role": "assistant", "content": "I have the results."}  # it refuses a user message after them
        if images:  # a tool message cannot hold one, so they follow the results
            content: list[ChatCompletionContentPartParam] = [{"type": "text", "text": text or "The images read:"}]
            content += [{"type": "image_url", "image_url": {"url": wire.data_url(image)}} for image in images]
            yield {"role": "user", "content": content}
        elif text:
            yield {"role": "user", "content": text}

    def parse(self, events: Iterable[Json], provider: str) -> Reply | StreamError | Unfinished:
        draft, finish, usage, last_usage = ReplyDraft(), "", Json(), None
        for event in events:
            choice = _choice(event)
            usage = (last_usage := _usage_in(event)) or usage
            # OpenRouter follows a reply that reached its limit with an error that says so.
            if (error := event.get("error") or choice.get("error")) and finish != "length":
                return StreamError(error, read_usage(usage))
            draft.add(choice.get("delta") or choice.get("message") or {})
            finish = string(choice.get("finish_reason")) or finish
            if "MALFORMED" in (native := string(choice.get("native_finish_reason"))):
                finish = native
        parts = tuple(draft.parts())
        reply = finished(finish or "stop", parts, read_usage(usage), stated_cost(usage, provider))
        if finish:
            return reply
        calls_are_whole = all(wire.arguments_of(x.arguments) is not None for x in parts if isinstance(x, ToolCall))
        looks_whole = isinstance(reply, Reply) and calls_are_whole and bool(last_usage)
        return Unfinished(reply.usage, reply if looks_whole else None)

    def is_progress(self, event: Json) -> bool:
        delta = _choice(event).get("delta") or {}
        return self.is_terminal(event) or any(value for key, value in delta.items() if key != "role")

    def is_terminal(self, event: Json) -> bool:
        return bool(event.get("error") or _choice(event).get("finish_reason"))

    def text_delta(self, event: Json) -> str:
        return content_text((_choice(event).get("delta") or {}).get("content"))


def _follows_results(message: Message, prompt: Prompt) -> bool:
    index = prompt.messages.index(message)
    return message.role == "tool" or (index > 0 and _ends_with_results(prompt.messages[index - 1]))


def _ends_with_results(message: Message) -> bool:
    return message.role == "tool" and not (text_of(message.parts) or _images(message))


def _images(message: Message) -> list[Image]:
    results = (each for part in message.parts if isinstance(part, ToolResult) for each in part.content)
    return [part for part in (*message.parts, *results) if isinstance(part, Image)]


def _choice(event: Json) -> Json:
    return (event.get("choices") or [{}])[0] or {}


def _assistant(message: Message, prompt: Prompt) -> Json:
    own, provider = message.author == author_of(prompt.settings), prompt.settings.provider
    item: Json = {"role": "assistant", "content": text_of(message.parts)}
    if provider == "deepseek":
        item["reasoning_content"] = ""  # it refuses a tool turn without the field
    for part in message.parts:
        if isinstance(part, Reasoning) and own:
            fields = wire.from_native(part.native)
            if details := fields.get("reasoning_details"):  # a log may hold them as they were streamed
                fields["reasoning_details"] = list(ReasoningDetails(details))
            item |= {fields["field"]: part.text} if "field" in fields else fields
        elif isinstance(part, ToolCall):
            function = {"name": part.name, "arguments": wire.sendable_arguments(part.arguments)}
            extra = wire.from_native(part.native) if own else _FOREIGN_CALL if provider == "gemini" else {}
            call_id = call_ids.sendable(part.id, message, prompt.settings)
            item.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function, **extra})
    return item


def _usage_in(event: Json) -> Json | None:
    """Moonshot puts it in the last choice, and Groq under `x_groq`. Some servers send zeros in the other chunks."""
    for place in event, _choice(event), event.get("x_groq") or {}:
        if (usage := place.get("usage")) and read_usage(usage) != Usage():
            return as_object(usage)
    return None
