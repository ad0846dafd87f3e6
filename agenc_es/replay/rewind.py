"""Taking the conversation and the files back to before a turn. It is a fork in place, so it can be undone."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from attrs import frozen

from agenc_es.events import types as e
from agenc_es.events.errors import AgencError
from agenc_es.events.facts import FileEntry
from agenc_es.events.log import Log
from agenc_es.events.parts import text_of
from agenc_es.events.store import Store
from agenc_es.projections import snapshots
from agenc_es.projections.fold import fold_all
from agenc_es.replay import fork, restore

Files = Mapping[str, FileEntry]


class Moment(NamedTuple):
    """Just before a turn: the place of its event in the log, the number of its first request, and what was asked."""

    place: int
    request: int
    text: str


@frozen
class Rewind:
    """No file is written until `apply`. `changes` is what will be overwritten, made or deleted."""

    log: Log
    root: str
    changes: tuple[FileEntry, ...]
    present: Files

    def record(self, store: Store) -> None:
        """The session alone, so that its lock can be taken before any file is touched."""
        store.add(self.log, self.root, imported=False)

    def apply(self, store: Store) -> None:
        """After `record`. The session to go on with is then `log.session`."""
        store.touch(self.log.session)  # an undo adds no event, yet its session is now the latest
        folders = [x for x in self.changes if x.kind == "deleted" and self.present[x.path].kind == "folder"]
        restore.restore([x for x in self.changes if x not in folders], Path(self.root))
        for folder in reversed(folders):
            with suppress(OSError):  # it holds ignored files, which were never captured and must not be lost
                if os.path.realpath(path := os.path.join(self.root, folder.path)) == path:
                    os.rmdir(path)


def moments(log: Log) -> list[Moment]:
    found, requests = [], 0
    for place, record in enumerate(log.records):
        requests += isinstance(record.event, e.ModelRequested)
        if isinstance(record.event, e.TurnStarted) and record.event.content:
            found.append(Moment(place, requests + 1, text_of(record.event.content)))
    return found


def back_to(log: Log, moment: Moment, present: Files) -> Rewind:
    """`present` is the workspace as it is now, which `log` must already have captured, for the undo's sake."""
    workspace = fold_all(log.records).workspace
    foreign = any(isinstance(x.event, e.SessionForked) and x.event.foreign for x in log.records[moment.place :])
    forked = e.SessionForked(parent=log.session, at=moment.request, workspace=workspace, foreign=foreign)
    return return_to(Log.of(fork.inherited(log.records, moment.place, forked)), present)


def left_behind(log: Log) -> str | None:
    """The session that the latest rewind left. A fork into another folder is no rewind."""
    root, parent = "", None
    for record in log.records:
        if isinstance(event := record.event, e.SessionForked):
            parent = event.parent if event.workspace.root == root else None
        if isinstance(event, e.SessionStarted | e.SessionForked):
            root = event.workspace.root
    return parent


def return_to(log: Log, present: Files) -> Rewind:
    """To the end of a log. With the session that a rewind left, this is its undo."""
    target = snapshots.latest(log.records)
    if target.problem:
        raise AgencError(f"The files of that moment were not captured: {target.problem}. Choose another turn.")
    root, changes = fold_all(log.records).workspace.root, []
    for path in sorted(present.keys() | target.files.keys()):
        now, then = present.get(path), target.files.get(path, FileEntry(path=path, kind="deleted"))
        # What was never captured could not be brought back, so it is left alone.
        replaces_a_folder = now and now.kind == "folder" and then.kind in ("file", "symlink")
        if replaces_a_folder and _holds_uncaptured(root, path, present):
            raise AgencError(f"{path} was a file then, and is now a folder with ignored files. Move it aside first.")
        if now != then and "skipped" not in (then.kind, now and now.kind):
            changes.append(then)
    restore.check(changes, log)
    return Rewind(log, root, tuple(changes), present)


def _holds_uncaptured(root: str, folder: str, present: Files) -> bool:
    inside = (str(path.relative_to(root)) for path in Path(root, folder).rglob("*"))
    return any(path not in present or present[path].kind == "skipped" for path in inside)
