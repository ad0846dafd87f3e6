"""A world that plays a recording back, event for event and in the recorded order."""

import posixpath
from collections.abc import Sequence
from itertools import islice
from typing import Any

from attrs import evolve, fields_dict

from agenc_es import __version__
from agenc_es.events import types as e
from agenc_es.events.facts import Exchange, Outcome, ResolvedPath
from agenc_es.events.hooks import HookRan
from agenc_es.events.parts import Price, Usage
from agenc_es.events.settings import Ablation, Settings
from agenc_es.harness.world import World
from agenc_es.projections.migration import migrated
from agenc_es.projections.state import State
from agenc_es.providers.encoder import Encoder
from agenc_es.replay import compare_events, other_release
from agenc_es.replay.compare_events import Difference, differing_fields
from agenc_es.tools.tool import AllowedCall

_MOST_CHANGES = 5


class EndOfRecording(Exception):
    pass


class Diverged(Exception):
    """`today` is the event that differs, if the harness got as far as one."""

    def __init__(self, difference: Difference, today: e.Event | None = None) -> None:
        self.difference, self.today = difference, today


def for_today(event: e.Input, ablate: tuple[Ablation, ...] | None) -> e.Input:
    """A turn with its user's chosen settings and today's defaults. `ablate=None` keeps the recorded ablations."""
    if not isinstance(event, e.TurnStarted):
        return event
    was = event.settings
    names = {"provider", "model", "base_url", "chosen", *was.chosen} & fields_dict(Settings).keys()
    chosen = {name: getattr(was, name) for name in names}
    chosen["ablate"] = was.ablate if ablate is None else ablate
    return evolve(event, settings=Settings(**chosen))


def resolved_as(recorded: Sequence[ResolvedPath], paths: Sequence[str]) -> tuple[ResolvedPath, ...]:
    """A path that the recording never looked up is taken to hold no symlink."""
    known = {path.given: path for path in recorded}
    return tuple(known.get(path) or ResolvedPath(given=path, real=posixpath.normpath(path)) for path in paths)


class StrictWorld(World):
    """`check` compares each of today's events with the recorded one, and advances the cursor.

    `wording` says whether words are compared. With `reword`, today's words replace even another release's.
    """

    def __init__(
        self, records: Sequence[e.Record], ablate: tuple[Ablation, ...] | None, *, wording: bool, reword: bool = False
    ) -> None:
        self.records, self.cursor, self.ablate = migrated(records), 0, ablate
        self._wording, self._reword, self.same_release = wording, reword, True
        self._changes: list[str] = []

    @property
    def upcoming(self) -> e.Event:
        if self.cursor == len(self.records):
            raise EndOfRecording
        return self.records[self.cursor].event

    def with_recorded_wording(self, state: State, event: e.Event) -> e.Event:
        if isinstance(recorded := self.upcoming, e.SessionStarted | e.RunResumed):
            self.same_release = recorded.version == __version__
        if self.same_release or self._reword or type(recorded) is not type(event) or recorded == event:
            return event
        self._changes = list(islice(other_release.differences(state, recorded, event), _MOST_CHANGES * self._wording))
        return event if self._changes else other_release.in_recorded_words(recorded, event)

    def check(self, record: e.Record, state: State) -> None:
        today = record.event
        names = differing_fields(self.upcoming, today, wording=self._wording, same_release=self.same_release)
        if names or self._changes:
            difference = compare_events.explain(self.records, self.cursor, today, names)
            lines = [*(f"Today, {change}." for change in self._changes), difference.diff]
            raise Diverged(evolve(difference, diff="\n".join(filter(None, lines))), today)
        self.cursor += 1

    def now(self) -> float:
        return self.records[self.cursor].time

    def next_input(self) -> e.Input | None:
        return for_today(event, self.ablate) if isinstance(event := self.upcoming, e.Input) else None

    def next_turn(self) -> e.Input | None:
        raise self._not_recorded("waits for the next turn")

    def sleep(self, until: float) -> e.Input | None:
        return None

    def exchange(self, state: State, request: Encoder) -> Exchange | e.ModelResponded | e.Input:
        match self.upcoming:
            case e.ModelResponded(exchange=Exchange() as exchange) | e.ModelFailed(exchange=Exchange() as exchange):
                return exchange
            case e.ModelResponded() as stand_in:
                return stand_in
        raise self._not_recorded("waits for the model's reply")

    def price(self, usage: Usage) -> Price | None:
        return event.price if isinstance(event := self.upcoming, e.ModelResponded | e.ModelFailed) else None

    def resolve(self, paths: tuple[str, ...]) -> tuple[ResolvedPath, ...]:
        return resolved_as(event.paths if isinstance(event := self.upcoming, e.PermissionDecided) else (), paths)

    def await_approval(self) -> e.Input:
        raise self._not_recorded("waits for the user's approval")

    def execute(self, state: State, job: AllowedCall[Any]) -> Outcome | e.Input:
        if isinstance(event := self.upcoming, e.ToolFinished | e.CheckFinished) and event.outcome:
            return event.outcome
        raise self._not_recorded("runs the tool")

    def run_hook(self, state: State) -> HookRan | e.Input:
        if isinstance(event := self.upcoming, e.HookFinished) and event.outcome:
            return event.outcome
        raise self._not_recorded("runs the hook")

    def finish_turn(self, state: State) -> e.Input | None:
        return None

    def _not_recorded(self, wanted: str) -> Diverged:
        return Diverged(Difference(self.records[self.cursor].seq, compare_events.headline(self.upcoming), wanted))
