"""A project's `.mcp.json`, in Claude Code's format. No fault in it stops a run, and no message repeats a value."""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from attrs import evolve

from agenc_es.config import servers, trust
from agenc_es.config.servers import McpServer
from agenc_es.util.errors import BadInput
from agenc_es.util.words import clip

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_KEYS = {"type": "transport", "url": "endpoint", "timeout": "call_timeout", "disabledTools": "disabled_tools"}
_EXPANDED = ("command", "args", "cwd", "env", "url", "headers")
_UNUSED = ("description", "autoApprove", "alwaysAllow")  # other clients' keys, which restrict nothing


def read(root: str, home: Path, environment: Mapping[str, str], warn: Callable[[str], None]) -> dict[str, McpServer]:
    """The servers, if the file is trusted. `environment` must already be free of providers' keys."""
    path = Path(root, trust.SERVER_FILE)
    try:
        project = trust.read_servers(root)
        entries = entries_of(project)
    except BadInput as error:
        warn(f"{error} The run goes on without its servers.")
        return {}
    if entries and not trust.is_trusted(project, home):
        warn(
            f"{path} is not trusted, or has changed, so its servers are left out: {clip(', '.join(entries), 300)}. "
            f"Read it, then run `agenc trust {shlex.quote(root)}`."
        )
        return {}
    found, variables = {}, {**environment, "CLAUDE_PROJECT_DIR": root}
    for name, entry in entries.items():
        try:
            if server := _server(name, entry, f"the server {name} in {path}", variables, warn):
                found[server.name] = server
        except BadInput as error:
            warn(f"{error} The run goes on without that server.")
    return found


def entries_of(project: trust.ProjectConfig) -> dict[str, Any]:
    """Each server's entry, by name, as it is written."""
    for path, content in project.contents.items():
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"{path} is not valid JSON: {error}.") from None
        if not (isinstance(document, dict) and isinstance(entries := document.get("mcpServers"), dict)):
            raise BadInput(f'{path} must have the form {{"mcpServers": {{"NAME": {{...}}}}}}.')
        return entries
    return {}


def _server(
    name: str, entry: object, where: str, environment: Mapping[str, str], warn: Callable[[str], None]
) -> McpServer | None:
    if not isinstance(entry, dict):
        raise BadInput(f"The entry of {where} must be an object, with a command or a url.")
    if entry.get("disabled"):
        return None
    used: dict[str, str] = {}

    def value_of(found: re.Match[str]) -> str:
        variable, default = found.groups()
        if default is not None and not environment.get(variable):
            return str(default)
        if variable not in environment:
            raise BadInput(f"{variable}, which {where} needs, is not set, or is a provider's key.")
        return used.setdefault(variable, environment[variable])

    def expand(value: object) -> object:
        return _VARIABLE.sub(value_of, value) if isinstance(value, str) else value

    table: dict[str, Any] = {}
    for key, value in dict[str, Any](entry).items():
        if key in _EXPANDED and isinstance(value, dict):
            value = {inner: expand(item) for inner, item in value.items()}
        elif key in _EXPANDED:
            value = list(map(expand, value)) if isinstance(value, list) else expand(value)
        if key not in ("disabled", *_UNUSED) and value is not None:
            table[_KEYS.get(key, key)] = "http" if (key, value) == ("type", "streamable-http") else value
    spelling = {ours: theirs for theirs, ours in _KEYS.items()}
    server = servers.from_table(re.sub(r"[^\w-]", "_", name, flags=re.ASCII), table, where, warn, spelling)
    return server and evolve(server, expanded=tuple(used.items()))
