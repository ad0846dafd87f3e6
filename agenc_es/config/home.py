"""The user's home folder, agenc's own folder, and the store in it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agenc_es.util.errors import BadInput, StoreError

if TYPE_CHECKING:
    from agenc_es.store.store import Store


def user_home(environment: Mapping[str, str] = os.environ) -> str:
    """The real path of `HOME`. An environment without one gets this process's."""
    return os.path.realpath(environment.get("HOME") or os.path.expanduser("~"))


def expand_user(path: str, home: str) -> str:
    """Like `os.path.expanduser`, with `home` as the meaning of `~`."""
    return home.rstrip("/") + "/" + path[2:] if path.partition("/")[0] == "~" else os.path.expanduser(path)


def agenc_home(environment: Mapping[str, str] = os.environ) -> Path:
    return Path(os.path.realpath(expand_user(environment.get("AGENC_HOME") or "~/.agenc", user_home(environment))))


def open_store() -> Store:
    from agenc_es.store.store import Store  # slow to import, and not needed for a transcript

    return Store(agenc_home())


def has_store(home: Path | None = None) -> bool:
    """A home that cannot be read is an error, not an empty store. A store that was lost counts: opening it says so."""
    from agenc_es.store.damage import has_remains

    path = (home or agenc_home()) / "events.db"
    try:
        with suppress(FileNotFoundError):
            return bool(os.lstat(path))
        return has_remains(path)
    except OSError as error:
        advice = "Check that folder, or set AGENC_HOME to another."
        raise StoreError(f"Cannot look in {path.parent}: {error.strerror}. {advice}") from None


def store_containing(name: str) -> Store:
    """Open the store to look for the session `name`. This never creates a store."""
    if not has_store():
        advice = "Run `agenc -p TASK` first, or set AGENC_HOME if your sessions are elsewhere."
        raise BadInput(f"There is no session {name!r}: nothing has been recorded in {agenc_home()}. {advice}")
    return open_store()
