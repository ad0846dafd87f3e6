"""The user's own hooks as the cause of a run's end."""

import re

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.finding import Finding
from agenc_es.projections.hook_text import BLOCKED
from agenc_es.projections.run import Call, Run
from agenc_es.util.words import count, quote

_STEPPED_IN = re.compile(r"The \w+ hook `.*?` (?!allowed|asked|changed|rewrote|added|says|was stopped)\w", re.DOTALL)
_LIMIT = "Warning to the user: A Stop hook still objects"


def hook_blocked(run: Run) -> Finding | None:
    """A hook is the primary cause only if it ended the turn, or the model did not get past it."""
    notices = [step for step in run.steps if step.kind == "notice" and not step.inherited]
    if not (steps := [step for step in notices if _STEPPED_IN.match(step.text)]):
        return None
    calls = [call for _, call in queries.calls(queries.replies(run))]
    denied = run.ending is not None and run.ending.exit_code == 2 and any(map(_denied_by_failure, calls))
    stuck = queries.reason(run) == "hook_stopped" or denied or any(map(stopped_by_hook, calls[-1:]))
    stuck |= any(step.text.startswith(_LIMIT) for step in notices)
    if not stuck and not queries.failed(run):
        return None
    return Finding(
        side="harness",
        at=steps[-1].number,
        message=f"Hooks blocked the run or failed {count(len(steps), 'time')}.",
        evidence="\n".join(f"step {step.number}: {quote(step.text)}" for step in steps[-3:]),
        next="If the hook was wrong, correct it. `agenc show --full` has what each one printed.",
        cause=quote(steps[-1].text, 200),
        primary=stuck,
    )


def stopped_by_hook(call: Call) -> bool:
    return _denied_by_failure(call) or (call.status == "denied" and (call.result or "").startswith(BLOCKED))


def _denied_by_failure(call: Call) -> bool:
    return call.status == "denied" and (call.result or "").startswith("Denied: The PreToolUse hook `")
