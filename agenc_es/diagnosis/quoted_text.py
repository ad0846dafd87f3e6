"""The texts of a run that a finding may quote. A finding cuts them short, so secrets are masked in them first."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from attrs import evolve

from agenc_es.events.types import TurnEnded
from agenc_es.projections.run import Attempt, Call, Process, Run, Step, Trial, TrialError
from agenc_es.projections.secret_masks import apply, masks_for

_QUOTED: dict[type, tuple[str, ...]] = {
    Run: ("steps", "processes", "subagents", "ending", "trial", "warnings"),
    Step: ("text", "reasoning", "observation", "calls", "attempts"),
    Call: ("arguments", "command", "result", "stopped"),
    Attempt: ("message",),
    Process: ("command",),
    TurnEnded: ("message",),
    Trial: ("error", "verifier_output", "agent_output", "unread"),
    TrialError: ("message", "traceback"),
}


def rewritten(value: Any, change: Callable[[str], str]) -> Any:
    """A run, or a part of one, with each such text changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, tuple):
        return tuple(rewritten(item, change) for item in value)
    if names := _QUOTED.get(type(value)):
        return evolve(value, **{name: rewritten(getattr(value, name), change) for name in names})
    return value


def texts_in(value: Any) -> list[str]:
    """Each such text of a run, or of a part of one."""
    if isinstance(value, str):
        return [value]
    parts = value if isinstance(value, tuple) else [getattr(value, name) for name in _QUOTED.get(type(value), ())]
    return [text for part in parts for text in texts_in(part)]


def masked(run: Run, known: Iterable[str]) -> Run:
    """The run itself if it quotes no secret. `known` are values to mask wherever they are."""
    return masked_alike([run], known)[0]


def masked_alike(runs: Sequence[Run], known: Iterable[str]) -> list[Run]:
    """A secret gets the same mask in each run, so that they can still be compared."""
    masks = masks_for(dict.fromkeys(text for run in runs for text in texts_in(run)), known)
    return [rewritten(run, partial(apply, masks)) if masks else run for run in runs]
