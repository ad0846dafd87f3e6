"""The commands that take a request's number, ready to copy."""

import shlex

from agenc_es.projections.run import Run


def for_request(target: str, request: int, *, own: bool) -> list[str]:
    """Only agenc's `own` runs can be forked."""
    name = shlex.quote("./" * target.startswith("-") + target)
    return [f"agenc show {name} --request {request}", *[f"agenc fork {name} --at {request} --into DIR"] * own]


def for_run(run: Run, request: int | None) -> list[str]:
    return for_request(run.target, request, own=bool(run.settings)) if run.target and request else []
