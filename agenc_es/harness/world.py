"""What the driver depends on: the clock, the provider and the tools. A live run and a replay differ only in this."""

from typing import Any, Protocol

from agenc_es.events.facts import Exchange, Outcome, ResolvedPath
from agenc_es.events.hooks import HookRan
from agenc_es.events.parts import Price, Usage
from agenc_es.events.types import Event, Input, ModelResponded, Record
from agenc_es.projections.state import State
from agenc_es.providers.encoder import Encoder
from agenc_es.tools.tool import AllowedCall


class World(Protocol):
    """A method that waits may return an `Input` that arrived first. Its work goes on, and it is called again."""

    def now(self) -> float:
        """The time of the event that is about to be appended."""

    def next_input(self) -> Input | None:
        """An external input that is waiting, if any: a signal, typed text, a process's exit. It does not block."""

    def next_turn(self) -> Input | None:
        """The event that starts the next turn, or None if there is none."""

    def sleep(self, until: float) -> Input | None: ...

    def exchange(self, state: State, request: Encoder) -> Exchange | ModelResponded | Input:
        """The response to the last request. A replay that has no recorded bytes may give a ready-made reply."""

    def price(self, usage: Usage) -> Price | None: ...

    def resolve(self, paths: tuple[str, ...]) -> tuple[ResolvedPath, ...]: ...

    def await_approval(self) -> Input:
        """The user's answer to the pending approval, or any input that arrives before it."""

    def execute(self, state: State, job: AllowedCall[Any]) -> Outcome | Input: ...

    def run_hook(self, state: State) -> HookRan | Input:
        """Only a live world runs one. Every replay gives the recorded outcome."""

    def has_outcome(self) -> bool:
        """Whether the tool that was started has ended, so that `execute` would neither begin anything nor wait."""
        return False

    def with_recorded_wording(self, state: State, event: Event) -> Event:
        """The event to append. Only a recording of another release changes it, and only in wording."""
        return event

    def finish_turn(self, state: State) -> Input | None:
        """Stop the commands that must not outlive the turn, and capture the files. None once that is done."""


class Journal(Protocol):
    """Where the driver's events go: a store, or a comparison with a recording."""

    def add(self, record: Record, state: State) -> None:
        """`state` is the state after the event."""

    def commit(self) -> None: ...
