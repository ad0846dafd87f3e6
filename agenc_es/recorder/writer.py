"""Storing a recording, on a thread of its own: the agent never waits for the store, and outlives any fault in it."""

import os
import signal
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

from attrs import evolve

from agenc_es import __version__
from agenc_es.config.home import agenc_home, user_home
from agenc_es.config.keys import Keys
from agenc_es.config.project import workspace_at
from agenc_es.events import types as e
from agenc_es.recorder import files, secrets
from agenc_es.recorder.exchange_events import ExchangeEvents, Received
from agenc_es.recorder.server import Request
from agenc_es.store.log import new_session_id, now
from agenc_es.store.store import Store
from agenc_es.store.writer import Writer
from agenc_es.system.workspace_capture import TooLarge
from agenc_es.util.errors import StoreError

_HEAD_START_SECONDS = 0.01  # for the proxy to pass bytes on, before storing them begins to compete with it


class RecordingWriter:
    """Making one reads the workspace's starting files. The session is stored only once a POST has come."""

    def __init__(self, command: Sequence[str], warn: Callable[[str], None]) -> None:
        self.session, self.requests, self.is_complete = new_session_id(), 0, False
        self.has_call = False  # a check of the connection, or a list of models, is not a call
        self.problems: dict[str, None] = {}
        self._workspace, self._command, self._started = workspace_at(), command, now()
        self._redactor = Keys(os.environ, agenc_home()).redactor
        self._events = ExchangeEvents(self._redactor, self.problems.setdefault)
        variables = [*os.environ.items(), *files.dotenv(self._workspace)]
        secrets.learn(self._redactor, [*secrets.in_command(command), *secrets.in_environment(variables)])
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._held: list[tuple[float, e.Event]] = []  # until the log is open
        self._store: Store | None = None
        self._log: Writer | None = None
        self._files: files.WorkspaceFiles | None = None
        self._seq = self._responses = 0
        self._time, self._capture_off = self._started, ""
        self._capture_due = self._is_stored = self._store_failed = False
        capture, deny = files.capture_rules(self._workspace.root, agenc_home(), warn)
        try:
            self._store = Store(agenc_home())
            if capture:
                self._files = files.WorkspaceFiles(self._workspace, self._store, self.session, self._redactor, deny)
        except (TooLarge, StoreError, OSError) as error:
            self._capture_off = _reason(error)
            if not self._store:
                warn(f"warning: this run will not be recorded. {self._capture_off}")

    def start(self) -> None:
        self._thread.start()

    def requested(self, request: Request) -> int:
        """Returns the request's number."""
        self.requests += 1
        self.has_call |= request.method == "POST"
        self._jobs.put(partial(self._add_request, now(), request))
        return self.requests

    def responded(self, received: Received) -> None:
        """Only the first call for a request counts."""
        if not received.finished:
            received.finished = time.monotonic()
            self._responses += 1
            self._jobs.put(partial(self._add_response, now(), evolve(received)))

    def finish(self, status: int) -> None:
        """Store the rest. `status` is the command's exit code, or minus the signal that killed it."""
        if self.has_call:
            self._jobs.put(partial(self._add_exit, now(), status))
        self._jobs.put(None)
        self._thread.join()
        if self._store:
            with suppress(sqlite3.Error):
                self._store.__exit__()  # which folds the write-ahead log into the file

    def _work(self) -> None:
        fault = "" if self._store else self._capture_off
        while job := self._next_job():
            try:
                if not fault:
                    job()
                    self._catch_up()
            except Exception as error:  # whatever it is, the run goes on
                fault = _reason(error)
        if fault and self.has_call:
            lost = (
                f"The end of session {self.session} was not recorded"
                if self._is_stored
                else "This run was not recorded"
            )
            self.problems[f"{lost}. {fault}"] = None

    def _next_job(self) -> Callable[[], None] | None:
        was_idle, job = self._jobs.empty(), self._jobs.get()
        if was_idle and job:
            time.sleep(_HEAD_START_SECONDS)
        return job

    def _catch_up(self) -> None:
        if not self._log or self._store_failed or not self._jobs.empty():
            return
        try:
            self._log.commit()
            self._is_stored = True
            if self._capture_due:
                self._capture()
                self._log.commit()
        except StoreError:  # events now wait in memory, for one more try at the end
            self._store_failed = True

    def _add(self, when: float, event: e.Event) -> None:
        if self._log:
            self._seq, self._time = self._seq + 1, max(self._time, when)
            self._log.add(e.Record(self._seq, self._time, event))
        else:
            self._held.append((when, event))

    def _open(self) -> Writer:
        """Called at the first POST, which shows the agent's key. A check of the connection may come before that."""
        if not self._log:
            assert self._store
            self._log = Writer(self._store, self.session, self._workspace.root)
            started = e.AgentStarted(
                version=__version__,
                command=secrets.safe_command(self._redactor, self._command),
                workspace=self._workspace,
                home=user_home(),
                tmp=os.environ.get("TMPDIR", ""),
            )
            self._add(self._started, started)
            self._add_files(files.WorkspaceFiles.starting, lambda: 1)
            for when, event in self._held:
                self._add(when, event)
        return self._log

    def _capture(self) -> None:
        """The agent does not wait for this. If its reply has come meanwhile, the files may be those of a step later."""
        self._capture_due = False
        self._add_files(files.WorkspaceFiles.changes, lambda: self.requests + (self._responses == self.requests))

    def _add_files(self, read: Callable[[files.WorkspaceFiles], files.Captured], request: Callable[[], int]) -> None:
        try:
            if self._files:
                changed, head = read(self._files)
                if changed or head is not None or self._seq == 1:
                    self._add(self._time, e.WorkspaceCaptured(request=request(), files=changed, head=head))
        except (TooLarge, StoreError, OSError) as error:
            self._files, self._capture_off = None, _reason(error)
        if off := self._capture_off:
            self._capture_off = ""
            self.problems[f"The workspace's files were not all captured: {off.rstrip('.')}."] = None
            self._add(self._time, e.WorkspaceCaptured(request=request(), off=off))

    def _add_request(self, when: float, request: Request) -> None:
        event, self._capture_due = self._events.of_request(request), bool(self._log)
        if request.method == "POST":
            self._open()
        self._add(when, event)

    def _add_response(self, when: float, received: Received) -> None:
        self._add(when, self._events.of_response(received))

    def _add_exit(self, when: float, status: int) -> None:
        with self._open() as log:
            self._capture()
            name = {each.value: each.name for each in signal.Signals}.get(-status, str(-status)) if status < 0 else ""
            self._add(when, e.AgentExited(exit_code=128 - status if status < 0 else status, signal=name))
            log.commit()
        self.is_complete = True


def _reason(error: Exception) -> str:
    return str(error) or type(error).__name__
