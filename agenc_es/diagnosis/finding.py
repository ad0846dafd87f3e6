"""One thing that went wrong in a run."""

from typing import Literal

from attrs import frozen

Side = Literal["model", "harness", "provider", "environment", "verifier", "unknown"]


@frozen(kw_only=True)
class Finding:
    """`at` is a step's number, if it has one. `next` is advice. One finding of each run is `primary`."""

    kind: str = ""  # `explain` sets it to the name of the detector
    side: Side
    at: int | None = None
    message: str
    evidence: str
    next: str
    cause: str = ""  # the one line of error text that identifies the cause; empty if the kind alone does
    rerun: bool = False  # whether running it again, with nothing changed, could remove the fault
    primary: bool = True
    # `explain` sets these: `at` again, and the numbers of that step's event and model request, if it has them.
    step: int | None = None
    event: int | None = None
    request: int | None = None
