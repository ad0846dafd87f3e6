"""The real driver, store and parsers in a world with no sockets, processes or waiting, where a crash can be placed."""

import json
from collections import Counter

from agenc_es import __version__
from agenc_es.events import types as e
from agenc_es.events.blob import Blob
from agenc_es.events.facts import CommandRan, Exchange, Interrupted, Output, ResolvedPath
from agenc_es.events.hooks import HookRan
from agenc_es.events.host import Host, Workspace
from agenc_es.events.parts import Text
from agenc_es.events.settings import Settings
from agenc_es.harness import hook_input
from agenc_es.harness.driver import Driver
from agenc_es.harness.world import World
from agenc_es.projections import requests
from agenc_es.projections.fold import fold_all
from agenc_es.providers.formats import wire_of
from agenc_es.replay import verdicts
from agenc_es.store.log import new_session_id
from agenc_es.store.writer import Writer
from tests.rig.model import Request, ToolCall, read_request, stream_halves
from tests.rig.wires import WIRES, ApiError, Call, Turn, new_id

HOST = Host(home="/home/user", store="/home/user/.agenc", outputs="/home/user/.agenc/output")
MAX_EVENTS = 20_000  # in one run; past this it is not going to end


class Crash(Exception):
    pass


def is_summary(request):
    return not request.tools or "Call no tool" in request.items[-1].text


class Simulation(World):
    """`script` is as for the scripted server. The command `print N` prints N bytes, and `serve` is a service."""

    def __init__(self, store, script, *, window=None, bytes_per_token=2.29, **settings):
        self.store, self.script, self.window, self.bytes_per_token = store, script, window, bytes_per_token
        self.settings = {"provider": "openai-compatible", "model": "scripted", "base_url": "http://127.0.0.1:1"}
        self.settings |= {"permission_mode": "bypassPermissions", "sandbox_mode": "danger-full-access"}
        self.settings |= {"output_format": "json", **settings}
        self.chosen = None  # the names of the settings that the user chose, if not all
        self.hooks, self.hook_runs = (), Counter()
        self.hook_script = lambda given: (0, "")  # from a hook's input to its exit code and output
        self.session, self.clock = new_session_id(), 1_800_000_000.0
        self.requests, self.refused, self.runs, self.committed = [], [], Counter(), []

    @property
    def records(self):
        return self.store.load(self.session).records if self.store.entry(self.session) else []

    def events(self, kind):
        return [record.event for record in self.records if isinstance(record.event, kind)]

    def replay(self, ablate=None, **options):
        return verdicts.replay(self.store.load(self.session), ablate=ablate, **options)

    def turn(
        self,
        task,
        *,
        crash_after=None,
        durable=True,
        signal_after=None,
        typed_after=None,
        only_compact=False,
        **settings,
    ):
        """How the turn ended; None if it crashed after `crash_after` events, with those on disk if `durable`."""
        records, chosen = self.records, self.settings | settings
        if records:
            self._inbox = [e.RunResumed(version=__version__)]
        else:
            workspace = Workspace(root="/app", cwd="/app", system="Linux")
            self._inbox = [e.SessionStarted(version=__version__, seed=7, workspace=workspace)]
        turn = Settings(**chosen, chosen=self.chosen or tuple(chosen))
        self._next_turn = e.TurnStarted(
            content=(Text(task),) if task else (),
            settings=turn,
            host=HOST,
            only_compact=only_compact,
            hooks=self.hooks,
            source=("resume" if records else "startup") if self.hooks else "",
        )
        self._added, self._pending, self._outcome = 0, [], None
        self._crash_after, self._durable, self._signal_after = crash_after, durable, signal_after
        self._typed_after = typed_after
        with Writer(self.store, self.session, "/app") as self._writer:
            last = requests.last_body(records)
            driver = Driver(self, fold_all(records), last)
            try:
                driver.run(self)
            except Crash:
                return None
        return driver.state.turn.ended

    # The journal.

    def add(self, record, state):
        self._writer.add(record)
        self._pending.append(record)
        self._added += 1
        assert self._added < MAX_EVENTS, "the run does not end"
        if self._added == self._signal_after and not self._next_turn:
            self._inbox.append(e.SignalReceived(name="SIGTERM"))
        if self._added == self._typed_after and not self._next_turn:
            self._inbox.append(e.UserSteered(text=f"Typed at {record.seq}."))
        if self._added == self._crash_after:
            if self._durable:
                self.commit()
            raise Crash

    def commit(self):
        self._writer.commit()
        self.committed += self._pending
        self._pending = []

    # The world.

    def now(self):
        self.clock = round(self.clock + 0.01, 3)
        return self.clock

    def next_input(self):
        return self._inbox.pop(0) if self._inbox else None

    def next_turn(self):
        turn, self._next_turn = self._next_turn, None
        return turn

    def sleep(self, until):
        self.clock = max(self.clock, until)

    def price(self, usage):
        return None

    def resolve(self, paths):
        return tuple(ResolvedPath(given=path, real=path) for path in paths)

    def finish_turn(self, state):
        return None

    def has_outcome(self):
        return self._outcome is not None

    def execute(self, state, job):
        if outcome := self._outcome:
            self._outcome = None
            return outcome
        assert not self._pending, "a tool started before its call was committed"
        if state.turn.stop:
            return Interrupted()
        self.runs[job.number] += 1
        word, _, size = job.access.cmd.partition(" ")
        printed = (b"a line of output\n" * 10_000)[: int(size)] if word == "print" else b""
        self._outcome = CommandRan(
            process=job.number,
            state="detached" if word == "serve" else "exited",
            exit_code=None if word == "serve" else int(word == "fail"),
            pid=1_000 + job.number,
            log=f"{HOST.outputs}/{job.number}.log",
            seconds=0.01,
            output=Output(size=len(printed), head=Blob.of(printed)),
        )
        self._inbox += [] if word == "serve" else [e.ProcessEnded(process=job.number, exit_code=0)]
        started = {"pid": self._outcome.pid, "command": job.access.cmd, "log": self._outcome.log}
        return e.ProcessStarted(process=job.number, detached=word == "serve", **started)

    def run_hook(self, state):
        assert not self._pending, "a hook ran before its start was committed"
        if state.turn.stop:
            return HookRan(state="interrupted")
        self.hook_runs[next(x.seq for x in reversed(self.committed) if isinstance(x.event, e.HookStarted))] += 1
        exit_code, printed = self.hook_script(hook_input.payload(state))
        output = Output.of(len(printed), printed.encode(), b"")
        ended = "timed_out" if exit_code is None else "exited"
        return HookRan(state=ended, exit_code=exit_code, **{"stderr" if exit_code else "stdout": output})

    def exchange(self, state, encoder):
        assert not self._pending, "a request left before it was committed"
        if state.turn.stop:
            return Exchange(status=0, ended="cancelled")
        raw, wire = b"".join(encoder.pieces), WIRES[wire_of(state.turn.settings.provider).path.removeprefix("/v1")]
        request = Request(wire.name, "", {}, raw, self.clock, int(len(raw) / self.bytes_per_token))
        read_request(request, wire)  # this and the next raise if the request is not well formed
        wire.check_pairing(request.items)
        self.requests.append(request)
        if self.window and request.prompt_tokens > self.window:
            self.refused.append(request)
            message = wire.too_long.format(tokens=request.prompt_tokens, window=self.window)
            return _error(wire, ApiError(400, message, "context_length_exceeded"))
        return _answer(wire, request, self.script(request))


def _error(wire, error, headers=()):
    return Exchange(status=error.status, headers=headers, body=Blob.of(json.dumps(wire.error(error)).encode()))


def _answer(wire, request, reply):
    fault = reply.fault
    if reply.raw is not None:
        return Exchange(status=reply.status, body=Blob.of(reply.raw))
    if fault and fault.kind == "http":
        return _error(wire, fault.error, (("retry-after", str(fault.retry_after)),) if fault.retry_after else ())
    shell = [] if reply.shell is None else [ToolCall("exec_command", {"cmd": reply.shell})]
    calls = [
        Call(x.id or new_id("call_"), x.name, x.arguments if isinstance(x.arguments, str) else json.dumps(x.arguments))
        for x in (*reply.tool_calls, *shell)
    ]
    tokens = request.prompt_tokens if reply.prompt_tokens is None else reply.prompt_tokens
    turn = Turn(request.body, reply.text, reply.reasoning, calls, reply.finish, tokens, 0, 10)
    first, rest = stream_halves(wire, turn, fault)
    if fault and fault.kind in ("drop", "stall"):
        return Exchange(
            status=200, body=Blob.of(b"".join(first)), ended="broken" if fault.kind == "drop" else "stalled"
        )
    return Exchange(status=200, body=Blob.of(b"".join(first + rest)))
