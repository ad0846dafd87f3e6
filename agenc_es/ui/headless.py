"""What `agenc -p` prints: results on standard output in one of three formats, progress on standard error."""

import json
import os
import queue
import select
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from agenc_es.events import types as e
from agenc_es.events.parts import text_of
from agenc_es.events.settings import OutputFormat
from agenc_es.projections import hook_text, stream_json
from agenc_es.projections.state import State
from agenc_es.ui import call_lines, plain
from agenc_es.util.words import count


class Pipe:
    """A standard stream that cannot hold up the run, whether its reader is slow, stuck or gone."""

    def __init__(self, descriptor: int) -> None:
        self.failure: OSError | None = None
        self._descriptor = descriptor
        self._queue: queue.SimpleQueue[Iterable[bytes] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write_queued, daemon=True)
        self._thread.start()

    def write(self, text: str) -> None:
        self._queue.put([text.encode(errors="replace")])

    def write_all(self, pieces: Iterable[bytes]) -> None:
        """Each piece is asked for only when the one before it has been written."""
        self._queue.put(pieces)

    def close(self, give_up: Callable[[], bool]) -> None:
        """Wait until all is written, or `give_up` says to stop."""
        self._queue.put(None)
        self._thread.join(0.1)
        while self._thread.is_alive() and not give_up():
            self._thread.join(0.02)

    def _write_queued(self) -> None:
        for data in chain.from_iterable(iter(self._queue.get, None)):
            rest = memoryview(data)
            while rest and not self.failure:
                try:
                    rest = rest[os.write(self._descriptor, rest) :]
                except BlockingIOError:
                    select.select([], [self._descriptor], [])
                except OSError as error:
                    self.failure = error


class _Backlog:
    """The notifications that `json` prints at the end. They wait compressed, so that a long run's memory stays flat."""

    _BATCH_SIZE = 50  # events. Compressing each one alone is several times slower, and delays the next request

    def __init__(self) -> None:
        self._waiting: list[Iterator[stream_json.Json]] = []
        self._packed: list[bytes] = []

    def add(self, notifications: Iterator[stream_json.Json]) -> None:
        self._waiting.append(notifications)
        if len(self._waiting) == self._BATCH_SIZE:
            self._pack()

    def pieces(self) -> Iterator[bytes]:
        """The items of a JSON array."""
        self._pack()
        return map(zlib.decompress, self._packed)

    def _pack(self) -> None:
        if items := _json(list(chain.from_iterable(self._waiting)))[1:-1]:
            self._packed.append(zlib.compress(("," * bool(self._packed) + items).encode(), 1))
        self._waiting.clear()


class Printer:
    def __init__(self, output_format: OutputFormat) -> None:
        self.session = self._failure = ""
        self._format, self._out, self._err = output_format, Pipe(1), Pipe(2)
        self._turn_started = False  # events before this run's turn only close an earlier run's
        self._backlog = _Backlog()

    def note(self, text: str) -> None:
        self._err.write(f"agenc: {plain.safe(text)}\n")

    def observe(self, record: e.Record, state: State) -> None:
        self._turn_started |= isinstance(record.event, e.TurnStarted)
        if not self._turn_started:
            return
        self._progress(record.event, state)
        if self._format == "json":
            self._backlog.add(stream_json.notifications(self.session, record, state))
        elif self._format == "stream-json":
            for notification in stream_json.notifications(self.session, record, state):
                self._out.write(_json(stream_json.envelope(self.session, notification)) + "\n")
        elif isinstance(reply := record.event, e.ModelResponded) and (state.turn.batch or reply.stop == "length"):
            self._text(text_of(reply.parts) if not state.turn.compaction else "")

    def result(self, state: State, exit_code: int, message: str, reason: str) -> None:
        if reason != "completed":
            self.note(message)
        shown = state if self._turn_started else State()
        result = _json(stream_json.result(self.session, shown, exit_code, message, reason))
        if self._format == "stream-json":
            self._out.write(result + "\n")
        elif self._format == "json":
            self._out.write(f'{result[:-1]},"events":[')
            self._out.write_all(self._backlog.pieces())
            self._out.write("]}\n")
        elif reason == "completed":
            self._text(message)

    def close(self, give_up: Callable[[], bool]) -> bool:
        """Return False if output was lost. A reader that closed the pipe, as `head` does, does not count."""
        self._out.close(give_up)
        failure = None if isinstance(self._out.failure, ConnectionError) else self._out.failure
        if failure:
            kept = f" The run is recorded: see `agenc show {self.session}`." if self._turn_started else ""
            self.note(f"Cannot write to standard output: {failure.strerror}.{kept}")
        self._err.close(give_up)
        return failure is None

    def _text(self, text: str) -> None:
        if text:
            self._out.write(plain.safe(text).removesuffix("\n") + "\n")

    def _progress(self, event: e.Event, state: State) -> None:
        match event:
            case e.ToolCalled() if self._format == "text":
                self.note(plain.one_line(call_lines.call_line(event.name, event.arguments), 120))
            case e.PermissionDecided(verdict="deny"):
                self.note(f"denied: {event.reason}")
            case e.ToolFinished():
                for line in call_lines.file_location_notes(event.outcome):
                    self.note(line)
            case e.CheckStarted():
                self.note(plain.one_line(f"check: {event.command}", 120))
            case e.CheckFinished():
                self.note("the check passed" if event.passed else "the check did not pass")
            case e.HookFinished() if hook_text.needs_attention(event):
                self.note(plain.one_line(hook_text.describe(event), 500))
            case e.ModelFailed():
                self._failure = plain.one_line(event.message, 300)
            case e.RetryScheduled():
                self.note(f"retry {event.attempt} in {event.delay:g} s, after {event.cause}: {self._failure}")
            case e.CompactionPlanned():
                self.note(f"compacting: about {event.estimate} of {event.window} tokens")
            case e.WarningIssued():
                self.note(f"warning: {event.text}")
            case e.WorkspaceCaptured() if event.off:
                self.note(f"warning: workspace capture is off, since {event.off}. Forks and --execute need it.")
            case e.TurnEnded() if running := sum(each.detached for each in state.processes.values()):
                self.note(f"{count(running, 'service')} left running; see `agenc ps`.")


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
