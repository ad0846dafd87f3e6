"""Questions about a run that several detectors share."""

import json
import re
from collections.abc import Iterable, Iterator

from attrs import evolve

from agenc_es.diagnosis import error_text
from agenc_es.importers.harbor_trial import Cause, cause_of
from agenc_es.projections.run import Call, Run, Step
from agenc_es.util.words import quote

_KILLED = (137, -9)  # SIGKILL, as a shell and as Python report it
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
_TIMINGS = re.compile(
    r"wall[_ ]time[=:] ?[\d.]+s?|time_remaining_sec=\d+|chunk id: \w+|\bin [\d.]{1,12} ?m?s\b", re.IGNORECASE
)


def passed(run: Run) -> bool:
    """Whether the trial has a full reward that Harbor counts."""
    return run.trial is not None and (run.trial.counted_reward or 0) >= 1


def failed(run: Run) -> bool:
    """A run that nothing judged, such as a bare ATIF file, has neither passed nor failed."""
    if (trial := run.trial) and (trial.reward is not None or trial.error or not trial.finished):
        return not passed(run)
    return run.ending is not None and run.ending.exit_code != 0


def is_ours(run: Run) -> bool:
    """Whether agenc made it. Such a run states how it ended, so nothing need be inferred."""
    return run.settings is not None or run.agent == "agenc"


def reason(run: Run) -> str:
    return run.ending.reason if run.ending else ""


def stopped_early(run: Run) -> bool:
    """Whether the run states an ending other than `completed`."""
    return reason(run) not in ("", "completed")


def exception(run: Run) -> str:
    """The type of the error that Harbor recorded."""
    return run.trial.error.type if run.trial and run.trial.error else ""


def exception_cause(run: Run) -> Cause | None:
    return cause_of(exception(run))


def end_message(run: Run) -> str:
    """What the agent, or else Harbor, gave as the cause of the end."""
    if run.ending and run.ending.reason != "completed":
        return quote(run.ending.message)
    return failure(run).error


def failure(run: Run) -> error_text.Failure:
    """The error that Harbor recorded. Of a command that failed, it is the one that the command printed."""
    if not run.trial or not (error := run.trial.error):
        return error_text.Failure("")
    if (code := error_text.exit_code(error.message)) is None:
        stated = quote(f"{error.type}: {error.message}".removesuffix(": "))
        return error_text.in_traceback(error.traceback, run.agent)._replace(error=stated)
    found = error_text.in_output(error_text.printed(error.message).strip() or run.trial.agent_output, run.agent)
    return found if found.error else error_text.Failure(f"{error.type}: exit code {code}, and no output")


def killed(run: Run) -> bool:
    """Whether SIGKILL ended the agent's process, other than at Harbor's timeout or cancellation."""
    if not (trial := run.trial) or (is_ours(run) and run.ending) or exception_cause(run) in ("timeout", "cancelled"):
        return False
    started = "agent_execution" in trial.phases or bool(run.steps or trial.return_codes)
    codes = [*trial.return_codes, error_text.exit_code(trial.error.message) if trial.error else None]
    return started and any(code in _KILLED for code in codes)


def own_steps(run: Run) -> list[Step]:
    return [step for step in run.steps if not step.inherited]


def last_step(run: Run) -> int | None:
    return run.steps[-1].number if run.steps else None


def replies(run: Run) -> list[Step]:
    """The model's steps in the turn that the ending belongs to. Other agents' runs are taken as one turn."""
    steps = own_steps(run)
    asked = max((step.number for step in steps if step.source == "user"), default=0) if run.ending else 0
    return [step for step in steps if step.source == "agent" and step.number > asked]


def whole_replies(steps: Iterable[Step]) -> list[Step]:
    """The model's steps. A reply that an agent wrote as several is joined into one, with the first one's number."""
    whole: list[Step] = []
    for step in (each for each in steps if each.source == "agent"):
        if step.continues and whole:
            start = whole.pop()
            step = evolve(
                start,
                text="\n".join(filter(None, (start.text, step.text))),
                calls=start.calls + step.calls,
                observation="\n".join(filter(None, (start.observation, step.observation))),
                usage=step.usage or start.usage,
            )
        whole.append(step)
    return whole


def last_reply(run: Run) -> Step | None:
    """The latest, where all have times: Harbor's converters put a call that had no result after the last reply."""
    steps = replies(run)
    if steps and steps[-1].calls and all(step.time is not None for step in steps):
        return max(reversed(steps), key=lambda step: step.time or 0)
    return steps[-1] if steps else None


def calls(steps: Iterable[Step]) -> Iterator[tuple[Step, Call]]:
    return ((step, call) for step in steps for call in step.calls)


def result_text(step: Step, call: Call) -> str:
    """Some agents record one result for all the calls of a step."""
    return step.observation if call.result is None else call.result


def action(step: Step) -> tuple[str, ...]:
    """A step's calls, normalised so that equal calls compare equal."""
    return tuple(
        call.command.strip()
        or f"{call.name} {json.dumps(call.parsed_arguments or call.arguments, sort_keys=True, ensure_ascii=False)}"
        for call in step.calls
    )


def outcome(step: Step) -> str:
    """A step's results, without the timings that differ on every run."""
    return _TIMINGS.sub("", "\n".join([*(call.result or "" for call in step.calls), step.observation])).strip()


def path_of(call: Call) -> str:
    given = call.parsed_arguments
    return next((given[key] for key in ("file_path", "path", "filePath") if isinstance(given.get(key), str)), "")


def is_wait(call: Call) -> bool:
    """Whether it only waits for more output from a command that is running."""
    given = call.parsed_arguments
    if call.name == "write_stdin":
        return not given.get("chars")
    typed = given.get("keystrokes", given.get("command"))
    return call.name in ("wait", "sleep", "BashOutput", "TaskOutput") or (isinstance(typed, str) and not typed.strip())


def label(call: Call) -> str:
    return quote(call.command or f"{call.name} {call.arguments}", 200)


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def lines(text: str) -> list[str]:
    """The start of each line that is not blank. A pattern tried on these takes time in proportion to the text."""
    return [line[:500].rstrip() for line in text.splitlines() if line.strip()]
