"""Inspecting and stopping processes, through /proc on Linux and psutil elsewhere. Every keeper imports this."""

import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

LINUX = sys.platform == "linux"
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36


class ProcessInfo(NamedTuple):
    pid: int
    parent: int
    session: int
    started: str
    busy: bool = False  # running or about to, as opposed to waiting for something


def adopt_orphans() -> None:
    """Have every orphaned descendant become this process's child. Only Linux can do this."""
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def retitle(title: str) -> None:
    """Replace the name and command line that `ps` shows, so that a command's `pkill -f python` misses this process."""
    if LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_NAME, title.encode(), 0, 0, 0)
        if fields := _stat(os.getpid()):
            start, end = int(fields[45]), int(fields[46])
            if 0 < start < end:
                ctypes.memmove(start, title.encode()[: end - start - 1].ljust(end - start, b"\0"), end - start)


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat that follow the name; none if the process is gone."""
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].decode().split()


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def look_up(pid: int) -> ProcessInfo | None:
    """None if the process has exited or is a zombie."""
    if LINUX:
        fields = _stat(pid)
        alive = fields and (fields[0] != "Z" or int(fields[17]) > 1)  # its first thread may end before the others
        return ProcessInfo(pid, int(fields[1]), int(fields[3]), fields[19], fields[0] in "RD") if alive else None
    import psutil

    try:
        found = psutil.Process(pid)
        alive = found.status() != psutil.STATUS_ZOMBIE
        session = os.getsid(pid) if hasattr(os, "getsid") else 0
        return ProcessInfo(pid, found.ppid(), session, str(found.create_time())) if alive else None
    except (psutil.Error, OSError):
        return None


def table() -> list[ProcessInfo]:
    if LINUX:
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    else:
        import psutil

        pids = psutil.pids()
    return [process for pid in pids if (process := look_up(pid))]


def descendants(root: int, session: int = 0) -> list[ProcessInfo]:
    """All that descends from `root`, parents first, and all in `session`, which matters where orphans go to init."""
    everything = table()
    found = [each for each in everything if each.parent == root or (session and each.session == session)]
    children: dict[int, list[ProcessInfo]] = {}
    for each in sorted(set(everything) - set(found)):
        children.setdefault(each.parent, []).append(each)
    for process in found:
        found += children.pop(process.pid, [])
    return found


def with_descendants(roots: Collection[int]) -> set[int]:
    """The pids of these processes, of their descendants, and of the members of the sessions that they lead."""
    return {*roots, *(each.pid for root in roots for each in descendants(root, session=root))}


def terminate(find: Callable[[], Iterable[int]], grace: float, timeout: float, known: Iterable[str] = ()) -> bool:
    """Send SIGTERM, then after `grace` seconds SIGKILL. False if a process is left `timeout` seconds after that.

    `find` is called repeatedly, since a process can fork as it dies. `known` gives more processes, by identity.
    """
    began, seen, signalled = time.monotonic(), set(known), set[str]()
    while True:
        seen.update(map(identity, find()))  # `find` may lose sight of a process once its parent has died
        alive = {name: pid for name in seen if (pid := pid_of(name))}
        if not alive or ((waited := time.monotonic() - began) > grace + timeout and signalled):
            return not alive
        for name, pid in alive.items():
            if waited > grace or name not in signalled:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL if waited > grace else signal.SIGTERM)
        signalled.update(alive)
        time.sleep(0.01)


def with_stderr(inode: int) -> Iterator[int]:
    """The pids of the processes whose standard error is the pipe with this inode. Linux only."""
    for each in table():
        with suppress(OSError):
            if os.readlink(f"/proc/{each.pid}/fd/2") == f"pipe:[{inode}]":
                yield each.pid


def with_variable(variable: str, value: str) -> list[int]:
    """The pids of the processes that were started with this in their environment. Linux only."""
    entry = os.fsencode(f"{variable}={value}")
    return [each.pid for each in table() if entry in _read(f"/proc/{each.pid}/environ").split(b"\0")]


def has_variable(pid: int, variable: str) -> bool:
    """Whether the process was started with it, whatever its value. Linux only."""
    return os.fsencode(f"\0{variable}=") in b"\0" + _read(f"/proc/{pid}/environ")


def short_name(pid: int) -> str:
    """The name of the process's program, which even a zombie still has."""
    return _read(f"/proc/{pid}/comm").decode(errors="replace").strip()


def command_line(pid: int) -> str:
    if LINUX:
        return _read(f"/proc/{pid}/cmdline").replace(b"\0", b" ").decode(errors="replace").strip()
    import psutil

    try:
        return " ".join(psutil.Process(pid).cmdline())
    except psutil.Error:
        return ""


def identity(pid: int) -> str:
    """An id that, unlike a pid, is never reused. Empty if the process has exited."""
    process = look_up(pid) if pid > 0 else None
    boot = _read("/proc/sys/kernel/random/boot_id")[:8].decode()
    return f"{pid}:{process.started}:{boot}" if process else ""


def pid_of(name: str) -> int | None:
    """The pid of the process with this identity, if it still runs."""
    pid = name.partition(":")[0]
    return int(pid) if pid.isdecimal() and len(pid) < 10 and identity(int(pid)) == name else None


def host_pid(inner: int, namespace_init: int) -> int:
    """The host's pid for pid `inner` in the namespace whose first process is `namespace_init`; 0 if it has exited."""
    for process in descendants(namespace_init):
        pids = _read(f"/proc/{process.pid}/status").partition(b"NSpid:")[2].partition(b"\n")[0].split()
        own = _read("/proc/self/status").partition(b"NSpid:")[2].partition(b"\n")[0].split()
        if pids[len(own) : len(own) + 1] == [b"%d" % inner]:
            return process.pid
    return 0
