"""The log as the JSON that scripts written for AgenC Core read."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from agenc_es.events import types as e
from agenc_es.events.parts import Text, parse_arguments, text_of
from agenc_es.projections.state import State
from agenc_es.util import json_depth

Json = dict[str, Any]
AGENT_ID = "main"


def notifications(session: str, record: e.Record, state: State) -> Iterator[Json]:
    """The JSON-RPC notifications for one event, given the state after it."""
    for index, (method, fields) in enumerate(_describe(record.event, state)):
        common = {"sessionId": session, "agentId": AGENT_ID, "eventId": f"{record.seq}.{index}", "sequence": record.seq}
        yield {"jsonrpc": "2.0", "method": f"event.{method}", "params": common | fields}


def envelope(session: str, notification: Json) -> Json:
    return {"type": "event", "sessionId": session, "agentId": AGENT_ID, "event": notification}


def result(session: str, state: State, exit_code: int, message: str, reason: str) -> Json:
    """The last line of a run. It has the figures of this turn, not of the whole session."""
    turn = state.last_turn
    totals, processes = turn.totals if turn else state.totals, state.processes.values()
    return {
        "type": "result",
        "sessionId": session or None,
        "agentId": AGENT_ID,
        "exitCode": exit_code,
        "finalMessage": message,
        "stopReason": reason,
        "backedByCheck": turn.backed_by_check if turn else None,
        "deniedPermissionRequestIds": list(turn.denied) if turn else [],
        "tokenUsage": {
            "inputTokens": totals.usage.input,
            "outputTokens": totals.usage.output,
            "totalTokens": totals.tokens,
            "cachedInputTokens": totals.usage.cached,
            "reasoningTokens": totals.usage.reasoning,
            "cacheHitRate": totals.cache_hit_rate,
            "tokensKnown": not totals.unmetered,
            "costUsd": totals.cost,
            "costKnown": totals.cost is not None and not totals.is_estimate,
            "costEstimated": totals.is_estimate,
        },
        "services": [_service(x) for x in processes if x.detached],
    }


def _service(started: e.ProcessStarted) -> Json:
    return {"pid": started.host_pid, "command": started.command, "log": started.log}


def _describe(event: e.Event, state: State) -> Iterator[tuple[str, Json]]:
    match event:
        case e.TurnStarted():
            yield "agent_status", {"status": "running", "runStatus": "running"}
        case e.ModelResponded():
            # Text is sent once its reply is whole, so that a retried stream never shows twice.
            if state.turn.compaction is None and any(isinstance(part, Text) for part in event.parts):
                yield "message_chunk", {"delta": text_of(event.parts)}
                yield _session_event("agent_message", message=text_of(event.parts))
            usage = event.usage
            counts = {"promptTokens": usage.input, "completionTokens": usage.output, "cachedInputTokens": usage.cached}
            yield _session_event("token_count", **counts)
            yield _session_event("session_usage", costUsd=state.totals.cost)
        case e.ToolCalled():
            yield "tool_request", _call(event.call_id, event.name, event.arguments)
        case e.PermissionDecided(verdict="deny") if state.turn.batch:
            call = state.turn.batch.current
            fields = _call(call.id, call.name, call.arguments)
            yield "permission_request", fields | {"permissions": [call.name], "reason": event.reason}
        case e.ToolFinished():
            shown, failed = text_of(event.content), event.status != "ok"
            yield _session_event("tool_call_completed", callId=event.call_id, result=shown, isError=failed)
        case e.CheckFinished():
            yield _session_event("check_completed", passed=event.passed, result=event.text)
        case e.HookFinished():
            exit_code = event.outcome and event.outcome.exit_code
            said = {"reason": event.text, "context": event.context, "systemMessage": event.message}
            hook = {"hookEvent": event.event, "command": event.command, "exitCode": exit_code, "verdict": event.verdict}
            call_id = state.hooks.results[-1].started.call_id if state.hooks and "Tool" in event.event else ""
            updated = parse_arguments(event.arguments) if event.arguments else None
            yield _session_event("hook_completed", **hook, **said, callId=call_id or None, updatedInput=updated)
        case e.RetryScheduled():
            yield _session_event("warning", cause=event.cause, message=f"Retry {event.attempt} in {event.delay:g} s.")
        case e.WarningIssued():
            yield _session_event("warning", cause=event.kind, message=event.text)
        case e.CompactionFinished():
            yield _session_event("context_compacted", replacedMessages=event.replaces)
        case e.TurnEnded():
            status, run_status = {
                "completed": ("idle", "completed"),
                "hook_stopped": ("stopped", "stopped"),
                "interrupted": ("stopped", "stopped"),
                "deadline_reached": ("stopped", "stopped"),
            }.get(event.reason, ("error", "errored"))
            yield "agent_status", {"status": status, "runStatus": run_status, "message": event.message}


def _session_event(kind: str, **payload: object) -> tuple[str, Json]:
    return "session_event", {"event": {"type": kind, "payload": payload}}


def _call(call_id: str, name: str, arguments: str) -> Json:
    try:
        parsed = json_depth.loads(arguments, partial(json.loads, parse_constant=str))
        json.dumps(parsed, allow_nan=False)  # 1e999 is read as an infinity, which JSON cannot represent
    except ValueError:
        parsed = arguments
    return {"requestId": call_id, "toolName": name, "input": parsed}
