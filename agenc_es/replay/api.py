"""The public replay API. `agenc_es` exports these names, and they keep their meaning in every release."""

import json
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast, get_args

from attrs import evolve, field, frozen

from agenc_es.events import codec
from agenc_es.events.settings import Ablation
from agenc_es.projections import positions
from agenc_es.projections.exchanges import agent_of
from agenc_es.replay import masked_reports, verdicts
from agenc_es.replay.compare_events import Difference
from agenc_es.replay.failed_check import FailedCheck
from agenc_es.replay.faults import Fault
from agenc_es.replay.other_agent.command import AgentCommand, AgentReplayed
from agenc_es.replay.verdicts import Replayed, Verdict
from agenc_es.store import imported_runs, transcript
from agenc_es.store.log import Log
from agenc_es.store.transcript import Transcript
from agenc_es.util.errors import BadInput


@frozen(kw_only=True)
class ReplayedEvent:
    """One of today's events. `data` is its JSON as a transcript has it, where a field at its default is left out."""

    seq: int
    type: str
    data: Mapping[str, Any]


@frozen(kw_only=True)
class ReplayResult:
    """`at` is the `seq` of the first difference; `recorded`, `today` and `diff` show it. `str()` gives a report."""

    verdict: Verdict
    expected: str | None
    at: int | None
    recorded: str
    today: str
    diff: str
    note: str
    events: tuple[ReplayedEvent, ...] = field(default=(), repr=False)
    passed_over: Mapping[str, int] = field(factory=dict, hash=False)
    check_failed: bool = False  # the run came out as recorded, but its check did not pass
    request: int | None = None  # the model request that event `at` makes, answers or comes after

    @property
    def passed(self) -> bool:
        """The verdict is the expected one or, with none expected, is not `diverged`; and no check failed."""
        as_expected = self.verdict == self.expected if self.expected else self.verdict != "diverged"
        return as_expected and not self.check_failed

    def __bool__(self) -> bool:
        """So that `assert replay_transcript(path)` can fail."""
        return self.passed

    def __str__(self) -> str:
        if self.check_failed:
            return "\n".join(
                filter(None, ["check failed", self.recorded, f"today: {self.today}", self.diff, self.note])
            )
        lines = [self.verdict + ("" if self.passed or not self.expected else f", but expected {self.expected}")]
        if self.at is not None:
            place = f"event {self.at}" + f", request {self.request}" * bool(self.request)
            lines += [f"first difference at {place}", f"recorded: {self.recorded}", f"today:    {self.today}"]
        return "\n".join(filter(None, [*lines, self.diff, self.note]))


def replay_transcript(
    path: str | os.PathLike[str],
    *,
    expect: Verdict | None = None,
    ablate: Iterable[str] = (),
    ignore_wording: bool = False,
    fault: Fault | None = None,
    execute: bool = False,
    check: str | None = None,
    command: str | Sequence[str | os.PathLike[str]] | None = None,
    stdin: str | bytes = b"",
    home: str | os.PathLike[str] | None = None,
    ignore: Iterable[str] = (),
    with_paths: Iterable[str | os.PathLike[str]] = (),
) -> ReplayResult:
    """Drive today's harness through a transcript. The options are those of `agenc replay`.

    A recording of another agent needs that agent's `command`. A string is split into words, with no shell.
    With a `fault`, the verdict is `recovered` if the harness gets past it and goes on as recorded, and the
    transcript's own expectation is set aside. Raises `AgencError` if the file or the options cannot be used.
    """
    names = (ablate,) if isinstance(ablate, str) else tuple(ablate)
    if unknown := [name for name in names if name not in get_args(Ablation)]:
        raise BadInput(f"There is no ablation {unknown[0]!r}. Choose from {', '.join(get_args(Ablation))}.")
    if expect not in (None, *get_args(Verdict)):
        raise BadInput(f"There is no verdict {expect!r}. Choose from {', '.join(get_args(Verdict))}.")
    if not isinstance(fault, Fault | None):
        raise BadInput(f"{fault!r} is not a Fault. Write, for example, Fault('stall', at=1).")
    words = tuple(os.fspath(each) for each in (shlex.split(command) if isinstance(command, str) else command or ()))
    patterns, agent = (ignore,) if isinstance(ignore, str) else tuple(ignore), None
    if words or home or patterns:
        given = stdin.encode() if isinstance(stdin, str) else stdin
        agent = AgentCommand(words, os.fspath(home) if home else None, patterns, given)
    source = transcript.read(Path(path))
    paths = [os.fspath(x) for x in ([with_paths] if isinstance(with_paths, str | os.PathLike) else with_paths)]
    replayed = run(source, cast("tuple[Ablation, ...]", names), ignore_wording, execute, check, fault, agent, paths)
    events = (
        ReplayedEvent(seq=each.seq, type=codec.name_of(each.event), data=json.loads(codec.encode(each.event)[0]))
        for each in replayed.records
    )
    replayed = masked_reports.masked(replayed, os.path.abspath(path), source.log)
    return result_of(replayed, source.log, expect or (None if fault else source.expect), tuple(events))


def run(
    source: Transcript,
    ablate: tuple[Ablation, ...],
    ignore_wording: bool,
    execute: bool,
    check: str | None,
    fault: Fault | None = None,
    agent: AgentCommand | None = None,
    paths: Sequence[str] = (),
) -> Replayed:
    """A `check` of None means the transcript's own, which runs only where the tools do."""
    imported_runs.require_recording(source.log.records, "replay")
    to_run = source.check if check is None else check
    if agent:
        from agenc_es.replay.other_agent.rerun import rerun  # only this starts a server

        if ablate or fault:
            raise BadInput("An ablation or `fault=` applies only to agenc's own runs. Drop it, or the agent's command.")
        return _noting_masks(source, rerun(source.log, agent, ignore_wording=ignore_wording, check=to_run, paths=paths))
    if agent_of(source.log.records):
        raise BadInput(
            "This is a recording of another agent, and a recorded command is never run. "
            "Give the agent's command: `agenc replay TARGET -- COMMAND`, or `command=` in Python."
        )
    if check and not execute:
        raise BadInput("A check runs only when the tools really run. Add --execute.")
    if paths and not execute:
        raise BadInput("--with applies only when the tools really run. Add --execute.")
    if not execute:
        replayed = verdicts.replay(source.log, ablate=ablate, ignore_wording=ignore_wording, fault=fault)
        unrun = "Its saved check runs only with --execute." if to_run and not fault else ""
        return evolve(replayed, note=f"{replayed.note} {unrun}".strip())
    if fault:
        raise BadInput("A fault cannot be injected while tools really run. Drop the fault, or --execute.")
    from agenc_es.replay.execute import execute as execute_for_real  # only this starts processes

    return _noting_masks(source, execute_for_real(source.log, ablate=ablate, check=to_run, paths=paths))


def _noting_masks(source: Transcript, replayed: Replayed) -> Replayed:
    if replayed.verdict == "diverged" and "masked" in source.redriven:
        return evolve(replayed, note=f"{replayed.note} Its secrets were masked on export, which may be why.".strip())
    return replayed


def result_of(
    replayed: Replayed, log: Log, expected: str | None, events: tuple[ReplayedEvent, ...] = ()
) -> ReplayResult:
    difference = replayed.difference or Difference(0, "", "")
    return ReplayResult(
        verdict=replayed.verdict,
        expected=expected or None,
        at=difference.at or None,
        recorded=difference.recorded,
        today=difference.today,
        diff=difference.diff,
        note=replayed.note,
        check_failed=isinstance(difference, FailedCheck),
        request=positions.request_at(log.records, difference.at) if difference.at else None,
        events=events,
        passed_over=replayed.passed_over if isinstance(replayed, AgentReplayed) else {},
    )
