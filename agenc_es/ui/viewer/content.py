"""What the page shows of a run, as JSON values. Its texts are still whole and unmasked."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from attrs import asdict, evolve

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.finding import Finding
from agenc_es.events.parts import Usage
from agenc_es.projections import positions
from agenc_es.projections.run import Attempt, Call, Run, Step
from agenc_es.ui import next_commands
from agenc_es.ui.viewer.diffs import Differ
from agenc_es.ui.viewer.limits import Limits

Json = dict[str, Any]

# Most agents record no exit code, so their output is all that tells of a failure.
_ERROR_LINE = re.compile(
    r"^(Traceback \(most recent|[\w.]*(Error|Exception)(:|$)|(?i:error|fatal)(\[\w+\])?:|E: |FAIL(ED)?\b|npm ERR!"
    r"|Exit code [1-9]|Segmentation fault|make(\[\d+\])?: \*\*\*)"
    r"|: (command not found|not found$|No such file or directory|Permission denied|(fatal |syntax )?error\b)"
    r"|<tool_use_error>",
    re.MULTILINE,
)


def summary(run: Run) -> Json:
    """A run's heading, and its row in a job."""
    outcome, tone = _outcome(run)
    error = run.trial and run.trial.error
    # A crashed or idle agent runs on after its last step, which only Harbor's clock shows.
    agent_seconds = _seconds(*run.trial.phases.get("agent_execution", (None, None))) if run.trial else None
    return {
        "name": run.name,
        "agent": f"{run.agent} {run.version}".strip(),
        "model": run.model,
        "task": run.trial.task if run.trial else None,
        "outcome": outcome,
        "tone": tone,
        "exception": {"type": error.type, "message": error.message} if error else None,
        "steps": len(run.steps),
        "calls": sum(len(step.calls) for step in run.steps if not step.inherited),
        "usage": asdict(run.usage),
        "cost": run.cost,
        "costEstimated": run.cost_estimated,
        "started": run.started,
        "seconds": _seconds(run.started, run.updated) if agent_seconds is None else agent_seconds,
    }


def _seconds(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else end - start


def _outcome(run: Run) -> tuple[str, str]:
    if trial := run.trial:
        if trial.counted_reward is None:
            return "no reward" if trial.finished else "unfinished", "warn"
        if queries.passed(run):
            return "passed", "good"
        return f"reward {trial.reward:g}" if trial.reward else "failed", "bad"
    if run.ending:
        return run.ending.reason.replace("_", " "), "bad" if run.ending.exit_code else "good"
    return ("unfinished", "warn") if run.settings or run.mid_turn else ("imported", "plain")


def detail(run: Run, findings: Sequence[Finding], differ: Differ, most_steps: int, limits: Limits) -> Json:
    """Of more than `most_steps` steps, it has the first, the last, and those that findings name."""
    steps = run.steps
    if len(steps) > most_steps:
        half, named = most_steps // 2, {finding.at for finding in findings}
        steps = tuple(x for at, x in enumerate(steps) if not half <= at < len(steps) - half or x.number in named)
    numbers, trial = {step.number for step in steps}, run.trial
    places = positions.of_steps(run)
    if run.target:  # a page is made to be shared, so it names no folder above the run
        run = evolve(run, target=os.path.basename(os.path.abspath(run.target)))
    return {
        "warnings": list(run.warnings),
        "steps": [_step(step, differ, limits) | _position(run, places[step.number]) for step in steps],
        "omitted": len(run.steps) - len(steps),
        "requests": [request for step in steps if not step.inherited for request in _requests(step)],
        "processes": [asdict(each) for each in run.processes if steps is run.steps or each.step in numbers],
        "window": run.window,
        "updated": run.updated,
        "phases": [[name, *times] for name, times in trial.phases.items()] if trial else [],
        "error": asdict(trial.error) if trial and trial.error else None,
        "verifier": trial.verifier_output if trial else "",
    }


def _step(step: Step, differ: Differ, limits: Limits) -> Json:
    outputs = [step.observation, *(x.result or "" for x in step.calls if x.exit_code is None and x.status is None)]
    fields = {
        "number": step.number,
        "who": step.source if step.kind == "message" else step.kind,
        "time": step.time,
        "text": step.text,
        "reasoning": step.reasoning,
        "calls": [_call(call) for call in step.calls],
        "observation": step.observation,
        "errorInOutput": any(_ERROR_LINE.search(output) for output in outputs),
        "failures": [_failure(attempt) for attempt in step.attempts if attempt.error],
        "files": [differ.describe(file) for file in step.files[: limits.files]],
        "moreFiles": len(step.files[limits.files :]),
        "inherited": step.inherited,
    }
    return {name: value for name, value in fields.items() if value or name == "number"}


def _position(run: Run, position: positions.Position) -> Json:
    if position.event is None:
        return {}
    return {"position": str(position), "commands": next_commands.for_run(run, position.request)}


def _call(call: Call) -> Json:
    command = call.command.strip()
    return {
        "name": call.name,
        "command": command,
        "arguments": [pair for pair in _arguments(call.arguments) if not command or pair[1].strip() != command],
        "result": call.result,
        "status": call.status,
        "exit": call.exit_code,
        "seconds": call.seconds,
        "stopped": list(call.stopped),
    }


def _arguments(text: str) -> list[list[str]]:
    """Names and values, with strings unquoted so that a file's content reads as it was written."""
    try:
        given = json.loads(text, strict=False).items()
        return [[name, x if isinstance(x, str) else json.dumps(x, ensure_ascii=False)] for name, x in given]
    except (ValueError, AttributeError, RecursionError):
        return [["arguments", text]] if text else []


def _failure(attempt: Attempt) -> Json:
    return {"request": attempt.request, "error": attempt.error, "message": attempt.message, "waited": attempt.waited}


def _requests(step: Step) -> list[Json]:
    """The chart's columns. An imported step has no attempts, but may have the usage of its reply."""
    spent = [(each.usage, each.cost, each.error, each.purpose == "summary") for each in step.attempts]
    if not spent and (step.usage or step.cost is not None or step.kind == "compaction"):
        spent = [(step.usage or Usage(), step.cost, None, step.kind == "compaction")]
    return [
        {"step": step.number, "input": usage.input, "cached": usage.cached, "output": usage.output, "cost": cost}
        | ({"error": error} if error else {})
        | ({"summary": True} if compacting else {})
        | ({"number": step.attempts[place].request} if step.attempts else {})
        for place, (usage, cost, error, compacting) in enumerate(spent)
    ]
