"""Opening and configuring a session, new or stored. The headless run, the terminal and `fork` all do it here."""

import os
from collections.abc import Callable
from contextlib import ExitStack

from attrs import evolve

from agenc_es.config.files import Layer
from agenc_es.config.keys import Keys
from agenc_es.config.load import Config, SessionOptions, load, resumed_settings
from agenc_es.events.host import Workspace
from agenc_es.events.settings import Settings
from agenc_es.events.types import ModeChanged, SessionForked, SessionStarted, WorkspaceMoved
from agenc_es.harness.session import Session
from agenc_es.projections.exchanges import require_own_run
from agenc_es.projections.fold import fold_all
from agenc_es.projections.fold_turns import with_mode
from agenc_es.projections.state import State
from agenc_es.store import imported_runs
from agenc_es.store.log import Log, from_row, new_session_id
from agenc_es.store.store import Store
from agenc_es.util import remove_tree
from agenc_es.util.errors import AgencError, BadInput


def open_session(
    store: Store,
    id: str | None,
    options: SessionOptions,
    resources: ExitStack,
    warn: Callable[[str], None],
    on_open: Callable[[Session], None] = lambda _: None,
) -> tuple[Session, Config, list[str]]:
    """Open the stored session `id`, or with None a new one. It stays open until `resources` is closed.

    Returns the session, its configuration, and notes for the user on what carries over from its last run.
    `on_open` is called once the session is locked, before its configuration is read.
    """
    keys, workspace = Keys(options.environment, options.home), None if id else options.workspace()
    id = id or new_session_id()
    resources.callback(_remove_if_unused, store, id)
    on_open(session := resources.enter_context(Session(store, id, workspace, keys)))
    if not os.path.isdir(root := session.workspace.root):
        advice = f"If it has moved, run `agenc -r {id} --moved-to DIR`. If not, `agenc fork` can rebuild it."
        raise AgencError(f"The session's workspace, {root}, is gone. {advice}")
    previous = _last_settings(store, id, session.state)
    config = load(options, session.workspace.root, keys, warn, resumed_settings(previous))
    notes = _resume_notes(previous, config.settings, options.flags)
    if lost := _lost_hooks(session.state, config):
        advice = "If they came from --config, give it again."
        notes.append(f"These hooks of the last turn are in no config file, so they do not run: {lost}. {advice}")
    if session.state.last_turn and not _is_same_folder(options.cwd, session.workspace.cwd):
        notes.append(f"This session works in {session.workspace.cwd}, not in the current folder.")
    return session, config, notes


def record_move(name: str, folder: str, options: SessionOptions) -> None:
    """`--moved-to`: the root of the session `name` is now `folder`."""
    with Store(options.home) as store:
        id = session_named(store, name)
        if not os.path.isdir(folder):
            raise BadInput(f"--moved-to must be a folder that exists, not {folder!r}.")
        with Session(store, id, None, Keys(options.environment, options.home)) as session:
            old, root = session.workspace, os.path.realpath(folder)
            cwd = os.path.normpath(os.path.join(root, os.path.relpath(old.cwd, old.root)))
            if root != old.root:
                session.move_to(evolve(old, root=root, cwd=cwd if os.path.isdir(cwd) else root))


def latest_session(store: Store, workspace: Workspace) -> str:
    """The id of the session that `-c` continues."""
    if not (latest := store.latest_in(workspace.root, workspace.cwd)):
        advice = "Start one without -c, or name one with -r. If its folder has moved here, add `--moved-to .` too."
        raise AgencError(f"There is no session to continue in {workspace.root}. {advice}")
    return latest.id


def session_named(store: Store, name: str) -> str:
    """The id of the session that `-r NAME` resumes."""
    try:
        entry = store.find(name)
    except BadInput as error:
        raise AgencError(str(error)) from None
    require_own_run([from_row(row, store.read_blob) for row in store.rows(entry.id, limit=1)], "resume")
    if entry.imported:  # its workspace, endpoint and permissions were chosen by someone else
        imported_runs.require_recording(store.load(entry.id).records, "go on from")
        raise AgencError(
            f"Session {entry.id} was imported. Go on from it with `agenc fork {entry.id} --at N --into DIR`."
        )
    return entry.id


def rewound_from(log: Log) -> str | None:
    """The session that the latest rewind left. A fork into another folder is not a rewind."""
    root, parent = "", None
    for record in log.records:
        if isinstance(event := record.event, SessionForked):
            parent = event.parent if event.workspace.root == root else None
        if isinstance(event, SessionStarted | SessionForked | WorkspaceMoved):
            root = event.workspace.root
    return parent


def _last_settings(store: Store, session: str, state: State) -> Settings | None:
    """A rewind undoes turns but not guards, so a rewound session with no turn yet has its parent's settings."""
    if state.last_turn or not state.seq:
        return state.resume_settings
    log = store.load(session)
    if (parent := rewound_from(log)) and (entry := store.entry(parent)) and not entry.imported:
        settings = _last_settings(store, parent, fold_all(store.load(parent).records))
        events = (record.event for record in reversed(log.records))
        last = next(event for event in events if isinstance(event, ModeChanged | SessionForked))
        return with_mode(settings, last.mode) if settings and isinstance(last, ModeChanged) else settings
    return state.resume_settings


def _resume_notes(previous: Settings | None, settings: Settings, flags: Layer) -> list[str]:
    """The settings that no flag of this run gave, and that may surprise the user."""
    recorded = resumed_settings(previous)
    kept = {field for field in recorded.keys() - flags.keys() if recorded[field] and getattr(settings, field)}
    notes = ["Commands may use the network, as before. --no-allow-network turns it off."] if "network" in kept else []
    if "max_budget_usd" in kept and settings.max_budget_usd == recorded["max_budget_usd"]:
        notes.append(f"The budget of ${settings.max_budget_usd:g} still applies. AGENC_MAX_BUDGET_USD changes it.")
    if previous and not previous.sandboxed and settings.sandboxed:
        notes.append("This run is sandboxed, though the last was not. A full bypass must be given again for each run.")
    return notes


def _lost_hooks(state: State, config: Config) -> str:
    """A hook is never taken from a log, so one that came from `--config` needs that flag again."""
    kept = {(hook.event, hook.command) for hook in config.hooks}
    recorded = state.hooks.configured if state.hooks else ()
    return "; ".join(f"{x.event} `{x.command[:100]}`" for x in recorded if (x.event, x.command) not in kept)


def _is_same_folder(one: str, other: str) -> bool:
    return os.path.isdir(one) and os.path.isdir(other) and os.path.samefile(one, other)


def _remove_if_unused(store: Store, id: str) -> None:
    if not store.entry(id):
        remove_tree.remove(store.folder(id))
