"""mini-swe-agent's trajectory: one JSON object, which it writes again after each step."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from agenc_es.events.parts import Usage
from agenc_es.events.types import EndReason
from agenc_es.importers.agent_logs.conversation import (
    MAX_RECORDS,
    Conversation,
    Entry,
    exit_code_in,
    text_of,
    time_of,
    usage_of,
)
from agenc_es.projections.json_values import Json, as_list, as_number, as_object, as_text, at, parse
from agenc_es.util.errors import BadInput

_MARK = re.compile(r'"trajectory_format":\s*"mini-swe-agent')
_START = re.compile(r'\s*\{\s*"info"(?s:.*?)"(?:mini_version|model_stats)"')
_MESSAGES = re.compile(r'"messages":\s*\[')
_BETWEEN = re.compile(r"[\s,]*")
_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[^\S\n]*\n(.*?)\n```", re.DOTALL)
_PROVIDER_ERROR = re.compile(r"API|Authentication|BadRequest|RateLimit|ServiceUnavailable|InternalServer|RetryError")
_ENDINGS: dict[str, EndReason] = {
    "LimitsExceeded": "task_budget",
    "TimeExceeded": "deadline_reached",
    "ContextWindowExceededError": "context_overflow",
    "UserInterruption": "interrupted",
    "KeyboardInterrupt": "interrupted",
}


def records_in(text: str, depth: int) -> tuple[list[Json], bool] | None:
    """Its messages, then its `info`, and whether the file is whole. None if the text is something else."""
    if not (_START.match(text) or _MARK.search(text)) or not (start := _MESSAGES.search(text)):
        return None
    with suppress(BadInput):
        document = as_object(parse(text, "", depth))
        given = as_list(document.get("messages"))[: MAX_RECORDS + 1]  # one too many is enough to be refused
        messages = [*map(as_object, given), {"info": document.get("info")}]
        return (messages, True) if "messages" in document and "steps" not in document else None
    with suppress(BadInput):
        head = as_object(parse(text[: start.end()] + "]}", "", depth))
        whole = islice(_whole_messages(text, start.end(), depth), MAX_RECORDS + 1)
        return [*whole, {"info": head.get("info")}], False
    return None


def _whole_messages(text: str, position: int, depth: int) -> Iterator[Json]:
    with suppress(ValueError, RecursionError, BadInput):
        while gap := _BETWEEN.match(text, position):
            position = json.JSONDecoder().raw_decode(text, gap.end())[1]
            yield as_object(parse(text[gap.end() : position], "", depth))


def read(files: Sequence[Sequence[Json]]) -> Conversation:
    *messages, last = files[0]
    info = as_object(last["info"])
    log = Conversation("mini-swe-agent", version=as_text(info.get("mini_version")))
    log.model = as_text(at(info, "config", "model", "model_name"))
    waiting: list[str] = []  # calls whose results come as user messages
    error = ""
    for message in messages:
        role, extra = as_text(message.get("role") or message.get("type")), as_object(message.get("extra"))
        text = text_of(message.get("content", message.get("output")))
        log.time = time_of(extra.get("timestamp") or message.get("timestamp")) or log.time
        code = extra.get("returncode", exit_code_in(r"\A\s*<returncode>(-?\d+)<", text))
        if role == "assistant" or message.get("object") == "response":
            waiting = _commands(log, _reply(log, message, extra), extra)
        elif role in ("tool", "function_call_output"):
            call = message.get("tool_call_id") or message.get("call_id")
            skipped = extra.get("exception_info") == "action was not executed"  # said of the one that submits too
            log.result(call, text, None, None if skipped else code)
        elif role == "exit":
            error = text
        elif role == "user" and waiting:
            log.result(waiting.pop(0), text, None, code)
        elif role == "user" and (response := as_object(extra.get("response"))):
            # A reply in the wrong format is kept only beside the complaint about it.
            reply = _reply(log, as_object(at([*as_list(response.get("choices")), {}][0], "message")) or response, extra)
            for each in reply.calls:
                log.result(each["tool_call_id"], text, "invalid")
            reply.results = reply.results or [{"content": text}]
        elif role == "user" and log.entries and (before := log.entries[-1]).source == "agent" and not before.results:
            before.results.append({"content": text})
        elif role in ("user", "system"):
            log.add(role, text, "prompt" if role == "system" else "message")
        else:
            log.unknown[role] += 1
    if cost := as_number(at(info, "model_stats", "instance_cost")):
        log.state_totals(Usage(), cost)
    if (status := as_text(info.get("exit_status"))) == "Submitted":
        log.ending = "completed", ""
    elif status:
        from_provider = _PROVIDER_ERROR.search(status) or error.startswith("litellm.")
        said = error if status in error else f"{status}: {error}".removesuffix(": ")
        log.fail(said, _ENDINGS.get(status, None if from_provider else "crashed"))
    return log


def _reply(log: Conversation, message: Json, extra: Json) -> Entry:
    """From a message of Chat Completions, or a response of the Responses API."""
    reply = log.add("agent", text_of(message.get("content")))
    reply.reasoning = as_text(message.get("reasoning_content") or message.get("reasoning"))
    for call in as_list(message.get("tool_calls")):
        log.call(reply, at(call, "id"), at(call, "function", "name"), at(call, "function", "arguments"))
    for item in map(as_object, as_list(message.get("output"))):
        if item.get("type") == "function_call":
            log.call(reply, item.get("call_id"), item.get("name"), item.get("arguments"))
        else:
            reply.extend(text_of(item.get("content")), text_of(item.get("summary")))
    usage = as_object(at(extra, "response", "usage") or message.get("usage"))
    read, written = ("prompt", "completion") if "prompt_tokens" in usage else ("input", "output")
    reply.usage = usage_of(
        usage.get(f"{read}_tokens"),
        usage.get(f"{written}_tokens"),
        at(usage, f"{read}_tokens_details", "cached_tokens"),
        usage.get("cache_creation_input_tokens"),
        at(usage, f"{written}_tokens_details", "reasoning_tokens"),
    )
    reply.cost = as_number(extra.get("cost"))
    return reply


def _commands(log: Conversation, reply: Entry, extra: Json) -> list[str]:
    """Make calls of the commands in a reply's text. Version 1 lists no actions, and runs a lone fence."""
    if reply.calls:
        return []
    commands = [at(each, "command") for each in as_list(extra.get("actions"))]
    if "actions" not in extra and len(fenced := _FENCE.findall(reply.text)) == 1:
        commands = [fenced[0].strip()]
    return [log.call(reply, "", "bash", {"command": command}) for command in commands]
