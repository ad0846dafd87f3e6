"""`agenc -p`: a headless turn as a whole process, with its signals, standard input and printed result."""

import signal
import time
from collections.abc import Callable, Sequence
from typing import Self

from agenc_es.config.keys import Keys
from agenc_es.config.load import SessionOptions
from agenc_es.events.settings import OutputFormat
from agenc_es.events.types import ModelResponded, Record
from agenc_es.harness.headless_turn import HeadlessTurn, Prepared
from agenc_es.harness.session import Session
from agenc_es.projections.state import State
from agenc_es.system import processes
from agenc_es.ui import task_input
from agenc_es.ui.headless import Printer
from agenc_es.util import startup
from agenc_es.util.errors import AgencError, describe_error


class HeadlessRun(HeadlessTurn):
    def __init__(self, keys: Keys, words: Sequence[str], input_format: str, output_format: OutputFormat) -> None:
        super().__init__(keys)
        self._words, self._json_input = words, input_format == "stream-json"
        self.printer = Printer(output_format)
        self._deadline: float | None = None
        self._signalled = False

    def perform(self, get_options: Callable[[], SessionOptions], prepare: Callable[[Self], Prepared]) -> int:
        """Print a result however the run ends, even if one of the two callbacks raises. Returns the exit code."""
        processes.retitle("agenc")  # or a command's `pkill -f` could match the task's own words
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._on_signal)
        try:
            options = get_options()
            self._deadline = options.flags.get("deadline")
            ended = self.take(options, prepare)
            code, message, reason = ended.exit_code, ended.message, str(ended.reason)
        except (AgencError, OSError) as error:
            code, message = describe_error(error)
            message, reason = self.keys.redactor.clean_text(message), "error"
        except KeyboardInterrupt:
            code, message, reason = 130, "Stopped before the run began.", "interrupted"
        self.printer.result(self.session.state if self.session else State(), code, message, reason)
        deadline = self._deadline or float("inf")
        printed = self.printer.close(lambda: self._signalled or time.time() > deadline - 0.1)
        return code or int(not printed)

    def read_task(self, *, optional: bool) -> str:
        return task_input.read(
            self._words, as_json=self._json_input, optional=optional, deadline=self._deadline, note=self.note
        )

    def note(self, text: str) -> None:
        self.printer.note(text)

    def warn(self, text: str) -> None:
        self.note(f"warning: {text}")

    def observe(self, record: Record, state: State) -> None:
        if isinstance(record.event, ModelResponded):
            startup.resume_gc()
        self.printer.observe(record, state)

    def on_open(self, session: Session) -> None:
        super().on_open(session)
        self.printer.session = session.id

    def _on_signal(self, number: int, _frame: object) -> None:
        first, self._signalled = not self._signalled, True
        if self.session:
            self.session.interrupt(signal.Signals(number).name)
        elif first:
            raise KeyboardInterrupt
