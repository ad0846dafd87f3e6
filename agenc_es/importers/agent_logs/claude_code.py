"""Claude Code's session files, and its `--output-format stream-json`."""

import re
from collections.abc import Sequence

from attrs import Factory, define

from agenc_es.events.parts import Usage
from agenc_es.events.types import EndReason, ToolStatus
from agenc_es.importers.agent_logs.conversation import (
    FROM_HARNESS,
    MAX_SUBAGENT_DEPTH,
    Conversation,
    Entry,
    exit_code_in,
    text_of,
    time_of,
    usage_of,
)
from agenc_es.projections.json_values import Json, as_list, as_number, as_object, as_text, at

_BOOKKEEPING = set(
    """agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route api-request-shape
    atis-latch attachment auth_status call-started control_request control_response custom-title file-history-snapshot
    last-prompt mode permission-mode pr-link progress queue-operation rate_limit_event stream_event summary tag
    tool_progress tool_use_summary tools-used worktree-state system/hook_progress system/hook_response
    system/hook_started system/status system/stop_hook_summary system/task_notification system/task_progress
    system/task_started system/task_updated system/thinking_tokens system/turn_duration""".split()
)
_NOTICES = ("informational", "local_command", "microcompact_boundary", "away_summary")
_DENIED = re.compile(
    r"Permission to use .* has been denied|Claude requested permissions to|The user doesn't want to proceed"
    r"|This command requires approval"
)
_ENDINGS: dict[str, EndReason] = {
    "error_max_turns": "task_budget",
    "error_max_budget_usd": "task_budget",
    "error_during_execution": "crashed",
    "max_output_tokens": "output_limit",
    "max_tokens": "output_limit",
    "refusal": "refused",
}


def is_session(line: Json) -> bool:
    if line.get("type") in ("user", "assistant"):
        return "sessionId" in line and "uuid" in line and "content" in as_object(line.get("message"))
    return as_text(line.get("type")) in _BOOKKEEPING and bool(line.keys() & {"sessionId", "leafUuid", "messageId"})


def is_stream(line: Json) -> bool:
    own = "claude_code_version" in line or ("mcp_servers" in line and "apiKeySource" in line)
    return own and line.get("subtype") == "init"


def read(files: Sequence[Sequence[Json]]) -> Conversation:
    threads: dict[str, _Thread] = {}
    owners: dict[str, str] = {}  # the thread of each line, by its uuid
    copied = max((number for number, line in enumerate(files[0]) if _is_copied_reply(line)), default=-1)
    for number, line in enumerate(line for lines in files for line in lines):
        if (uuid := as_text(line.get("uuid"))) and uuid in owners:  # resuming and forking write lines again
            continue
        key = as_text(line.get("parent_tool_use_id"))
        if line.get("isSidechain"):  # the oldest subagents have no id, only their own chain of lines
            key = as_text(line.get("agentId")) or owners.get(as_text(line.get("parentUuid"))) or uuid
        owners[uuid] = key
        if key not in threads:
            threads[key] = _Thread(Conversation("claude-code", id=key))
        threads[key].log.inherited = number <= copied or "forkedFrom" in line
        threads[key].read(line)
    # A subagent's file can be read by itself.
    main = threads[""] if "" in threads and threads[""].log.entries else None
    main = main or next((each for each in threads.values() if each.log.entries), next(iter(threads.values())))
    placed = [main]
    for thread in sorted(threads.values(), key=lambda x: (x.log.entries[0].time or 0) if x.log.entries else 0):
        if thread is not main:
            main.log.unknown += thread.log.unknown
            if thread.log.entries:
                starts = ((x, x.start_of(thread.log)) for x in placed if x.log.depth < MAX_SUBAGENT_DEPTH)
                parent, call = next((each for each in starts if each[1]), (main, ""))
                parent.log.adopt(thread.log, call)
                placed.append(thread)
    return main.log


def _is_copied_reply(line: Json) -> bool:
    """`--fork-session` gives the lines that it copies the new session's id. Only a reply keeps the old one too."""
    return not line.get("isSidechain") and line.get("requestSessionId") not in (None, line.get("sessionId"))


@define
class _Thread:
    """The main conversation, or one subagent's."""

    log: Conversation
    _replies: dict[str, Entry] = Factory(dict)  # by message id, since each block of a reply has its own line
    _starts: dict[str, str] = Factory(dict)  # call ids, by anything that identifies the subagent they started
    _spent: tuple[Usage, float] = (Usage(), 0.0)

    def start_of(self, child: Conversation) -> str:
        return self._starts.get(child.id) or self._starts.get(child.entries[0].text, "")

    def read(self, line: Json) -> None:
        log, kind = self.log, as_text(line.get("type"))
        log.id = log.id or as_text(line.get("sessionId") or line.get("session_id"))
        log.version = as_text(line.get("claude_code_version") or line.get("version")) or log.version
        log.time = time_of(line.get("timestamp")) or log.time
        match kind, as_text(line.get("subtype")):
            case "assistant", _:
                self._assistant(line, as_object(line.get("message")))
            case "user", _:
                self._user(line)
            case "result", subtype:
                self._result(line, subtype)
            case "cost-state", _:
                cost = None if line.get("hasUnknownModelCost") else as_number(line.get("totalCostUSD"))
                if not (log.entries and log.entries[0].inherited):  # a fork's totals include its parent's
                    log.state_totals(_model_usage(line.get("modelUsage")), cost if _is_priced(line) else None)
            case "attachment", _ if at(line, "attachment", "type") == "queued_command":
                self._message(line, text_of(at(line, "attachment", "prompt")))
            case "system", "init":
                log.model = as_text(line.get("model"))
            case "system", "compact_boundary":
                log.add("system", kind="compaction")
            case "system", "api_error" | "api_retry":
                error = at(line, "error", "formatted") or at(line, "error", "message") or line.get("error")
                cause = f"{as_text(line.get('error_status'))} {as_text(error)}".strip()
                log.add("system", f"The request failed and is tried again: {cause}", "notice")
            case "system", subtype if subtype in _NOTICES:
                log.add("system", text_of(line.get("content")) or subtype, "notice")
            case _, subtype if (name := f"system/{subtype}" if kind == "system" else kind) not in _BOOKKEEPING:
                log.unknown[name] += 1

    def _assistant(self, line: Json, message: Json) -> None:
        log, content = self.log, message.get("content")
        if message.get("model") == "<synthetic>":  # Claude Code wrote it, not the model
            text = text_of(content)
            if line.get("isApiErrorMessage") or line.get("error") or text.startswith("API Error"):
                log.fail(text, _ENDINGS.get(as_text(line.get("error"))))
            else:
                log.add("system", text, "notice")
            return
        log.model, key = as_text(message.get("model")) or log.model, as_text(message.get("id"))
        # A call's result can come before the reply's next call. Some proxies give every reply the same id.
        reply = self._replies.get(key)
        usage = _usage(as_object(message.get("usage")))
        if not reply or (reply.results and usage and reply.usage and usage.input != reply.usage.input):
            reply = log.add("agent")
        self._replies = {key: reply} if key else {}
        if usage and usage.output >= (reply.usage.output if reply.usage else 0):  # earlier lines have running counts
            reply.usage = usage
        reply.cost = as_number(line.get("costUSD")) or reply.cost
        for block in as_list(content) or [content or ""]:
            match block:
                case {"type": "thinking" | "redacted_thinking"}:
                    reply.extend(reasoning=as_text(at(block, "thinking")))
                case {"type": "tool_use" | "server_tool_use" | "mcp_tool_use"}:
                    call = log.call(reply, at(block, "id"), at(block, "name"), at(block, "input"))
                    if at(block, "name") in ("Task", "Agent"):
                        self._starts |= {call: call, as_text(at(block, "input", "prompt")): call}
                case {"tool_use_id": call_id}:
                    log.result(call_id, text_of(at(block, "content")))
                case _:
                    reply.extend(text_of([block]))
        stop = as_text(message.get("stop_reason"))
        reason = "completed" if stop == "end_turn" else _ENDINGS.get(stop)
        log.ending = (reason, "") if reason and not reply.calls else None

    def _user(self, line: Json) -> None:
        content, rest = at(line, "message", "content"), []
        for block in content if isinstance(content, list) else [content]:
            if at(block, "type") != "tool_result":
                rest.append(block)
                continue
            text, call = text_of(at(block, "content")), as_text(at(block, "tool_use_id"))
            status: ToolStatus = "ok" if not at(block, "is_error") else "denied" if _DENIED.match(text) else "error"
            self.log.result(call, text, status, exit_code_in(r"^Exit code (\d+)", text) if status != "ok" else None)
            if subagent := at(line.get("toolUseResult") or line.get("tool_use_result"), "agentId"):
                self._starts[as_text(subagent)] = call
        if rest:
            self._message(line, text_of(rest))

    def _message(self, line: Json, text: str) -> None:
        log, self._replies = self.log, {}
        awaited = log.entries and log.entries[-1].kind == "compaction" and not log.entries[-1].text
        if line.get("isCompactSummary") or (awaited and line.get("isSynthetic")):
            (log.entries[-1] if awaited else log.add("system", kind="compaction")).text = text
        elif text.startswith("[Request interrupted by user"):
            log.fail(text, "interrupted")
        elif line.get("isMeta") or line.get("isSynthetic") or text.startswith(FROM_HARNESS):
            log.add("system", text, "reminder")
        else:
            log.add("user", text)

    def _result(self, line: Json, subtype: str) -> None:
        log = self.log
        text = as_text(line.get("result")) or text_of(as_list(line.get("errors"))) or subtype
        if subtype != "success" or line.get("is_error"):
            if not log.ending or log.ending[0] == "completed" or subtype.startswith("error_max"):
                log.fail(text, _ENDINGS.get(subtype))
        else:
            if line.get("result") == "" and log.entries and log.entries[-1].results:
                log.add("agent")  # a reply with nothing in it has no line of its own
            log.ending = log.ending or ("completed", "")
        usage, cost = _model_usage(line.get("modelUsage")), as_number(line.get("total_cost_usd"))
        if "model_usage_since_last_result" in line:  # the other totals then include the runs that this one resumed
            recent = as_object(line["model_usage_since_last_result"])
            usage = self._spent[0] + _model_usage(recent)
            cost = self._spent[1] + sum(as_number(at(each, "costUSD")) or 0 for each in recent.values())
            self._spent = usage, cost
        log.state_totals(usage, cost if _is_priced(line) else None)


def _is_priced(totals: Json) -> bool:
    """Claude Code states a cost for another maker's model too, at the price of one of its own."""
    return all("claude" in model for model in as_object(totals.get("modelUsage")))


def _usage(usage: Json) -> Usage | None:
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    counts = [*map(usage.get, names), at(usage, "output_tokens_details", "thinking_tokens")]
    return usage_of(*counts, add_cache=True)


def _model_usage(by_model: object) -> Usage:
    names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    each = (usage_of(*(at(model, name) for name in names), add_cache=True) for model in as_object(by_model).values())
    return sum(filter(None, each), Usage())
