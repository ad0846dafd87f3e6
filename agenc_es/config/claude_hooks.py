"""The hooks in a project's Claude Code settings. They are trusted apart from the rest of those files."""

import json
import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agenc_es.config import disk, hooks, trust
from agenc_es.config.rules import CLAUDE_FILES
from agenc_es.events.hooks import Hook
from agenc_es.util.errors import BadInput

_GUARDS = ("PreToolUse", "UserPromptSubmit")


def read(root: str, home: Path, warn: Callable[[str], None]) -> tuple[Hook, ...]:
    """The hooks, if they are trusted. After that a change stops the run, since it may have removed a guard."""
    project = as_written(root)
    if trust.is_trusted(project, home):
        return parsed(project, warn)
    if trust.has_lapsed(project, home):
        raise trust.Untrusted(
            project, f"The hooks that you trusted in {Path(root, '.claude')}, or their scripts, have changed."
        )
    if project.contents:
        names = " and ".join(map(str, project.contents))
        step = f"Read them, then run `agenc trust {shlex.quote(root)}`."
        warn(f"The hooks in {names} are not trusted, so none runs. {step}")
    return ()


def as_written(root: str) -> trust.ProjectConfig:
    """Each file's `hooks` alone, so that a change to its permissions leaves them trusted."""
    found, disabled = dict[Path, object](), False
    for path in filter(os.path.isfile, (Path(root, name) for name in CLAUDE_FILES)):
        with suppress(BadInput, ValueError, AttributeError, RecursionError):  # reading its deny rules reports these
            document = json.loads(disk.read(path))
            disabled = document.get("disableAllHooks", disabled)
            found |= {path: document["hooks"]} if document.get("hooks") else {}
    found = {} if disabled else found
    contents = {path: json.dumps({"hooks": tables}, indent=2) for path, tables in found.items()}
    return trust.ProjectConfig(root, contents, trust.HOOKS, trust.script_digests(root, found.values()))


def parsed(project: trust.ProjectConfig, warn: Callable[[str], None]) -> tuple[Hook, ...]:
    """A guard that agenc cannot run is an error. Any other such hook is left out, with a warning."""
    found = []
    for path, content in project.contents.items():
        if not isinstance(tables := json.loads(content)["hooks"], dict):
            raise BadInput(f"hooks in {path} must be an object, with a list of hooks for each event.")
        if others := [event for event in tables if event not in hooks.EVENTS and tables[event]]:
            warn(f"{path}: agenc does not have these events, so their hooks do not run: {', '.join(others)}.")
        for event in hooks.EVENTS:
            for table in hooks.flattened(tables.get(event, []), f"hooks.{event} in {path}"):
                try:
                    found.append(hooks.from_table(event, table, f"a {event} hook in {path}", warn))
                except BadInput as error:
                    if event in _GUARDS:
                        raise
                    warn(f"{error} The run goes on without that hook.")
    return tuple(dict.fromkeys(found))
