"""The projects that enclose a workspace.

Anyone who can write in a project can make a folder of it a root, as `git init` or `npm init` does. So the deny rules
of the projects above a root stay in force. They only tighten, and so need no trust.
"""

import os
import tomllib
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

from agenc_es.config import disk, options
from agenc_es.config.project import project_root
from agenc_es.config.rules import from_below
from agenc_es.config.trust import CONFIG_FILES
from agenc_es.util.errors import BadInput


def folders_above(root: str, environment: Mapping[str, str] = os.environ) -> list[Path]:
    """Nearest first, up to the outermost project's root. A worktree in `.claude` has its own copy of the rules."""
    top = Path(root)
    while outer := project_root(top.parent, environment):
        top = outer
    return list(takewhile(lambda folder: folder.is_relative_to(top) and folder.name != ".claude", Path(root).parents))


def deny_rules(root: str, environment: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    """The deny rules in the `.agenc` files above `root`, with their paths written from `root`."""
    return tuple(
        from_below(rule, levels)
        for levels, folder in enumerate(folders_above(root, environment), 1)
        for name in CONFIG_FILES
        if os.path.isfile(folder / name)
        for rule in _read(folder / name)
    )


def _read(path: Path) -> tuple[str, ...]:
    """A broken file stops the run if it may hold a deny rule."""
    if "deny" not in (content := disk.read(path)):
        return ()
    try:
        deny = tomllib.loads(content).get("permissions", {}).get("deny", [])
    except (tomllib.TOMLDecodeError, AttributeError, RecursionError) as error:
        advice = "Correct it, or give --ignore-project-config."
        raise BadInput(f"The deny rules in {path} cannot be read: {error}. {advice}") from None
    return tuple(options.checked(options.each(options.rule, "rules"), deny, f"permissions.deny in {path}"))
