"""Taking the conversation, the files or both back to before a turn. It is a fork in place, so it can be undone."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from attrs import frozen

from agenc_es.events import types as e
from agenc_es.events.blob import Blob
from agenc_es.events.facts import EntryKind, FileChanged, FileEntry
from agenc_es.events.parts import text_of
from agenc_es.harness.session_setup import rewound_from
from agenc_es.projections import own_rows, snapshots
from agenc_es.projections.fold import fold_all
from agenc_es.replay import fork, restore, rewind_files
from agenc_es.replay.rewind_files import FilePlan, Files
from agenc_es.store.database import explained
from agenc_es.store.log import Log, now
from agenc_es.store.store import Store
from agenc_es.system import file_backups
from agenc_es.system.access import Writes
from agenc_es.tools import registry
from agenc_es.util.errors import AgencError
from agenc_es.util.redaction import Redactor
from agenc_es.util.words import clip

_LEFT = "left.json"
_UNDONE = "undone"
_MOST_NAMED = 50

Scope = Literal["both", "conversation", "files"]


@frozen
class Backups:
    """The uncaptured files that a session's file tools, or an earlier rewind, backed up.

    In the entries returned, keys are still removed, and `skipped` means no backup.
    """

    folder: Path

    @classmethod
    def of(cls, store: Store, session: str) -> "Backups":
        return cls(store.folder(session) / file_backups.FOLDER)

    def before_calls(self, records: Iterable[e.Record], root: str, after: int) -> dict[str, FileEntry]:
        """Each file under `root` as it was before the first Edit or Write that follows event `after`."""
        found, number, writes, path = dict[str, FileEntry](), 0, False, ""
        for record in records:
            match event := record.event:
                case e.ToolCalled():
                    number, writes, path = number + 1, isinstance(registry.access_of(event), Writes), ""
                case e.PermissionDecided(verdict="allow") if writes and record.seq > after:
                    path = _inside(root, event.paths[0].real)
                    # A call that was cut off has a copy and no outcome.
                    if path and (copy := file_backups.of_call(self.folder, number, path)).exists():
                        found.setdefault(path, _entry(copy, path, "file", copy.stat().st_mode & 0o777))
                case e.ToolFinished(outcome=FileChanged(created=created)) if path:
                    found.setdefault(path, FileEntry(path=path, kind="deleted" if created else "skipped"))
        return found

    def inherit(self, parent: "Backups", calls: int) -> None:
        """Hard-link the backups of a parent session's first calls, so that they outlive it."""
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        for each in parent.folder.glob("[0-9]*"):
            if int(each.name) <= calls:
                shutil.copytree(each, self.folder / each.name, copy_function=os.link, dirs_exist_ok=True)

    def save_on_leaving(self, files: Iterable[FileEntry], redactor: Redactor) -> None:
        """Back up the uncaptured files that are about to change, as a rewind or an undo leaves this session."""
        name, listed = f"rewind-{len(list(self.folder.glob('rewind-*'))) + 1}", {}
        for entry in files:
            listed[entry.path] = entry.kind, entry.mode
            if entry.content:
                file_backups.keep(self.folder / name / entry.path, entry.content.read(), entry.mode, redactor)
        index = json.dumps({"time": now(), "folder": name, "files": listed})
        file_backups.keep(self.folder / _LEFT, index.encode(), 0o600, Redactor())

    def saved_on_leaving(self) -> tuple[float, Mapping[str, FileEntry]]:
        """When the session was last left, or 0, and the files backed up then."""
        if not (self.folder / _LEFT).exists():
            return 0, {}
        index = json.loads((self.folder / _LEFT).read_bytes())
        folder = self.folder / index["folder"]
        return index["time"], {path: _entry(folder / path, path, *rest) for path, rest in index["files"].items()}

    def record_undo(self, session: str) -> None:
        file_backups.keep(self.folder / _UNDONE, session.encode(), 0o600, Redactor())

    def undone(self) -> str | None:
        """The session that an undo left, to return to this one."""
        return path.read_text() if (path := self.folder / _UNDONE).exists() else None


def _inside(root: str, path: str) -> str:
    """The path from the root, if a rewind may change it."""
    relative = path.removeprefix(f"{root.rstrip('/')}/")
    return "" if relative == path or ".git" in relative.lower().split("/") else relative


def _entry(copy: Path, path: str, kind: EntryKind, mode: int) -> FileEntry:
    if kind not in ("file", "symlink"):
        return FileEntry(path=path, kind=kind, mode=mode)
    if not copy.exists():
        return FileEntry(path=path, kind="skipped")
    return FileEntry(path=path, kind=kind, mode=mode, content=Blob("", lambda _: copy.read_bytes()))


class RewindPoint(NamedTuple):
    """A point just before a turn: its event's index in the log, its first request's number, and its prompt."""

    position: int
    request: int
    text: str


@frozen
class CurrentSession:
    """The session that is open. `files` is the workspace as it is now, as captured in `log` for an undo."""

    store: Store
    log: Log
    files: Files
    redactor: Redactor

    @property
    def backups(self) -> Backups:
        return Backups.of(self.store, self.log.session)


@frozen
class Rewind:
    """A planned move from `present` to the end of `log`. No file of the workspace is written until `apply`."""

    present: CurrentSession
    log: Log
    files: FilePlan

    def record(self) -> None:
        """Store what an undo needs, and the new session, so that its lock can be taken before any file changes."""
        present, store = self.present, self.present.store
        replaced = (self.files.present[x.path] for x in self.files.changes)
        backups = Backups.of(store, self.log.session)
        with explained(store.path):
            present.backups.save_on_leaving([x for x in replaced if x != present.files.get(x.path)], present.redactor)
            if store.entry(self.log.session):
                backups.record_undo(present.log.session)
            else:
                backups.inherit(present.backups, sum(row.type == "tool_called" for row in self.log.rows))
        store.add(self.log, self.files.root, imported=False)
        own_rows.update(store, self.log.session)

    def apply(self) -> dict[str, str]:
        """Change the files, after `record`. Returns the failures with their reasons; `log.session` goes on anyway."""
        self.present.store.touch(self.log.session)  # an undo adds no event, yet its session is now the latest
        return self.files.apply()


def rewind_points(log: Log) -> list[RewindPoint]:
    found, requests = [], 0
    for position, record in enumerate(log.records):
        requests += isinstance(record.event, e.ModelRequested)
        if isinstance(record.event, e.TurnStarted) and record.event.content:
            found.append(RewindPoint(position, requests + 1, text_of(record.event.content)))
    return found


def back_to(present: CurrentSession, moment: RewindPoint, scope: Scope = "both") -> Rewind:
    log, state = present.log, fold_all(present.log.records)
    foreign = any(isinstance(x.event, e.SessionForked) and x.event.foreign for x in log.records[moment.position :])
    forked = e.SessionForked(
        parent=log.session, at=moment.request, workspace=state.workspace, foreign=foreign, rewind=True
    )
    records = fork.inherited(log.records, moment.position, forked)
    if revoked := tuple(each for each in fold_all(records).grants if each not in state.grants):
        records.append(e.Record(0, now(), e.GrantsRevoked(grants=revoked)))  # a rewind does not bring a grant back
    if scope == "conversation":
        return Rewind(present, Log.of(records), FilePlan(state.workspace.root, (), present.files, {}))
    planned = _plan(present, Log.of(records), moment.position, {})
    if scope == "both":
        return planned
    if state.in_turn:
        raise AgencError("The last turn was cut off, and is still open. Send a message first, or rewind both.")
    forked = e.SessionForked(parent=log.session, at=state.requests + 1, workspace=state.workspace, rewind=True)
    records = fork.inherited(log.records, len(log.records), forked)
    records.append(e.Record(0, now(), _files_rewound(moment, planned.files)))
    return Rewind(present, Log.of(records), planned.files)


def _files_rewound(moment: RewindPoint, files: FilePlan) -> e.FilesRewound:
    lines = [f"- {x.path}: {'deleted' if x.kind == 'deleted' else 'restored'}" for x in files.changes]
    lines += [f"- {path}: left as it is" for path in files.left]
    if len(lines) > _MOST_NAMED:
        lines[_MOST_NAMED:] = [f"- and {len(lines) - _MOST_NAMED} more"]
    heading = (
        f'The user put the files back as they were before the message "{clip(moment.text, 200)}". '
        "Changes made since then are gone, so read a file again before you rely on it."
    )
    return e.FilesRewound(text="\n".join([heading, *lines]))


def undo_targets(store: Store, log: Log) -> list[str]:
    """The sessions that an undo can return to: the one that an undo left, then the one that a rewind left."""
    return list(dict.fromkeys(filter(None, (Backups.of(store, log.session).undone(), rewound_from(log)))))


def return_to(present: CurrentSession, session: str) -> Rewind:
    """Plan an undo, to one of the `undo_targets` as it was left."""
    log, (when, backups) = present.store.load(session), Backups.of(present.store, session).saved_on_leaving()
    when = when or log.records[-1].time
    return _plan(present, log, sum(record.time <= when for record in present.log.records), backups)


def _plan(present: CurrentSession, log: Log, after: int, backups: Files) -> Rewind:
    """The file tools' changes after the present session's event `after` are reverted, captured or not."""
    target, root = snapshots.latest(log.records), fold_all(log.records).workspace.root
    if target.problem:
        raise AgencError(f"The files of that moment were not captured: {target.problem}. Choose another turn.")
    backups = {**present.backups.before_calls(present.log.records, root, after), **backups}
    files = rewind_files.plan(root, present.files, target, backups, present.redactor)
    restore.check([x for x in files.changes if x.kind == "deleted" or x == target.files.get(x.path)], log)
    return Rewind(present, log, files)
