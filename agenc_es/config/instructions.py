"""Finding and reading instruction files, such as AGENTS.md."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from agenc_es.config.project import nearest_with
from agenc_es.events.host import Instructions, Workspace
from agenc_es.util import decoding

_NAMES = ("AGENC.override.md", "AGENC.md", "AGENTS.md", "CLAUDE.md")


def for_session(
    home: Path, workspace: Workspace, limit: int, environment: Mapping[str, str] = os.environ
) -> list[Instructions]:
    """The user's, then those from the repository's root down, then AGENC.local.md: at most `limit` bytes in all."""
    root, cwd = Path(workspace.root), Path(workspace.cwd)
    top = nearest_with((".git",), root, environment) or root
    paths = [file_in(folder, top) for folder in reversed((cwd, *cwd.parents)) if folder.is_relative_to(top)]
    paths += [path for folder in (top, root) if _is_inside(path := folder / "AGENC.local.md", top)]
    names = {home / "AGENC.md": "the user's AGENC.md"} | {x: os.path.relpath(x, root) for x in paths if x}
    found = []
    for path, name in names.items() if limit else ():
        try:
            content, size = read(path, limit)
        except (FileNotFoundError, NotADirectoryError):
            continue
        if content:
            found.append(Instructions(path=name, text=content))
            limit = max(0, limit - size)
    return found


def file_in(folder: Path, top: Path) -> Path | None:
    """The one file that counts in a folder of the repository at `top`."""
    return next((path for name in _NAMES if _is_inside(path := folder / name, top)), None)


def read(path: Path, limit: int) -> tuple[str, int]:
    """The text and its bytes. With no room left, the text still tells the model of the file.

    A byte that is not UTF-8 is shown as an escape: a benchmark's run must not end for a repository's old file.
    """
    with path.open("rb") as file:
        data = file.read(limit + 1)
    content = decoding.decode(data[:limit], "backslashreplace")
    if len(data) > limit:
        content = re.sub(r"(\\x[0-9a-f]{2})+$", "", content).rstrip()  # half a character
        content += "\n[The rest is over the size limit; read the file for it.]"
    return content.strip(), len(data)


def _is_inside(path: Path, top: Path) -> bool:
    """A repository's symlink must not send a file from elsewhere to the provider."""
    return os.path.isfile(path) and Path(os.path.realpath(path)).is_relative_to(top)
