"""From an allowed call to a job for the world, and from its outcome to what the model is shown."""

from functools import partial
from typing import Any

from attrs import evolve

from agenc_es.events.facts import CommandRan, FileChanged, Interrupted, Outcome, Output, Problem
from agenc_es.events.parts import Text
from agenc_es.events.types import Effect, TestResult, ToolFinished, ToolStatus
from agenc_es.harness import context_size, image_support, limits, permissions, sandbox_hints
from agenc_es.projections.state import State
from agenc_es.system.access import RunsCommand, TypesInput
from agenc_es.system.shell import checks, programs, syntax
from agenc_es.system.shell.checks import reports_failure, reports_success
from agenc_es.tools import problems, registry
from agenc_es.tools.tool import AllowedCall, ParsedCall, Rendered

_MOST_CHARS = 100_000


def max_chars(state: State, otherwise: int = _MOST_CHARS) -> int:
    """No result may take more than a quarter of the window."""
    window = context_size.window(state)
    return min(otherwise, max(2_000, int(window * context_size.BYTES_PER_TOKEN) // 4)) if window else otherwise


def job_for(state: State, parsed: ParsedCall[Any]) -> AllowedCall[Any]:
    access, batch = parsed.access, state.turn.batch
    assert batch and batch.permission
    if isinstance(access, RunsCommand | TypesInput) and (left := limits.seconds_left(state, state.now)) is not None:
        access = evolve(access, wait=min(access.wait, max(30.0, left / 2)))  # leave the model time to wrap up
    path = batch.permission.paths[0].real if batch.permission.paths else ""
    stamp = state.file_stamps.get(path, "")
    return AllowedCall(
        number=state.tool_calls,
        tool=parsed.tool,
        arguments=parsed.arguments,
        access=access,
        ignored=parsed.ignored,
        path=path,
        given_path=batch.permission.paths[0].given if batch.permission.paths else "",
        stamp=stamp,
        file_stamps=state.file_stamps,
        output_seen=state.output_seen,
        max_chars=max_chars(state),
        root=state.workspace.root,
        can_escalate=registry.can_escalate(state.turn.settings, state.turn.host),
        may_read=partial(permissions.may_read, state),
    )


def render(job: AllowedCall[Any], outcome: Outcome) -> Rendered:
    if isinstance(outcome, Problem):
        return Rendered(problems.describe(outcome, job.access, job.tool.absent), "error")
    if isinstance(outcome, Interrupted):
        return (
            Rendered(problems.unknown(Output(), 0), "unknown")
            if outcome.started
            else Rendered(problems.NOT_RUN, "not_run")
        )
    return job.tool.render(job, outcome)


def finished(state: State, job: AllowedCall[Any], outcome: Outcome, now: float) -> ToolFinished:
    text, status, images = render(job, outcome)
    if isinstance(outcome, CommandRan) and (hint := sandbox_hints.hint(state, job, outcome, text)):
        output, _, ending = text.rpartition("\n")
        text = f"{output}\n{hint}\n{ending}"
    if job.ignored:
        text += f"\n[Unknown arguments were ignored: {', '.join(job.ignored[:10])}.]"
    if images and not image_support.takes_images(state):
        images, text = (), f"{text}\n[This model cannot be shown images.]"
    event = tool_finished(state, status, text, now)
    command = job.access.cmd if isinstance(job.access, RunsCommand) else ""
    event = evolve(event, content=event.content + images, outcome=outcome)
    if isinstance(outcome, CommandRan):
        effect, test = _effect(command, outcome, text)
        return evolve(event, effect=effect, test=test)
    return evolve(event, effect="change") if isinstance(outcome, FileChanged) else event


def tool_finished(state: State, status: ToolStatus, text: str, now: float | None = None) -> ToolFinished:
    assert state.turn.batch
    if (left := limits.seconds_left(state, now or state.now)) is not None and state.turn.stop != "crash":
        text += f"\n[time_remaining_sec={left:.0f}]"
    return ToolFinished(call_id=state.turn.batch.current.id, status=status, content=(Text(text),))


def _effect(command: str, ran: CommandRan, shown: str) -> tuple[Effect | None, TestResult | None]:
    """What a command counts as, and how any test in it went. `command` is empty for a call that only waited for one."""
    kind = programs.effect(syntax.analyse(command)) if command else "check"
    if kind is None or ran.state in ("running", "detached"):
        return "change" if kind == "change" else None, None
    codes, tests = ran.exit_codes, not command or checks.runs_a_check(command)
    inconclusive = codes is not None and (not codes or any(code for _, code in codes))
    if ran.exit_code != 0 or checks.failures(codes or ()) or (inconclusive and reports_failure(shown)):
        return "change" if kind == "change" else "failed_check", "failed" if tests else None
    if codes == () and command and tests and not (checks.ends_in_a_check(command) or reports_success(shown)):
        return "change" if kind == "change" else None, None  # nothing shows how its checks ended
    return kind, "passed" if tests else None
