"""The user's own system prompt, and the user's choice of tools."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from agenc_es.config import disk
from agenc_es.config.files import Layer
from agenc_es.config.options import BUILT_IN_TOOLS, DEFAULT, did_you_mean
from agenc_es.util.errors import BadInput

FIELDS = ("system_prompt", "append_system_prompt", "tools")


def require_file_within(root: str, layer: Layer) -> None:
    """Trust covers a project's config and not the file that it names, which could become a symlink to a secret."""
    path = layer.get("system_prompt_file", DEFAULT)
    if path != DEFAULT and not Path(real := os.path.realpath(path)).is_relative_to(root):
        cause = f"system_prompt_file in the project's config leads out of the project, to {real}."
        raise BadInput(f"{cause} Keep the file in the project, or name it with --system-prompt-file.")


def system_prompt(layers: Iterable[Layer], read: Callable[[Path], str]) -> str:
    """The text of the last layer that has one. A resumed session's layer has the text, so no file is read for it."""
    last = [layer for layer in layers if layer.keys() & {"system_prompt", "system_prompt_file"}][-1]
    if (path := last.get("system_prompt_file")) in (None, DEFAULT):
        return str(last.get("system_prompt", ""))
    return read_file(Path(path), read)


def read_file(path: Path, read: Callable[[Path], str] = disk.read) -> str:
    if not (text := read(path).strip()):
        raise BadInput(f"The system prompt in {path} is empty. Write one there, or give `{DEFAULT}` as the file.")
    if "\0" in text:
        raise BadInput(f"{path} is not a text file. Give the system prompt as plain text.")
    return text


def names_server(name: str, server: str) -> bool:
    """Whether a name in `--tools` is that of this MCP server, or of a tool of it."""
    return bool(re.match(rf"mcp(\.{server}(\.|$)|__{server}(__|$))", name))


def check_tools(names: Iterable[str], servers: Collection[str]) -> None:
    """Which tools a server has is known only once it has started."""
    known = [*BUILT_IN_TOOLS, *(f"mcp.{server}" for server in servers)]
    for name in names:
        if name not in known and not any(names_server(name, server) for server in servers):
            choices = f"The tools are {', '.join(known)}{', and mcp.SERVER.TOOL for one of a server' * bool(servers)}."
            cause = "belongs to no configured MCP server" if name.startswith("mcp") else "is not a tool"
            raise BadInput(f"{name} in --tools or `tools` {cause}.{did_you_mean(name, known)} {choices}")
