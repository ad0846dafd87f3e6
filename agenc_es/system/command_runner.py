"""Running a turn's shell commands under keepers: starting them, typing into them and stopping them."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from attrs import evolve

from agenc_es.events.facts import CommandRan, Interrupted, Problem, ProcessesKilled
from agenc_es.events.types import Input, ProcessStarted
from agenc_es.system import command_logs, files, services
from agenc_es.system.access import RunsCommand
from agenc_es.system.inherited_services import InheritedServices
from agenc_es.system.keeper.client import LOG_VARIABLE, Connection, RunningCommand
from agenc_es.system.keeper.pool import KeeperPool
from agenc_es.system.launcher import Launcher
from agenc_es.system.mounts import TMP
from agenc_es.system.shell import checks
from agenc_es.system.terminal_text import excerpt
from agenc_es.util.redaction import Redactor

if TYPE_CHECKING:
    from agenc_es.system.terminal_screen import Terminal

ANSWER_SECONDS = 10.0  # for a keeper to answer; it needs longest when a process resists being stopped
SERVICE_WAIT_SECONDS = 2.0  # the most that a call waits for a service's output
_PRELUDE = "AGENC_PRELUDE"

_Result = CommandRan | Problem | Interrupted


def find_shell(path: str) -> str:
    return shutil.which("bash", path=path) or shutil.which("bash", path=os.defpath) or "/bin/sh"


class CommandRunner:
    """A session's processes. Their starts and ends go to `post` as they happen, from any thread."""

    def __init__(self, launcher: Launcher, outputs: Path, redactor: Redactor, post: Callable[[Input], None]) -> None:
        self.launcher, self.keep_daemons = launcher, True
        self.inherited = InheritedServices(outputs, post)
        self._outputs, self._redactor, self._post = outputs, redactor, post
        self._changed = threading.Condition()
        self._keepers = KeeperPool(launcher, self._changed)
        self._commands: dict[int, RunningCommand] = {}
        self._terminals: dict[int, Terminal] = {}
        self._spent_logs: list[str] = []
        self._interrupted = False
        self._shell = find_shell(launcher.environment.get("PATH", os.defpath))

    def prepare(self) -> None:
        """Start a keeper now, so that the first command need not wait for one."""
        self._keepers.free_keeper()

    def is_running(self, number: int) -> bool:
        return number in self._commands and self._commands[number].alive

    def interrupt(self) -> None:
        with self._changed:
            self._interrupted = True
            self._changed.notify_all()

    def run(self, number: int, request: RunsCommand, wanted: str, max_chars: int) -> _Result:
        """`number` names the process, and `wanted` its folder. The model will be shown `max_chars` of its output."""
        with self._locked():
            folder = wanted
            while not os.path.isdir(self.launcher.view.on_host(folder)):
                if request.workdir:
                    return Problem(code="no_workdir", detail=request.workdir)
                folder = os.path.dirname(folder)
            try:
                command = self._start(number, request, folder)
            except OSError as error:
                return Problem(code="cannot_start", detail=str(error))
            outcome = self._await(command, request.wait, command.began)
            if not isinstance(outcome, CommandRan):
                return outcome
            if not command.alive and outcome.output.size * 3 <= max_chars:
                self._spent_logs.append(outcome.log)  # the model sees it all, even if every byte must be replaced
            return evolve(outcome, moved_to=folder) if folder != wanted else outcome

    def run_untracked(self, launcher: Launcher, descriptors: Sequence[int], **request: Any) -> RunningCommand:
        """Run a command that is not the model's to its end. It posts no event, and what it leaves is stopped."""
        with self._locked():
            self.launcher.sync()
            connection = (
                self._keepers.free_keeper() if launcher is self.launcher else Connection(launcher, self._changed)
            )
            record = ProcessStarted(process=0, pid=0, command="", log=request["env"][LOG_VARIABLE])
            connection.command = command = RunningCommand(record, connection, launcher, lambda _: None)
            keys = self._redactor.fingerprints
            connection.send(*descriptors, op="run", tty=False, detach=False, keep_daemons=False, keys=keys, **request)
            self._changed.wait_for(lambda: not command.alive or self._interrupted, request["timeout"] + ANSWER_SECONDS)
            self._stop([command], "interrupted" if self._interrupted else "timed_out")
            if launcher is not self.launcher:
                connection.close()
            return command

    def write(self, session: int, chars: str, wait: float, seen: int = 0) -> _Result:
        """`seen` is how many bytes of an inherited service's output earlier calls have returned."""
        with self._locked():
            began = time.monotonic()
            if service := self.inherited.running.get(session):
                if chars:
                    return Problem(code="no_input", detail=str(session))
                if services.pids(service):
                    self._changed.wait_for(lambda: self._interrupted, min(wait, SERVICE_WAIT_SECONDS))
                return self.inherited.read(service, seen, began)
            if not (command := self._commands.get(session)):
                return Problem(code="no_session", detail=str(session))
            if chars and command.alive:
                if not command.tty:
                    return Problem(code="no_tty", detail=str(session))
                command.connection.send(op="write", text=chars)
            return self._await(command, min(wait, SERVICE_WAIT_SECONDS) if command.record.detached else wait, began)

    def kill(self, sessions: Sequence[int] | None) -> ProcessesKilled:
        """With None, all of them."""
        with self._locked():
            began, running = time.monotonic(), [number for number, each in self._commands.items() if each.alive]
            inherited = self.inherited.running
            numbers = dict.fromkeys([*running, *inherited] if sessions is None else sessions)
            unknown = tuple(each for each in numbers if each not in self._commands and each not in inherited)
            ours = [self._commands[number] for number in numbers if number in self._commands]
            self._stop(ours, "killed")
            outcomes = [self._outcome(command, began) for command in ours]
            outcomes += [self.inherited.stop(number, "model") for number in numbers if number in inherited]
            return ProcessesKilled(commands=tuple(x for x in outcomes if isinstance(x, CommandRan)), unknown=unknown)

    def stop(self, cause: Literal["interrupt", "turn_end"], *, with_services: bool) -> None:
        """Stop the commands that are still running, and perhaps the services."""
        with self._changed:
            doomed = [each for each in self._commands.values() if with_services or not each.record.detached]
            for command in doomed:
                command.stop_cause = cause
            self._stop(doomed, "killed")
        for number in list(self.inherited.running) if with_services else ():
            self.inherited.stop(number, cause)

    def close(self) -> None:
        self._keepers.close()
        with self._changed:
            self._commands.clear()
        self.launcher.close()

    def remove_spent_logs(self) -> None:
        """Remove logs whose whole content is in the record. Called only once their results are committed."""
        while self._spent_logs:
            with suppress(OSError):
                os.unlink(self._spent_logs.pop())

    def _start(self, number: int, request: RunsCommand, folder: str) -> RunningCommand:
        log, launcher = command_logs.path_of(self._outputs, number), self.launcher
        if request.unsandboxed and launcher.outside is not launcher:
            launcher.sync()  # a command in the background may have used git since the last call
            launcher, folder = launcher.outside, launcher.view.on_host(folder)
            connection = self._keepers.unsandboxed_keeper()
        else:
            connection = self._keepers.free_keeper()
        log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # an earlier command may have removed it
        descriptor = os.open(log, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
        record = ProcessStarted(process=number, pid=0, command=request.cmd, log=str(log), detached=request.detach)
        command = RunningCommand(record, connection, launcher, self._post)
        connection.command = self._commands[number] = command
        command.tty = request.tty
        variables = {"PWD": folder, "TERM": "xterm" if request.tty else "dumb", LOG_VARIABLE: str(log)}
        text = request.cmd
        if not request.detach and checks.may_hide_failure(text):
            sandboxed = launcher.view.mounts
            command.exit_codes_file = f"{TMP}/.agenc-exit-codes-{number}" if sandboxed else f"{log}.exit-codes"
            if self._shell.endswith("bash") and (prelude := checks.prelude(text, command.exit_codes_file)):
                text, variables[_PRELUDE] = f'eval "${_PRELUDE}"; {text}', f"unset {_PRELUDE}; {prelude}"
        connection.send(
            descriptor,
            op="run",
            argv=[self._shell, "-c", text],
            cwd=folder,
            env=launcher.environment | variables,
            tty=request.tty,
            timeout=request.timeout,
            detach=request.detach,
            keep_daemons=self.keep_daemons,
            keys=self._redactor.fingerprints,
        )
        os.close(descriptor)
        self.remove_spent_logs()  # while it starts
        self._changed.wait_for(lambda: command.record.pid or not command.alive or self._interrupted, ANSWER_SECONDS)
        return command

    def _await(self, command: RunningCommand, wait: float, since: float) -> _Result:
        seen = command.shown_ending  # if a daemon's command is known to have ended, it is the daemon we await
        with command.holding_events():
            self._changed.wait_for(lambda: command.ending is not seen or not command.alive or self._interrupted, wait)
        if command.alive and self._interrupted and not command.record.detached:
            self._stop([command], "interrupted")
        elif command.alive and command.ending is seen:
            asked = len(command.reports)
            command.connection.send(op="read")
            self._changed.wait_for(lambda: len(command.reports) > asked or not command.alive, ANSWER_SECONDS)
        return self._outcome(command, since)

    def _outcome(self, command: RunningCommand, since: float) -> _Result:
        if not command.alive:
            self._commands.pop(command.record.process, None)
        if command.error or (command.lost and not command.launched):
            return Problem(code="cannot_start", detail=command.error or "its supervisor did not start")
        if command.lost:
            return Problem(code="lost", detail=excerpt(command_logs.read(Path(command.record.log)), 4_000))
        if not command.record.pid:
            return Interrupted(started=True)
        ran = command.take(since)
        if self._keepers.is_unsandboxed(command.connection):
            ran = evolve(ran, unsandboxed=True)
        if command.tty:
            ran = self._with_screen(ran, alive=command.alive)
        if command.exit_codes_file and command.ending:
            return evolve(ran, exit_codes=self._exit_codes(command.exit_codes_file))
        return ran

    def _with_screen(self, ran: CommandRan, *, alive: bool) -> CommandRan:
        from agenc_es.system.terminal_screen import Terminal  # few runs need pyte

        terminal = self._terminals.pop(ran.process, None) or Terminal(self._redactor)
        if alive:
            self._terminals[ran.process] = terminal
        return evolve(ran, screen=terminal.take(ran.output))

    def _exit_codes(self, exit_codes_file: str) -> tuple[tuple[str, int], ...]:
        content = files.whole(path := self.launcher.view.on_host(exit_codes_file), checks.MAX_NOTES_BYTES)
        with suppress(OSError):
            os.unlink(path)
        return checks.exit_codes(content or b"")

    def _stop(self, commands: Iterable[RunningCommand], why: str) -> None:
        running = [command for command in commands if command.alive]
        for command in running:
            command.connection.send(op="stop", why=why)
        self._changed.wait_for(lambda: not any(command.alive for command in running), ANSWER_SECONDS)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._changed:
            yield
        self.launcher.sync()
        self.inherited.post_ended()
