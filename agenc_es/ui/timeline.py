"""A session as lines to read: `agenc show`."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from agenc_es.events import types as e
from agenc_es.events.parts import Reasoning, parse_arguments, text_of
from agenc_es.importers.atif import imported_run, summarise_any
from agenc_es.importers.recordings import steps_by_event
from agenc_es.projections import hook_text
from agenc_es.projections.fold import fold
from agenc_es.projections.own_run import StepBuilder, first_prompt
from agenc_es.projections.run import Run, Step
from agenc_es.projections.state import State
from agenc_es.providers.cut_reply import streamed_text
from agenc_es.store import imported_runs
from agenc_es.system.terminal_text import excerpt
from agenc_es.ui import plain
from agenc_es.ui.call_lines import call_line
from agenc_es.util.words import count, shorten

_SHOWN_LINES = 8
_WHOLE_CHARS = 20_000  # a longer answer or warning is shortened, as other text is


class Timeline:
    """With `full`, nothing is shortened, and routine events are shown too."""

    def __init__(self, *, full: bool) -> None:
        self.state, self._full, self._began = State(), full, 0.0
        self.has_shortened = False
        self._width = max(40, plain.width() - 26)
        self._steps = StepBuilder()

    def lines(self, records: Iterable[e.Record]) -> Iterator[str]:
        shown = self.state.seq
        steps = steps_by_event(records) if isinstance(records, Sequence) else {}
        if isinstance(records, Sequence) and records and not shown:
            yield f"{'STEP' if imported_runs.events_of(records) else 'EVENT':>5} {'TIME':>7}"
            if first_prompt(records)[0]:
                self._steps.add_step(records[0], source="system", kind="prompt")
        for record in records:
            self.state, self._began = fold(self.state, record), self._began or record.time
            label, text, routine = _describe(record.event, self.state, self._full)
            text = self._step_made_by(record) + text
            if self._full and (cut := _cut_reply(record.event)):
                text += f"\n[the reply, as far as it came]\n{cut}"
            if self._full and isinstance(record.event, e.HookFinished) and (ran := record.event.outcome):
                printed = {"stdout": ran.stdout, "stderr": ran.stderr}
                text += "".join(f"\n[{name}]\n{excerpt(x, 20_000).rstrip()}" for name, x in printed.items() if x.size)
            if label and (self._full or not routine):
                whole = isinstance(record.event, e.TurnEnded)
                yield from self._entry(record.seq, record.time - self._began, label, text, whole=whole)
            for step in steps.get(record.seq, ()):
                for place, (label, text) in enumerate(_describe_step(step, self._full)):
                    yield from self._entry("", None, label, f"(step {step.number}) " * (not place) + text)
        if self.state.imported and self.state.seq > shown:
            yield from self._imported(imported_run("", self.state.imported))

    def footer(self) -> str:
        row = summarise_any(self.state)
        cached = plain.percent(row["cache_hit_rate"])
        tokens = f"{row['input_tokens']} tokens in ({cached} cached), {row['output_tokens']} out"
        unreported = (self.state.imported or self.state.recorded) and not (row["input_tokens"] or row["output_tokens"])
        tokens = "tokens unknown" if self.state.totals.unmetered or unreported else tokens
        return (
            f"{row['model_calls']} model calls, {row['tool_calls']} tool calls; {tokens}; "
            f"cost {plain.dollars(row['cost_usd'], row['cost_estimated'])}"
        )

    def _step_made_by(self, record: e.Record) -> str:
        """The step's number, as `why`, `grep` and the viewer give it."""
        before = len(self._steps.steps)
        self._steps.add_record(record)
        numbers = [str(step.number) for step in self._steps.steps[before:]]
        return f"(step{'s' * (len(numbers) > 1)} {', '.join(numbers)}) " if numbers else ""

    def _imported(self, run: Run) -> Iterator[str]:
        """An imported run is numbered by its steps."""
        yield from self._entry("", None, "imported", " ".join(filter(None, (run.agent, run.version, run.model))))
        for warning in run.warnings:
            yield from self._entry("", None, "warning", warning, whole=True)
        for step in run.steps:
            elapsed = None if step.time is None or run.started is None else step.time - run.started
            for label, text in _describe_step(step, self._full):
                yield from self._entry(step.number, elapsed, label, text)
        for subagent in run.subagents:
            yield from self._entry("", None, "subagent", f"{subagent.name}: {len(subagent.steps)} steps")
        if trial := run.trial:
            if trial.verifier_output:
                yield from self._entry("", None, "verifier", trial.verifier_output.strip())
            if trial.error:
                yield from self._entry("", None, "exception", f"{trial.error.type}: {trial.error.message}")
            reward = "no reward" if trial.reward is None else f"reward {trial.reward:g}"
            yield from self._entry("", None, "trial", f"{trial.name}: {reward}" + ", unfinished" * (not trial.finished))

    def _entry(self, at: int | str, elapsed: float | None, label: str, text: str, whole: bool = False) -> Iterator[str]:
        first, *rest = self._shortened(text, whole=whole)
        yield f"{at:>5} {'' if elapsed is None else plain.duration(elapsed):>7}  {label:<10} {first}".rstrip()
        yield from (f"{'':26}{line}".rstrip() for line in rest)

    def _shortened(self, text: str, *, whole: bool) -> list[str]:
        lines = plain.safe(text).split("\n")
        if self._full or (whole and len(text) <= _WHOLE_CHARS):
            return lines
        self.has_shortened |= len(lines) > _SHOWN_LINES + 1 or max(map(len, lines)) > self._width
        if (extra := len(lines) - _SHOWN_LINES) > 1:
            lines[_SHOWN_LINES // 2 : -_SHOWN_LINES // 2] = [f"… {extra} more lines"]
        return [shorten(line, self._width) for line in lines]


def _cut_reply(event: e.Event) -> str:
    cut = isinstance(event, e.ModelFailed) or (isinstance(event, e.HttpResponded) and event.exchange.ended != "closed")
    return streamed_text(exchange) if cut and (exchange := getattr(event, "exchange", None)) else ""


def _call_text(name: str, arguments: str, full: bool) -> str:
    """A call's line has only its main argument, so with `full` the rest follow, unless that is a command."""
    line = call_line(name, arguments)
    is_whole = not full or arguments in line or "cmd" in parse_arguments(arguments)
    return line if is_whole else f"{line}\n[arguments] {arguments}"


def _with_reasoning(text: str, reasoning: str) -> str:
    return text.rstrip() + f"\n[its reasoning]\n{reasoning.strip()}" * bool(reasoning.strip())


def _describe_step(step: Step, full: bool) -> Iterator[tuple[str, str]]:
    label = "compacted" if step.kind == "compaction" else "reply" if step.source == "agent" else step.source
    usage = f"[{step.usage.input} in ({step.usage.cached} cached), {step.usage.output} out]\n" if step.usage else ""
    yield "copied" if step.inherited else label, _with_reasoning(usage + step.text, step.reasoning if full else "")
    for call in step.calls:
        yield "call", f"{call.name} {call.command}" if call.command else _call_text(call.name, call.arguments, full)
        if call.result is not None:
            yield "result", call.result.rstrip()
    if step.observation:
        yield "result", step.observation.rstrip()


def _describe(event: e.Event, state: State, full: bool) -> tuple[str, str, bool]:
    """A label, the text, and whether it is routine."""
    match event:
        case e.SessionStarted():
            origin = f", re-driven from {event.original}" if event.original else ""
            return "session", f"agenc {event.version} in {event.workspace.cwd}{origin}", False
        case e.SessionForked():
            return "fork", f"from {event.parent} before request {event.at}, into {event.workspace.root}", False
        case e.TurnStarted():
            settings = event.settings
            mode = f"{settings.permission_mode}, {settings.sandbox_mode}" + "".join(f", -{x}" for x in settings.ablate)
            text = text_of(event.content) or (event.summary_instructions and f"/compact {event.summary_instructions}")
            return "user", f"{text}\n[{settings.origin}; {mode}]".lstrip("\n"), False
        case e.UserSteered():
            return "typed", event.text, False
        case e.ApprovalAnswered():
            return "approval", f"{event.answer} {event.reason}".rstrip(), False
        case e.ModeChanged():
            return "mode", event.mode, False
        case e.GrantsRevoked():
            return "revoked", "\n".join(event.grants), False
        case e.UserCommandStarted():
            return "user", f"!{event.command}", False
        case e.UserCommandFinished():
            return "result", event.text, False
        case e.FilesRewound():
            return "rewound", event.text, False
        case e.RunResumed():
            return "resumed", f"by agenc {event.version}", False
        case e.SignalReceived():
            return "signal", event.name, False
        case e.ModelRequested():
            purpose = " for a summary" if event.purpose == "summary" else ""
            return "request", f"#{state.requests}{purpose}, {event.size} bytes, {event.size - event.shared} new", False
        case e.ModelResponded():
            usage, stop = event.usage, "" if event.stop == "end" else f"; {event.stop}"
            figures = f"{usage.input} in ({usage.cached} cached), {usage.output} out"
            cost = "" if event.cost is None else f", {plain.dollars(event.cost)}"
            final = state.turn.answer is not None and event.stop == "end" and not full
            text = plain.one_line(text_of(event.parts), 200) if final else text_of(event.parts)
            reasoning = "\n".join(part.text for part in event.parts if isinstance(part, Reasoning) and full)
            return "reply", _with_reasoning(f"[{figures}{cost}{stop}]\n{text}", reasoning), False
        case e.ModelFailed():
            return "failed", f"{event.kind}: {event.message}", False
        case e.RetryScheduled():
            return "retry", f"{event.attempt}, in {event.delay:g} s", False
        case e.ToolCalled():
            return "call", _call_text(event.name, event.arguments, full), False
        case e.PermissionDecided():
            return "permission", f"{event.verdict}: {event.reason}", True
        case e.ToolFinished():
            return "result" if event.status == "ok" else event.status, text_of(event.content), False
        case e.CheckStarted():
            return "check", event.command, False
        case e.CheckFinished():
            return "passed" if event.passed else "failed", event.text, False
        case e.HookStarted():
            return "hook", f"{event.event}: {event.command}", True
        case e.HookFinished():
            text = hook_text.describe(event).replace("` ", "`\n", 1)  # or a long command would crowd out the rest
            return "hook", text or f"The {event.event} hook passed.", not text
        case e.WorkspaceMoved():
            return "moved", f"to {event.workspace.root}", False
        case e.InstructionsFound():
            return "found", event.instructions.path, True
        case e.ProcessStarted():
            where = f"pid {event.host_pid}, " * bool(event.host_pid) + f"log {event.log}"
            return "service" if event.detached else "process", where, not event.detached
        case e.ProcessEnded():
            how = f"stopped by {event.stopped_by}" if event.stopped_by else f"exit code {event.exit_code}"
            return "ended", f"session {event.process}: {how}", event.stopped_by is None
        case e.WorkspaceCaptured():
            files = [each for each in event.files if each.kind not in ("dropped", "rules")]
            changed = ", ".join("-" * (each.kind == "deleted") + each.path for each in files[:50])
            text = f"capture is off: {event.off}" if event.off else f"{len(files)} changed: {changed}"
            return "files", text, not event.off and (event.request == 1 or not files)
        case e.CompactionPlanned():
            size = f"about {event.estimate} of {event.window} tokens"
            return "compact", f"{event.cause}: {size}; {count(max(1, len(event.pieces)), 'summary call')}", False
        case e.CompactionFinished():
            return "compacted", f"{event.replaces} messages became:\n{event.summary}", False
        case e.ReminderAdded() | e.WarningIssued():
            return "reminder" if isinstance(event, e.ReminderAdded) else "warning", event.text, False
        case e.TurnEnded():
            return "end", f"{event.reason}, exit {event.exit_code}\n{event.message}", False
        case e.TrialImported() | e.TrajectoryImported():
            return "", "", True  # shown as steps, once all are read
        case e.AgentStarted():
            return "recording", f"{shlex.join(event.command)}\n[in {event.workspace.cwd}]", False
        case e.HttpRequested():
            return "request", f"#{event.number} {event.method} {event.path}, {event.size} bytes", False
        case e.HttpResponded(exchange=exchange):
            status = f"HTTP {exchange.status}" if exchange.status else "no response"
            ending = "" if exchange.ended == "closed" else f", {exchange.ended} {exchange.detail}".rstrip()
            return "response", f"#{event.request} {status} in {event.seconds:g} s{ending}", False
        case e.AgentExited():
            return "end", f"exit {event.exit_code}" + f", killed by {event.signal}" * bool(event.signal), False
        case _:
            assert_never(event)
