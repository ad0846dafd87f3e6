"""What the readers of all the log formats share: they add steps to a `Conversation`, which becomes ATIF."""

import re
from collections import Counter
from collections.abc import Iterator

from attrs import Factory, define

from agenc_es.events.parts import Usage
from agenc_es.events.types import EndReason, ToolStatus
from agenc_es.importers.atif_schema import MAX_PARTS, too_many_parts, without_nulls
from agenc_es.projections.atif_export import VERSION, arguments_of
from agenc_es.projections.json_values import LAST_TIME, Json, as_count, as_number, as_text, as_time, at
from agenc_es.projections.run import StepKind
from agenc_es.providers.overflow import is_overflow
from agenc_es.store.log import format_time

MAX_SUBAGENT_DEPTH = 8

MAX_RECORDS = 1_000_000  # of one log. A stream has a line for every few characters of a reply

_EXIT_CODES = {"completed": 0, "interrupted": 130}
# How the messages begin that agents send in the user's name.
FROM_HARNESS = (
    *("<system-reminder>", "<task-notification>", "<command-", "<local-command-", "<bash-"),  # Claude Code
    *("<environment_context>", "<user_instructions>", "<subagent_notification>", "<turn_aborted>"),  # Codex
    *("<user_shell_command>", "<skill>", "# AGENTS.md instructions"),
)
NOT_A_CALL = re.compile(
    r"<tool_use_error>(Error: No such tool|InputValidationError)|unsupported (custom tool )?call:"
    r"|failed to parse function arguments|Tool \S+ not found|Validation failed for tool"
)


@define(eq=False)
class Entry:
    """One step, while it is being read."""

    source: str
    text: str = ""
    kind: StepKind = "message"
    time: float | None = None
    inherited: bool = False
    model: str = ""
    reasoning: str = ""
    usage: Usage | None = None
    cost: float | None = None
    calls: list[Json] = Factory(list)
    results: list[Json] = Factory(list)
    subagents: list["Conversation"] = Factory(list)

    def extend(self, text: str = "", reasoning: str = "") -> None:
        self.text = "\n".join(filter(None, (self.text, text)))
        self.reasoning = "\n".join(filter(None, (self.reasoning, reasoning)))


@define(eq=False)
class Conversation:
    """One agent's or subagent's steps. A reader sets `time` and `inherited` for each line, and new steps take them."""

    agent: str
    id: str = ""
    version: str = ""
    model: str = ""
    time: float | None = None
    inherited: bool = False
    depth: int = 0
    entries: list[Entry] = Factory(list)
    subagents: list["Conversation"] = Factory(list)
    unknown: Counter[str] = Factory(Counter)  # the kinds of line that were not understood
    ending: tuple[EndReason, str] | None = None
    _open_calls: dict[str, Entry] = Factory(dict)
    _stated: tuple[Usage, float | None, int] = (Usage(), None, 0)
    _parts: int = 0

    def add(self, source: str, text: str = "", kind: StepKind = "message") -> Entry:
        self._count()
        if source != "system":
            self.ending = None
        self.entries.append(entry := Entry(source, text, kind, self.time, self.inherited, self.model))
        return entry

    def call(self, reply: Entry, call_id: object, name: object, arguments: object) -> str:
        self._count()
        call_id = as_text(call_id) or f"call-{len(self.entries)}-{len(reply.calls)}"
        function = as_text(name) or "unknown"
        reply.calls.append({"tool_call_id": call_id, "function_name": function, "arguments": arguments_of(arguments)})
        self._open_calls[call_id] = reply  # some models use an id again
        return call_id

    def result(self, call_id: object, text: str, status: ToolStatus | None = None, exit_code: object = None) -> Json:
        """Answer a call. A result whose call is not in the log becomes a step of its own."""
        if (code := as_number(exit_code)) is not None:
            status = "error" if code else "ok"
        facts = {"status": "invalid" if status != "ok" and NOT_A_CALL.match(text) else status, "exit_code": code}
        result = {"source_call_id": as_text(call_id), "content": text, "extra": {"agenc": without_nulls(facts)}}
        if reply := self._open_calls.pop(as_text(call_id), None):
            reply.results.append(result)
        else:
            self.add("system", text, "notice")
        return result

    def fail(self, message: str, reason: EndReason | None = None) -> None:
        """The turn ended on an error, which is the provider's unless `reason` is given."""
        self.add("system", message, "failure")
        lower = message[:2000].lower()
        self.ending = reason or ("context_overflow" if is_overflow(lower, lower) else "provider_error"), message

    def state_totals(self, usage: Usage, cost: float | None) -> None:
        """The agent's own totals so far. They cover calls that its log leaves out, such as those for summaries."""
        if (usage, cost) != self._stated[:2]:
            self._stated = usage, cost, len(self.entries)

    def adopt(self, child: "Conversation", call_id: str = "") -> None:
        """Embed a subagent, and refer to it from the result of the call that started it."""
        child.depth = self.depth + 1
        self.subagents.append(child)
        for entry in self.entries:
            for result in entry.results:
                if result["source_call_id"] == call_id and "subagent_trajectory_ref" not in result:
                    result["subagent_trajectory_ref"] = [{"trajectory_id": child.id}]
                    entry.subagents.append(child)
                    return

    def trajectory(self) -> Json:
        usage, cost, covered = self._stated
        later = [each for entry in self.entries[covered:] for each in _billed(entry)]
        stated, summed = sum((x.usage for x in later if x.usage), usage), self._usage()
        total = stated if stated.input >= summed.input else summed
        totals = {
            "total_prompt_tokens": total.input,
            "total_cached_tokens": total.cached,
            "total_completion_tokens": total.output,
            "total_cost_usd": cost if total == usage or (usage == Usage() and not later) else None,
        }
        reason, message = self.ending or ("", "")
        ending = {"status": reason, "exit_code": _EXIT_CODES.get(reason, 1), "message": message}
        model = next((x.model for x in self.entries if x.source == "agent" and x.model), self.model)
        return without_nulls(
            {
                "schema_version": VERSION,
                "session_id": self.id or None,
                "trajectory_id": self.id if self.depth else None,
                "agent": {"name": self.agent, "version": self.version or "unknown", "model_name": model or None},
                "steps": [_step(entry, number) for number, entry in enumerate(self.entries, 1)],
                "subagent_trajectories": [each.trajectory() for each in self.subagents] or None,
                "final_metrics": without_nulls(totals) if total != Usage() or cost else None,
                "extra": {"agenc": ending} if reason else {"agenc": {"mid_turn": True}} if self._mid_turn() else None,
            }
        )

    def _count(self) -> None:
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise too_many_parts("The log")

    def _mid_turn(self) -> bool:
        """Older logs do not mark the end of a turn, so an answer is taken for one. Agents tag their own messages."""
        last = next((each for each in reversed(self.entries) if each.source != "system"), None)
        if not last or last.inherited:
            return False
        return bool(last.calls or last.results) if last.source == "agent" else not last.text.startswith("<")

    def _usage(self) -> Usage:
        own = sum((x.usage for x in self.entries if x.usage and not x.inherited), Usage())
        return sum((each._usage() for each in self.subagents), own)


def _billed(entry: Entry) -> Iterator[Entry]:
    if entry.usage and not entry.inherited:
        yield entry
    yield from (each for child in entry.subagents for inner in child.entries for each in _billed(inner))


def _step(entry: Entry, number: int) -> Json:
    step = {
        "step_id": number,
        "source": entry.source,
        "timestamp": None if entry.time is None else format_time(entry.time),
        "message": entry.text,
        "is_copied_context": entry.inherited or None,
        "observation": {"results": entry.results} if entry.results else None,
        "extra": None if entry.kind == "message" else {"agenc": {"kind": entry.kind}},
    }
    if entry.kind == "compaction":
        step["extra"] = {"context_management": {"type": "compaction", "boundary": "replace"}}
    if entry.source == "agent":
        step |= {"model_name": entry.model or None, "reasoning_content": entry.reasoning or None}
        step |= {"tool_calls": entry.calls or None, "metrics": None if entry.inherited else _metrics(entry)}
    return without_nulls(step)


def _metrics(entry: Entry) -> Json | None:
    if not (usage := entry.usage):
        return None
    extra = {"cache_creation_input_tokens": usage.cache_write or None, "reasoning_tokens": usage.reasoning or None}
    tokens = {"prompt_tokens": usage.input, "cached_tokens": usage.cached, "completion_tokens": usage.output}
    return without_nulls(tokens | {"cost_usd": entry.cost or None, "extra": without_nulls(extra) or None})


def usage_of(
    input_: object, output: object, cached: object, written: object, reasoning: object = 0, *, add_cache: bool = False
) -> Usage | None:
    """None if no tokens are counted. `add_cache` is for an input count that leaves out the cache's reads and writes."""
    fresh, out, read, write, thought = (as_count(each) or 0 for each in (input_, output, cached, written, reasoning))
    total = fresh + (read + write) * add_cache
    return Usage(input=total, cached=read, cache_write=write, output=out, reasoning=thought) if total or out else None


def time_of(value: object) -> float | None:
    """From ISO 8601 text, or from seconds since the epoch."""
    seconds = as_number(value)
    return as_time(value) if seconds is None else seconds if 0 < seconds < LAST_TIME else None


def text_of(content: object) -> str:
    """A string, or a list of parts. An image or a document is only named."""
    return "\n".join(filter(None, map(_part_text, content))) if isinstance(content, list) else as_text(content)


def _part_text(part: object) -> str:
    if isinstance(text := at(part, "text"), str):
        return text
    kind = as_text(at(part, "type"))
    return f"[{kind}]" if "image" in kind or kind == "document" else as_text(part)


def exit_code_in(pattern: str, text: str) -> str | None:
    return found[1] if (found := re.search(pattern, text)) else None
