"""Detectors that read the verifier's output: its tests failed, or it never ran a test."""

import re
from collections import Counter
from itertools import pairwise, takewhile

from agenc_es.diagnosis import error_text, queries
from agenc_es.diagnosis.detectors import last_reply
from agenc_es.diagnosis.finding import Finding
from agenc_es.projections.run import Run
from agenc_es.util.words import quote

_MOST_QUOTED = 30

_TESTS_RAN = re.compile(
    r"test session starts|^collected \d+ item|\b\d+ (passed|failed|passing|failing)\b|^Ran \d+ tests?\b|^=== RUN"
    r"|^running \d+ tests?|^Tests?( run)?: +\d|^(not )?ok\b|^\W{0,8}(PASS|FAIL)(ED)?\b|\bAssertionError\b"
)
_FAILED_TEST = re.compile(r"^(FAILED|ERROR) \S+(::|\.py)|^\W{0,8}FAIL\b|^not ok\b|^test \S+ \.\.\. FAILED|^ *[●✕✗] ")
_ERROR = re.compile(r"[\w.]{0,80}(Error|Exception)(: |$)")
_FAILURE_COUNT = re.compile(r"\b[1-9]\d{0,8} (failed|failing|errors? in)\b|^FAILED \(")

# Only the verifier's own tools count. A missing program or file of any other name may be what the task asked for.
_NO_RUNNER = re.compile(r"\b(uvx?|pytest): (command )?not found|No module named '?pytest\b|Failed to spawn: `pytest`")
_SET_UP_ERROR = re.compile(
    r"^E: (Could not|Unable to|Failed to)|\b(curl|wget|pip3?|apt-get): (command )?not found|/bin/env: No such file"
    r"|Could not resolve host|Temporary failure (in name resolution|resolving)|No matching distribution found"
    r"|^\W{0,8}(error: |Caused by: )?Failed to (download|fetch)|\bdns error|/test\.sh: (Permission denied|No such file)"
    r"|^failed to download http|^ERROR: (HTTP error \d|Could not install packages)|HTTP status \w+ error \("
)
# These may as well be a check of a server that the task asked for, so they count only beside an installer's output.
_DOWNLOAD_ERROR = re.compile(r"^curl: \(\d+\)|\bERROR (429|5\d\d): |^wget: |^npm (ERR!|error) (429|5\d\d|network) ")
_INSTALLER = re.compile(r"^(downloading|installing|Collecting|Setting up|Reading package lists|npm) |newly installed")
_LOCAL = re.compile(r"\b(localhost|127\.0\.0\.1|0\.0\.0\.0)\b|\[::1\]")
_AFTERMATH = re.compile(
    r"^(\s|\W{0,8}(Caused by|hint|help|note|notice)\b|npm (ERR!|error))|standard network error|release process|an issue"
)
# The tests may run with another interpreter, or less of the network, than the agent had.
_LACKING = re.compile(r"ModuleNotFoundError|Temporary failure in name resolution|Could not resolve host|No space left")


def raised(run: Run) -> bool:
    """Whether the trial's exception came from the verifier's phase."""
    cause = queries.exception_cause(run)
    if not run.trial or not (error := run.trial.error) or cause not in (None, "verifier", "cancelled"):
        return False
    began = run.trial.phases.get("verifier", (None, None))[0]
    during = began is not None and error.time is not None and error.time > began and run.trial.reward is None
    return cause == "verifier" or (during and error.type != "CancelledError")


def verifier_broken(run: Run) -> Finding | None:
    output = _output(run)
    if not queries.failed(run) or any(map(_TESTS_RAN.search, output)):
        return None
    if queries.killed(run) and not output:
        return None
    errors = _set_up_errors(output)
    # After any other error the script may have gone on, to checks that print in a way of their own.
    rest = takewhile(lambda line: line != errors[-1], reversed(output))
    fatal = errors and (any(map(_NO_RUNNER.search, errors)) or all(map(_AFTERMATH.search, rest)))
    if not fatal and not raised(run):
        return None
    doubtful = not fatal and queries.exception_cause(run) == "verifier"
    ending = [queries.end_message(run)] * raised(run)
    # If a downloader ran, then whatever failed before it did not stop the script.
    cause = next(filter(_DOWNLOAD_ERROR.search, errors), errors[0]) if fatal else ending[0]
    rerun = not doubtful and error_text.is_transient(" ".join([cause, *errors]))
    if doubtful:
        advice = "See where verifier/test-stdout.txt stops. Run the trial again only if the task is at fault."
    elif rerun:
        advice = "A download had a transient error. Run the trial again, or put the verifier's tools in the image."
    else:
        advice = "Fix the task's test script, or put its tools in the image. Until then it will fail in the same way."
    return Finding(
        side="verifier",
        message="The verifier gave no reward and shows no test. The agent's work may have made it hang or exit."
        if doubtful
        else "The verifier failed before it ran a test, so the result says nothing about the agent's work.",
        evidence=_distinct(sorted(errors + ending, key=lambda line: line != cause)),
        next=advice,
        cause=quote(cause, 300),
        rerun=rerun,
    )


def _set_up_errors(output: list[str]) -> list[str]:
    """A download's error counts if the runner is then missing, or if it comes straight after an installer's line."""
    no_runner = any(map(_NO_RUNNER.search, output))
    return [
        line
        for before, line in pairwise(["", *output])
        if _SET_UP_ERROR.search(line)
        or _NO_RUNNER.search(line)
        or (_DOWNLOAD_ERROR.search(line) and not _LOCAL.search(line) and (no_runner or _INSTALLER.search(before)))
    ]


def tests_failed(run: Run) -> Finding | None:
    output = _output(run)
    names = [line.strip() for line in output if _FAILED_TEST.search(line)]
    totals = [line.strip("= ") for line in output if _FAILURE_COUNT.search(line)]
    asserted = any(line.lstrip("E ").startswith("AssertionError") for line in output)
    if not queries.failed(run) or not (names or totals or asserted) or not any(map(_TESTS_RAN.search, output)):
        return None
    errors = _errors(output) or names or totals
    lacking = next(filter(_LACKING.search, errors), "")
    if lacking:
        advice = "See whether the tests lack something that the agent had, or the agent failed to provide it."
    else:
        advice = "Compare the errors with the task. If a test wants something never asked for, fix the task."
    return Finding(
        side="model" if _model_finished(run) and not lacking else "unknown",
        message="The task's tests ran and failed" + (f": {quote(totals[-1], 100)}." if totals else "."),
        evidence=_distinct(errors),
        next=advice,
        cause=quote(lacking or next(iter(errors), ""), 300),
    )


def _model_finished(run: Run) -> bool:
    """Whether the record shows that the model ended its own work, with an answer or a call such as `finish`."""
    last = queries.last_reply(run)
    stopped = queries.exception(run) or queries.killed(run) or queries.stopped_early(run)
    return last is not None and not stopped and bool(last.calls or last.observation or last_reply.is_answer(last))


def _output(run: Run) -> list[str]:
    return queries.lines(queries.without_colour(run.trial.verifier_output)) if run.trial else []


def _errors(output: list[str]) -> list[str]:
    """The first line of each of pytest's `E` blocks, and any exception that is named in one or stands alone."""
    errors, in_block = [], False
    for line in output:
        marked = line == "E" or line.startswith("E  ")
        text = line[marked:].strip()
        if text and ((marked and not in_block) or _ERROR.match(text)):
            errors.append(text)
        in_block = marked
    return errors


def _distinct(errors: list[str]) -> str:
    counted = Counter(quote(error, 300) for error in errors)
    quoted = [error + f" ({times} times)" * (times > 1) for error, times in counted.items()]
    if (more := len(quoted) - _MOST_QUOTED) > 0:
        quoted[_MOST_QUOTED:] = [f"… and {more} more in verifier/test-stdout.txt"]
    return "\n".join(quoted)
