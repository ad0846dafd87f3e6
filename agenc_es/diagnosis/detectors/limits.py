"""Detectors of runs that ran out of time or budget."""

from typing import NamedTuple

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.detectors import last_reply
from agenc_es.diagnosis.finding import Finding, Side
from agenc_es.projections.run import Call, Run

_UNKNOWN = "not recorded"
_IDLE = "idle after its answer"
_SHORTEST_IDLE = 10  # seconds; an agent needs a moment to exit
# By what took the most time.
_TIMEOUT_ADVICE: dict[str, tuple[Side, str]] = {
    "retries": ("provider", "Failed requests took the most time. Run it again, with fewer trials at once."),
    "tools": ("model", "Commands took the most time. See whether they had to be so slow, or raise the timeout."),
    "model": ("model", "The model took the most time. Lower the reasoning effort, or raise the timeout."),
    _IDLE: ("harness", "Find what kept the process alive, such as a background command that holds its output open."),
    _UNKNOWN: ("unknown", "Most of the time is not accounted for. See what the last step was waiting for."),
}


class TimeSpent(NamedTuple):
    """In seconds. None where the record does not say."""

    total: float | None
    model: float | None
    tools: float | None
    retries: float | None


def time_spent(run: Run) -> TimeSpent:
    steps = queries.own_steps(run)
    began, ended = run.trial.phases.get("agent_execution", (None, None)) if run.trial else (None, None)
    forked = steps[0].time if steps and run.steps[0].inherited else None
    began, ended = began or forked or run.started, ended or run.updated
    total = ended - began if began is not None and ended is not None else None
    waits = [seconds for _, call in queries.calls(steps) if (seconds := _seconds(call)) is not None]
    if attempts := [attempt for step in steps for attempt in step.attempts]:
        failed = [each for each in attempts if each.error not in (None, "interrupted")]
        lost = sum(each.seconds or 0 for each in failed)
        model = sum(each.seconds or 0 for each in attempts) - lost
        return TimeSpent(total, model, sum(waits), lost + sum(each.waited for each in failed))
    times = [step.time for step in steps if step.time is not None]
    if not waits or not times or began is None:
        return TimeSpent(total, None, None, None)
    return TimeSpent(total, max(0.0, times[-1] - began - sum(waits)), sum(waits), None)  # all that was not a tool


def timeout(run: Run) -> Finding | None:
    if queries.reason(run) != "deadline_reached" and queries.exception_cause(run) != "timeout":
        return None
    spent = time_spent(run)
    parts = {name: seconds for name, seconds in spent._asdict().items() if name != "total" and seconds is not None}
    if idle := _idle_seconds(run):
        parts[_IDLE] = idle
    if parts and spent.total and (rest := spent.total - sum(parts.values())) >= 1:
        parts[_UNKNOWN] = rest
    evidence = [queries.end_message(run), ", ".join(f"{name} {seconds:.0f} s" for name, seconds in parts.items())]
    most = _IDLE if idle else max(parts, key=parts.__getitem__, default=_UNKNOWN)
    side, advice = _TIMEOUT_ADVICE[most]
    after = f" after {spent.total:.0f} s" if spent.total else ""
    idled = f" The agent had answered, and its process then idled for {idle:.0f} s." if idle else ""
    return Finding(
        side=side,
        at=queries.last_step(run),
        message=f"The agent ran out of time{after}" + (", though it passed." if queries.passed(run) else ".") + idled,
        evidence="\n".join(filter(None, [*evidence, *_slow_commands(run)])),
        next=advice,
        cause=_IDLE if idle else "",
        rerun=most == "retries",
    )


def _idle_seconds(run: Run) -> float:
    """From the final answer to the end of the agent's phase. A later step, such as a reminder, means it went on."""
    ended = run.trial.phases.get("agent_execution", (None, None))[1] if run.trial else None
    if run.ending or run.settings:
        answered = run.updated if queries.reason(run) == "completed" else None
    else:
        answer = last_reply.answer(run)
        answered = answer.time if answer and run.steps[-1].source == "agent" else None
    idle = ended - answered if ended is not None and answered is not None else 0
    return idle if idle >= _SHORTEST_IDLE else 0


def budget(run: Run) -> Finding | None:
    if queries.reason(run) == "task_budget":
        message = "The run spent its budget before it finished."
        advice = "Raise the budget, or resume the run with `agenc -p -c`."
    elif queries.reason(run) == "output_limit" or queries.exception_cause(run) == "output_limit":
        message = "The model's replies hit the limit on output tokens."
        advice = "Raise that limit, or lower the reasoning effort."
    else:
        return None
    at, evidence = queries.last_step(run), queries.end_message(run)
    return Finding(side="model", at=at, message=message, evidence=evidence, next=advice, cause=evidence)


def _seconds(call: Call) -> float | None:
    """An agent that types into a terminal records only how long it chose to wait."""
    wait = call.parsed_arguments.get("duration") if call.seconds is None else call.seconds
    return float(wait) if isinstance(wait, int | float) and 0 <= wait < 1e9 else None


def _slow_commands(run: Run) -> list[str]:
    """Lines about the longest command, counting the waits that followed it, and about one that never returned."""
    timed: list[tuple[float, int, Call]] = []
    steps = queries.own_steps(run)
    for step, call in queries.calls(steps):
        if timed and queries.is_wait(call):
            timed[-1] = (timed[-1][0] + (_seconds(call) or 0), *timed[-1][1:])
        else:
            timed.append((_seconds(call) or 0, step.number, call))
    lines = []
    if timed and (longest := max(timed, key=lambda each: each[0]))[0]:
        lines.append(f"longest command, {longest[0]:.0f} s at step {longest[1]}: {queries.label(longest[2])}")
    if steps and not steps[-1].observation and (cut := [call for call in steps[-1].calls if call.result is None]):
        lines.append(f"no result at step {steps[-1].number}: {queries.label(cut[0])}")
    return lines
