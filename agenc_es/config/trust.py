"""Which projects' own config may be used. Trust is given to a config as it stands, and lapses if it changes."""

import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any

from agenc_es.config import disk
from agenc_es.events.database import explained
from agenc_es.events.errors import BadInput
from agenc_es.events.log import format_time


def config_files(root: str, home: Path) -> list[Path]:
    folder = Path(root, ".agenc")
    paths = [] if os.path.realpath(folder) == str(home) else [folder / "config.toml", folder / "config.local.toml"]
    return [path for path in paths if os.path.isfile(path)]


def is_trusted(root: str, home: Path) -> bool:
    """An entry with no digest, as AgenC Core writes them, trusts the folder whatever its config."""
    entries = [entry for entry in _entries(home) if entry.get("path") == root]
    return any("configSha256" not in entry or entry["configSha256"] == _digest(root, home) for entry in entries)


def set_trust(root: str, home: Path, *, trusted: bool) -> None:
    entries = [entry for entry in _entries(home) if entry.get("path") != root]
    if trusted:
        entries.append({"path": root, "trustedAt": format_time(time.time()), "configSha256": _digest(root, home)})
    path = home / "trusted-projects.json"
    with explained(path):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with disk.draft_of(path, json.dumps({"version": 1, "trustedProjects": entries}, indent=2) + "\n") as draft:
            draft.replace(path)


def _entries(home: Path) -> list[dict[str, Any]]:
    path = home / "trusted-projects.json"
    if not path.exists():
        return []
    try:
        return [dict(entry) for entry in json.loads(disk.read(path))["trustedProjects"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise BadInput(
            f"{path} is not a list of trusted projects. Mend it, or remove it and trust them again."
        ) from None


def _digest(root: str, home: Path) -> str:
    contents = [[path.name, disk.read(path)] for path in config_files(root, home)]
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()
