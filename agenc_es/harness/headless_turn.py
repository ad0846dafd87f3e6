"""One turn with nobody to ask, from its options to its end. `agenc -p` and `agenc_es.run` both take it here."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from agenc_es.config.files import Layer
from agenc_es.config.keys import Keys
from agenc_es.config.load import Config, SessionOptions, load
from agenc_es.events.host import Workspace
from agenc_es.events.types import Record, TurnEnded
from agenc_es.harness.session import Session
from agenc_es.harness.session_setup import latest_session, open_session, session_named
from agenc_es.projections.state import State
from agenc_es.store.store import Store
from agenc_es.system.sandbox import forwarding
from agenc_es.util.errors import BadInput

CONTINUE_PROMPT = "Go on with the task."
Prepared = tuple[Session, Config, str]  # the last is the turn's text


class HeadlessTurn(ABC):
    """It changes nothing in the process. A subclass supplies the task, and is told what happens."""

    options: SessionOptions  # set by `take`

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self.session: Session | None = None
        self._resources = ExitStack()
        self._warnings: set[str] = set()

    @abstractmethod
    def read_task(self, *, optional: bool) -> str: ...

    @abstractmethod
    def note(self, text: str) -> None: ...

    @abstractmethod
    def warn(self, text: str) -> None: ...

    @abstractmethod
    def observe(self, record: Record, state: State) -> None: ...

    def on_open(self, session: Session) -> None:
        self.session = session

    def take(self, options: SessionOptions, prepare: Callable[[Self], Prepared]) -> TurnEnded:
        """Run the turn that `prepare` sets up with `start`, `resume` or a fork, and release all that it opened."""
        self.options = options
        with self._resources:
            session, config, text = prepare(self)
            session.take_turn(text, config, self.observe)
        assert session.state.turn.ended
        return session.state.turn.ended

    def start(self) -> Prepared:
        self.check_config(self.options.workspace(), recorded={})
        text = self.read_task(optional=False)
        return *self.open_session(self.open_store(), None), text

    def resume(self, name: str | None) -> Prepared:
        """Resume the session `name`, or with None this project's latest."""
        text, store = self.read_task(optional=True), self.open_store()
        id = latest_session(store, self.options.workspace()) if name is None else session_named(store, name)
        session, config = self.open_session(store, id)
        messages = session.state.context.messages
        if not text and not messages:
            raise BadInput("The session has no task to go on with. Give one.")
        if not text and messages[-1].role == "assistant" and not (session.state.in_turn and session.state.turn.batch):
            text = CONTINUE_PROMPT
        return session, config, text

    def check_config(self, workspace: Workspace, recorded: Layer) -> None:
        """Refuse a bad setting before anything is created."""
        load(self.options, workspace.root, self.keys, self._warn_once, recorded)

    def open_store(self) -> Store:
        return self._resources.enter_context(Store(self.options.home, self.options.environment))

    def open_session(self, store: Store, id: str | None) -> tuple[Session, Config]:
        session, config, notes = open_session(store, id, self.options, self._resources, self._warn_once, self.on_open)
        self._resources.callback(forwarding.close_all, store.folder(session.id))
        for note in notes:
            self.note(note)
        return session, config

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self.warn(text)
