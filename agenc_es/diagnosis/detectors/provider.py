"""Detectors of faults between the harness and the provider. One that a retry or a compaction fixed is ignored."""

import re
from itertools import pairwise

from agenc_es.diagnosis import error_text, queries
from agenc_es.diagnosis.detectors import last_reply
from agenc_es.diagnosis.finding import Finding, Side
from agenc_es.projections.run import Attempt, Run, Step
from agenc_es.util.words import count, quote

_MISSES_IN_A_ROW = 3  # providers drop a cache now and then
_CACHE_SECONDS = 300
_SMALLEST_CACHED = 4_096  # tokens; some providers cache no shorter prompt

_QUOTA = re.compile(
    r"insufficient[_ ](quota|balance|credits?|funds)|credit balance is too low|exceeded your (current )?quota"
    r"|quota (\w+ ){0,2}(exceeded|exhausted)|(hit|reached) your (\w+ ){0,2}limit|payment required"
    r"|(usage|spend)[_ ]limit[_ ](reached|exceeded)|out of (extra usage|credits)|budget (has been )?exceeded",
    re.IGNORECASE,
)
_REJECTED = re.compile(
    r"(invalid|incorrect)[_ ](x-)?api[_ -]key|api key not valid|authentication_error|please run /login|model_not_found",
    re.IGNORECASE,
)
_UNAVAILABLE = re.compile(r"API Error: |rate_limit_(error|exceeded)|overloaded_error|RESOURCE_EXHAUSTED")
_TOO_LONG = re.compile(r"prompt is too long|context_length_exceeded|maximum context length", re.IGNORECASE)
_WINDOW_OPTION = re.compile(r'"(?:context_window|max_input_tokens)": "?(\d{1,9})')
_LAST_OUTPUT = 4_000  # characters; an error further up did not end the run
_LASTING_FAILURES = ("auth", "no_credit", "bad_request", "not_a_stream", "refused")
_PASSING_FAILURES = ("rate_limit", "overload", "server_error", "stream_error", "connection")
_LASTING_EXCEPTIONS = re.compile("Authentication|Refusal|NotFound|UsageLimit|Unsupported")


def is_recording(run: Run) -> bool:
    """Whether it is another agent's run with its requests on record."""
    return not (queries.is_ours(run) or run.trial) and any(step.attempts for step in run.steps)


def logged_error(run: Run) -> str:
    """A provider's error that another agent gave as its last reply, or printed before the model had ever replied."""
    if queries.is_ours(run) or queries.stopped_early(run):
        return ""
    last = run.steps[-1] if run.steps and run.steps[-1].source != "user" and not run.steps[-1].calls else None
    patterns = (_QUOTA, _REJECTED, _TOO_LONG, _UNAVAILABLE)
    if last and not (last.usage and last.usage.output):
        by_the_agent = last.model == "<synthetic>" or last.text.startswith("API Error")
        if by_the_agent and any(pattern.search(last.text) for pattern in patterns):
            return quote(last.text)
    replied = any(x.calls or x.observation or (x.usage and x.usage.output) for x in queries.replies(run))
    if not run.trial or replied or run.usage.output or not queries.failed(run):
        return ""
    printed = error_text.printed(run.trial.error.message) if run.trial.error else ""
    output = "\n".join(text[-_LAST_OUTPUT:] for text in (run.trial.agent_output, printed))
    task = "\n".join(step.text for step in run.steps if step.source == "user")
    for pattern in patterns:
        if (found := pattern.search(output)) and found[0] not in task:
            before = re.split(r'[\n"]', output[: found.start()])[-1][-100:]  # the line may be JSON
            return quote(before + re.split(r'\n|"[,}]', output[found.start() :])[0], 300)
    return ""


def context_overflow(run: Run) -> Finding | None:
    logged = logged_error(run)
    if "context_overflow" not in (queries.reason(run), queries.exception_cause(run)) and not _TOO_LONG.search(logged):
        return None
    at, failures = _last_failures(run)
    also = ", and so did the request to summarise it" if failures and failures[-1].purpose == "summary" else ""
    return Finding(
        side="harness",
        at=at,
        message=f"The conversation outgrew the model's context{also}.",
        evidence=_describe(failures[-1]) if failures else logged or queries.end_message(run),
        next=_overflow_advice(run),
    )


def _overflow_advice(run: Run) -> str:
    if run.settings and "compaction-split" in run.settings.ablate:
        return "Leave out `--ablate compaction-split`, so that a conversation too long for one summary is split."
    configured = _WINDOW_OPTION.search(run.trial.config) if run.trial else None
    window = run.window or (run.settings and run.settings.context_window) or (configured and int(configured[1]))
    if not window:
        return "Give the agent the model's true context size, so that it compacts sooner, or use a larger model."
    return (
        f"The agent already assumed a window of {window:,} tokens. If the server's is smaller, lower that setting. "
        "If not, shorten the task or its largest input, or use a larger model."
    )


def stream_cut(run: Run) -> Finding | None:
    if not _ended_by_a_cut(run):
        return _kept_cut(run) or _inferred_cut(run)
    at, failures = _last_failures(run)
    unretried = len(failures) == 1
    ablated = bool(failures) and failures[-1].error == "unknown"
    consequence = ", and the request was not tried again" if unretried else ", and that ended the run"
    retrying = "without `--ablate stream-retry`" if ablated else "with retries on"
    return Finding(
        side="harness" if unretried or ablated else "provider",
        at=at,
        message=f"The model's reply broke off{consequence}" + ", because of `--ablate stream-retry`" * ablated + ".",
        evidence="\n".join(map(_describe, failures[-3:])) or queries.end_message(run),
        next=f"Resume or repeat the run {retrying}. If it recurs, look for a proxy that closes long connections.",
        rerun=not ablated,
    )


def _kept_cut(run: Run) -> Finding | None:
    """A reply that broke off, and that the agent's next request holds as if it were whole."""
    for failure, step in pairwise(run.steps if is_recording(run) else ()):
        kept = failure.kind == "failure" and step.source == "agent" and not step.attempts
        if kept and failure.attempts and failure.attempts[-1].status == 200:
            return Finding(
                side="harness",
                at=failure.number,
                message="The model's reply broke off, and the agent went on with that part instead of asking again.",
                evidence="\n".join(
                    [_describe(failure.attempts[-1]), *(f"it kept: {queries.label(x)}" for x in step.calls)]
                ),
                next="Have the agent discard a reply that lacks its last event, and retry the request.",
                primary=queries.failed(run),
            )
    return None


def _inferred_cut(run: Run) -> Finding | None:
    if logged_error(run) or not (last := last_reply.broke_off(run)):
        return None
    return Finding(
        side="provider",
        at=last.number,
        message="The model's last reply seems to have broken off. That is inferred: it announces an action, "
        "makes no call, and lacks the usage figures that its other replies have.",
        evidence=f"step {last.number} ends: {quote(last.text.strip()[-200:])}",
        next="Look for a proxy or server that closes long streams, and have the agent retry an incomplete reply.",
        rerun=True,
    )


def provider_error(run: Run) -> Finding | None:
    logged = logged_error(run)
    stopped = queries.reason(run) in ("provider_error", "empty_response", "refused")
    # Harbor names its exception from words in the agent's output, even when the agent was killed.
    raised = queries.exception_cause(run) == "provider_error" and not queries.killed(run)
    if not (stopped or raised or logged) or _ended_by_a_cut(run) or _TOO_LONG.search(logged):
        return None
    at, failures = _last_failures(run)
    kind, name = failures[-1].error if failures else None, queries.exception(run)
    cause = quote(failures[-1].message) if failures else logged or queries.end_message(run)
    tries = f" in {count(len(failures), 'attempt')}" if failures else ""
    message, rerun = f"The provider gave no usable reply{tries}, and that ended the run.", False
    side: Side = "provider"
    rejected = _REJECTED.search(cause) or _LASTING_EXCEPTIONS.search(name) or re.match(r"API Error: 40[0-4]", cause)
    if queries.reason(run) == "refused" or name == "AgentSafetyRefusalError":
        message, advice = "The model or its content filter refused.", "Reword the task, or use another model."
    elif kind == "no_credit" or (not kind and (name == "ApiUsageLimitError" or _QUOTA.search(cause))):
        message = "The account's quota or credit was spent, and that ended the run."
        advice = "Add credit, or wait for the quota to reset. Until then every run will fail in the same way."
    elif kind in _LASTING_FAILURES or (not kind and rejected):
        advice = "Check the key, the model's name, its settings and the endpoint. A retry would fail the same way."
    elif is_recording(run) and len(failures) == 1 and kind in _PASSING_FAILURES:
        side, message = "harness", "A request failed with a transient error, and the agent did not retry it."
        advice, rerun = "Have the agent retry rate limits, server errors and lost connections, with a backoff.", True
    else:
        suspects = (
            "the server, the network and the endpoint" if kind == "connection" else "the provider's status and limits"
        )
        advice, rerun = f"Check {suspects}, then resume or repeat the run.", True
    evidence = "\n".join(map(_describe, failures[-3:])) or cause
    return Finding(side=side, at=at, message=message, evidence=evidence, next=advice, cause=cause, rerun=rerun)


def cache_break(run: Run) -> Finding | None:
    """Several calls in a row that should have hit a cache: it had worked before, or each rewrote the prompt."""
    steps = [step for step in queries.own_steps(run) if step.usage or step.kind == "compaction"]
    worked, misses = False, list[tuple[Step, Step]]()
    for before, step in pairwise(steps):
        if before.model != step.model and "compaction" not in (before.kind, step.kind):
            worked = False
        misses = [*misses, (before, step)] if (worked or _rewrote(before, step)) and _missed(before, step) else []
        worked = worked or bool(step.usage and step.usage.cached)
        if len(misses) == _MISSES_IN_A_ROW:
            return _broken_cache(misses)
    return None


def _rewrote(before: Step, step: Step) -> bool:
    return bool(before.attempts and step.attempts) and step.attempts[0].shared < before.attempts[-1].size / 2


def _missed(before: Step, step: Step) -> bool:
    if not before.usage or not step.usage or "compaction" in (before.kind, step.kind):
        return False
    expired = before.time is not None and step.time is not None and step.time - before.time > _CACHE_SECONDS
    grew = _SMALLEST_CACHED <= before.usage.input <= step.usage.input  # one that shrank was compacted, marked or not
    return grew and not expired and step.usage.cached < before.usage.input / 2


def _broken_cache(misses: list[tuple[Step, Step]]) -> Finding:
    before, first = misses[0]
    known = bool(before.attempts and first.attempts)
    rewritten, how = (
        _rewrote(before, first),
        "stopped working" if before.usage and before.usage.cached else "is not used",
    )
    evidence = [f"step {x.number}: {x.usage.cached} of {x.usage.input} tokens cached" for _, x in misses if x.usage]
    if known:
        evidence.append(
            f"request {first.attempts[0].request} kept {first.attempts[0].shared} bytes of the previous request"
        )
    return Finding(
        side="harness" if rewritten else "provider" if known else "unknown",
        at=first.number,
        message=f"The prompt cache {how}, which makes every call cost more.",
        evidence="\n".join(evidence),
        next="Look for a change early in the prompt, or for a router that sends calls to different servers.",
        primary=False,
    )


def _last_failures(run: Run) -> tuple[int | None, list[Attempt]]:
    """The step of the last request, and its attempts that failed since the last one that was answered."""
    step = next((step for step in reversed(queries.own_steps(run)) if step.attempts), None)
    if step is None:
        return queries.last_step(run), []
    answered = max((place for place, attempt in enumerate(step.attempts, 1) if not attempt.error), default=0)
    return step.number, list(step.attempts[answered:])


def _ended_by_a_cut(run: Run) -> bool:
    if queries.reason(run) == "provider_error" and (failures := _last_failures(run)[1]):
        last = failures[-1]
        # Under `--ablate stream-retry`, a stream that closes early is recorded as an unknown error.
        cut = last.ended in ("broken", "stalled") or last.error == "unknown"
        return last.error == "truncated" or (last.status == 200 and cut)
    return queries.exception_cause(run) == "stream_cut" and not queries.killed(run)


def _describe(attempt: Attempt) -> str:
    cut = attempt.status and attempt.ended in ("broken", "stalled")
    stream = f"HTTP {attempt.status}, stream {attempt.ended}, " if cut else ""
    return f"request {attempt.request} ({stream}{attempt.size} bytes): {quote(attempt.message)}"
