"""A fault sweep of another agent. Each case replays it exactly up to the fault, and then watches what it does."""

import asyncio
import posixpath
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import evolve, frozen

from agenc_es.events import types as e
from agenc_es.events.facts import FileEntry
from agenc_es.projections import snapshots
from agenc_es.providers.sse import begins_a_stream
from agenc_es.recorder import routes
from agenc_es.recorder.server import Request, Response
from agenc_es.replay import fault_steps
from agenc_es.replay.compare_files import file_differences
from agenc_es.replay.fault_provider import IN_STREAM, FaultyProvider, Judged
from agenc_es.replay.fault_responses import Answer
from agenc_es.replay.faults import Fault
from agenc_es.replay.other_agent import rerun
from agenc_es.replay.other_agent.command import AgentCommand
from agenc_es.replay.other_agent.playback import Expected, Playback, Stop, content_of
from agenc_es.replay.sweep import Choice, Outcome, SweepVerdict, plan
from agenc_es.replay.volatile_values import Volatile
from agenc_es.store.log import Log
from agenc_es.system.workspace_capture import Capture
from agenc_es.util.errors import BadInput, Damaged
from agenc_es.util.redaction import Redactor
from agenc_es.util.words import count, quote

_Differences = frozenset[tuple[str, str]]


@frozen(kw_only=True)
class AgentSweep:
    """`wait` is how long the agent may be silent after the fault, in seconds."""

    agent: AgentCommand
    ignore_wording: bool
    wait: float
    paths: tuple[str, ...] = ()  # those of `--with`
    usual: _Differences = frozenset()  # how the final files differ from the recorded ones with no fault

    def prepare(self, log: Log, choices: Sequence[Choice]) -> tuple["AgentSweep", list[Fault]]:
        """Replay once with no fault, since a verdict means nothing for an agent that fails anyway."""
        rules = rerun.rules_for(log, self.agent)
        cases = list(_cases(fault_steps.steps_of(log.records), choices))
        playback = Playback(log, rules, ignore_wording=self.ignore_wording)
        ran, files = self._run(log, playback)
        if (stop := rerun.outcome(playback, ran)).difference and stop.verdict == "diverged":
            raise BadInput(
                f"The agent diverges with no fault. Recorded: {stop.difference.recorded}. "
                f"Today: {stop.difference.today}. Replay it without --fault to see why."
            )
        return evolve(self, usual=files), cases

    def run(self, log: Log, fault: Fault) -> Outcome:
        playback = _FaultyPlayback(log, self, fault)
        ran, files = self._run(log, playback)
        provider, said = playback.provider, _final_output(ran.output)
        if playback.verdict:
            return playback.verdict
        if not playback.failed_at:
            return Outcome("diverged", "It did not get as far as the fault, although it did in a replay with none.")
        if ran.exit_code is None:
            return Outcome(
                "hung", f"It asked again, but then made no request and no exit for {self._idle(playback):g}s."
            )
        if provider.unanswered:
            tries = f"after {count(provider.requests, 'more request')}" if provider.requests else "without asking again"
            return Outcome("gave up", f"It exited {ran.exit_code} {tries}" + (f": {said}" if said else "."))
        if playback.exit and not playback.is_cut_short and ran.exit_code not in (0, playback.exit.exit_code):
            return Outcome(
                "gave up", f"It got every reply, but exited {ran.exit_code}" + (f": {said}" if said else ".")
            )
        if changed := sorted(files - self.usual):
            found = "Its requests do not show it, but its files do. Recorded: {}. Today: {}.".format(*changed[0])
            return Outcome(_cause_of_other_files(fault, provider), found)
        return Outcome("recovered", " ".join([f"It asked again after {playback.delay:.1f}s.", *provider.notes]))

    def _idle(self, playback: Playback) -> float:
        return round(max(rerun.IDLE_SECONDS, rerun.SLOWER_BY * playback.longest_gap, self.wait + 1))

    def _run(self, log: Log, playback: Playback) -> tuple[rerun.AgentRun, _Differences]:
        """Only files that a call names are compared, since the agent's own log may rightly tell of the fault."""
        differences: set[tuple[str, str]] = set()
        arguments = "\n".join(call.arguments for step in fault_steps.steps_of(log.records) for call in step.calls)

        def named(files: Mapping[str, FileEntry]) -> dict[str, FileEntry]:
            return {path: entry for path, entry in files.items() if posixpath.basename(path) in arguments}

        def compare(folder: Path) -> None:
            recorded = snapshots.latest(log.records)
            if not recorded.problem:
                capture = Capture(str(folder), None, excluded=(), redactor=Redactor([]), keep=lambda blobs: blobs)
                capture.changes()
                volatile = Volatile(log.records[0].time)
                was, now = named(recorded.files), named(capture.known)
                now |= {path: was[path] for path in was.keys() & now.keys() if _has_same_lines(was[path], now[path])}
                differences.update(file_differences(was, now, set(), volatile))

        ran = rerun.run_agent(
            log, self.agent, playback, paths=self.paths, idle_seconds=self._idle(playback), inspect=compare
        )
        return ran, frozenset(differences)


def _final_output(output: str) -> str:
    """The last three lines of the agent's output. A Python traceback is reduced to its error."""
    after_frames = re.split(r'(?m)^  File ".*", line \d+.*\n(?:    .*\n)*', output)[-1]
    return quote(" ".join((after_frames or output).splitlines()[-3:]), 300)


def _has_same_lines(was: FileEntry, now: FileEntry) -> bool:
    """Calls that run side by side may append in any order."""
    with suppress(Damaged):  # the export left this content out
        if was.content and now.content:
            return sorted(was.content.read().splitlines()) == sorted(now.content.read().splitlines())
    return False


def _cases(steps: Sequence[fault_steps.Step], choices: Sequence[Choice]) -> Iterable[Fault]:
    by_number = {step.number: step for step in steps}
    for fault in plan(choices, [step.number for step in fault_steps.main_steps(steps)]):
        if not (step := by_number.get(fault.at)):
            some = ", ".join(map(str, list(by_number)[:20])) + ", ..." * (len(steps) > 20)
            raise BadInput(f"Request {fault.at} is not a model call that was answered in full. Choose from {some}.")
        if step.asked.stream or fault.kind != "stream_error":
            yield fault
        elif any(choice.kind == "stream_error" for choice in choices):
            raise BadInput(f"Request {fault.at} is not streamed, so it cannot have a stream_error. Use server_error.")


def _cause_of_other_files(fault: Fault, provider: FaultyProvider) -> SweepVerdict:
    """The likeliest one. With no call in the cut reply, or only whole ones taken up, a call ran twice."""
    calls = provider.target.calls if fault.kind in IN_STREAM and provider.target.asked.stream else ()
    return "ran half a call" if len(calls) == 1 or provider.answered_a_cut_call else "repeated a call"


class _FaultyPlayback(Playback):
    """`failed_at` is when the fault was injected, and `delay` how long the agent then took to ask again."""

    def __init__(self, log: Log, sweep: AgentSweep, fault: Fault) -> None:
        super().__init__(log, rerun.rules_for(log, sweep.agent), ignore_wording=sweep.ignore_wording)
        steps, started = fault_steps.steps_of(log.records), log.records[0].event
        assert isinstance(started, e.AgentStarted)
        last = max(x.event.number for x in log.records if isinstance(x.event, e.HttpRequested))
        self.provider = FaultyProvider(steps, fault, open_ended=self.is_cut_short or last > steps[-1].number)
        self.verdict: Outcome | None = None
        self.failed_at = self.delay = 0.0
        self._fault, self._wait, self._root = fault, sweep.wait, started.workspace.root
        self._timer: asyncio.TimerHandle | None = None
        self._holds_the_stall = False

    def finish(self, stop: Stop) -> None:
        """The end of a recording that was cut short is not the end of a case whose fault is at its last request."""
        if stop.verdict != "identical" or not self.failed_at:
            super().finish(stop)

    async def answer(self, expected: Expected, response: Response) -> None:
        if expected.number != self._fault.at:
            self.provider.note_answered(expected.number)
            return await super().answer(expected, response)
        self.failed_at = time.monotonic()
        answer = self.provider.inject()
        self._restart_timer()
        await self._send(answer, response)

    async def handle(self, request: Request, response: Response) -> None:
        if not self.failed_at or request.header("upgrade"):
            return await super().handle(request, response)
        today, path = content_of(request), routes.route(request)[1]
        if not (wire := fault_steps.wire_at(request.method, path)):
            line = today.fields["request line"]
            alike = next((x for x in self.waiting() if x.content.fields["request line"] == line), None)
            return await (super().answer(alike, response) if alike else response.send(404, b"{}"))
        self.last_activity = time.monotonic()
        # This pairs the ids that the agent makes up, for as long as its requests are the recorded ones.
        if same := next((x for x in self.waiting() if self.matcher.accept(x.content, today)), None):
            self.waiting().remove(same)
        was_waiting = self._fault.at in self.provider.unanswered
        try:
            answer = self.provider.answer(fault_steps.read_request(wire, today.text.encode(errors="replace")))
        except Judged as judged:
            self._judge(judged.outcome)
            return await asyncio.Future()
        if was_waiting:
            self.delay = self.last_activity - self.failed_at
        self._restart_timer()
        await self._send(answer, response)

    def _restart_timer(self) -> None:
        """The bound holds until the agent has the reply that failed."""
        if self._timer:
            self._timer.cancel()
        if self._fault.at in self.provider.unanswered:
            self._timer = asyncio.get_running_loop().call_later(self._wait, self._time_out)

    def _time_out(self) -> None:
        state = "still held the silent connection" if self._holds_the_stall else "had neither asked again nor exited"
        longer = "timeout" if self._holds_the_stall else "back-off"
        self._judge(
            Outcome("hung", f"After {self._wait:g}s it {state}. To allow a longer {longer}, raise --fault-wait.")
        )

    def _judge(self, outcome: Outcome) -> None:
        self.verdict = self.verdict or outcome
        self.finish(Stop("diverged"))

    async def _send(self, answer: Answer, response: Response) -> None:
        if not answer.status:
            return
        streams = answer.status == 200 and begins_a_stream(answer.body)
        await response.start(answer.status, [("content-type", "text/event-stream" if streams else "application/json")])
        await response.write(self.matcher.in_todays_terms(answer.body, self._root))
        if answer.then == "end":
            await response.end()
        elif answer.then == "break":
            await asyncio.sleep(0.05)  # some clients drop what they have not yet read when a connection breaks
        else:
            self._holds_the_stall = True
            try:
                await asyncio.Future()
            finally:
                self._holds_the_stall = False
