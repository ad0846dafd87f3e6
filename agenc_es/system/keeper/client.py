"""agenc's side of the socket to a keeper, and the state of the command that the keeper runs."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from attrs import evolve

from agenc_es.events.facts import CommandRan, Leftover, Output
from agenc_es.events.types import Input, ProcessEnded, ProcessStarted
from agenc_es.system import processes
from agenc_es.system.launcher import Launcher

LOG_VARIABLE = "AGENC_COMMAND_LOG"  # also how a command's processes are found if its keeper is killed
_STOPPED_BY: dict[str, Any] = {"timed_out": "timeout", "killed": "model", "interrupted": "interrupt"}


class Connection:
    """A keeper, and a thread that hands each of its messages to the command it is serving."""

    def __init__(self, launcher: Launcher, changed: threading.Condition) -> None:
        self.command: RunningCommand | None = None
        self.open = True
        self._launcher, self._socket, self._changed = launcher, launcher.start_keeper(), changed
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def free(self) -> bool:
        return self.open and (self.command is None or not self.command.alive)

    def send(self, *descriptors: int, **message: object) -> None:
        data = json.dumps(message).encode() + b"\n"
        with suppress(OSError):  # the listener reports a dead keeper
            if descriptors:
                data = data[socket.send_fds(self._socket, [data], descriptors) :]
            self._socket.sendall(data)

    def close(self) -> None:
        self.command, self.open = None, False
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def reap(self, seconds: float) -> None:
        self._launcher.reap(self._socket, seconds)

    def _listen(self) -> None:
        with suppress(OSError, ValueError), self._socket, self._socket.makefile("rb") as lines:
            for line in lines:
                self._deliver(json.loads(line))
        self.open = False
        self._deliver({"op": "lost"})

    def _deliver(self, message: dict[str, Any]) -> None:
        with self._changed:
            if (command := self.command) and command.alive:
                command.handle(message)
                if command.record.detached and not command.alive:
                    self.close()  # the log ties this keeper to the service, so it must run no other command
            self._changed.notify_all()


class RunningCommand:
    """Posts the process's events as its keeper reports them, and holds the reports until the model asks."""

    def __init__(
        self, started: ProcessStarted, connection: Connection, launcher: Launcher, post: Callable[[Input], None]
    ) -> None:
        self.record, self.connection = started, connection
        self.alive, self.began = True, time.monotonic()
        self.tty = self.lost = self.launched = False
        self.error = ""
        self.exit_codes_file = ""  # the file to which the command writes its checks' exit codes
        self.reports: list[dict[str, Any]] = []
        self.ending: dict[str, Any] | None = None
        self.shown_ending: dict[str, Any] | None = None  # the last ending that the model was shown
        self.stop_cause: Any = None  # if set, it is recorded in place of the keeper's reason
        self._launcher, self._post, self._keeper = launcher, post, 0

    def handle(self, message: dict[str, Any]) -> None:
        number = self.record.process
        match message["op"]:
            case "starting":
                self.launched = True
            case "started":
                self._keeper = message["keeper"]
                self._post_started(message["pid"], detached=self.record.detached)
            case "failed":
                self.alive, self.error = False, message["error"]
            case "report":
                self.reports.append(message)
                if message["ended"]:
                    self.ending, self.alive = message, bool(message["kept"])
                    by = None if message["ended"] == "exited" else self.stop_cause or _STOPPED_BY[message["ended"]]
                    self._post(ProcessEnded(process=number, exit_code=message["exit_code"], stopped_by=by))
                    if self.alive:
                        self._post_started(message["kept"][0]["pid"], detached=True)
            case "gone":
                self.alive = False
                self.reports.append(message)
                if self.ending is self.shown_ending:
                    self.ending = {"ended": "exited", "exit_code": message["exit_code"]}
                self._post(ProcessEnded(process=number, exit_code=message["exit_code"]))
            case "lost":
                self._kill_orphans()
                self.alive, self.lost = False, True
                if self.record.pid:
                    self._post(ProcessEnded(process=number, stopped_by="unknown"))

    @contextmanager
    def holding_events(self) -> Iterator[None]:
        """Hold back the command's events until the block ends, so that they share a commit with its outcome."""
        post, held = self._post, list[Input]()
        self._post = held.append if self.record.pid else post
        try:
            yield
        finally:
            self._post = post
            for event in held:
                post(event)

    def take(self, since: float) -> CommandRan:
        """The command's state, with the output that the model has not seen."""
        reports, self.reports, ending = self.reports, [], self.ending or {}
        new_ending, self.shown_ending = {} if self.ending is self.shown_ending else ending, self.ending
        return CommandRan(
            process=self.record.process,
            state=ending.get("ended") or ("detached" if self.record.detached else "running"),
            pid=self.record.pid,
            log=self.record.log,
            seconds=round(time.monotonic() - since, 4),
            exit_code=ending.get("exit_code"),
            output=_joined([report["output"] for report in reports]),
            stopped=tuple(Leftover(**each) for each in new_ending.get("stopped", ())),
            kept=tuple(Leftover(**each) for each in ending.get("kept", ()) if self.alive),
        )

    def _kill_orphans(self) -> None:
        """Kill the command's processes after its keeper has died, since nothing else would ever stop them."""
        record = self.record
        leader = processes.pid_of(record.identity)
        if record.pid and not record.detached:
            leader = self._launcher.host_pid(record.pid)
        leaders, marked = [leader] if leader else [], partial(processes.with_variable, LOG_VARIABLE, record.log)
        processes.terminate(lambda: processes.with_descendants([*marked(), *leaders]), 0, 0.5)

    def _post_started(self, pid: int, *, detached: bool) -> None:
        main, keeper = (processes.identity(self._launcher.host_pid(x)) if detached else "" for x in (pid, self._keeper))
        self.record = evolve(self.record, pid=pid, detached=detached, identity=main, keeper=keeper)
        self._post(self.record)


def _joined(outputs: list[dict[str, Any]]) -> Output:
    """Consecutive excerpts as one: everything up to the first gap, and everything after the last."""
    runs = [""]
    for output in outputs:
        runs[-1] += output["head"]
        if output["size"] > len(output["head"]) + len(output["tail"]):
            runs.append("")
        runs[-1] += output["tail"]
    head, tail = runs[0].encode("latin-1"), runs[-1].encode("latin-1") if len(runs) > 1 else b""
    size = sum(output["size"] for output in outputs)
    return Output.of(size, head, tail)
