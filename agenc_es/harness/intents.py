"""The effects that `decide` can ask for. Where no effect is needed, it returns the next event itself."""

from typing import Any

from attrs import frozen

from agenc_es.events.types import EndReason, Purpose, TurnEnded
from agenc_es.providers.wire import Prompt
from agenc_es.tools.tool import ParsedCall

_EXIT_CODES: dict[EndReason, int] = {"completed": 0, "empty_response": 4, "deadline_reached": 5, "interrupted": 130}


@frozen
class Idle:
    """No turn is open."""


@frozen
class Request:
    """Record a request, once the clock has reached `not_before`."""

    prompt: Prompt
    purpose: Purpose
    not_before: float


@frozen
class AwaitReply:
    """Send the recorded request, and read what comes back."""


@frozen
class Judge:
    """Resolve a call's paths, and decide whether it may run."""

    parsed: ParsedCall[Any]


@frozen
class AwaitApproval:
    """Wait for the user to answer the question about a call."""


@frozen
class RunTool:
    parsed: ParsedCall[Any]


@frozen
class RunCheck:
    """Run the user's check of the model's answer."""


@frozen
class RunHook:
    """Run the hook that has just started."""


Intent = Idle | Request | AwaitReply | Judge | AwaitApproval | RunTool | RunCheck | RunHook


def ending(reason: EndReason, message: str) -> TurnEnded:
    return TurnEnded(reason=reason, exit_code=_EXIT_CODES.get(reason, 1), message=message)
