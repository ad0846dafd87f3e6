"""The public view of a run. It is a copy of the few fields that keep their meaning in every release."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.detectors import explain
from agenc_es.events.parts import Usage, parse_arguments
from agenc_es.importers.shell_calls import with_outcome
from agenc_es.projections import run as internal
from agenc_es.projections.sql_rows import reported
from agenc_es.util.errors import BadInput


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """What the record does not say is None. `arguments` is empty if the model wrote no JSON object."""

    id: str
    name: str
    arguments: Mapping[str, Any]
    command: str | None  # the shell text that it ran
    result: str | None
    status: str | None
    exit_code: int | None
    seconds: float | None


@dataclass(frozen=True, kw_only=True)
class Step:
    """`number` is its ATIF `step_id`. `inherited` marks what a fork or a continuation copied from an earlier run."""

    number: int
    source: str  # system, user or agent
    kind: str
    text: str
    reasoning: str
    calls: tuple[ToolCall, ...]
    observation: str  # results that belong to no one call
    model: str | None
    time: datetime | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    inherited: bool


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One thing that went wrong, as `agenc why --json` gives it. `at` is a step's number, and `next` is advice."""

    kind: str
    side: str
    at: int | None
    message: str
    evidence: str
    next: str
    primary: bool
    request: int | None = None  # the model request of that step, which `Fault` and `agenc fork --at` take


class _Details(NamedTuple):
    steps: tuple[Step, ...] = ()
    findings: tuple[Finding, ...] = ()
    subagents: tuple["Run", ...] = ()
    warnings: tuple[str, ...] = ()
    atif: Callable[[], str] | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """One run, ours or another agent's. Its fields are one row of a table, and None where the record does not say."""

    name: str
    id: str | None = None
    trial: str | None = None
    task: str | None = None  # the name of a trial's task
    agent: str | None = None
    model: str | None = None
    reward: float | None = None
    passed: bool | None = None  # False also for a trial that ended in an error, and so has no reward
    finding: str | None = None  # the kind of the primary one
    stop_reason: str | None = None
    replies: int | None = None
    tool_calls: int | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    cost_estimated: bool = False
    started: datetime | None = None
    seconds: float | None = None
    read_error: str | None = None  # why its record, or the agent's part of a trial's, could not be read

    _details = _Details()  # not a field, so that `dataclasses.asdict` and pandas leave it out

    @property
    def steps(self) -> tuple[Step, ...]:
        return self._details.steps

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What `agenc why` finds, with the primary finding first."""
        return self._details.findings

    @property
    def subagents(self) -> tuple["Run", ...]:
        """Their tool calls, tokens and cost are included in this run's."""
        return self._details.subagents

    @property
    def warnings(self) -> tuple[str, ...]:
        """What was ignored or guessed in reading the record."""
        return self._details.warnings

    def to_atif(self) -> dict[str, Any]:
        """The document that `agenc export --format atif` writes, with secrets masked. It reads the record again."""
        if not self._details.atif:
            raise BadInput(self.read_error or f"{self.name} has no record of its own. Export the run that holds it.")
        document: dict[str, Any] = json.loads(self._details.atif())
        return document


def public_run(run: internal.Run, atif: Callable[[], str] | None) -> Run:
    """Without `atif` it is a subagent, which is diagnosed and exported with its parent."""
    trial, passed = run.trial, queries.passed(run)
    findings = tuple(
        Finding(
            kind=x.kind,
            side=x.side,
            at=x.at,
            message=x.message,
            evidence=x.evidence,
            next=x.next,
            primary=x.primary,
            request=x.request,
        )
        for x in (explain(run) if atif else ())
    )
    own_steps = (step for each in run.with_subagents() for step in each.steps if not step.inherited)
    has_steps = bool(run.steps)
    public = Run(
        name=run.name,
        id=run.id or None,
        trial=trial.name if trial else None,
        task=trial.task if trial else None,
        agent=run.agent or None,
        model=run.model or None,
        reward=trial.counted_reward if trial else None,
        passed=passed if trial and (passed or queries.failed(run)) else None,
        finding=findings[0].kind if findings else None,
        stop_reason=queries.reason(run) or None,
        replies=run.reply_count if has_steps else None,
        tool_calls=sum(len(step.calls) for step in own_steps) if has_steps else None,
        **_tokens(run.usage),
        cost_usd=run.cost,
        cost_estimated=run.cost_estimated,
        started=_time(run.started),
        seconds=round(run.updated - run.started, 3) if run.started and run.updated else None,
        read_error=trial.unread or None if trial else None,
    )
    subagents = tuple(public_run(each, None) for each in run.subagents)
    object.__setattr__(
        public, "_details", _Details(tuple(map(_step, run.steps)), findings, subagents, run.warnings, atif)
    )
    return public


def _step(step: internal.Step) -> Step:
    return Step(
        number=step.number,
        source=step.source,
        kind=step.kind,
        text=step.text,
        reasoning=step.reasoning,
        calls=tuple(_call(with_outcome(call, step)) for call in step.calls),
        observation=step.observation,
        model=step.model or None,
        time=_time(step.time),
        **_tokens(step.usage),
        cost_usd=step.cost,
        inherited=step.inherited,
    )


def _call(call: internal.Call) -> ToolCall:
    return ToolCall(
        id=call.id,
        name=call.name,
        arguments=parse_arguments(call.arguments),
        command=call.command or None,
        result=call.result,
        status=call.status,
        exit_code=call.exit_code,
        seconds=call.seconds,
    )


def _tokens(usage: Usage | None) -> dict[str, Any]:
    counts = (usage.input, usage.cached, usage.output) if usage and reported(usage) else (None, None, None)
    return dict(zip(("input_tokens", "cached_tokens", "output_tokens"), counts, strict=True))


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
