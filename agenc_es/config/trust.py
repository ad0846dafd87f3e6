"""Which projects' own config may be used. Trust is given to a config as it stands, and lapses if it changes.

A project's `.mcp.json` is trusted separately from its `.agenc` files, so that a change to one leaves the other trusted.
So are the hooks in its Claude Code settings. Trust in hooks covers the scripts that the model is kept from changing.
"""

import hashlib
import json
import os
import shlex
import time
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import frozen

from agenc_es.config import disk, hook_scripts, hooks
from agenc_es.store.log import format_time
from agenc_es.util.errors import BadInput

CONFIG_FILES = (".agenc/config.toml", ".agenc/config.local.toml")
SERVER_FILE = ".mcp.json"
_CONFIG, _SERVERS, HOOKS = "configSha256", "mcpSha256", "hooksSha256"
_DECLINED = {_SERVERS: "declinedMcpSha256", HOOKS: "declinedHooksSha256"}


@frozen
class ProjectConfig:
    """A project's config files, read once, so that what is shown, trusted and used is the same text."""

    root: str
    contents: Mapping[Path, str]
    key: str = _CONFIG  # of its digest, in the list of trusted projects
    scripts: Mapping[str, str] = {}  # the digest of each that its hooks run, by its path from `root`

    @property
    def digest(self) -> str:
        named = [[path.name, content] for path, content in self.contents.items()] + [*map(list, self.scripts.items())]
        return hashlib.sha256(json.dumps(named).encode()).hexdigest()


class Untrusted(BadInput):
    """`cause` is the message without its next step."""

    def __init__(self, project: ProjectConfig, cause: str) -> None:
        trust = f"`agenc trust {shlex.quote(project.root)}`"
        step = f"Read it, then run {trust}" if project.contents else f"Put it back, or run {trust} to accept that"
        super().__init__(f"{cause} {step}. To run without it, give --ignore-project-config.")
        self.project, self.cause = project, cause


def config_files(root: str, home: Path) -> list[Path]:
    """Every file of the project that can configure an MCP server, and so hold its secrets."""
    return [*_own_files(root, home), *filter(os.path.isfile, [Path(root, SERVER_FILE)])]


def _own_files(root: str, home: Path) -> list[Path]:
    paths = [] if os.path.realpath(Path(root, ".agenc")) == str(home) else [Path(root, name) for name in CONFIG_FILES]
    return [path for path in paths if os.path.isfile(path)]


def read(root: str, home: Path) -> ProjectConfig:
    contents, tables = {path: disk.read(path) for path in _own_files(root, home)}, []
    for content in contents.values():
        with suppress(ValueError, RecursionError):  # loading it reports these
            tables.append(tomllib.loads(content).get("hooks") if "hooks" in content else None)
    return ProjectConfig(root, contents, _CONFIG, script_digests(root, tables))


def script_digests(root: str, hook_tables: Iterable[object]) -> dict[str, str]:
    """Of the guarded scripts in the project. `hook_tables` has each file's `hooks`, as yet unchecked."""
    found = {}
    for path in hook_scripts.guarded((x for each in hook_tables for x in hooks.valid_in(each)), [root], "~"):
        if Path(path).is_relative_to(root) and os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                found[os.path.relpath(path, root)] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def read_servers(root: str) -> ProjectConfig:
    path = Path(root, SERVER_FILE)
    return ProjectConfig(root, {path: disk.read(path)} if os.path.isfile(path) else {}, _SERVERS)


def is_trusted(project: ProjectConfig, home: Path) -> bool:
    return project.digest in _digests(project.root, project.key, home)


def has_lapsed(project: ProjectConfig, home: Path) -> bool:
    """Whether the user trusted some other content, and so expects it to be in force."""
    return bool({*_digests(project.root, project.key, home)} - {project.digest, ProjectConfig("", {}).digest})


def is_decided(project: ProjectConfig, home: Path) -> bool:
    """Whether the user has trusted or declined these servers or hooks as they stand."""
    return is_trusted(project, home) or project.digest in _digests(project.root, _DECLINED[project.key], home)


def read_trusted(root: str, home: Path) -> ProjectConfig:
    """Raises `Untrusted`. An entry with no digest, as AgenC Core writes them, trusts nothing."""
    project = read(root, home)
    digests = _digests(root, _CONFIG, home)
    if project.digest in digests or not (digests or project.contents):
        return project
    if not project.contents:
        raise Untrusted(project, f"The config that you trusted in {Path(root, '.agenc')} is gone.")
    names = " and ".join(map(str, project.contents))
    changed = f"it, or its hooks' {' or '.join(project.scripts)}," if project.scripts else "it"
    raise Untrusted(project, f"The config in {names} is not trusted{f': {changed} has changed' if digests else ''}.")


def grant(project: ProjectConfig, home: Path) -> None:
    _update(project.root, {"trustedAt": format_time(time.time()), project.key: project.digest}, home)


def decline(project: ProjectConfig, home: Path) -> None:
    _update(project.root, {_DECLINED[project.key]: project.digest}, home)


def revoke(root: str, home: Path) -> None:
    _replace_entries(root, [], home)


def _digests(root: str, key: str, home: Path) -> list[str]:
    return [entry[key] for entry in _entries(home) if entry.get("path") == root and key in entry]


def _update(root: str, fields: dict[str, str], home: Path) -> None:
    kept = {key: value for entry in _entries(home) if entry.get("path") == root for key, value in entry.items()}
    _replace_entries(root, [{"path": root} | kept | fields], home)


def _replace_entries(root: str, new: list[dict[str, str]], home: Path) -> None:
    from agenc_es.store.database import explained  # slow to import, and not needed to read a config

    entries = [entry for entry in _entries(home) if entry.get("path") != root] + new
    path = home / "trusted-projects.json"
    with explained(path):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with disk.temporary_beside(
            path, json.dumps({"version": 1, "trustedProjects": entries}, indent=2) + "\n"
        ) as temporary:
            temporary.replace(path)


def _entries(home: Path) -> list[dict[str, Any]]:
    path = home / "trusted-projects.json"
    if not os.path.exists(path):
        return []
    try:
        return [dict(entry) for entry in json.loads(disk.read(path))["trustedProjects"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise BadInput(
            f"{path} is not a list of trusted projects. Fix it, or remove it and run `agenc trust` in each project."
        ) from None
