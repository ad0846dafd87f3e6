"""A headless turn on a thread of its own, while the caller's thread receives its events.

Python raises KeyboardInterrupt wherever the main thread happens to be. With the turn elsewhere, that is never inside
the driver or the store, so a run stops as it does for a signal, though no handler is installed.
"""

import logging
import queue
import threading
from collections.abc import Callable

from agenc_es.api.keywords import Request, as_agenc_error
from agenc_es.config.keys import Keys
from agenc_es.events.types import HookFinished, Record, TurnStarted, WarningIssued, WorkspaceCaptured
from agenc_es.harness.headless_turn import HeadlessTurn, Prepared
from agenc_es.harness.session import Session
from agenc_es.harness.session_setup import record_move
from agenc_es.projections import hook_text, stream_json
from agenc_es.projections.state import State
from agenc_es.projections.stream_json import Json
from agenc_es.ui import plain
from agenc_es.util.errors import AgencError, BadInput

logger = logging.getLogger("agenc_es")
_POLL_SECONDS = 0.05  # for `stop`, and for a signal that lands on another thread


class TurnThread(HeadlessTurn):
    def __init__(
        self, request: Request, on_event: Callable[[Json], object] | None, stop: threading.Event | None
    ) -> None:
        super().__init__(Keys(request.options.environment, request.options.home))
        self._request, self._on_event, self._stop = request, on_event, stop
        self._events: queue.SimpleQueue[Json | None] = queue.SimpleQueue()  # None follows the last
        self._handled: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._outcome: Json | BaseException | None = None
        self._turn_started = False  # events before this run's turn only close an earlier run's
        self._interrupted = False

    def result(self) -> Json:
        """Take the turn, and return the result that `agenc -p` would print."""
        thread = threading.Thread(target=self._work, name="agenc", daemon=True)
        try:
            thread.start()
            self._deliver_events()
            thread.join()
        except BaseException as error:
            self._interrupt()
            self._on_event = None
            self._handled.put(None)
            if thread.is_alive():
                thread.join()  # a second KeyboardInterrupt leaves it to end by itself
            if self.session and self._turn_started:
                error.add_note(f"The run has stopped. To continue it: agenc_es.run(resume={self.session.id!r})")
            raise
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        assert self._outcome
        return self._outcome

    def _deliver_events(self) -> None:
        while True:
            self._check_stop()
            try:
                event = self._events.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if not (event and self._on_event):
                return
            self._on_event(event)
            self._check_stop()
            self._handled.put(None)

    def _check_stop(self) -> None:
        if self._stop and self._stop.is_set() and not self._interrupted:
            self._interrupt()

    def _interrupt(self) -> None:
        self._interrupted = True
        if self.session:
            self.session.interrupt("SIGINT")

    # The rest is called on the turn's thread.

    def _work(self) -> None:
        try:
            ended = self.take(self._request.options, TurnThread._prepare)
            assert self.session
            id, state = self.session.id, self.session.state
            self._outcome = stream_json.result(id, state, ended.exit_code, ended.message, ended.reason)
        except (AgencError, OSError) as error:
            self._outcome = as_agenc_error(error)
            self._outcome.args = (self.keys.redactor.clean_text(str(self._outcome)),)
        except BaseException as error:
            self._outcome = error
        finally:
            self._events.put(None)

    def _prepare(self) -> Prepared:
        request = self._request
        if request.resume and request.moved_to:
            record_move(request.resume, request.moved_to, self.options)
        return self.resume(request.resume) if request.resume is not None or request.latest else self.start()

    def read_task(self, *, optional: bool) -> str:
        if not (self._request.task or optional):
            raise BadInput("task is empty. Say what to do, or continue a session with resume or continue_.")
        return self._request.task

    def on_open(self, session: Session) -> None:
        super().on_open(session)
        if self._interrupted:
            self._interrupt()

    def note(self, text: str) -> None:
        """Notes are on resuming. That a session works in its own folder surprises only a caller who named another."""
        logger.log(logging.WARNING if self._request.names_folder else logging.INFO, "%s", plain.safe(text))

    def warn(self, text: str) -> None:
        logger.warning("%s", plain.safe(text))

    def observe(self, record: Record, state: State) -> None:
        self._turn_started |= isinstance(event := record.event, TurnStarted)
        if not (self.session and self._turn_started):
            return
        if isinstance(event, WarningIssued):
            self.warn(event.text)
        elif isinstance(event, HookFinished) and hook_text.needs_attention(event):
            self.warn(hook_text.describe(event))
        elif isinstance(event, WorkspaceCaptured) and event.off:
            self.warn(f"Workspace capture is off, since {event.off}. `fork` and `replay --execute` need it.")
        for notification in stream_json.notifications(self.session.id, record, state):
            if self._on_event:
                self._events.put(notification)
                self._handled.get()
