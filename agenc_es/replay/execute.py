"""A replay in which every tool really runs, in a scratch copy, and is compared with the recorded outcome."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any

from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.facts import CommandRan, FileChanged, FileViewed, ImageViewed, Interrupted, Outcome, Problem
from agenc_es.events.hooks import HookRan
from agenc_es.events.settings import Ablation
from agenc_es.harness import skill_use
from agenc_es.projections import snapshots
from agenc_es.projections.state import State
from agenc_es.replay import compare_files, missing_paths, restore, verdicts, with_paths
from agenc_es.replay.compare_events import Difference
from agenc_es.replay.failed_check import CHECK_SECONDS, FailedCheck
from agenc_es.replay.scratch import Scratch
from agenc_es.replay.strict import StrictWorld
from agenc_es.replay.verdicts import Replayed
from agenc_es.replay.volatile_values import Volatile
from agenc_es.store.log import Log
from agenc_es.system import files
from agenc_es.system.access import CallsServer, RunsCommand, TypesInput
from agenc_es.system.terminal_text import excerpt
from agenc_es.system.workspace_capture import TooLarge
from agenc_es.tools import command_result
from agenc_es.tools.tool import AllowedCall
from agenc_es.util.errors import BadInput

SLOWER_BY = 10  # how many times longer than in the recording a command may take, with a minute at least
_SHOWN_BYTES = 1_500
_USER_COMMANDS = "The user's own commands were not run: the captured files that they changed were copied in."
_SKILL_CALLS = (
    "Calls that used a skill from outside the workspace were not run ({}): the files that they changed were copied in."
)
_HOOKS = "No hook was run: the files captured after each one were copied in."


def execute(log: Log, *, ablate: tuple[Ablation, ...], check: str | None, paths: Iterable[str] = ()) -> Replayed:
    events = [record.event for record in log.records]
    turns = [event for event in events if isinstance(event, e.TurnStarted)]
    places = [
        event.workspace for event in events if isinstance(event, e.SessionStarted | e.SessionForked | e.WorkspaceMoved)
    ]
    start = snapshots.first(log.records)
    if start.problem or not (turns and places):
        why = start.problem or "it has no turn"
        raise BadInput(f"The run's starting files were not captured: {why}. Replay it without --execute.")
    restore.check(start.files.values(), log)
    roots, outputs = list(dict.fromkeys(each.root for each in places)), sorted({each.host.outputs for each in turns})
    given = with_paths.locate(paths, roots[0])
    protect_git = all(turn.settings.sandboxed and not turn.host.writable_git for turn in turns)
    settings = min((turn.settings for turn in turns), key=lambda each: each.read_only)  # writable if any turn's was
    settings = evolve(settings, ablate=ablate)
    with Scratch(roots, outputs, settings, given=given, head=start.head, protect_git=protect_git) as scratch:
        world = _ExecutingWorld(log, ablate, scratch)
        result = verdicts.drive(world)
        if result.verdict == "identical":
            world.compare_final_state()
        failed_check = world.run_check(check, places[-1].cwd) if check else None
    found = [*world.differences, *filter(None, [result.difference if result.verdict == "diverged" else None])]
    if any(isinstance(event, e.UserCommandStarted) for event in events):
        result = evolve(result, note=f"{result.note} {_USER_COMMANDS}".lstrip())
    if any(isinstance(event, e.HookStarted) for event in events):
        result = evolve(result, note=f"{result.note} {_HOOKS}".lstrip())
    if world.skill_calls:
        result = evolve(result, note=f"{result.note} {_SKILL_CALLS.format(world.skill_calls)}".lstrip())
    if not found and not failed_check:
        return evolve(result, note=" ".join(filter(None, [result.note, world.note, check and "The check passed."])))
    first = found[0] if found else failed_check
    assert first
    evidence = world.first_call if world.differences else first.recorded
    notes = [
        f"The check also failed, with {failed_check.today}." if found and failed_check else "",
        missing_paths.advice(f"{evidence}\n{first.today}\n{first.diff}", start, roots[0], given),
    ]
    return Replayed("diverged", result.records, first, " ".join(filter(None, notes)))


class _ExecutingWorld(StrictWorld):
    """The harness is shown the recorded outcome, so that the recorded replies go on making sense."""

    def __init__(self, log: Log, ablate: tuple[Ablation, ...], scratch: Scratch) -> None:
        super().__init__(log.records, ablate, wording=False)
        self.differences: list[Difference] = []
        self._log, self._scratch, self._state = log, scratch, State()
        self._pids: dict[str, str] = {}
        self._volatile = Volatile(log.records[0].time)
        self._stamps: dict[str, str] = {}
        self._written: set[str] = set()  # by Edit or Write, with no command since
        self._early: dict[int, Outcome] = {}  # of commands that ended sooner than in the recording
        self._unseen_work = False  # a tool has run since the last capture could have
        self._skipped_work = False  # an MCP call or a hook came since the last capture
        self._rewritten: set[str] = set()  # by a hook, since then
        # For a recording that lacks its final files: the last reply by which they had been captured.
        captured = takewhile(lambda x: not (isinstance(x.event, e.WorkspaceCaptured) and x.event.off), log.records)
        self._last_capture = max((x.seq for x in captured if isinstance(x.event, e.ModelResponded)), default=0)
        self._at_last_capture: list[Difference] = []
        self.note, self.skill_calls = "", 0
        self.first_call = ""  # the command or path of the first call whose outcome differed

    def check(self, record: e.Record, state: State) -> None:
        super().check(record, state)
        self._state, previous = state, self._state.last_turn
        match event := record.event:
            case e.WorkspaceCaptured() if self._skipped_work or not (state.in_turn and state.turn.totals.calls):
                # The starting files, or what an MCP server or a hook may have written, or someone else between turns.
                restore.check(event.files, self._log)
                self._scratch.restore(event.files)
                view = self._scratch.tool_runner.view
                self._stamps |= {path: files.stamp_of(view.on_host(path)) for path in self._rewritten}
                self._rewritten.clear()
            case e.ModelResponded():
                self._unseen_work = self._skipped_work = False
                if record.seq == self._last_capture:
                    self._at_last_capture = self._compare_files()
            case e.TurnEnded():
                self._unseen_work &= event.reason in ("interrupted", "deadline_reached", "crashed")
                self._scratch.tool_runner.shell.stop("turn_end", with_services=False)
            case e.TurnStarted() if previous and previous.settings.stop_services:
                # Not at that turn's end, so that a check still finds them.
                self._scratch.tool_runner.shell.stop("turn_end", with_services=True)
            case e.ProcessEnded(stopped_by="unknown"):  # by `agenc stop`, or with a crashed run
                self._scratch.tool_runner.shell.kill([event.process])
            case e.SessionForked():
                self._scratch.tool_runner.shell.stop("turn_end", with_services=True)

    def execute(self, state: State, job: AllowedCall[Any]) -> Outcome | e.Input:
        recorded = super().execute(state, job)
        if isinstance(recorded, e.Input | Interrupted):
            return recorded
        if isinstance(job.access, CallsServer):  # no server is started: a recording may not act outside its copy
            self._skipped_work = True
            return recorded
        if skill_use.uses_outside_skill(state, job):
            self._skipped_work |= isinstance(job.access, RunsCommand | TypesInput)
            self.skill_calls += 1
            return recorded
        self._unseen_work, cut_off = True, isinstance(recorded, CommandRan) and recorded.state == "interrupted"
        real = self._perform(self._translated(job, recorded), recorded)
        self._remember(state, recorded, real)
        if not cut_off and (was := _summary(job.tool.summary, recorded)) != (now := _summary(job.tool.summary, real)):
            self.first_call = self.first_call or (job.access.cmd if isinstance(job.access, RunsCommand) else job.path)
            self.differences.append(Difference(self.cursor + 1, was, now, _output(real)))
        return recorded

    def run_hook(self, state: State) -> HookRan | e.Input:
        if isinstance(recorded := super().run_hook(state), HookRan):
            self._skipped_work = True
            self._rewritten.update(path for path, _ in recorded.new_stamps)
        return recorded

    def compare_final_state(self) -> None:
        end = len(self.records)
        for number, process in self._state.processes.items():
            if process.detached and not self._scratch.tool_runner.shell.is_running(number):
                self.differences.append(Difference(end, f"the service {process.command!r} is running", "it has ended"))
        if not (snapshots.latest(self.records).off or self._unseen_work):
            self.differences += self._compare_files()
        else:
            self.differences += self._at_last_capture
            self.note = f"Files were compared as of event {self._last_capture}: the recording has no later ones."

    def _compare_files(self) -> list[Difference]:
        captured = snapshots.latest(self.records[: self.cursor]).files.values()
        recorded = {entry.path: entry for entry in with_paths.outside(self._scratch.given, captured)}
        try:
            pairs = list(compare_files.file_differences(recorded, self._scratch.files(), self._written, self._volatile))
        except TooLarge as error:
            pairs = [("a workspace that could be captured", str(error))]
        return [Difference(self.cursor, was, now) for was, now in pairs]

    def run_check(self, command: str, cwd: str) -> Difference | None:
        request = RunsCommand(cmd=command, wait=CHECK_SECONDS + 10, timeout=CHECK_SECONDS)
        outcome = self._scratch.tool_runner.shell.run(0, request, cwd, max_chars=0)
        if (summary := _summary(command_result.summary, outcome)).startswith("exit code 0"):
            return None
        return FailedCheck.of(len(self.records), command, summary, _output(outcome))

    def _translated(self, job: AllowedCall[Any], recorded: Outcome) -> AllowedCall[Any]:
        """The job with this run's paths, stamps and pids. The recording's resolved paths are not trusted."""
        access, path = job.access, self._scratch.tool_runner.view.resolve(job.path).real if job.path else ""
        if isinstance(access, RunsCommand):
            about_processes = re.search(r"\b(kill|ps|wait)\b|/proc/", access.cmd)
            pids = {old: new for old, new in self._pids.items() if about_processes or len(old) > 4}
            access = evolve(access, cmd=re.sub(r"\b\d+\b", lambda found: pids.get(found[0], found[0]), access.cmd))
            if isinstance(recorded, CommandRan) and recorded.state == "interrupted":
                access = evolve(access, timeout=max(0.01, recorded.seconds))
            if isinstance(recorded, CommandRan) and recorded.state == "detached":  # it may not detach today
                access = evolve(access, wait=min(access.wait, recorded.seconds + 1))
        return evolve(
            job,
            access=access,
            path=path,
            stamp=self._stamps.get(path, "") if job.stamp else "",
            file_stamps=dict(self._stamps),
        )

    def _perform(self, job: AllowedCall[Any], recorded: Outcome) -> Outcome:
        """Speed is not a difference: keep waiting for a slower command, and hold back the outcome of a faster one."""
        runner, access = self._scratch.tool_runner, job.access
        early = self._early.pop(access.session, None) if isinstance(access, TypesInput) else None
        real = early or runner.perform(job)
        if not (isinstance(recorded, CommandRan) and isinstance(real, CommandRan)):
            return real
        if recorded.state == "running" and real.state == "exited":
            self._early[real.process] = real
            return evolve(real, state="running", stopped=(), kept=())
        give_up = time.monotonic() + max(60.0, SLOWER_BY * recorded.seconds)
        ended = recorded.state not in ("running", "detached")
        while ended and isinstance(real, CommandRan) and real.state == "running" and time.monotonic() < give_up:
            real = runner.shell.write(real.process, "", wait=5)
        return real

    def _remember(self, state: State, recorded: Outcome, real: Outcome) -> None:
        if isinstance(real, FileViewed | ImageViewed | FileChanged):
            self._stamps[real.path] = real.stamp
        if isinstance(real, CommandRan):
            self._stamps.update(real.new_stamps)
        if isinstance(real, FileChanged):
            self._written.add(real.path.removeprefix(f"{state.workspace.root}/"))
        if isinstance(recorded, CommandRan) and isinstance(real, CommandRan):
            self._written.clear()
            was, now = ([ran.pid, *(each.pid for each in (*ran.kept, *ran.stopped))] for ran in (recorded, real))
            self._volatile.pids.update(zip(was, now, strict=False))
            if recorded.state == "detached" or recorded.kept:
                self._pids |= dict(zip(_pids_of(recorded), _pids_of(real), strict=False))


def _summary(of_result: Callable[[Any], str], outcome: Outcome) -> str:
    if isinstance(outcome, Problem | Interrupted):
        return outcome.code.replace("_", " ") if isinstance(outcome, Problem) else "interrupted"
    return of_result(outcome)


def _output(outcome: Outcome) -> str:
    return excerpt(outcome.output, _SHOWN_BYTES).rstrip("\n") if isinstance(outcome, CommandRan) else ""


def _pids_of(ran: CommandRan) -> Sequence[str]:
    return [str(ran.pid), *(str(each.pid) for each in ran.kept)]
