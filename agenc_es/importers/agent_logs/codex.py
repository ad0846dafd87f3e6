"""Codex's session files, which it calls rollouts."""

import re
from collections.abc import Sequence
from contextlib import suppress

from attrs import Factory, define

from agenc_es.events.parts import Usage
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
from agenc_es.projections.json_values import Json, as_count, as_list, as_object, as_text, at, parse
from agenc_es.util.errors import BadInput

# Most events repeat, for the screen, what a response item says.
_BOOKKEEPING = re.compile(
    r"state|world_state|session_state|response_item/(ghost_snapshot|compaction)|event_msg/(agent_.*|user_message"
    r"|item_.*|.*_(begin|end|delta)|(task|turn)_started|thread_(settings|name|goal)_.*|context_compacted"
    r"|(entered|exited)_review_mode|view_image_tool_call|turn_diff|plan_update)"
)
_TIMED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")  # a version 7 UUID, which begins with its time
_EXIT_CODE = r"\A(?:(?:Chunk ID|Wall time): .*\n)*(?:Process exited with code|Exit code:) (-?\d+)"


def is_session(line: Json) -> bool:
    """The oldest files have a bare header, then items with nothing around them."""
    header = {"id", "timestamp", "instructions"} <= line.keys() and "type" not in line
    return header or line.get("record_type") == "state" or (line.get("type") == "session_meta" and "payload" in line)


def read(files: Sequence[Sequence[Json]]) -> Conversation:
    threads: dict[str, _Thread] = {}
    for lines in files:
        thread = _Thread(Conversation("codex"))
        for line in lines:
            thread.read(line)
        if threads and thread.log.id not in threads:
            main = next(iter(threads.values()))
            parent = threads.get(thread.parent, main)
            parent = parent if parent.log.depth < MAX_SUBAGENT_DEPTH else main
            parent.log.adopt(thread.log, parent.starts.get(thread.log.id) or parent.starts.get(thread.path, ""))
            main.log.unknown += thread.log.unknown
        threads.setdefault(thread.log.id, thread)
    return next(iter(threads.values())).log


def usage_in(usage: object) -> Usage | None:
    names = ("input", "output", "cached_input", "cache_write_input", "reasoning_output")
    return usage_of(*(at(usage, f"{name}_tokens") for name in names))


def _is_older(turn: str, thread: str) -> bool:
    """Older versions copy the parent's turns into a fork with new timestamps, so only their ids tell their age."""
    began, forked = _TIMED_ID.match(turn), _TIMED_ID.match(thread)
    return bool(began and forked and began[0] < forked[0])


@define
class _Thread:
    log: Conversation
    parent: str = ""
    path: str = ""  # a subagent's name
    starts: dict[str, str] = Factory(dict)  # call ids, by the id or the name of the subagent they started
    _own_from: int = 0  # earlier lines were copied from the parent
    _is_fork: bool = False
    _in_copied_turn: bool = False
    _reply: Entry | None = None  # the one that further items belong to
    _unmetered: Entry | None = None
    _total: object = None
    _has_records: bool = False

    def read(self, line: Json) -> None:
        log, kind = self.log, as_text(line.get("type") or line.get("record_type"))
        payload = as_object(line.get("payload"))
        log.time = time_of(line.get("timestamp")) or log.time
        if self._is_fork and payload.get("type") in ("task_started", "turn_started"):
            self._in_copied_turn = _is_older(as_text(payload.get("turn_id")), log.id)
        log.inherited = self._in_copied_turn or (as_count(line.get("ordinal")) or 0) < self._own_from
        if kind == "session_meta" or (not kind and "id" in line):
            self._header(payload or line)
        elif kind == "turn_context":
            log.model = as_text(payload.get("model")) or log.model
        elif kind == "token_usage_record":
            self._has_records = True
            self._meter(usage_in(payload.get("usage")))
        elif kind == "compacted":
            self._compacted(as_text(payload.get("message")))
        elif kind == "event_msg":
            self._event(payload)
        elif kind == "response_item" or ("type" in line and "payload" not in line):
            self._item(payload or line, "response_item/" if payload else "")
        else:
            self._pass_over(kind)

    def _pass_over(self, kind: str) -> None:
        if not _BOOKKEEPING.fullmatch(kind):
            self.log.unknown[kind] += 1

    def _header(self, header: Json) -> None:
        if self.log.id:  # a fork repeats its parent's
            return
        spawn = at(header, "source", "subagent", "thread_spawn")
        self.log.id, self.log.version = as_text(header.get("id")), as_text(header.get("cli_version"))
        self.parent, self.path = as_text(at(spawn, "parent_thread_id")), as_text(at(spawn, "agent_path"))
        self._own_from = as_count(header.get("subagent_history_start_ordinal")) or 0
        self._is_fork = bool(header.get("forked_from_id")) and not self._own_from
        if prompt := as_text(at(header, "base_instructions", "text") or header.get("instructions")):
            self.log.add("system", prompt, "prompt")

    def _event(self, event: Json) -> None:
        log = self.log
        match kind := as_text(event.get("type")):
            case "token_count":  # it is sent again, unchanged, whenever the rate limits are
                total = at(event, "info", "total_token_usage")
                if not self._has_records and (total is None or total != self._total):
                    self._meter(usage_in(at(event, "info", "last_token_usage") if "info" in event else event))
                self._total = total or self._total
            case "task_complete" | "turn_complete":
                error, self._reply = as_text(at(event, "error", "message")), None
                if error and (not log.ending or log.ending[1] != error):
                    log.fail(error)
                log.ending = log.ending or ("completed", "")
            case "error":
                log.fail(as_text(event.get("message")))
            case "turn_aborted":
                log.fail(f"The turn was aborted: {as_text(event.get('reason'))}", "interrupted")
            case "stream_error" | "warning" | "thread_rolled_back":
                log.add("system", as_text(event.get("message")) or kind, "notice")
            case _:
                self._pass_over(f"event_msg/{kind}")

    def _meter(self, usage: Usage | None) -> None:
        """A count closes a reply. One with no reply before it is of an empty reply, or of a summary made elsewhere."""
        if usage:
            (self._unmetered or self.log.add("agent")).usage = usage
            self._reply = self._unmetered = None

    def _compacted(self, summary: str) -> None:
        log, last = self.log, self.log.entries[-1] if self.log.entries else None
        if last and last.source == "agent" and not last.calls and not log.ending and last.text.strip() in summary:
            # The call for the summary is no reply to the user, but it was paid for.
            call = Conversation("codex", id=f"summary-{len(log.entries)}", version=log.version)
            call.entries.append(log.entries.pop())
            log.adopt(call)
        log.add("system", summary, "compaction")
        self._reply = self._unmetered = None

    def _item(self, item: Json, prefix: str) -> None:
        log, call_id = self.log, item.get("call_id") or item.get("id")
        match kind := as_text(item.get("type")):
            case "message" if item.get("role") == "assistant":
                self._open_reply().extend(text_of(item.get("content")))
            case "message" | "agent_message":
                text, self._reply, self._unmetered = text_of(item.get("content")), None, None
                if item.get("role", "user") == "user" and not text.startswith(FROM_HARNESS):
                    log.add("user", text)
                else:
                    log.add("system", text, "reminder")
            case "reasoning":
                self._open_reply().extend(reasoning=text_of(as_list(item.get("content") or item.get("summary"))))
            case "function_call":
                log.call(self._open_reply(), call_id, item.get("name"), item.get("arguments"))
            case "custom_tool_call":
                log.call(self._open_reply(), call_id, item.get("name"), {"input": item.get("input")})
            case "local_shell_call" | "tool_search_call" | "web_search_call" | "image_generation_call":
                arguments = item.get("action") or item.get("arguments")
                call = log.call(self._open_reply(), call_id, kind.removesuffix("_call"), arguments)
                if kind in ("web_search_call", "image_generation_call"):  # the provider runs these
                    log.result(call, as_text(item.get("status")))
            case "function_call_output" | "custom_tool_call_output" | "tool_search_output":
                self._output(as_text(call_id), item.get("output", item.get("tools")))
            case _:
                self._pass_over(prefix + kind)

    def _open_reply(self) -> Entry:
        if not self._reply:
            self._reply = self._unmetered = self.log.add("agent")
        return self._reply

    def _output(self, call: str, output: object) -> None:
        text, fields, self._reply = text_of(at(output, "content") or output), {}, None
        if text.startswith("{"):
            with suppress(BadInput):
                fields = as_object(parse(text, ""))
        if "output" in fields and "metadata" in fields:
            self.log.result(call, as_text(fields["output"]), exit_code=at(fields, "metadata", "exit_code"))
        else:
            self.log.result(call, text, exit_code=exit_code_in(_EXIT_CODE, text))
        if started := as_text(fields.get("agent_id") or fields.get("task_name")):
            self.starts.setdefault(started, call)
