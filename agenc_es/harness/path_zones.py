"""Which paths a call touches, and what each is to the session: workspace, protected, hidden or outside."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from attrs import evolve

from agenc_es.events.facts import ResolvedPath
from agenc_es.harness.command_paths import absolute, named_by
from agenc_es.projections.state import State
from agenc_es.system.access import Access, CallsServer, NoAccess, Reads, RunsCommand, Writes
from agenc_es.system.mounts import PROTECTED_NAMES, STORE_ENTRIES, within
from agenc_es.system.shell.programs import Target

MAX_TARGETS = 1_000  # that are looked up for one call
_PRIVATE_TO_SANDBOX = re.compile(r"/(run|tmp|dev/shm|proc/\d+)(/|$)")

Zone = Literal["workspace", "protected", "hidden", "outside"]
Resolved = Mapping[str, ResolvedPath]


def paths_to_resolve(state: State, access: Access) -> tuple[str, ...]:
    """The access's own file or folder comes first."""
    if isinstance(access, Reads):
        return (absolute(state, state.workspace.cwd, access.path),)
    if isinstance(access, Writes):
        return (absolute(state, state.workspace.cwd, access.path), *_guarded(state))
    if isinstance(access, CallsServer | NoAccess):
        return ()
    targets = named_by(state, access).targets[:MAX_TARGETS]
    named = [each.path if each.follows else posixpath.dirname(each.path) for each in targets]
    folder = [absolute(state, state.workspace.cwd, access.workdir)] if isinstance(access, RunsCommand) else []
    return tuple(dict.fromkeys([*folder, *named, *(_guarded(state) if named else ())]))


def changed_by(targets: Sequence[Target], resolved: Resolved) -> Iterator[tuple[ResolvedPath, bool]]:
    """Where a command's targets lead, and whether it changes what is under each."""
    for target in targets[:MAX_TARGETS]:
        if target.follows:
            yield resolved[target.path], target.tree
            continue
        folder, name = posixpath.split(target.path)
        globbed = [each for each in PROTECTED_NAMES if name.startswith(".") and fnmatchcase(each, name)]
        for each in globbed or [name]:
            real = posixpath.normpath(posixpath.join(resolved[folder].real, each))
            yield evolve(resolved[folder], given=posixpath.join(folder, each), real=real), target.tree


def zone(state: State, path: ResolvedPath, resolved: Resolved) -> Zone:
    """The zone of the innermost known folder that holds the path."""
    host, real = state.turn.host, path.real
    if path.scratch:
        return "workspace"
    folders: list[tuple[str, Zone]] = [(each, "protected") for each in state.former_roots]
    folders += [(each, "workspace") for each in roots(state)]
    if state.turn.settings.sandboxed:
        hidden = host.hidden if within(host.home, host.store) else (host.store, *host.hidden)
        shown = [x for x in state.turn.settings.allow_read if any(within(x, each) for each in host.hidden)]
        folders += [(each, "outside") for each in shown]
        folders += [(each, "protected") for each in host.skill_folders]
        folders += [(each, "hidden") for each in hidden if each not in roots(state)]
    folders += [(each, "protected") for each in _protected(state, resolved) if not _is_routine(real, each)]
    if host.in_home and (dot_file := re.match(rf"{re.escape(host.home.rstrip('/'))}/\.[^/]*", real)):
        folders.insert(0, (dot_file[0], "protected"))  # first, so that an added folder of that name wins
    covering = [each for each in reversed(folders) if within(real, each[0])]
    return max(covering, key=lambda each: len(each[0]))[1] if covering else "outside"


def is_hidden(state: State, path: ResolvedPath) -> bool:
    in_store = any(within(path.real, each) for each in _store_entries(state))
    where = zone(state, path, {})
    replaced = where != "workspace" and not state.turn.host.sandbox_problem and _PRIVATE_TO_SANDBOX.match(path.real)
    shown = (*roots(state), *state.turn.host.skill_folders)
    hidden = in_store or where == "hidden" or (bool(replaced) and not any(within(path.real, x) for x in shown))
    return state.turn.settings.sandboxed and hidden and not within(path.real, state.turn.host.outputs)


def protected_under(state: State, path: ResolvedPath, resolved: Resolved) -> str | None:
    """A protected path that removing or moving this folder would take with it."""
    existing = [resolved[each].real for each in _guarded(state) if resolved[each].exists]
    candidates = [*existing, *state.turn.host.protected, state.turn.host.store, *state.former_roots]
    return None if path.scratch else next((each for each in candidates if within(each, path.real)), None)


def in_nested_git(state: State, path: ResolvedPath) -> bool:
    """This goes by the name alone, so it holds for a repository of any age."""
    root = max((each for each in roots(state) if within(path.real, each)), key=len, default=None)
    found = re.match(r".*?/\.git(?=/|$)", path.real[len(root.rstrip("/")) :]) if root else None
    return bool(root and found and not _is_routine(path.real, root.rstrip("/") + found[0]))


def roots(state: State) -> tuple[str, ...]:
    return (state.workspace.root, *state.turn.settings.add_dirs)


def _guarded(state: State) -> list[str]:
    return [posixpath.join(root, name) for root in roots(state) for name in PROTECTED_NAMES]


def _protected(state: State, resolved: Resolved) -> list[str]:
    """The protected paths, and the targets of those that are symlinks."""
    guarded = _guarded(state)
    linked = [resolved[each].real for each in guarded if each in resolved]
    return [*guarded, *linked, *state.turn.host.protected, *_store_entries(state)]


def _store_entries(state: State) -> list[str]:
    return [posixpath.join(state.turn.host.store, name) for name in STORE_ENTRIES]


def _is_routine(path: str, protected: str) -> bool:
    """Clearing a stale lock, or ignoring a file, is ordinary work and can run no code."""
    return protected.endswith("/.git") and (path.endswith(".lock") or path == f"{protected}/info/exclude")
