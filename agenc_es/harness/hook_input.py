"""What a hook is given: the JSON of Claude Code's protocol, with its names for tools and their arguments."""

import json
import posixpath
from collections.abc import Iterable, Iterator
from typing import Any

from attrs import asdict, evolve

from agenc_es.config.hooks import TOOL_NAMES
from agenc_es.events.facts import CommandRan, FileChanged, FileViewed, Searched
from agenc_es.events.parts import Text, ToolCall, parse_arguments, text_of
from agenc_es.harness import command_paths
from agenc_es.projections.context import Message, Part, ToolResult
from agenc_es.projections.state import FinishedCall, State
from agenc_es.system import terminal_text
from agenc_es.system.access import CallsServer, RunsCommand, TypesInput
from agenc_es.tools import registry
from agenc_es.tools.tool import ParsedCall

Json = dict[str, Any]

TYPING_NAMES = ("Bash", "exec_command", "write_stdin")
_RENAMED = {
    "exec_command": {"cmd": "command", "timeoutMs": "timeout", "detach": "run_in_background"},
    "Grep": {"ignore_case": "-i"},
}
_PATHS = ("file_path", "path")
_TEXTS = ("content", "new_string", "todos")  # given even when empty
_OUTPUT_BYTES = 128 * 1024


def names_of(state: State, call: ToolCall) -> tuple[str, ...]:
    """The names that a matcher may use for this call. The first is the one that the hook is given."""
    parsed = _parse(state, call)
    match parsed.access if parsed else None:
        case TypesInput(chars=chars) if chars:
            return TYPING_NAMES
        case CallsServer(server, tool):  # its name on the wire may have been shortened
            return f"mcp__{server}__{tool}", call.name
    return TOOL_NAMES.get(call.name, call.name), call.name


def payload(state: State) -> Json:
    """All but the session's id and its transcript's path, which only a live run has."""
    hooks, turn = state.hooks, state.turn
    assert hooks and hooks.running
    started = hooks.running
    common = {"cwd": state.workspace.cwd, "permission_mode": turn.settings.permission_mode}
    common |= {"hook_event_name": started.event, "model": turn.settings.model}
    if started.event == "SessionStart":
        return common | {"source": hooks.source}
    if started.event == "UserPromptSubmit":
        typed = "\n\n".join(state.steering[: started.typed])
        return common | {"prompt": hooks.prompt.text if hooks.prompt and not started.typed else typed}
    if started.event == "Stop":
        answer = text_of(turn.answer.parts) if turn.answer else ""
        return common | {"stop_hook_active": "stop_hook" in turn.notices, "last_assistant_message": answer}
    if done := hooks.finished:  # typed text is read as it was before the call
        return common | _call(evolve(state, typed=done.typed), done.call) | {"tool_response": _response(done)}
    assert turn.batch
    return common | _call(state, turn.batch.current)


def arguments_from(state: State, updated: Json) -> str:
    """The current call's arguments with a hook's `updatedInput`; empty if it changes none. Raises `ValueError`."""
    assert state.turn.batch
    call = state.turn.batch.current
    shown, given = _call(state, call)["tool_input"], parse_arguments(call.arguments)
    changed = {key: value for key, value in updated.items() if shown.get(key) != value and key != "description"}
    if updated == shown or not (changed or call.name.startswith("mcp__")):
        return ""
    if "command" in changed and call.name == "write_stdin":
        chars = str(given.get("chars", ""))
        if chars.rstrip("\r\n") != shown.get("command"):
            raise ValueError("it changes a line that is partly typed already")
        changed["chars"] = f"{changed.pop('command')}{chars[len(shown['command']) :]}"
    ours = {theirs: name for name, theirs in _RENAMED.get(call.name, {}).items()}
    merged = given | {ours.get(key, key): value for key, value in changed.items()}
    arguments = json.dumps(updated if call.name.startswith("mcp__") else merged)
    parsed = registry.parse(evolve(call, arguments=arguments), registry.offered(state.turn.settings, state.turn.host))
    if isinstance(parsed, registry.Invalid):
        raise ValueError(parsed.message.rstrip("."))
    if unknown := [name for name in parsed.ignored if name not in given]:
        raise ValueError(f"{call.name} has no argument {unknown[0]}")
    return arguments


def transcript_lines(messages: Iterable[Message], session: str) -> Iterator[str]:
    """The messages in the shape of Claude Code's transcript, as far as scripts read it."""
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        content = text_of(message.parts) if message.role == "user" else list(filter(None, map(_block, message.parts)))
        yield json.dumps({"type": role, "sessionId": session, "message": {"role": role, "content": content}}) + "\n"


def _block(part: Part) -> Json | None:
    match part:
        case Text():
            return {"type": "text", "text": part.text}
        case ToolCall():
            given = _renamed(part.name, parse_arguments(part.arguments))
            return {"type": "tool_use", "id": part.id, "name": TOOL_NAMES.get(part.name, part.name), "input": given}
        case ToolResult():
            shown = text_of(part.content)
            return {"type": "tool_result", "tool_use_id": part.call_id, "content": shown, "is_error": part.is_error}
    return None


def _parse(state: State, call: ToolCall) -> ParsedCall[Any] | None:
    parsed = registry.parse(call, registry.offered(state.turn.settings, state.turn.host))
    return parsed if isinstance(parsed, ParsedCall) else None


def _renamed(tool: str, given: Json) -> Json:
    return {_RENAMED.get(tool, {}).get(key, key): value for key, value in given.items()}


def _call(state: State, call: ToolCall) -> Json:
    """The arguments are those that the tool will use, so that the model cannot show a hook one thing and do another."""
    parsed, fields = _parse(state, call), {"tool_name": names_of(state, call)[0], "tool_use_id": call.id}
    assert parsed
    if isinstance(access := parsed.access, CallsServer):
        return fields | {"tool_input": json.loads(parsed.arguments)}

    def absolute(path: str) -> str:
        return posixpath.normpath(command_paths.absolute(state, state.workspace.cwd, path))

    used = {name: value for name, value in asdict(parsed.arguments).items() if value or name in _TEXTS}
    given = _renamed(call.name, used | {name: absolute(used[name]) for name in _PATHS if name in used})
    if isinstance(access, TypesInput) and access.chars:
        given["command"] = command_paths.statement(state, access).rstrip("\n")
    if isinstance(access, RunsCommand):
        fields["cwd"] = absolute(access.workdir)
    return fields | {"tool_input": given}


def _response(done: FinishedCall) -> object:
    shown = text_of(done.result.content)
    match outcome := done.result.outcome:
        case CommandRan():
            output = terminal_text.shown(outcome, _OUTPUT_BYTES).removesuffix("\n")
            return {"stdout": output, "stderr": "", "interrupted": False, "exit_code": outcome.exit_code}
        case FileChanged():
            return {"type": "create" if outcome.created else "update", "filePath": outcome.path, "success": True}
        case FileViewed():
            text = outcome.content.read().decode(errors="replace")
            file = {"filePath": outcome.path, "content": text, "startLine": outcome.first_line}
            return {"type": "text", "file": file | {"numLines": len(text.splitlines())}}
        case Searched():
            found = outcome.lines.read().decode(errors="replace").splitlines()
            return {"content": shown} if done.call.name == "Grep" else {"filenames": found, "numFiles": len(found)}
    return [{"type": "text", "text": shown}]
