"""Reading a hook's answer, by Claude Code's protocol. An answer that cannot be followed makes the hook `failed`."""

import re
from typing import Any

from attrs import evolve

from agenc_es.events.facts import Output
from agenc_es.events.hooks import HookRan, HookVerdict
from agenc_es.events.types import HookFinished
from agenc_es.harness import hook_input, results
from agenc_es.projections import hook_text
from agenc_es.projections.state import State
from agenc_es.system.terminal_text import excerpt
from agenc_es.util import json_depth
from agenc_es.util.decoding import well_formed
from agenc_es.util.words import clip

NO_REASON = "It gave no reason."
_MOST_CHARS = 10_000
_TEXT_KEYS = ("decision", "reason", "stopReason", "systemMessage", "additionalContext", "hookEventName")
_PERMISSION_KEYS = ("permissionDecision", "permissionDecisionReason", "updatedInput")
_OUTPUT_KEYS = ("updatedMCPToolOutput", "updatedToolOutput")
_VERDICTS: dict[str, HookVerdict] = {"": "pass", "allow": "allow", "approve": "allow", "ask": "ask"}
_VERDICTS |= {"deny": "block", "block": "block"}
# Exit code 1 is a warning in the protocol. With one of these, it means that the script never got to its decision.
_CRASH = re.compile(r"^Traceback \(most recent|^Node\.js v\d|^\s*at .+:\d+:\d+\)?$|Read-only file system", re.MULTILINE)
_UNREADABLE = re.compile(r"\S+: (\d+: )?(can't open file|cannot open|Can't open)")
# uv exits 2 when it cannot start a script. Its report is the end of the output.
_UV_ERROR = re.compile(r"^error: (?=(.*\n ){0,9}.*Failed to (fetch|download|spawn)).*(\n .*)*\Z", re.MULTILINE)
_REFUSED_WRITE = "Read-only file system"
_SANDBOX_ERROR = re.compile(
    rf"{_REFUSED_WRITE}|Network is unreachable|Could not resolve|name resolution|EAI_AGAIN|No such file"
)


def finished(state: State, ran: HookRan | None) -> HookFinished:
    """`ran` is None if agenc was killed while the hook ran."""
    assert state.hooks and state.hooks.running
    hook, limit = state.hooks.configured[state.hooks.running.index], results.max_chars(state, _MOST_CHARS)
    event = HookFinished(event=hook.event, command=hook.command, outcome=ran)
    if ran is None or ran.state == "interrupted":
        return evolve(event, verdict="interrupted", text="It was stopped before it answered.")
    errors = excerpt(ran.stderr, limit).strip()
    confined = hook.sandbox and state.turn.host.confines(state.turn.settings)

    def failed(cause: str, verdict: HookVerdict = "failed") -> HookFinished:
        text = f"{hook_text.name_of(event)} {cause}.\n{clip(errors, 2_000)}".rstrip()
        if confined and _SANDBOX_ERROR.search(errors):
            text += "\nIt ran in the sandbox. If it needs more, the user can grant that, or set sandbox = false on it."
        return evolve(event, verdict=verdict, text=text)

    if ran.state == "timed_out":
        return failed(f"was killed after its timeout of {hook.timeout:g} s")
    if ran.exit_code is None:
        return failed(f"could not run: {ran.detail}")
    missing = ": command not found" in errors and (ran.exit_code != 0 or hook.event == "PreToolUse")
    unstarted = ran.exit_code == 2 and (_UNREADABLE.match(errors) or _UV_ERROR.search(errors))
    if ran.exit_code >= 126 or unstarted or (ran.exit_code != 2 and missing):
        return failed(f"could not run (exit code {ran.exit_code})" if ran.exit_code else "could not run a program")
    if ran.exit_code == 2 and hook.event != "SessionStart":
        return evolve(event, verdict="block", text=errors or _reason_on_stdout(ran.stdout, limit) or NO_REASON)
    try:
        answer = _json_object(ran.stdout)
        if answer is not None:
            event = _from_json(state, event, answer, limit)
    except ValueError as error:
        return failed(f"gave an answer that agenc cannot follow: {error}")
    if ran.exit_code and event.verdict not in ("block", "stop", "ask"):
        event = HookFinished(event=hook.event, command=hook.command, outcome=ran)
        return failed(f"exited with code {ran.exit_code}", "failed" if _CRASH.search(errors) else "warn")
    if answer is None and hook.event in ("SessionStart", "UserPromptSubmit"):
        event = evolve(event, context=excerpt(ran.stdout, limit).strip())
    if confined and _REFUSED_WRITE in errors and event.verdict == "pass":
        return failed("could not write a file", "warn")
    return event


def _json_object(output: Output) -> dict[str, Any] | None:
    """None for plain text. A decision among other output is an error, since ignoring it would lift a guard."""
    data = b"".join(blob.read() for blob in (output.head, output.tail) if blob)
    text = data.decode("utf-8-sig", "replace").strip()
    try:
        if len(data) == output.size and text.startswith("{"):
            return dict(json_depth.loads(text))
    except ValueError:
        pass
    if re.search(r'"(permissionDecision|decision)"\s*:\s*"(deny|block|ask)"|"continue"\s*:\s*false', text):
        raise ValueError("its standard output must be one JSON object and nothing else, of at most 128 KiB")
    if len(data) < output.size and text.startswith("{"):
        raise ValueError("its JSON is over 128 KiB")
    return None


def _reason_on_stdout(output: Output, limit: int) -> str:
    try:
        answer = _flattened(_json_object(output) or {})
    except ValueError:
        answer = {}
    reason = answer.get("permissionDecisionReason") or answer.get("reason")
    return clip(well_formed(str(reason)), limit) if reason else excerpt(output, limit).strip()


def _flattened(answer: dict[str, Any]) -> dict[str, Any]:
    specific = answer.get("hookSpecificOutput") or {}
    if not isinstance(specific, dict):
        raise ValueError("hookSpecificOutput must be an object")
    return {key: value for key, value in (answer | specific).items() if value is not None}


def _from_json(state: State, event: HookFinished, given: dict[str, Any], limit: int) -> HookFinished:
    answer, before_call = _flattened(given), event.event == "PreToolUse"
    for key in (*_TEXT_KEYS, *_PERMISSION_KEYS[:2]):
        if not isinstance(answer.get(key, ""), str):
            raise ValueError(f"{key} must be text")
    if not isinstance(answer.get("continue", True), bool) or not isinstance(answer.get("updatedInput", {}), dict):
        raise ValueError("continue must be true or false, and updatedInput an object")

    def text(*keys: str) -> str:
        return clip(well_formed(next(filter(None, map(answer.get, keys)), "")).strip(), limit)

    event = evolve(event, context=text("additionalContext"), message=text("systemMessage"))
    if not answer.get("continue", True):
        return evolve(event, verdict="stop", text=text("stopReason", "reason") or NO_REASON)
    if unsupported := [key for key in (*_OUTPUT_KEYS, *(() if before_call else _PERMISSION_KEYS)) if key in answer]:
        raise ValueError(f"{unsupported[0]} is not supported for {event.event}")
    decisions = [answer.get(key, "") for key in ("permissionDecision", "decision")]
    if unknown := [each for each in decisions if each not in _VERDICTS]:
        raise ValueError(f"the decision {clip(unknown[0], 50)!r} is not supported")
    verdict = max((_VERDICTS[each] for each in decisions), key=("pass", "allow", "ask", "block").index)
    reason = text("permissionDecisionReason", "reason")
    if event.event == "Stop" and (verdict == "block" or event.context):
        return evolve(event, verdict="block", text=f"{reason}\n{event.context}".strip() or NO_REASON, context="")
    if verdict == "block" and event.event == "SessionStart":
        raise ValueError("a SessionStart hook cannot block")
    if verdict == "block":
        return evolve(event, verdict="block", text=reason or NO_REASON)
    if not before_call:
        return event
    try:
        arguments = hook_input.arguments_from(state, answer["updatedInput"]) if "updatedInput" in answer else ""
    except ValueError as error:
        raise ValueError(f"updatedInput cannot be used: {error}") from None
    return evolve(event, verdict=verdict, text=reason, arguments=arguments)
