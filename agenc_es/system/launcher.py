"""Starting keepers on the host. `Sandbox` starts them inside bubblewrap instead."""

import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import agenc_es
from agenc_es.system.mounts import FileSystemView
from agenc_es.util.errors import BadInput

PACKAGE = Path(agenc_es.__file__).resolve().parent
COMMAND_VARIABLES = "AGENC_COMMAND_ENV"  # names a JSON file of variables to set for commands alone; null unsets one
_START = "import sys; sys.path += sys.argv[1:]; {}; from agenc_es.system.keeper.serve import main; main()"
# No pager, editor or prompt may wait for a person, and output must not sit in a buffer when a command is killed.
_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
}


class Launcher:
    """`environment` must already be free of keys."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = _for_commands(environment)
        self.view = FileSystemView()
        self.outside = self  # starts the commands that may leave the sandbox. A replay never sets it
        self._reapers: dict[socket.socket, threading.Thread] = {}

    def start_keeper(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        python = os.path.realpath(sys.executable)
        libraries = [path for path in sys.path if path.endswith("site-packages")]
        start = _START.format(self._prelude())
        with theirs:
            self._spawn([python, "-I", "-S", "-X", "utf8", "-c", start, str(PACKAGE.parent), *libraries], theirs)
        if reaper := self._reapers.pop(theirs, None):
            self._reapers[ours] = reaper
        return ours

    def reap(self, connection: socket.socket, seconds: float) -> None:
        """Wait for a disconnected keeper to exit. A container's first process might never reap it."""
        if reaper := self._reapers.pop(connection, None):
            reaper.join(seconds)

    def refresh(self) -> bool:
        """Recompute the sandbox's mounts. True if they changed, so that running keepers must take no more commands."""
        return False

    def sync(self) -> None:
        """Copy what commands changed in a private git folder to the real one, and the reverse."""

    def host_pid(self, pid: int) -> int:
        return pid

    def close(self) -> None:
        """Release the sandbox's namespaces, unless a service still needs them."""

    def _prelude(self) -> str:
        """Python that a keeper runs first."""
        return "pass"

    def _spawn(self, argv: Sequence[str], connection: socket.socket) -> None:
        # The keeper inherits none of our streams: a caller that reads them to their end must not wait for a service.
        quiet, stdin = subprocess.DEVNULL, connection.fileno()
        process = subprocess.Popen(
            argv, stdin=stdin, stdout=quiet, stderr=quiet, cwd="/", env=self.environment, start_new_session=True
        )
        self._reapers[connection] = threading.Thread(target=process.wait, daemon=True)
        self._reapers[connection].start()


def _for_commands(environment: Mapping[str, str]) -> dict[str, str]:
    changes: object = {}
    if path := environment.get(COMMAND_VARIABLES):
        try:
            changes = json.loads(Path(path).read_bytes())
        except (OSError, ValueError):
            changes = None
    if not isinstance(changes, dict) or not all(isinstance(value, str | None) for value in changes.values()):
        raise BadInput(f"{COMMAND_VARIABLES} names {path}, which is not a JSON object of strings. Fix or unset it.")
    merged = {**environment, **_UNATTENDED, **changes, COMMAND_VARIABLES: None}
    return {name: value for name, value in merged.items() if value is not None}
