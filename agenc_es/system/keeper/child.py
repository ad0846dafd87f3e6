"""One command and everything it starts, as the keeper sees them."""

import fcntl
import os
import select
import signal
import struct
import termios
import time
from contextlib import suppress
from typing import Any

from agenc_es.system import processes
from agenc_es.system.keeper.output_log import OutputLog

SETTLE_SECONDS = 0.15  # for a daemon to leave the session, or a pipeline's last stage to finish
BUSY_SETTLE_SECONDS = 1.0  # the same, for a process that is running or runnable
TERM_SECONDS = 0.3  # between SIGTERM and SIGKILL
KILL_SECONDS = 2.0
ROWS, COLUMNS = 50, 200  # of a terminal
_DEFAULT_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM)


class Child:
    """A command's process. It starts in its own session, with no input unless it has a terminal.

    `streams` is empty, or has the descriptors of its own standard input and standard error.
    """

    def __init__(self, request: dict[str, Any], log: OutputLog, streams: list[int]) -> None:
        self.log = log
        self.exit_code: int | None = None
        self.last_exit_code: int | None = None  # of whichever process ended last
        self.hung_up: dict[int, str] = {}  # jobs that SIGHUP killed when the command exited
        self._tty = request["tty"]
        self.pending_input = b""
        self.deadline = time.monotonic() + request["timeout"] if request["timeout"] else None
        os.chdir(request["cwd"])
        actions: list[tuple[Any, ...]]
        if request["tty"]:
            self.output, theirs = os.openpty()
            fcntl.ioctl(self.output, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
            actions = [(os.POSIX_SPAWN_OPEN, 0, os.ttyname(theirs), os.O_RDWR, 0)]  # makes it the controlling tty
        else:
            self.output, theirs = os.pipe()
            actions = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
        actions += [(os.POSIX_SPAWN_DUP2, theirs, 1), (os.POSIX_SPAWN_DUP2, theirs, 2)]
        actions += [(os.POSIX_SPAWN_DUP2, given, number) for given, number in zip(streams, (0, 2), strict=False)]
        # Our own copy of their end stays open, so the output never reads as ended while a process could reopen it.
        self._theirs = theirs
        try:
            self.pid = _spawn(request["argv"], request["env"], actions)
        except BaseException:
            self._close()
            raise
        finally:
            os.chdir("/")
        os.set_blocking(self.output, False)

    def drain(self, reads: int = 1) -> None:
        """Read the available output. The number of reads is bounded, so endless output cannot block the keeper."""
        with suppress(OSError):
            for _ in range(reads):
                self.log.add(os.read(self.output, 2**16))

    def write_input(self) -> None:
        with suppress(OSError):
            self.pending_input = self.pending_input[os.write(self.output, self.pending_input) :]

    def reap(self) -> bool:
        """Reap the processes that have exited. True if any still runs."""
        try:
            while (status := self._collect())[0]:
                code = os.waitstatus_to_exitcode(status[1])
                self.last_exit_code = code if code >= 0 else 128 - code
                if status[0] == self.pid:
                    self.exit_code = self.last_exit_code
        except ChildProcessError:
            return not processes.LINUX and bool(self.survivors())
        return True

    def survivors(self) -> list[processes.ProcessInfo]:
        return processes.descendants(os.getpid(), session=0 if processes.LINUX else self.pid)

    def jobs(self) -> list[processes.ProcessInfo]:
        """The survivors that are still in the command's session: background jobs, as opposed to daemons."""
        began = time.monotonic()
        while jobs := [each for each in self.survivors() if each.session == self.pid]:
            if time.monotonic() - began > (BUSY_SETTLE_SECONDS if any(each.busy for each in jobs) else SETTLE_SECONDS):
                break
            self._pause()
        self.reap()
        return jobs

    def stop(self, *, daemons: bool) -> None:
        """SIGTERM, then SIGKILL for as long as anything is left, since a process can fork as it dies."""
        began, signalled = time.monotonic(), set[int]()
        while (waited := time.monotonic() - began) < KILL_SECONDS and self.reap():
            targets = [each.pid for each in self.survivors() if daemons or each.session == self.pid]
            if not targets and self.exit_code is not None and not daemons:
                break
            for pid in targets:
                with suppress(OSError):
                    if waited > TERM_SECONDS:
                        os.kill(pid, signal.SIGKILL)
                    elif pid not in signalled:
                        signalled.add(pid)
                        os.kill(pid, signal.SIGTERM)
            self._pause()

    def close(self) -> None:
        self._close()
        self.log.close()

    def _collect(self) -> tuple[int, int]:
        if not (self._tty and processes.LINUX):
            return os.waitpid(-1, os.WNOHANG)
        if not (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
            return 0, 0
        if (ended.si_code, ended.si_status) == (os.CLD_KILLED, signal.SIGHUP) and ended.si_pid != self.pid:
            self.hung_up[ended.si_pid] = processes.short_name(ended.si_pid)
        return os.waitpid(ended.si_pid, 0)

    def _close(self) -> None:
        os.close(self.output)
        os.close(self._theirs)

    def _pause(self) -> None:
        if select.select([self.output], [], [], 0.01)[0]:
            self.drain(16)


def _spawn(argv: list[str], env: dict[str, str], actions: list[tuple[Any, ...]]) -> int:
    """A portable Python is built for a glibc whose posix_spawn cannot start a session, and has to fork instead."""
    with suppress(NotImplementedError):
        return os.posix_spawn(argv[0], argv, env, file_actions=actions, setsid=True, setsigdef=_DEFAULT_SIGNALS)
    import subprocess

    def prepare() -> None:
        for kind, descriptor, *rest in actions:
            if kind == os.POSIX_SPAWN_OPEN:
                os.dup2(os.open(*rest), descriptor)
            else:
                os.dup2(descriptor, *rest)
        for number in _DEFAULT_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    process = subprocess.Popen(argv, env=env, start_new_session=True, preexec_fn=prepare)
    process.returncode = 0  # or Popen would collect the exit status, which `Child.reap` needs
    return process.pid
