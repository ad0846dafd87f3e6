"""The workspace's files in a recording of another agent, captured by the rules that hold for agenc's own runs."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from attrs import evolve

from agenc_es.config import claude_settings, disk, enclosing, files, trust
from agenc_es.config.home import user_home
from agenc_es.config.rules import path_rule
from agenc_es.events.blob import Blob
from agenc_es.events.facts import FileEntry
from agenc_es.events.host import GitHead, Workspace
from agenc_es.store.store import Store
from agenc_es.system.mounts import STORE_ENTRIES
from agenc_es.system.sandbox.home import private_paths
from agenc_es.system.workspace_capture import Capture
from agenc_es.util.redaction import Redactor

Captured = tuple[tuple[FileEntry, ...], GitHead | None]  # the files that changed, and git's HEAD if it did


class WorkspaceFiles:
    """The starting files are read before the command starts, but are stored only after its first call.

    By then its key is known, and a file that holds it can be left out. Meanwhile they wait in a file with no name.
    """

    def __init__(self, workspace: Workspace, store: Store, session: str, redactor: Redactor, deny: Sequence[str]):
        self._store, self._session, self._redactor = store, session, redactor
        self._waiting = tempfile.TemporaryFile(dir=store.home)  # noqa: SIM115
        root, home = workspace.root, user_home()
        hidden = [each for each in private_paths(home, ()) if each != root]
        self._capture = Capture(
            root,
            None,
            excluded=[str(store.home), *hidden, *(str(store.home / name) for name in STORE_ENTRIES)],
            redactor=redactor,
            keep=self._keep,
            secret=lambda path: bool(deny and path_rule(deny, "read", path, root=root, home=home)),
        )
        self._starting = self._capture.changes()
        self._starting_head = self._capture.changed_head()

    def starting(self) -> Captured:
        """Store the starting files. It is called once, before `changes`."""
        entries = []
        with self._waiting:
            for at in range(0, len(self._starting), 256):
                batch = [self._without_key(entry) for entry in self._starting[at : at + 256]]
                blobs = [entry.content for entry in batch if entry.content]
                kept = {blob.digest: blob for blob in self._store.keep(self._session, blobs)}
                entries += [evolve(entry, content=entry.content and kept[entry.content.digest]) for entry in batch]
        self._capture.known = {entry.path: entry for entry in entries if entry.kind != "rules"}
        return tuple(entries), self._starting_head

    def changes(self) -> Captured:
        return self._capture.changes(), self._capture.changed_head()

    def _without_key(self, entry: FileEntry) -> FileEntry:
        holds_key = entry.content and entry.kind != "rules" and self._redactor.finds(entry.content.read())
        return FileEntry(path=entry.path, kind="skipped") if holds_key else entry

    def _keep(self, blobs: Sequence[Blob]) -> Sequence[Blob]:
        if self._waiting.closed:
            return self._store.keep(self._session, blobs)
        kept = [Blob(x.digest, partial(self._read, self._waiting.tell(), self._waiting.write(x.read()))) for x in blobs]
        self._waiting.flush()
        return kept

    def _read(self, offset: int, size: int, _: str) -> bytes:
        return os.pread(self._waiting.fileno(), size, offset)


def capture_rules(root: str, store: Path, warn: Callable[[str], None]) -> tuple[bool, list[str]]:
    """Whether capture is on, and the deny rules. These only withhold files, so a project's config needs no trust."""
    paths = filter(os.path.isfile, (store / "config.toml", *trust.config_files(root, store)))
    layers = [files.parse(disk.read(path), path, warn, user_home()) for path in paths if path.suffix == ".toml"]
    deny = [rule for layer in layers for rule in layer.get("deny", ())]
    deny += [*enclosing.deny_rules(root), *claude_settings.deny_rules(root, warn)]
    return all(layer.get("capture", True) for layer in layers), deny


def dotenv(workspace: Workspace) -> Iterator[tuple[str, str]]:
    """The variables in the project's .env, from which many agents read their keys and their provider's address.

    The name of one that is commented out keeps its "#".
    """
    for path in dict.fromkeys((Path(workspace.root, ".env"), Path(workspace.cwd, ".env"))):
        with suppress(OSError):
            if path.is_file() and path.stat().st_size < 2**20:
                text = path.read_text(errors="replace")
                yield from re.findall(r"""(?m)^[ \t]*(?:export )?(#?.*?\w)[ \t]*=[ \t]*["']?([^\s"']+)""", text)
