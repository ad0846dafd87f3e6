"""Detectors of runs that never started, were killed, crashed, did not finish or were not graded."""

import re

from agenc_es.diagnosis import error_text, queries
from agenc_es.diagnosis.detectors import provider, verifier
from agenc_es.diagnosis.finding import Finding
from agenc_es.projections.run import Run
from agenc_es.util.words import quote

_KILLS = re.compile(r"\b(pkill|killall|kill) (-\w+ )*-(9|KILL|SIGKILL)\b")


def not_started(run: Run) -> Finding | None:
    if not run.trial or not _never_ran(run):
        return None
    installing = "agent_setup" in run.trial.phases
    phase = "agent_setup" if installing else "environment_setup" if run.trial.phases else ""
    cancelled = queries.exception_cause(run) == "cancelled"
    advice = "Fix the agent's installation" if installing else "Check that the task's environment builds and starts"
    failure = queries.failure(run)
    transient = "Timeout" in queries.exception(run) or error_text.is_transient(f"{failure.root} {failure.error}")
    rerun = cancelled or transient
    return Finding(
        side="harness" if installing and not cancelled else "environment",
        message=f"The agent never ran: the trial {'was cancelled' if cancelled else 'failed'} "
        + (f"in {phase}." if phase else "before its first phase."),
        evidence=queries.end_message(run),
        next="Run the trial again." if rerun else f"{advice}. See trial.log.",
        cause=failure.error,
        rerun=rerun,
    )


def agent_killed(run: Run) -> Finding | None:
    if not run.trial or not queries.killed(run):
        return None
    last = [call for _, call in queries.calls(queries.replies(run))][-1:]
    by_itself = any(_KILLS.search(call.command) and call.result is None for call in last)
    evidence = ["the agent's command ended with return code 137", *(f"last call: {queries.label(x)}" for x in last)]
    return Finding(
        side="model" if by_itself else "environment",
        at=queries.last_step(run),
        message="The agent was killed, "
        + ("probably by its own last command." if by_itself else "which most often means that memory ran out."),
        evidence="\n".join(evidence + ["the verifier printed nothing"] * (not run.trial.verifier_output.strip())),
        next="See which processes that command matches."
        if by_itself
        else "Look for an out-of-memory kill in the host's log. Give the task more memory, or run fewer at once.",
    )


def agent_crashed(run: Run) -> Finding | None:
    """An exception in the agent's phase that no other kind accounts for."""
    name = queries.exception(run)
    others = (queries.exception_cause, _never_ran, verifier.raised, queries.killed, provider.logged_error)
    known = any(accounts_for(run) for accounts_for in others)
    gave_its_reason = run.ending is not None and run.ending.exit_code != 0
    if queries.reason(run) != "crashed" and (not name or known or gave_its_reason):
        return None
    error, (_, root, frame) = queries.end_message(run), queries.failure(run)
    rerun = error_text.is_transient(f"{root} {error}")
    died = "The agent's program failed." if provider.is_recording(run) else "The agent's process died in mid-turn."
    return Finding(
        side="harness" if name else "unknown",
        at=queries.last_step(run),
        message=f"The agent's own program failed with {name}." if name else died,
        evidence="\n".join(filter(None, [root, f"which led to: {error}" if root else error, frame])),
        next="A server or the network had a transient error. Run it again."
        if rerun
        else "Fix that error, or report it to the agent's maintainers with this record.",
        cause=root or error,
        rerun=rerun,
    )


def unfinished(run: Run) -> Finding | None:
    evidence, advice, rerun = queries.end_message(run), "Run the trial again.", True
    if run.trial and not run.trial.finished:
        message, evidence = "The trial is still running, or was killed.", "It has no result.json."
        advice = "Wait for it, or run the trial again."
    elif queries.exception_cause(run) == "cancelled" and not _never_ran(run):
        message = "The trial was cancelled."
    elif verifier.raised(run) and not verifier.verifier_broken(run) and not queries.killed(run):
        message, rerun = "The tests began, but the verifier gave no reward.", False
        advice = "See in verifier/test-stdout.txt which test was running: the agent's work may have made it hang."
    elif queries.reason(run) == "interrupted" and queries.exception_cause(run) != "timeout":
        message = "The run was interrupted."
        advice = "Resume it with `agenc -p -c`." if queries.is_ours(run) else f"Resume it in {quote(run.agent, 60)}."
    elif run.settings and not run.ending and not queries.exception(run) and not queries.killed(run):
        message, evidence = "The run is still going, or was killed.", "Its log stops in mid-turn."
        advice = "Follow it with `agenc show --follow`, or resume it with `agenc -p -c`."
    elif run.mid_turn and not queries.exception(run) and not queries.killed(run):
        message = "The agent stopped before it answered." if run.trial else "The run is still going, or was killed."
        evidence, rerun = "Its log stops in mid-turn.", False
        advice = "See what it was doing with `agenc view`, and look for an error in what its process printed."
    else:
        return None
    at = queries.last_step(run)
    return Finding(side="unknown", at=at, message=message, evidence=evidence, next=advice, cause=evidence, rerun=rerun)


def ungraded(run: Run) -> Finding | None:
    """A trial that ended with nothing to call a pass or a failure."""
    trial = run.trial
    if not trial or not trial.finished or trial.reward is not None or (trial.error and not trial.reward_names):
        return None
    names = quote(", ".join(trial.reward_names), 200)
    return Finding(
        side="unknown",
        message=f"The verifier's rewards are {names}. None is a number named `reward`, so the trial is ungraded."
        if names
        else "The trial finished, but has no reward.",
        evidence="See verifier_result in its result.json.",
        next="Choose one with `--reward KEY`, or have the verifier write one overall score, named `reward`."
        if names
        else "Check that the verifier is enabled and writes a reward.",
        primary=not queries.failed(run),
    )


def _never_ran(run: Run) -> bool:
    if not run.trial or not run.trial.error or run.trial.reward is not None:
        return False
    later = {"agent_execution", "verifier"} & run.trial.phases.keys()
    return not later and not any(step.source == "agent" for step in run.steps)
