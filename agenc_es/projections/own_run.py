"""One of our own logs as a `Run`."""

import json
from collections.abc import Sequence
from typing import Any

from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.facts import CommandRan, FileEntry
from agenc_es.events.parts import Reasoning, ToolCall, ToolSpec, parse_arguments, text_of
from agenc_es.projections import hook_text, turn_prompt
from agenc_es.projections.fold import fold_all
from agenc_es.projections.migration import migrated
from agenc_es.projections.run import Attempt, Call, FileChange, Process, Run, Step


def run_of(session: str, records: Sequence[e.Record]) -> Run:
    state, builder = fold_all(records), StepBuilder()
    system, tools = first_prompt(records)
    if system:
        builder.add_step(records[0], source="system", kind="prompt", text=system)
    for record in records:
        builder.add_record(record)
    builder.close_attempts(records[-1])
    first, turn = records[0].event, state.last_turn
    return Run(
        id=session,
        name=session,
        agent="agenc",
        version=first.version if isinstance(first, e.SessionStarted) else "",
        model=turn.settings.model if turn else "",
        steps=tuple(builder.steps),
        processes=tuple(builder.processes),
        tools=json.dumps(tools if builder.tools is None else builder.tools),
        usage=state.totals.usage,
        cost=state.totals.cost,
        cost_estimated=state.totals.is_estimate,
        started=state.started,
        updated=records[-1].time,
        settings=turn.settings if turn else None,
        window=turn.settings.context_window or turn.model.window if turn else None,
        ending=turn.ended if turn else None,
    )


def first_prompt(records: Sequence[e.Record]) -> tuple[str, list[object]]:
    """The first turn's system prompt, and its tools in OpenAI's function format."""
    end = next((index for index, each in enumerate(records) if isinstance(each.event, e.ModelRequested)), 0)
    prompts = (each.event.prompt for each in migrated(records[: end + 1]) if isinstance(each.event, e.TurnStarted))
    if not (prompt := next(filter(None, prompts), None)):
        return "", []
    system, tools = turn_prompt.unpack(prompt)
    return system, _functions(tools)


def _functions(tools: Sequence[ToolSpec]) -> list[object]:
    functions = ({"name": x.name, "description": x.description, "parameters": json.loads(x.schema)} for x in tools)
    return [{"type": "function", "function": function} for function in functions]


def _command(call: ToolCall) -> str:
    command = parse_arguments(call.arguments).get("cmd") if not call.name.startswith("mcp__") else ""
    return command if isinstance(command, str) else ""


class StepBuilder:
    """The builder needs no `State`, so it can begin at any turn. It counts steps and requests from there."""

    def __init__(self) -> None:
        self.steps, self.processes, self.requests = list[Step](), list[Process](), 0
        self.tools: list[object] | None = None  # since the user last changed the prompt
        self._model = self._check = ""  # the turn's settings
        self._attempts: list[Attempt] = []
        self._files: dict[str, FileEntry] | None = None
        self._running: dict[int, int] = {}  # from a process's number to its index in `processes`
        self._last_reply = 0  # the index in `steps` of the last reply
        self._answered, self._call_started = 0, 0.0  # how many of its calls have results; when the current one began

    def add_step(self, record: e.Record, **fields: Any) -> None:
        self.steps.append(Step(number=len(self.steps) + 1, time=record.time, seq=record.seq, **fields))

    def close_attempts(self, record: e.Record) -> None:
        if attempts := self._take_attempts():
            last = attempts[-1]
            text = f"{last.error}: {last.message}" if last.error else "The run stops while it waits for the model."
            self.add_step(record, source="system", kind="failure", text=text, attempts=attempts)

    def add_record(self, record: e.Record) -> None:
        match event := record.event:
            case e.TurnStarted():
                self._model, self._check = event.settings.model, event.settings.check
                if event.prompt and event.prompt.changed:
                    system, tools = turn_prompt.unpack(event.prompt)
                    self.tools = _functions(tools)
                    self.add_step(record, source="system", kind="prompt", text=system)
                if event.content:
                    self.add_step(record, source="user", text=text_of(event.content))
            case e.UserCommandFinished() | e.FilesRewound():
                self.add_step(record, source="system", kind="reminder", text=event.text)
            case e.ModeChanged():
                self.add_step(record, source="system", kind="notice", text=f"The user chose the mode {event.mode}.")
            case e.GrantsRevoked():
                text = f"The user revoked {', '.join(event.grants)}."
                self.add_step(record, source="system", kind="notice", text=text)
            case e.ModelRequested():
                self.requests += 1
                sizes: dict[str, Any] = {"size": event.size, "shared": event.shared}
                attempt = Attempt(
                    request=self.requests, seq=record.seq, purpose=event.purpose, time=record.time, **sizes
                )
                self._attempts.append(attempt)
            case e.ModelResponded() | e.ModelFailed():
                self._outcome(record, event)
            case e.RetryScheduled() if self._attempts:
                self._attempts[-1] = evolve(self._attempts[-1], waited=event.delay)
            case e.ToolCalled():
                self._call_started = record.time
            case e.ToolFinished():
                self._finished(record, event)
            case e.ProcessStarted() | e.ProcessEnded():
                self._process(record, event)
            case e.WorkspaceCaptured():
                self._captured(event)
            case e.CompactionFinished():
                self.add_step(
                    record, source="system", kind="compaction", text=event.text, attempts=self._take_attempts()
                )
            case e.ReminderAdded():
                self.add_step(record, source="system", kind="reminder", text=event.text)
            case e.CheckFinished(passed=True):  # a failure is in the reminder or the ending that follows it
                text = f"The user's check passed: {self._check}\n{event.text}"
                self.add_step(record, source="system", kind="notice", text=text)
            case e.HookFinished() if text := hook_text.describe(event):
                self.add_step(record, source="system", kind="notice", text=text)
            case e.WarningIssued():
                self.add_step(record, source="system", kind="notice", text=f"Warning to the user: {event.text}")
            case e.TurnEnded():
                self.close_attempts(record)
                if event.reason != "completed":
                    self.add_step(record, source="system", kind="notice", text=f"{event.reason}: {event.message}")
            case e.SessionForked():
                self.close_attempts(record)
                self.steps = [evolve(step, inherited=True) for step in self.steps]
                self.processes, self._running = [], {}
                self.add_step(record, source="system", kind="notice", text=f"Forked from {event.parent}.")

    def _take_attempts(self) -> tuple[Attempt, ...]:
        attempts, self._attempts = tuple(self._attempts), []
        return attempts

    def _outcome(self, record: e.Record, event: e.ModelResponded | e.ModelFailed) -> None:
        attempt, exchange = self._attempts[-1], event.exchange
        attempt = evolve(attempt, seconds=round(record.time - attempt.time, 3), usage=event.usage, cost=event.cost)
        attempt = evolve(attempt, status=exchange.status, ended=exchange.ended) if exchange else attempt
        if isinstance(event, e.ModelFailed):
            self._attempts[-1] = evolve(attempt, error=event.kind, message=event.message)
        elif attempt.purpose == "summary":
            self._attempts[-1] = evolve(attempt, text=text_of(event.parts))
        else:
            self._attempts[-1], self._last_reply, self._answered = attempt, len(self.steps), 0
            calls = [part for part in event.parts if isinstance(part, ToolCall)]
            self.add_step(
                record,
                source="agent",
                text=text_of(event.parts),
                reasoning="\n".join(part.text for part in event.parts if isinstance(part, Reasoning) and part.text),
                model=self._model,
                calls=tuple(Call(id=x.id, name=x.name, arguments=x.arguments, command=_command(x)) for x in calls),
                usage=event.usage,
                cost=event.cost,
                attempts=self._take_attempts(),
            )

    def _finished(self, record: e.Record, event: e.ToolFinished) -> None:
        step, ran = self.steps[self._last_reply], event.outcome if isinstance(event.outcome, CommandRan) else None
        calls = list(step.calls)
        calls[self._answered] = evolve(
            calls[self._answered],
            result=text_of(event.content),
            status=event.status,
            exit_code=ran.exit_code if ran else None,
            seconds=round(record.time - self._call_started, 3) if event.outcome else None,
            effect=event.effect,
            test=event.test,
            stopped=tuple(each.command for each in ran.stopped) if ran and ran.state == "exited" else (),
            seq=record.seq,
        )
        self.steps[self._last_reply], self._answered = evolve(step, calls=tuple(calls)), self._answered + 1

    def _process(self, record: e.Record, event: e.ProcessStarted | e.ProcessEnded) -> None:
        if isinstance(event, e.ProcessStarted):
            self._running[event.process] = len(self.processes)
            fields: dict[str, Any] = {"pid": event.pid, "command": event.command, "detached": event.detached}
            self.processes.append(Process(step=self._last_reply + 1, started=record.time, log=event.log, **fields))
        elif (at := self._running.pop(event.process, None)) is not None:
            ending: dict[str, Any] = {"exit_code": event.exit_code, "stopped_by": event.stopped_by}
            self.processes[at] = evolve(self.processes[at], ended=record.time, **ending)

    def _captured(self, event: e.WorkspaceCaptured) -> None:
        """The changes belong to the last reply that made calls. The first capture is the starting point."""
        files, changes = self._files, []
        self._files = files if files is not None else {}
        for entry in event.files:
            if entry.kind == "rules":
                continue
            before = self._files.pop(entry.path, None)
            if entry.kind == "dropped":
                continue
            if entry.kind != "deleted":
                self._files[entry.path] = entry
            if "folder" not in (entry.kind, before and before.kind):
                changes.append(FileChange.between(entry.path, before, self._files.get(entry.path)))
        if files is not None and self.steps and (step := self.steps[self._last_reply]).calls:
            self.steps[self._last_reply] = evolve(step, files=(*step.files, *changes))
