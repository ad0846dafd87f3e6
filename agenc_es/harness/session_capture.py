"""Setting up the capture of a session's workspace: which files it may read, and what it can take from the last one."""

import os
from collections.abc import Sequence, Set

from agenc_es.config.rules import path_rule
from agenc_es.events.host import Host
from agenc_es.projections.snapshots import Snapshot
from agenc_es.store.store import Store
from agenc_es.system.mounts import STORE_ENTRIES
from agenc_es.system.workspace_capture import Capture
from agenc_es.util.redaction import Redactor


class SessionCaptures:
    """A capture continues from the last one if it may read the same files, so unchanged files are not read again."""

    def __init__(self, store: Store, session: str) -> None:
        self._store, self._session = store, session
        self._last: Capture | None = None
        self._last_limits: object = None  # everything that decided which files it could read

    def create(
        self, root: str, snapshot: Snapshot, host: Host, redactor: Redactor, deny: Sequence[str], secret_files: Set[str]
    ) -> Capture:
        def is_secret(path: str) -> bool:
            return path in secret_files or bool(deny and path_rule(deny, "read", path, root=root, home=host.home))

        capture = Capture(
            root,
            snapshot.files if snapshot.taken else None,
            excluded=[host.store, *host.hidden, *(os.path.join(host.store, name) for name in STORE_ENTRIES)],
            redactor=redactor,
            keep=lambda blobs: self._store.keep(self._session, blobs),
            secret=is_secret,
            rules=snapshot.rules,
            head=snapshot.head,
        )
        limits = root, host.store, host.hidden, host.home, secret_files, tuple(deny), redactor.fingerprints
        if self._last and self._last_limits == limits:
            capture.continue_from(self._last)
        self._last, self._last_limits = capture, limits
        return capture
