"""A turn's keepers. One that has finished its command is used again, since a new one is slow to start."""

import threading
import time

from agenc_es.system.keeper.client import Connection
from agenc_es.system.launcher import Launcher

REAP_SECONDS = 0.15  # for idle keepers to exit; a deadline leaves little more


class KeeperPool:
    """The connections deliver each message under the lock of `changed`, and then notify it."""

    def __init__(self, launcher: Launcher, changed: threading.Condition) -> None:
        self._launcher, self._changed = launcher, changed
        self._reusable: list[Connection] = []
        self._outdated: list[Connection] = []  # their sandbox no longer guards all that it should
        self._unsandboxed: list[Connection] = []

    def free_keeper(self) -> Connection:
        """Return a keeper that has no command, and start one if there is none."""
        with self._changed:
            if self._launcher.refresh():
                self._outdated = list(self._reusable)
            for connection in self._outdated:
                if connection.free:
                    connection.close()
            if not (free := [connection for connection in self._reusable if connection.free]):
                self._reusable.append(Connection(self._launcher, self._changed))
            return free[0] if free else self._reusable[-1]

    def unsandboxed_keeper(self) -> Connection:
        """Start a keeper outside the sandbox, for one command only."""
        self._unsandboxed.append(connection := Connection(self._launcher.outside, self._changed))
        return connection

    def is_unsandboxed(self, connection: Connection) -> bool:
        return connection in self._unsandboxed

    def close(self) -> None:
        """Each keeper stops what is not a service, and ends when it has no children."""
        with self._changed:
            connections = self._reusable + self._unsandboxed
            idle = [each for each in connections if each.free or not each.open]
            for connection in connections:
                connection.close()
        give_up = time.monotonic() + REAP_SECONDS
        for connection in idle:
            connection.reap(max(0.0, give_up - time.monotonic()))
