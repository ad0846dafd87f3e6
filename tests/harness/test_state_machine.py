"""The driver under generated replies, provider faults, hooks, signals and crashes."""

import json
import re
import shutil
import tempfile
from operator import mul
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from agenc_es.config.hooks import EVENTS
from agenc_es.events import types as e
from agenc_es.events.hooks import Hook
from agenc_es.store.store import Store
from tests.rig.agenc import WIRES
from tests.rig.examples import examples
from tests.rig.model import Fault, Reply, ToolCall
from tests.rig.simulation import Simulation, is_summary

WINDOW = 12_000

commands = st.sampled_from(["print 0", "print 900", "print 5000", "print 160000", "serve", "fail"])
calls = st.builds(
    ToolCall,
    name=st.sampled_from(["exec_command"] * 4 + ["no such tool"]),
    arguments=commands.map(lambda cmd: {"cmd": cmd}) | st.sampled_from(['{"cmd": "pr', "null", '{"cmd": 5}']),
    id=st.sampled_from([None, "same"]),
)
faults = st.builds(Fault, st.sampled_from(["drop", "eof", "stall", "error"])) | st.builds(
    Fault, st.just("http"), st.sampled_from([401, 429, 500, 529]), st.sampled_from([None, 2])
)
replies = st.builds(
    Reply,
    text=st.builds(mul, st.sampled_from(["", "Working. ", "\ud800 ✓"]), st.sampled_from([1, 1, 2_500])),
    reasoning=st.sampled_from(["", "Hmm."]),
    tool_calls=st.lists(calls, max_size=5),
    fault=st.none() | st.none() | faults,
    finish=st.sampled_from([None] * 5 + ["length"]),
)
summaries = st.builds(lambda size: Reply("x" * size), st.sampled_from([10, 30_000])) | st.sampled_from(
    [Reply(shell="print 1"), Reply(), Reply("Cut", fault=Fault("drop"))]
)
HOOKS = tuple(Hook(event=event, command=f"{event} {n}") for event in EVENTS for n in (1, 2))
_JSON = [{"continue": False}, {"additionalContext": "More."}, {"updatedInput": {"command": "print 7"}}]
hook_answers = st.sampled_from(
    [(0, "")] * 8
    + [(0, "Note."), (1, "Oops."), (2, "No."), (2, "No."), (None, "")]
    + [(0, json.dumps(x)) for x in _JSON]
)


class Runs(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store = Store(self.folder)
        self.replies, self.summaries, self.turns = [], [], 0
        self.hook_answers, self.checked = [], []

    def script(self, request):
        queue, default = (self.summaries, "Summary.") if is_summary(request) else (self.replies, "Done.")
        return queue.pop(0) if queue else Reply(default)

    def hook_script(self, given):
        exit_code, printed = self.hook_answers.pop(0) if self.hook_answers else (0, "")
        if given["hook_event_name"] == "UserPromptSubmit" and exit_code != 2:
            self.checked.append(given["prompt"])
        return exit_code, printed

    @initialize(
        hooks=st.just(()) | st.just(HOOKS) | st.sets(st.sampled_from(HOOKS)).map(lambda x: tuple(sorted(x, key=str)))
    )
    def start(self, hooks):
        self.sim = Simulation(self.store, self.script, window=WINDOW, context_window=WINDOW)
        self.sim.hooks, self.sim.hook_script = hooks, self.hook_script

    @rule(
        replies=st.lists(replies, min_size=2, max_size=10),
        summaries=st.lists(summaries, max_size=2),
        provider=st.sampled_from(sorted(WIRES.values())),
        crash_after=st.none() | st.integers(1, 70),
        durable=st.booleans(),
        signal_after=st.none() | st.integers(1, 70),
        typed_after=st.none() | st.integers(1, 30),
        hook_answers=st.lists(hook_answers, max_size=20),
    )
    def take_a_turn(self, replies, summaries, hook_answers, **conditions):
        self.hook_answers = list(hook_answers)
        self.replies, self.summaries, self.turns = list(replies), list(summaries), self.turns + 1
        ended = self.sim.turn(f"Task {self.turns}.", **conditions)
        assert ended or conditions["crash_after"]
        assert not ended or ended.reason != "context_overflow", ended.message

    @precondition(lambda self: self.turns)
    @rule()
    def a_healthy_provider_always_gets_a_turn_to_its_end(self):
        self.replies, self.summaries, self.hook_answers = [], [], []
        assert self.sim.turn("Finish.").exit_code == 0
        assert [x.call_id for x in self.sim.events(e.ToolCalled)] == [
            x.call_id for x in self.sim.events(e.ToolFinished)
        ]

    @invariant()
    def every_request_fits(self):
        assert not self.sim.refused

    @invariant()
    def no_tool_or_hook_runs_twice(self):
        assert {*self.sim.runs.values(), *self.sim.hook_runs.values()} <= {1}

    @invariant()
    def a_call_runs_only_once_every_guard_has_passed_it(self):
        guards, verdicts = sum(each.event == "PreToolUse" for each in self.sim.hooks), []
        for event in (record.event for record in self.sim.committed):
            if isinstance(event, e.ToolCalled):
                verdicts = []
            elif isinstance(event, e.HookFinished):
                verdicts.append(event.verdict)
            elif isinstance(event, e.ProcessStarted):
                assert len(verdicts) == guards and set(verdicts) <= {"pass", "warn"}

    @invariant()
    def the_model_sees_only_prompts_that_the_hooks_have_seen(self):
        if self.sim.requests and any(each.event == "UserPromptSubmit" for each in self.sim.hooks):
            sent = re.findall(r"Task \d+\.|Typed at \d+\.", self.sim.requests[-1].text)
            assert all(text in "".join(self.checked) for text in sent)

    @invariant()
    def no_committed_event_is_lost_and_the_replay_is_identical(self):
        assert self.sim.records == self.sim.committed
        if self.sim.committed:
            replayed = self.sim.replay()
            assert replayed.verdict == "identical", replayed.difference

    def teardown(self):
        self.store.__exit__()
        shutil.rmtree(self.folder)


TestRuns = Runs.TestCase
TestRuns.settings = examples(150, stateful_step_count=5)


@pytest.mark.parametrize(("durable", "hooks"), [(True, ()), (False, ()), (True, HOOKS[::2])])
def test_a_crash_after_any_event_is_survived(store, durable, hooks):
    def script(request):
        if is_summary(request):
            return Reply("Summary.")
        batch = [ToolCall("exec_command", {"cmd": cmd}) for cmd in ("serve", "print 5900", "print 5900")]
        plan = [Reply(tool_calls=batch), Reply("Cut", fault=Fault("eof")), Reply(shell="print 5900")]
        return plan[len(sim.requests) - 1] if len(sim.requests) <= len(plan) else Reply("Done.")

    sim = Simulation(store, script, window=WINDOW, context_window=WINDOW)
    sim.hooks = hooks
    sim.turn("The task.")
    assert sim.events(e.RetryScheduled) and sim.events(e.CompactionFinished)

    for boundary in range(1, len(sim.records)):
        sim = Simulation(store, script, window=WINDOW, context_window=WINDOW)
        sim.hooks = hooks
        assert sim.turn("The task.", crash_after=boundary, durable=durable) is None

        assert sim.turn("Go on.").exit_code == 0

        assert {*sim.runs.values(), *sim.hook_runs.values()} <= {1} and not sim.refused
        assert sim.records == sim.committed
        assert sim.replay().verdict == "identical"
