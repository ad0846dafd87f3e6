"""Choosing the exception that tells Harbor how a run failed, from agenc's result line."""

import json
from contextlib import suppress
from typing import Any

from harbor.agents.installed import base

from agenc_es.importers.harbor_trial import HARBOR_ERRORS

Result = dict[str, Any]
_Error = type[base.NonZeroAgentExitCodeError]

_SEE = "see agent/stderr.txt."
_GRADED = ("completed", "deadline_reached", "task_budget", "hook_stopped")
_RAISED_FOR: dict[str, _Error] = {
    error.raised_for: getattr(base, name) for name, error in HARBOR_ERRORS.items() if error.raised_for
}


def result_in(output: str) -> Result:
    """The result line, which is agenc's last. Empty if it never printed one."""
    for line in reversed(output.split("\n")):  # a back end may add lines of its own
        with suppress(ValueError):
            if isinstance(result := json.loads(line), dict) and result.get("type") == "result":
                return result
    return {}


def error_for(result: Result, exit_code: int, failure: str) -> Exception | None:
    """`failure` is the kind of the last failed model call. Exit 2 alone says nothing: a denied call gives it too."""
    reason = result.get("stopReason")
    if reason in _GRADED:
        return None
    kind: _Error = _RAISED_FOR.get(reason or "", base.NonZeroAgentExitCodeError)
    if reason == "provider_error" and failure not in ("bad_request", "bad_generation"):
        kind = _RAISED_FOR.get(failure, base.UnknownApiError)
    elif reason == "provider_error" and failure == "bad_request" and not result["tokenUsage"]["outputTokens"]:
        kind = base.UnsupportedModelParametersError  # once the model has answered, a bad request is agenc's failure
    elif exit_code == 2 and not result.get("sessionId"):
        kind = base.UnsupportedModelParametersError  # bad flags: the task was never tried
    return kind(f"agenc exited {exit_code} ({reason or 'no result'}): {result.get('finalMessage') or _SEE}")
