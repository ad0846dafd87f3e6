"""What a run's last reply shows: an answer, nothing at all, or the start of a reply that broke off."""

import re

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.finding import Finding
from agenc_es.projections.run import Run, Step
from agenc_es.util.words import quote

_INTENT = re.compile(
    r"\b(let me(?! know)|let['\u2019]s|I['\u2019]ll|I will|I['\u2019]m going to|I (now )?need to)\b|:$", re.IGNORECASE
)
_OFFER = re.compile(r"\b(if|once|when|unless) you\b|\blet me know\b|\?$", re.IGNORECASE)


def empty_reply(run: Run) -> Finding | None:
    if not _ended_itself(run) or not (last := _without_calls(run)) or last.text.strip():
        return None
    before = _before(run, last)
    if before and is_answer(before):  # some agents record one reply as several steps
        return None
    being_written = last.reasoning and not run.ending
    if not queries.failed(run) and (being_written or queries.is_ours(run)):
        return None
    tokens = f", {last.usage.output:,} output tokens" if last.usage else ""
    evidence = [f"step {last.number}: no text and no call{tokens}"]
    evidence += [f"its reasoning ends: {quote(last.reasoning[-200:])}"] if last.reasoning else []
    return Finding(
        side="unknown",
        at=last.number,
        message="The model's last reply was empty, and the agent took that for the end of the work.",
        evidence="\n".join(evidence),
        next="See whether the server dropped a call that it could not parse. Have the agent retry an empty reply.",
    )


def broke_off(run: Run) -> Step | None:
    """The last reply, if it announces an action and lacks the usage figures that come at the end of a stream."""
    last = _without_calls(run)
    if not _ended_itself(run) or not last or last.attempts or _has_usage(last) or not _announces(last):
        return None
    if (before := _before(run, last)) and not before.calls and not before.observation and _has_usage(before):
        return None  # the first part of the same reply
    earlier = [step for step in queries.replies(run) if step is not last]
    # Where each call is a step of its own, only the other steps have figures.
    usual = (earlier, [step for step in earlier if not step.calls])
    return last if any(2 * sum(map(_has_usage, steps)) > len(steps) for steps in usual) else None


def answer(run: Run) -> Step | None:
    last = queries.last_reply(run)
    return last if last and is_answer(last) else None


def is_answer(step: Step) -> bool:
    return bool(step.text.strip()) and not step.calls and not step.observation and not _announces(step)


def _announces(step: Step) -> bool:
    sentence = re.split(r"[.!]\s+|\n", step.text.strip()[-500:])[-1]
    return bool(_INTENT.search(sentence)) and not _OFFER.search(sentence)


def _ended_itself(run: Run) -> bool:
    """Whatever stops an agent from outside also cuts its last reply short."""
    stopped = queries.exception(run) and queries.exception_cause(run) != "verifier"
    running = run.trial and not run.trial.finished
    return not (stopped or running or queries.killed(run) or queries.stopped_early(run))


def _without_calls(run: Run) -> Step | None:
    last = queries.last_reply(run)
    return last if last and not last.calls and not last.observation else None


def _before(run: Run, step: Step) -> Step | None:
    return next((each for each in queries.replies(run) if each.number == step.number - 1), None)


def _has_usage(step: Step) -> bool:
    return bool(step.usage and step.usage.output)
