"""The real world, for one turn: the clock, the provider, the tools and the workspace."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from attrs import evolve

from agenc_es.events.facts import Exchange, Interrupted, Outcome, ResolvedPath
from agenc_es.events.hooks import HookRan
from agenc_es.events.parts import Price, Usage
from agenc_es.events.types import Input, InstructionsFound, SignalReceived, TurnStarted, WorkspaceCaptured
from agenc_es.harness.folder_instructions import FolderInstructions
from agenc_es.harness.hook_runner import HookRunner
from agenc_es.harness.mailbox import Mailbox
from agenc_es.harness.workers import Workers
from agenc_es.harness.world import World
from agenc_es.projections.state import State
from agenc_es.providers import prices
from agenc_es.providers.encoder import Encoder
from agenc_es.providers.transport import PendingRequest, Transport
from agenc_es.store.log import now
from agenc_es.system import files
from agenc_es.system.access import Reads
from agenc_es.system.workspace_capture import Capture, TooLarge
from agenc_es.tools.runner import ToolRunner
from agenc_es.tools.tool import AllowedCall
from agenc_es.util.errors import StoreError

STOP_SECONDS = 0.6  # for a tool to stop, before the turn goes on without its outcome
_HEAD_START_SECONDS = 0.05  # for a request to leave, before a capture begins to compete with it


class LiveWorld(World):
    """`openings` come before `turn`, and close whatever an earlier run left open."""

    def __init__(
        self,
        openings: Sequence[Input],
        turn: TurnStarted,
        *,
        mailbox: Mailbox,
        workers: Workers,
        transport: Transport,
        tool_runner: ToolRunner,
        hook_runner: HookRunner,
        capture: Capture | None,
        instructions: FolderInstructions,
        own_prices: Mapping[str, Price],
        on_text: Callable[[str], None],
    ) -> None:
        self.capture, self._instructions = capture, instructions
        self._openings, self._turn, self._settings = deque(openings), turn, turn.settings
        self._mailbox, self._transport, self._tool_runner = mailbox, transport, tool_runner
        self._workers, self._own_prices, self._on_text = workers, own_prices, on_text
        self._hook_runner = hook_runner
        self._open = False
        self._stop_at = stop_time(turn.settings.deadline)
        self._stopping: float | None = None  # since when
        self._call: PendingRequest | None = None
        self._asked_at = 0.0
        self._tool: Future[Outcome] | None = None
        self._hook: Future[HookRan] | None = None
        self._capturing: Future[None] | None = None
        self._settling: Future[None] | None = None
        self._may_have_changed = True
        self._stamp: str | None = None  # of a call's file, when the call was first judged
        self._awaited_approval = False

    def now(self) -> float:
        return now()

    def next_input(self) -> Input | None:
        if not self._open:
            return self._openings.popleft() if self._openings else None
        event = self._mailbox.take()
        if event is None and time.time() >= self._stop_at:
            event, self._stop_at = SignalReceived(name="deadline"), float("inf")
        if isinstance(event, SignalReceived):
            self._stopping = self._stopping or time.monotonic()
            self._tool_runner.interrupt()
        return event

    def next_turn(self) -> Input | None:
        opened, self._open = self._open, True
        return None if opened else self._turn

    def sleep(self, until: float) -> Input | None:
        return self._wait(lambda: until - time.time())

    def exchange(self, state: State, request: Encoder) -> Exchange | Input:
        if self._call is None:
            if arrived := self.next_input():  # it came while the intent was committed
                return arrived
            if self._stopping:
                return Exchange(status=0, ended="cancelled")
            self._call = PendingRequest(self._transport, request.pieces, self._mailbox.wake, self._on_text)
            self._asked_at = time.time()
            self._workers.start(self._call.perform)
            self._settling = None  # typed text can reopen a turn that was ending
        call, head_start = self._call, self._asked_at + _HEAD_START_SECONDS

        def patience() -> float:
            return 0 if call.finished or self._stopping else call.seconds_left

        if arrived := self._wait(lambda: 0 if call.sent else min(patience(), head_start - time.time())):
            return arrived
        self._start_capture(state, state.requests)
        if arrived := self._wait(patience):
            return arrived
        call.abandon("cancelled" if self._stopping else "stalled")
        if arrived := self._await_capture():  # no tool may start until the files are recorded
            return arrived
        self._call = None
        return call.exchange()

    def price(self, usage: Usage) -> Price | None:
        settings = self._settings
        own = self._own_prices.get(settings.model)
        return own or prices.price_of(settings.provider, settings.model, usage.input, self._asked_at)

    def resolve(self, paths: tuple[str, ...]) -> tuple[ResolvedPath, ...]:
        view = self._tool_runner.view
        resolved = tuple(map(view.resolve, paths))
        if not self._awaited_approval:  # an answer has the same call judged again
            self._stamp = files.stamp_of(view.on_host(resolved[0].real)) if resolved else None
        self._awaited_approval = False
        return resolved

    def await_approval(self) -> Input:
        self._awaited_approval = True
        arrived = self._wait(lambda: float("inf"))
        assert arrived
        return arrived

    def execute(self, state: State, job: AllowedCall[Any]) -> Outcome | Input:
        if self._tool is None:
            if arrived := self.next_input():
                return arrived
            if self._stopping:
                return Interrupted()
            self._tool = self._workers.start(lambda: self._perform(state, evolve(job, stamp_when_asked=self._stamp)))
            self._may_have_changed |= not isinstance(job.access, Reads)
        tool = self._tool
        if arrived := self._wait(lambda: self._patience(tool.done())):
            return arrived
        self._tool = None
        return tool.result() if tool.done() else Interrupted(started=True)

    def run_hook(self, state: State) -> HookRan | Input:
        if self._hook is None:
            if arrived := self.next_input() or self._await_capture():
                return arrived
            if self._stopping:
                return HookRan(state="interrupted")
            self._hook = self._workers.start(lambda: self._hook_runner.run(state))
            self._may_have_changed = True
        hook = self._hook
        if arrived := self._wait(lambda: self._patience(hook.done())):
            return arrived
        self._hook = None
        return hook.result() if hook.done() else HookRan(state="interrupted")

    def has_outcome(self) -> bool:
        return self._tool is not None and self._tool.done()

    def finish_turn(self, state: State) -> Input | None:
        if not self._open:
            return None  # it is a crashed run's turn that is ending
        if self._settling is None:
            shell, everything = self._tool_runner.shell, self._settings.stop_services
            self._settling = self._workers.start(lambda: shell.stop("turn_end", with_services=everything))
        settling = self._settling
        if arrived := self._wait(lambda: self._patience(settling.done(), extra=0.1)):
            return arrived
        if not self._stopping:
            self._start_capture(state, state.requests + 1, last=True)
        return self._await_capture()

    def _perform(self, state: State, job: AllowedCall[Any]) -> Outcome:
        for found in self._instructions.new_for(state, job):
            self._mailbox.post(InstructionsFound(instructions=found))
        return self._tool_runner.perform(job)

    def _patience(self, done: bool, extra: float = 0.0) -> float:
        if done:
            return 0
        return float("inf") if self._stopping is None else self._stopping + STOP_SECONDS + extra - time.monotonic()

    def _wait(self, seconds_left: Callable[[], float]) -> Input | None:
        """The order matters: whatever a thread posted before it finished is taken before its result."""
        while True:
            left = seconds_left()
            if (arrived := self.next_input()) or left <= 0:
                return arrived
            self._mailbox.wait(min(left, self._stop_at - time.time()))

    def _start_capture(self, state: State, request: int, *, last: bool = False) -> None:
        if (capture := self.capture) and self._may_have_changed and not self._capturing:
            self._may_have_changed = bool(state.processes) and not last
            self._capturing = self._workers.start(lambda: self._capture(capture, request))

    def _capture(self, capture: Capture, request: int) -> None:
        try:
            changed, head = capture.changes(), capture.changed_head()
            if (changed or head is not None or capture.is_first) and self.capture:
                self._mailbox.post(WorkspaceCaptured(request=request, files=changed, head=head))
            capture.is_first = False
        except (TooLarge, StoreError) as error:
            self.capture = None
            self._mailbox.post(WorkspaceCaptured(request=request, off=str(error)))

    def _await_capture(self) -> Input | None:
        if capturing := self._capturing:
            if arrived := self._wait(lambda: self._patience(capturing.done(), extra=-STOP_SECONDS / 2)):
                return arrived
            self._capturing = None
            if capturing.done():
                capturing.result()
            else:
                self.capture = None  # abandoned: what it finds must not turn up in a later turn
        return None


def stop_time(deadline: float | None) -> float:
    """When a turn is told to stop: a little before its deadline, by a margin that grows with the time that it has."""
    if not deadline:
        return float("inf")
    seconds = max(0.0, deadline - time.time())
    return deadline - min(max(1.0, seconds / 100), 3.0, seconds / 3)
