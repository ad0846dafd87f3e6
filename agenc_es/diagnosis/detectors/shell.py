"""Detectors of commands that the harness stopped or refused."""

import re

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.detectors.hooks import stopped_by_hook
from agenc_es.diagnosis.finding import Finding
from agenc_es.projections.run import Call, Run, Step
from agenc_es.util.words import count, quote

_BACKGROUND = re.compile(r"(?<![&>|<])&(?![&>])(?=\s|$)|\b(nohup|setsid)\b")
_WAITS_OR_KILLS = re.compile(r"\b(wait|p?kill|killall)\b")
_NOT_LISTENING = re.compile(r"connection refused|ECONNREFUSED|(failed to|could not|couldn't) connect", re.IGNORECASE)
_DIED = re.compile(r"error|traceback|not found|in use|denied", re.IGNORECASE)
_PORT = re.compile(r"(?<![\w.])\d{2,5}(?![\w.])")
_ADDRESS = re.compile(r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?::| port )(\d{2,5})")
_REFUSAL = re.compile(
    r"(<tool_use_error>|Error: )?"
    r"(Denied: |Permission to use \w+ .{0,300}denied|(exec )?command (was )?(rejected|blocked))",
    re.IGNORECASE,
)


def service_stopped(run: Run) -> Finding | None:
    """A server ended with the command that started it, and a later connection to it failed."""
    steps, found = queries.replies(run), None
    kept = {process.step for process in run.processes if process.detached or process.ended is None}
    # A harness that offers `detach` names whatever it stops. Of any other, we can see only that nothing was left.
    gone = set() if '"detach"' in run.tools else {process.step for process in run.processes} - kept
    started: tuple[Step, Call] | None = None
    ports: set[str] = set()
    for step, call in queries.calls(steps):
        result = queries.result_text(step, call)
        if call.stopped or (step.number in gone and _starts_in_background(call, result)):
            started, ports = (step, call), set(_PORT.findall(call.command))
        elif step.number in kept or _WAITS_OR_KILLS.search(call.command):
            started = found = None
        elif started and (wanted := set(_ADDRESS.findall(call.command))) and (not ports or ports & wanted):
            refusal = next(filter(_NOT_LISTENING.search, queries.lines(result)), "")
            found = (found or (*started, f"step {step.number}: {refusal}")) if refusal else None
    if not found and started and run.trial and started[1].stopped:
        refusal = next(filter(_NOT_LISTENING.search, queries.lines(run.trial.verifier_output)), "")
        found = (*started, f"the verifier: {refusal}") if refusal else None
    if not found:
        return None
    step, call, missed = found
    return Finding(
        side="model" if call.stopped else "harness",
        at=step.number,
        message="A server did not outlive the command that started it, and a connection to it then failed. "
        + ("The model was told that it had been stopped." if call.stopped else "The model was not told."),
        evidence=f"step {step.number}: {queries.label(call)}\n{quote(missed)}",
        next="Have the model start servers with `detach: true`, which keeps them running.",
    )


def _starts_in_background(call: Call, result: str) -> bool:
    began = call.exit_code == 0 and not _DIED.search(result)
    return began and bool(_BACKGROUND.search(call.command)) and not _WAITS_OR_KILLS.search(call.command)


def command_refused(run: Run) -> Finding | None:
    """A refusal is the primary cause only if the model did not get past it."""
    made = list(queries.calls(queries.replies(run)))
    refused = [(step, call) for step, call in made if was_refused(call) and not stopped_by_hook(call)]
    if not refused:
        return None
    stuck = was_refused(made[-1][1]) or (run.ending is not None and run.ending.exit_code == 2)
    if not stuck and not queries.failed(run):
        return None
    shown = (f"step {x.number}: {queries.label(call)}\n{quote(call.result or '')}" for x, call in refused[:3])
    return Finding(
        side="harness",
        at=refused[0][0].number,
        message=f"The harness refused {len(refused)} of {count(len(made), 'tool call')}.",
        evidence="\n".join(shown),
        next="If the task needs these calls, remove or narrow the deny rule. It overrides every allow rule and mode."
        if (refused[0][1].result or "").startswith("Denied: The rule ")
        else "If the task needs these calls, allow them with a rule or a wider permission mode.",
        cause=quote(refused[0][1].result or "", 200),
        primary=stuck,
    )


def was_refused(call: Call) -> bool:
    """Other agents record only the result's text. A command that ran was not refused, whatever it printed."""
    ran = call.status == "ok" or call.exit_code is not None
    return call.status == "denied" or (not ran and bool(_REFUSAL.match(call.result or "")))
