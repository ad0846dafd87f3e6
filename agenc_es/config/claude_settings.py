"""The deny rules in a project's Claude Code settings. They only tighten, so they need no trust."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from agenc_es.config import disk, enclosing
from agenc_es.config.rules import CLAUDE_FILES, parse_rule
from agenc_es.util.errors import BadInput
from agenc_es.util.words import clip

_ALL_TOOLS = ("Bash", "Read", "Edit", "mcp__*")
# A rule is matched against one simple command at a time, and cannot make an exception to another rule.
_UNSUPPORTED = re.compile(r"Bash\(.*(\||&&|;|[ (][<>])|(Read|Edit|Write)\(!")
_SKIP = "To run without its deny rules, give --ignore-project-config."


def deny_rules(root: str, warn: Callable[[str], None], environment: Mapping[str, str] = os.environ) -> tuple[str, ...]:
    """Each rule is written `RULE in FILE`. One warning for each file names all that is not in force."""
    rules, depth = list[str](), len(enclosing.folders_above(root, environment))
    for name in ("../" * up + file for up in range(depth, -1, -1) for file in CLAUDE_FILES):
        if not os.path.lexists(path := Path(os.path.normpath(Path(root, name)))):
            continue
        deny, unused = _read(path, warn)
        if name in CLAUDE_FILES:  # the root's hooks are `claude_hooks`' to report
            unused = [key for key in unused if key not in ("hooks", "disableAllHooks")]
        for given in deny:
            rules += (found := _translated(given.strip(), name))
            unused += [] if found else [f"the deny rule {clip(given, 200)}"]
        if unused:
            warn(f"{path}: agenc does not use all of this file. Not in force: {clip(', '.join(unused), 2000)}.")
    return tuple(dict.fromkeys(rules))


def protected_paths(root: str, deny: Iterable[str]) -> tuple[str, ...]:
    """The files that these rules came from. A mount cannot hold a symlink in place, so its folder is given too."""
    paths = [os.path.join(root, rule.file) for rule in map(parse_rule, deny) if rule and rule.file]
    paths += [os.path.dirname(path) for path in paths if os.path.islink(path)]
    return tuple(sorted({os.path.realpath(path) for path in paths}))


def _translated(given: str, file: str) -> list[str]:
    is_glob = re.fullmatch(r"[\w*]+", given) and "*" in given and not given.startswith("mcp__")
    texts = [tool for tool in _ALL_TOOLS if fnmatchcase(tool, given)] if is_glob else [given]
    return [rule for text in texts if parse_rule(rule := f"{text} in {file}") and not _UNSUPPORTED.match(text)]


def _read(path: Path, warn: Callable[[str], None]) -> tuple[list[str], list[str]]:
    """The deny rules, and the names of the other settings. A broken file stops the run if it may hold a deny rule."""
    if not os.path.isfile(path):
        warn(f"{path} is not a file, so no deny rules were read from it.")
        return [], []
    try:
        content = disk.read(path)
    except BadInput as error:
        raise BadInput(f"{error} {_SKIP}") from None
    try:
        return _parsed(json.loads(content.rstrip() or "{}"))
    except (ValueError, RecursionError) as error:
        if "deny" in content:
            raise BadInput(f"{path} cannot be read: {error}. Correct it, then try again. {_SKIP}") from None
        warn(f"{path} cannot be read: {error}. It has no deny rules, and was ignored.")
        return [], []


def _parsed(document: Any) -> tuple[list[str], list[str]]:
    if not (isinstance(document, dict) and isinstance(permissions := document.pop("permissions", None) or {}, dict)):
        raise ValueError("it, and its permissions, must be JSON objects")
    deny = permissions.pop("deny", None) or []
    if not (isinstance(deny, list) and all(isinstance(rule, str) for rule in deny)):
        raise ValueError("permissions.deny must be a list of rules")
    others = {f"permissions.{key}": value for key, value in permissions.items()} | document
    return deny, [key for key, value in others.items() if key != "$schema" and value not in ([], {}, None)]
