"""What the tools that run commands share: how long to wait, and how to show a command's result."""

from collections.abc import Sequence
from typing import Any

from agenc_es.events.facts import CommandRan, Leftover
from agenc_es.system import terminal_text
from agenc_es.system.access import RunsCommand, TypesInput
from agenc_es.system.shell import checks
from agenc_es.tools.tool import AllowedCall, Rendered

MAX_WAIT_MS = 300_000
DEFAULT_TOKENS = 10_000
_CHARS_PER_TOKEN = 4


def wait_seconds(milliseconds: int) -> float:
    return max(250, min(milliseconds, MAX_WAIT_MS)) / 1000


def max_chars(tokens: int) -> int:
    return _CHARS_PER_TOKEN * max(50, min(tokens or DEFAULT_TOKENS, 25_000))


def render(job: AllowedCall[Any], ran: CommandRan) -> Rendered:
    assert isinstance(job.access, RunsCommand | TypesInput)
    went_well = ran.state in ("running", "detached") or (ran.state, ran.exit_code) == ("exited", 0)
    text = describe(ran, min(job.max_chars, job.access.max_chars), can_wait="write_stdin" not in job.tool.absent)
    return Rendered(text, "ok" if went_well else "error")


def summary(ran: CommandRan) -> str:
    ending = f"exit code {ran.exit_code}" if ran.state == "exited" else ran.state.replace("_", " ")
    return ending + ", its background jobs stopped" * bool(ran.stopped) + ", a daemon left" * bool(ran.kept)


def describe(ran: CommandRan, limit: int, *, can_wait: bool = True) -> str:
    text = terminal_text.shown(ran, limit).removesuffix("\n")
    lines = [text] if text else []
    if ran.exit_code == 0 and (failed := checks.failures(ran.exit_codes or ())):
        lines.append(f"[Within the command, {', '.join(f'{name} exited {code}' for name, code in failed[:5])}.]")
    if ran.moved_to:
        lines.append(f"[The working folder no longer exists, so this ran in {ran.moved_to}.]")
    if ran.stopped and ran.state == "exited":
        lines.append(
            f"[Stopped when the command returned: {_named(ran.stopped)}. "
            "To keep a process running, start it with detach: true.]"
        )
    elif ran.stopped:
        lines.append(f"[Stopped with it: {_named(ran.stopped)}.]")
    if ran.kept:
        lines.append(f"[Still running as a service: {_named(ran.kept)}. session_id={ran.process} log={ran.log}]")
    if ran.state == "running":
        advice = "Wait for it with write_stdin." if can_wait else "To wait longer for a command, raise yield_time_ms."
        lines.append(f"[Still running. {advice} It will be stopped when you give your answer.]")
    status = {
        "exited": "exited" if ran.exit_code is None else f"exit_code={ran.exit_code}",
        "running": f"running session_id={ran.process}",
        "detached": f"detached pid={ran.pid} session_id={ran.process} log={ran.log}",
        "timed_out": "timed out and was killed",
        "killed": "killed",
        "interrupted": "interrupted and killed",
    }[ran.state]
    lines.append(f"[exec {status} wall_time={ran.seconds:.4f}s tokens={(ran.output.size + 3) // 4}]")
    return "\n".join(lines)


def _named(processes: Sequence[Leftover]) -> str:
    return ", ".join(f"pid {process.pid} ({process.command})" for process in processes)
