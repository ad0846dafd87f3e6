"""Detectors of the model's behaviour: loops, malformed calls and unchecked finishes."""

import re
from collections.abc import Sequence

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.finding import Finding
from agenc_es.projections.run import Call, Run, Step
from agenc_es.system.shell.checks import reports_failure, runs_a_check
from agenc_es.system.shell.programs import only_reads
from agenc_es.system.shell.syntax import analyse
from agenc_es.util.words import quote

_REPEATS = 4
_LONGEST_CYCLE = 3
_FEWEST_MALFORMED = 3
_LAST_STEPS = 2  # a model that is stuck may still take a step or two to give up

_POLL = re.compile(
    r"(?<!\| )\b(sleep|wait|watch|tail|ps|pgrep|jobs|status|ss|netstat|lsof|ping|curl|squeue|nvidia-smi|logs?)\b"
    r"|\bkubectl get\b"
)
_POLLING_TOOL = re.compile(r"poll|wait|status|output|monitor", re.IGNORECASE)
_STILL_RUNNING = re.compile(
    r"\b(still running|in progress|running with session|running in (the )?background)\b|status\W{1,4}(running|pending)",
    re.IGNORECASE,
)
_BACKGROUND = re.compile(r"(?<![&>|<])&(?![&>])(?=\s|$)|\b(nohup|setsid|sbatch|tmux new|screen -d)")
_LONGEST_PARSED = 30_000  # characters of a command
_LOOKING_TOOL = re.compile(r"^(read|view|ls|list|glob|grep|find|search)|todo|plan$", re.IGNORECASE)
_UNPARSED = re.compile(
    r"Previous response had parsing errors|(<tool_use_error>)?InputValidationError|failed to parse function"
)
_EDITORS = {"Edit", "MultiEdit", "Write", "apply_patch", "edit", "edit_file", "write", "write_file"}
_PROSE = (".md", ".rst", ".txt")
_DATA = (*_PROSE, ".csv", ".json", ".log", ".tsv")
_CLAIM = re.compile(
    r"\b(tests?|checks?|suite|build) (\w+ ){0,2}(pass(es|ed|ing)?|succeed(s|ed)|green)\b|\b(verified|tested)\b",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\b(not|no|never|cannot|unable|should|would|will|may|if|once|until|make|before|fail\w*)\b|n['\u2019]t\b",
    re.IGNORECASE,
)


def loop(run: Run) -> Finding | None:
    """The model repeated the same few calls with the same results. Polling does not count."""
    steps = [step for step in queries.replies(run) if step.calls]
    if not _cycles([queries.action(step) for step in steps]):  # most runs end here, with no result searched
        return None
    job = next((step.number for step, call in queries.calls(steps) if _starts_a_job(step, call)), None)
    signatures = [None if _polls(step, job) else (queries.action(step), queries.outcome(step)) for step in steps]
    if not (cycles := _cycles(signatures)):
        return None
    end, period, length = max(cycles, key=lambda cycle: cycle[0])  # the last, and of those the shortest
    cycle = steps[end + 1 - length :][:period]
    return Finding(
        side="model",
        at=cycle[0].number,
        message=f"The model did the same thing {length // period} times in a row, up to step {steps[end].number}, "
        "with the same result.",
        evidence="\n".join([*(queries.label(step.calls[0]) for step in cycle), quote(queries.outcome(cycle[-1]))]),
        next="See whether that result tells the model what to change. If it does, try a stronger model.",
        primary=len(steps) - 1 - end <= _LAST_STEPS,
    )


def _cycles(signatures: Sequence[object]) -> list[tuple[int, int, int]]:
    """The last place, the period and the length of each stretch that repeats. None matches nothing."""
    cycles = []
    for period in range(1, _LONGEST_CYCLE + 1):
        streak = 0
        for place in range(period, len(signatures)):
            streak = streak + 1 if signatures[place] and signatures[place] == signatures[place - period] else 0
            if streak >= (_REPEATS - 1) * period:
                cycles.append((place, period, streak + period))
    return cycles


def _polls(step: Step, job: int | None) -> bool:
    """A step with no recorded result counts as polling, since nothing shows that its result was the same.

    After step `job` has started something in the background, so does a step that only looks.
    """
    if not (outcome := queries.outcome(step)) or _STILL_RUNNING.search(outcome):
        return True
    if job is not None and step.number > job and all(map(_only_looks, step.calls)):
        return True
    tools = (f"{call.name} {call.parsed_arguments.get('action')}" for call in step.calls)
    waits = any(queries.is_wait(call) or _POLL.search(call.command) for call in step.calls)
    return waits or any(map(_POLLING_TOOL.search, tools))


def _starts_a_job(step: Step, call: Call) -> bool:
    flagged = any(call.parsed_arguments.get(key) is True for key in ("run_in_background", "background", "detach"))
    return flagged or bool(_BACKGROUND.search(call.command) or _STILL_RUNNING.search(queries.result_text(step, call)))


def _only_looks(call: Call) -> bool:
    if call.command:
        return len(call.command) <= _LONGEST_PARSED and only_reads(analyse(call.command))
    return bool(_LOOKING_TOOL.search(call.name))


def malformed_calls(run: Run) -> Finding | None:
    steps = queries.replies(run)
    bad = [(place, error) for place, step in enumerate(steps) if (error := _call_error(step))]
    if len(bad) < _FEWEST_MALFORMED:
        return None
    return Finding(
        side="model",
        at=steps[bad[0][0]].number,
        message=f"{len(bad)} of the model's {len(steps)} replies had a tool call that could not be used.",
        evidence="\n".join(f"step {steps[place].number}: {quote(error)}" for place, error in bad[-3:]),
        next="Check that the model, and the server's chat template, support tool calls.",
        cause=quote(bad[0][1], 200),
        primary=len(steps) - bad[-_FEWEST_MALFORMED][0] <= _FEWEST_MALFORMED + _LAST_STEPS,
    )


def _call_error(step: Step) -> str:
    invalid = (call.result or call.arguments for call in step.calls if call.status == "invalid")
    results = [step.observation, *(call.result or "" for call in step.calls if call.status != "ok")]
    return next(invalid, "") or next(filter(_UNPARSED.match, results), "")


def unchecked_finish(run: Run) -> Finding | None:
    """No passing check follows the last change. That is a fault if the answer claims one, or the work was wrong."""
    steps = queries.replies(run)
    if not steps or steps[-1].calls or queries.stopped_early(run) or queries.exception(run):
        return None
    if run.settings and run.settings.check:  # it completed, so the user's own check passed
        return None
    change, failing, checked = None, None, False
    for step, call in queries.calls(steps):
        match _effect(step, call, queries.path_of(change[1]) if change else ""):
            case "change" if not (checked and queries.path_of(call).endswith(_PROSE)):
                change, failing, checked = (step, call), (step, call) if call.test == "failed" else None, False
            case "check" | "failed_check" if failing and failing[1].test == "failed" and not call.test:
                pass  # looking at files does not make up for a failed test
            case "check":
                failing, checked = None, True
            # After a check has passed, a failure may only be a search that found nothing.
            case "failed_check" if not checked or call.test or reports_failure(queries.result_text(step, call)):
                failing, checked = (step, call), False
    sentences = (each for line in queries.lines(steps[-1].text) for each in line.split(". "))
    claim = next((each for each in sentences if _CLAIM.search(each) and not _HEDGE.search(each)), "")
    if not change or checked or not (claim or (run.trial and queries.failed(run))):
        return None
    evidence = [f"last change, step {change[0].number}: {queries.label(change[1])}"]
    evidence += [f"failed check, step {failing[0].number}: {queries.label(failing[1])}"] if failing else []
    return Finding(
        side="model",
        at=steps[-1].number,
        message=f"The model {'claimed success' if claim else 'finished'} with no passing check after its last change.",
        evidence="\n".join([*evidence, f"answer: {quote(claim or steps[-1].text)}"]),
        next="Have the model run its checks before it answers. In agenc, use `--completion-gate always`.",
        primary=bool(claim),
    )


def _effect(step: Step, call: Call, changed: str) -> str | None:
    """Other agents record no effects, so whatever is not plainly an edit or a look may have been a check.

    To read back the file `changed` does check it, if it is text or data.
    """
    effect = call.effect
    if not effect and call.seq is None:
        if call.name in _EDITORS:
            return "change" if call.status in (None, "ok") else None
        read_back = changed.endswith(_DATA) and changed.rpartition("/")[2] in call.arguments
        if call.command:
            runs = len(call.command) > _LONGEST_PARSED or runs_a_check(call.command)
        else:
            runs = not _LOOKING_TOOL.search(call.name)
        effect = "check" if runs or read_back else None
    hidden = call.exit_code is None or re.search(r"[|;\n]", call.command)
    if effect == "check" and call.command and hidden and reports_failure(queries.result_text(step, call)):
        return "failed_check"
    return effect
