"""Keepers inside bubblewrap.

One holder process owns a session's user, network and PID namespaces, and each keeper enters them and then takes its
own view of the file system. So commands share a loopback, and a service outlives agenc and answers a resumed run.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from agenc_es.system import processes
from agenc_es.system.keeper.client import LOG_VARIABLE
from agenc_es.system.launcher import PACKAGE, Launcher
from agenc_es.system.mounts import PROTECTED_NAMES, TMP, FileSystemView, Mount, within
from agenc_es.system.sandbox.bwrap import mount_options
from agenc_es.system.sandbox.guards import Guards
from agenc_es.util.errors import BadInput
from agenc_es.util.secret_names import is_secret_name

INSTALL = "Install it with `sudo apt-get install bubblewrap` (or dnf, pacman, apk)"
_ENDING_SECONDS = 1.0  # a service that has cleared its environment delays each turn by this much
_LOGIN = re.compile(  # in a URL, as a password or a token; in a header; or in a connection string or a query
    r"://([^\s/:@]*:[^\s/@]+|[^\s/@]{20,})@|:[^\s@]+@tcp\(|^authorization: "
    r"|(pass(word|wd|phrase)|\b(pass|pwd|sig)|secret|token|(api|access|account)[-_]?key|[?&]key) *= *[^\s;&]",
    re.IGNORECASE,
)


class SandboxUnavailable(OSError):
    pass


def mounts(roots: Sequence[Mount], *, tmp: Path, outputs: Path, hidden: Sequence[str], path: str) -> list[Mount]:
    """`roots` with their protected folders, a private /tmp, and the paths that must be visible or hidden."""
    # A read-only mount does not stop a connection to a socket, so the folders that hold sockets are hidden.
    roots = [root for root in roots if os.path.exists(root.source or root.path)]  # or bubblewrap would not start
    found = [Mount("/run", "hide"), Mount(TMP, "write", str(tmp)), *roots]
    for root in roots:
        for name in PROTECTED_NAMES:
            real = os.path.realpath(os.path.join(root.path, name))
            if not root.source and os.path.exists(real) and within(real, root.path):
                found.append(Mount(real, "read"))
    copies = [root.path for root in roots if root.source]  # these hold none of the host's files
    found += [Mount(x, "hide") for x in hidden if os.path.exists(x) and not any(within(x, each) for each in copies)]
    programs = [folder.removesuffix("/bin") for folder in path.split(":") if folder.startswith((f"{TMP}/", "/run/"))]
    for each in [*map(os.path.realpath, (sys.base_prefix, str(PACKAGE), "/etc/resolv.conf")), *programs]:
        covering = FileSystemView(found).mount_of(each)
        if (covering.access == "hide" or covering.source) and each not in (TMP, "/run") and os.path.exists(each):
            found.append(Mount(each, "read"))
    return [*found, Mount(str(outputs), "read")]


class Sandbox(Launcher):
    """`memory` is the file that records the holder's identity, so that a later run can join its namespaces.

    `view` is fixed, and serves the file tools. Commands see it with what `guards` add.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        view: FileSystemView,
        *,
        network: bool,
        memory: Path,
        guards: Guards | None = None,
    ) -> None:
        super().__init__({**without_secrets(environment, guards.settings.pass_env if guards else ()), "TMPDIR": TMP})
        self._guards, self._guarded, self._files = guards, view, set[tuple[Mount, int]]()
        self.view, self._network, self._holder_file = view, network, memory
        self._holder: subprocess.Popen[bytes] | None = None
        self._init = ""
        with suppress(OSError):
            self._init = memory.read_text()
        _wait_if_ending(self._init)

    def problem(self) -> str:
        """Why the sandbox cannot start here, and what to do about it; empty if it can."""
        try:
            trial = subprocess.run(self._wrap(["true"]), capture_output=True, env=self.environment, timeout=20)
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        return start_failure(trial.stderr) if trial.returncode else ""

    def refresh(self) -> bool:
        if not self._guards:
            return False
        for folder in (Path(each.source or each.path) for each in self.view.mounts):
            if folder.parent == self._holder_file.parent and not os.path.lexists(folder):  # the session's were deleted
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.sync()
        try:
            self._guarded = self._guards.view(processes.pid_of(self._init) if self._network else None)
        except BadInput as error:
            raise SandboxUnavailable(str(error)) from None
        before, self._files = self._files, {(each, _inode(each.source or each.path)) for each in self._guarded.mounts}
        return self._files != before

    def sync(self) -> None:
        if self._guards and self._guards.git:
            self._guards.git.sync()

    def host_pid(self, pid: int) -> int:
        init = processes.pid_of(self._init)
        return processes.host_pid(pid, init) if init else 0

    def close(self) -> None:
        self.sync()
        if self._holder and self._holder.stdin:
            self._holder.stdin.close()
            self._holder.wait()

    def destroy(self) -> None:
        """Kill every process in the sandbox, including services."""
        # Killing a namespace's first process kills the others, and it is the last to exit.
        processes.terminate(lambda: (), grace=0, timeout=float("inf"), known=[self._init])
        self.close()

    def _prelude(self) -> str:
        own = ["/dev", *(mount.path for mount in (*self.view.mounts, *self._guarded.mounts) if mount.access == "write")]
        allowed = [*own, *(self._guards.settings.sockets if self._guards else ())]
        return f"from agenc_es.system.sandbox import landlock; landlock.restrict_sockets({allowed!a}, {self._network})"

    def _spawn(self, argv: Sequence[str], connection: socket.socket) -> None:
        super()._spawn(self._wrap(argv, detached=True), connection)

    def _wrap(self, argv: Sequence[str], *, detached: bool = False) -> list[str]:
        # Plain nsenter fails for an ordinary user, and leaves root every capability; hence the second user namespace.
        init = processes.pid_of(self._init) or self._start_holder()
        enter = [self._program("nsenter"), "-t", str(init), "-U", "-p", "-m", "--preserve-credentials"]
        confine = [self._program("bwrap"), "--unshare-user", "--unshare-ipc", "--cap-drop", "ALL", "--chdir", "/"]
        enter += [] if self._network else ["-n"]
        enter += [self._program("setsid"), "-f"] if detached else []  # the holder's child keeps the namespaces alive
        return [*enter, *confine, *mount_options(self._guarded, self._holder_file.with_name("stand-ins")), "--", *argv]

    def _start_holder(self) -> int:
        if caches := self._guards and self._guards.caches:
            with caches.free_layer(self._holder_file.with_name("cache-layer")) as (layer, lock):
                init = self._spawn_holder(lock)
            caches.mount_overlays(init, self._holder_file.with_suffix(".overlays"), layer)
        else:
            init = self._spawn_holder()
        self._init = processes.identity(init)
        self._holder_file.write_text(self._init)
        return init

    def _spawn_holder(self, lock: int | None = None) -> int:
        """The descriptor `lock` stays open as long as the namespaces last."""
        namespaces = ["--unshare-user", "--unshare-pid", *([] if self._network else ["--unshare-net"])]
        argv = [self._program("bwrap"), *namespaces, "--dev-bind", "/", "/", "--proc", "/proc", "--info-fd", "1"]
        argv += [] if lock is None else ["--sync-fd", str(lock)]
        pipe = subprocess.PIPE
        self._holder = holder = subprocess.Popen(
            [*argv, "/bin/sh", "-c", "echo ready >&2; read _"],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd="/",
            env={},
            pass_fds=[] if lock is None else [lock],
            start_new_session=True,
        )
        assert holder.stdout and holder.stderr
        with holder.stdout, holder.stderr:
            if (detail := holder.stderr.readline()) != b"ready\n":
                raise SandboxUnavailable(start_failure(detail))
            init: int = json.JSONDecoder().raw_decode(os.read(holder.stdout.fileno(), 4096).decode())[0]["child-pid"]
        return init

    def _program(self, name: str) -> str:
        """Find a program to run outside the sandbox. It never comes from a folder that a command could write."""
        if not processes.LINUX:
            raise SandboxUnavailable("The sandbox needs Linux.")
        for folder in self.environment.get("PATH", os.defpath).split(":"):
            found = shutil.which(name, path=folder) if folder.startswith("/") else None
            mounts = [self.view.mount_of(os.path.realpath(each)) for each in (folder, found or folder)]
            if found and not any(mount.access == "write" and not mount.source for mount in mounts):
                return found
        if name == "bwrap":
            raise SandboxUnavailable(f"bubblewrap is not installed. {INSTALL}.")
        raise SandboxUnavailable(f"{name} is missing. Install util-linux.")


def without_secrets(environment: Mapping[str, str], passed: Sequence[str]) -> dict[str, str]:
    """Drop each variable whose name marks a secret or whose value holds a login, unless `passed` matches it."""
    kept = {
        name: value
        for name, value in environment.items()
        if not (is_secret_name(name) or _LOGIN.search(value)) or any(fnmatchcase(name, each) for each in passed)
    }
    if any(name.startswith("GIT_CONFIG_") for name in environment.keys() - kept.keys()):
        kept.pop("GIT_CONFIG_COUNT", None)  # git refuses to run if a setting that this counts is missing
    return kept


def _wait_if_ending(init: str) -> None:
    """With no command left in it, the last turn's sandbox is about to end, and would kill a keeper that joined it."""
    give_up = time.monotonic() + _ENDING_SECONDS
    while (pid := processes.pid_of(init)) and time.monotonic() < give_up:
        if any(processes.has_variable(each.pid, LOG_VARIABLE) for each in processes.descendants(pid)):
            return
        time.sleep(0.01)


def _inode(path: str) -> int:
    with suppress(OSError):
        return os.lstat(path).st_ino
    return 0


def start_failure(stderr: bytes) -> str:
    detail = stderr.decode(errors="replace").strip()[:300]
    return f"bubblewrap cannot start ({detail}). It needs unprivileged user namespaces. {INSTALL}, and allow them."
