"""Services that an earlier turn started. Their keepers have no connection to this one, but still write their logs."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from agenc_es.events.facts import CommandRan
from agenc_es.events.types import Input, ProcessEnded, ProcessStarted
from agenc_es.system import command_logs, services
from agenc_es.system.keeper.child import TERM_SECONDS


class InheritedServices:
    """`running` holds the services by process number. The end of each goes to `post`."""

    def __init__(self, outputs: Path, post: Callable[[Input], None]) -> None:
        self.running: dict[int, ProcessStarted] = {}
        self._outputs, self._post = outputs, post

    def read(self, service: ProcessStarted, seen: int, since: float) -> CommandRan:
        """Return the service's state, and its output after the first `seen` bytes."""
        return CommandRan(
            process=service.process,
            state="detached" if services.pids(service) else "exited",
            pid=service.pid,
            log=service.log,
            seconds=round(time.monotonic() - since, 4),
            output=command_logs.read_from(command_logs.path_of(self._outputs, service.process), seen),
        )

    def stop(self, number: int, cause: Literal["model", "interrupt", "turn_end"]) -> CommandRan:
        service = self.running.pop(number)
        services.stop(service, TERM_SECONDS)
        self._post(ProcessEnded(process=number, stopped_by=cause))
        return CommandRan(process=number, state="killed", pid=service.pid, log=service.log, seconds=0.0)

    def post_ended(self) -> None:
        """No keeper reports the end of these services, so this looks for their processes."""
        for number, service in list(self.running.items()):
            if not services.pids(service) and self.running.pop(number, None) is not None:
                self._post(ProcessEnded(process=number))
