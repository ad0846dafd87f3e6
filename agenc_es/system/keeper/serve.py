"""The keeper's main loop. Its standard input is the socket to agenc."""

import json
import os
import select
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agenc_es.system import processes
from agenc_es.system.keeper.child import Child
from agenc_es.system.keeper.output_log import OutputLog
from agenc_es.util.redaction import Fingerprint, Redactor

MAX_REPORTED = 20


class Keeper:
    def __init__(self) -> None:
        self._socket: socket.socket | None = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self._buffer, self._descriptors = b"", list[int]()
        self._child: Child | None = None
        self._request: dict[str, Any] = {}
        self._redactor = Redactor()
        self._service = False  # the command is to outlive agenc
        self._reported = False  # the command itself has ended, and agenc knows

    def serve(self) -> None:
        wakeup, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)  # a command's stray `kill` must not orphan its siblings
        while self._socket or self._child:
            child = self._child
            sources = [wakeup, *([self._socket.fileno()] if self._socket else []), *([child.output] if child else [])]
            sinks = [child.output] if child and child.pending_input else []
            ready, writable, _ = select.select(sources, sinks, [], self._select_timeout())
            if wakeup in ready:
                os.read(wakeup, 4096)
            if child:
                if writable:
                    child.write_input()
                if child.output in ready:
                    child.drain()
                self._check(child)
            if self._socket and self._socket.fileno() in ready:
                self._receive(self._socket)

    def _select_timeout(self) -> float | None:
        if self._child and self._child.deadline:
            return min(3600.0, max(0.0, self._child.deadline - time.monotonic()))
        return None if processes.LINUX else 1.0  # without SIGCHLD for orphans, poll

    def _check(self, child: Child) -> None:
        anything_left = child.reap()
        if child.exit_code is not None and not self._reported:
            self._exited(child, anything_left)
        elif self._reported and not anything_left:
            self._release(child)
            self._send(op="gone", exit_code=child.last_exit_code, output=child.log.take())
        elif child.deadline and time.monotonic() >= child.deadline:
            self._stop(child, "timed_out")

    def _exited(self, child: Child, anything_left: bool) -> None:
        stopped, kept = [], []
        if anything_left and not self._request["keep_daemons"]:
            child.stop(daemons=True)
        elif anything_left:
            if not self._service and (stopped := self._describe(child.jobs())):
                child.stop(daemons=False)
            kept = self._describe(child.survivors())
        if self._request["keep_daemons"]:
            stopped += [{"pid": pid, "command": name} for pid, name in child.hung_up.items()][:MAX_REPORTED]
        self._report(child, "exited", stopped, kept)

    def _stop(self, child: Child, why: str) -> None:
        stopped = self._describe([each for each in child.survivors() if each.session != child.pid])
        child.stop(daemons=True)
        self._report(child, why, stopped, [])

    def _report(self, child: Child, ended: str, stopped: list[object], kept: list[object]) -> None:
        child.drain(64)
        child.log.flush()
        self._reported, self._service, child.deadline = True, bool(kept), None
        output = child.log.take()
        if not kept:
            self._release(child)
        self._send(op="report", ended=ended, exit_code=child.exit_code, output=output, stopped=stopped, kept=kept)

    def _describe(self, found: Sequence[processes.ProcessInfo]) -> list[object]:
        """The pid and command line of each process whose parent is not among `found`."""
        pids = {each.pid for each in found}
        roots = [each.pid for each in found if each.parent not in pids][:MAX_REPORTED]
        return [{"pid": pid, "command": self._redactor.clean_text(processes.command_line(pid))[:200]} for pid in roots]

    def _release(self, child: Child) -> None:
        child.drain(64)
        child.log.flush()
        child.close()
        self._child = None

    def _receive(self, connection: socket.socket) -> None:
        try:
            data, descriptors, _, _ = socket.recv_fds(connection, 2**16, 4)
        except OSError:
            data, descriptors = b"", []
        if not data:
            self._socket = None
            if self._child and not self._service:
                self._stop(self._child, "interrupted")
        self._descriptors += descriptors
        *lines, self._buffer = (self._buffer + data).split(b"\n")
        for line in lines:
            self._handle(json.loads(line))

    def _handle(self, request: dict[str, Any]) -> None:
        child = self._child
        if request["op"] == "run":
            self._run(request)
        elif child and request["op"] == "write":
            child.pending_input += request["text"].encode(errors="replace")
        elif child and request["op"] == "read":
            child.drain(64)
            self._send(op="report", ended=None, output=child.log.take(more_to_come=True))
        elif child and request["op"] == "stop":
            self._stop(child, request["why"])

    def _run(self, request: dict[str, Any]) -> None:
        (log, *streams), self._descriptors = self._descriptors, []
        for descriptor in (log, *streams):
            os.set_inheritable(descriptor, False)
        self._request, self._service, self._reported = request, request["detach"], False
        self._redactor = Redactor(Fingerprint(*each) for each in request["keys"])
        self._send(op="starting")  # the command may kill us before we can say more
        try:
            self._child = Child(request, OutputLog(log, self._redactor), streams)
        except (OSError, ValueError) as error:
            os.close(log)
            self._send(op="failed", error=str(error))
        else:
            self._send(op="started", pid=self._child.pid, keeper=os.getpid())
        for descriptor in streams:
            os.close(descriptor)

    def _send(self, **message: object) -> None:
        if self._socket:
            with suppress(OSError):
                self._socket.sendall(json.dumps(message).encode() + b"\n")


def main() -> None:
    processes.adopt_orphans()
    processes.retitle("agenc-keeper")
    Keeper().serve()
    os._exit(0)  # agenc may be waiting to reap us
