"""The session that the terminal has open, and its settings. A change that fails leaves both as they were."""

from collections.abc import Callable
from contextlib import ExitStack, suppress

from attrs import evolve

from agenc_es.config import models
from agenc_es.config.files import Layer
from agenc_es.config.keys import Keys
from agenc_es.config.load import Config, SessionOptions, load, resumed_settings
from agenc_es.events.host import Workspace
from agenc_es.events.settings import PermissionMode
from agenc_es.events.types import ModeChanged
from agenc_es.harness.session import Session
from agenc_es.harness.session_setup import open_session
from agenc_es.projections import snapshots
from agenc_es.projections.fold import fold_all
from agenc_es.projections.fold_turns import with_mode
from agenc_es.projections.run import FileChange
from agenc_es.projections.state import State
from agenc_es.projections.totals import Totals
from agenc_es.replay.rewind_files import changes_between
from agenc_es.store.log import Log
from agenc_es.store.store import Store
from agenc_es.util.errors import AgencError, BadInput

# Sessions with one seed and one workspace are rewinds of one another.
_REWINDS = """SELECT id FROM sessions JOIN events ON session = id AND events.seq = 1
    WHERE NOT imported AND id != ?1 AND root = (SELECT root FROM sessions WHERE id = ?1)
    AND json_extract(data, '$.seed') = ?2"""


class OpenSession:
    """Usable once `open` has succeeded. `warnings` holds those that have not been shown yet."""

    session: Session
    config: Config
    workspace: Workspace
    keys: Keys

    def __init__(self, store: Store, options: SessionOptions) -> None:
        self.store, self.options = store, options
        self.warnings: list[str] = []
        self._warned: set[str] = set()
        self.roots: set[str] = set()  # of the sessions that have been open
        self._mode: PermissionMode | None = None  # chosen in the terminal
        self._has_resumed = False
        self._resources = ExitStack()
        self._spent_elsewhere = "", Totals()  # cached for the session with that id

    def close(self) -> None:
        self._resources.close()
        self.warnings.clear()
        self._warned.clear()

    @property
    def state(self) -> State:
        return self.session.state

    @property
    def log(self) -> Log:
        return self.store.load(self.session.id)

    @property
    def spent(self) -> Totals:
        """The conversation's totals. A rewind makes a new session, so they include those of its other sessions."""
        session = self.session  # another thread may replace it meanwhile
        if self._spent_elsewhere[0] != session.id:
            totals = Totals()
            for (other,) in self.store.query(_REWINDS, session.id, session.state.seed):
                with suppress(BadInput):  # damaged: `agenc verify` says how
                    totals += fold_all(self.store.load(other).records).totals
            self._spent_elsewhere = session.id, totals
        return self._spent_elsewhere[1] + session.state.totals

    def open(self, id: str | None, options: SessionOptions | None = None) -> None:
        """Open a stored session, with the model and mode that it had; or with None, a new one."""
        with ExitStack() as resources:
            session, self.config, notes = open_session(self.store, id, options or self.options, resources, self._warn)
            self.warnings += notes
            self.workspace, self.keys = session.workspace, session.keys
            self._replace(session, resources.pop_all())
        self.roots.add(self.workspace.root)
        self._has_resumed |= bool(id)
        self._mode = None if id else self._mode
        self.config = self._in_chosen_mode(self.config)

    def open_new(self) -> None:
        """Start a session in this one's folder and, after a resume, with its model, which no flag or file may name."""
        settings, fields = self.config.settings, models.FIELDS if self._has_resumed else ()
        model = {field: getattr(settings, field) for field in fields if field in settings.chosen}
        self.open(None, evolve(self.options, cwd=self.workspace.cwd, flags=model | self.options.flags))

    def set_mode(self, mode: PermissionMode) -> None:
        if mode == "bypassPermissions" and not self.config.settings.sandboxed:
            flag = "--dangerously-bypass-approvals-and-sandbox"
            raise BadInput(
                f"With no sandbox, this mode would not limit commands at all. To allow that, start agenc with {flag}."
            )
        self._mode = mode
        self.config = self._in_chosen_mode(self.config)
        self.session.change_permissions(ModeChanged(mode=mode))

    def files_changed_since(self, request: int) -> list[FileChange]:
        """What the last turn changed, given the number of its first request. Empty if files are not captured."""
        if self.state.turn.stop:  # a turn that is stopped does not wait for its last capture
            with suppress(AgencError):
                self.session.capture_files(self.config.settings.deny)
        records = self.log.records
        before, after = snapshots.before_request(records, request), snapshots.latest(records)
        return [] if before.problem or after.problem else changes_between(before, after)

    def switch_session(self, id: str, prepare: Callable[[], None]) -> None:
        """Go to another session of this workspace, keeping the settings. `prepare` runs once its lock is held."""
        with ExitStack() as resources:
            session = resources.enter_context(Session(self.store, id, None, self.keys))
            prepare()
            self._replace(session, resources.pop_all())

    def switch_model(self, chosen: Layer) -> None:
        """`chosen` replaces the flags that chose the model. The address stays if the provider does."""
        settings = self.config.settings
        others = {field: value for field, value in self.options.flags.items() if field not in models.FIELDS}
        config = self._reconfigure(flags := others | chosen)
        if config.settings.provider == settings.provider:
            flags = {"base_url": settings.base_url} | flags | {"provider": settings.provider}
            config = self._reconfigure(flags | {"model": config.settings.model})
        model = {field: getattr(config.settings, field) for field in models.FIELDS if field in config.settings.chosen}
        self.config, self.options = self._in_chosen_mode(config), evolve(self.options, flags=others | model)

    def _in_chosen_mode(self, config: Config) -> Config:
        """A config that was read again may have no sandbox, and the chosen mode must not make that the full bypass."""
        if self._mode == "bypassPermissions" and not config.settings.sandboxed:
            self._mode = "default"
        return evolve(config, settings=with_mode(config.settings, self._mode)) if self._mode else config

    def _warn(self, text: str) -> None:
        """The config is read again for each new session or model, and its warnings are shown only once."""
        if text not in self._warned:
            self._warned.add(text)
            self.warnings.append(text)

    def _replace(self, session: Session, resources: ExitStack) -> None:
        self._resources.close()
        self.session, self._resources = session, resources

    def _reconfigure(self, flags: Layer) -> Config:
        recorded = resumed_settings(self.config.settings)
        return load(evolve(self.options, flags=flags), self.workspace.root, self.keys, self._warn, recorded)
