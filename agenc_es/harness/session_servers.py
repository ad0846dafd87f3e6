"""A session's MCP servers, which outlive a turn, and the secrets that their config holds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agenc_es.config import trust
from agenc_es.config.keys import Keys
from agenc_es.config.load import Config
from agenc_es.config.own_prompt import names_server
from agenc_es.events.host import ServerTool
from agenc_es.tools.mcp.secrets import secrets_of
from agenc_es.tools.mcp.tool import wire_name
from agenc_es.util.errors import BadInput
from agenc_es.util.redaction import Redactor

if TYPE_CHECKING:
    from agenc_es.tools.mcp.servers import Servers


class SessionServers:
    """`running` is None until a config names a server. `secret_files` are the config files that may hold secrets."""

    def __init__(self, home: Path) -> None:
        self.running: Servers | None = None
        self.secret_files: list[str] = []
        self._home = home

    def start(
        self, config: Config, root: str, keys: Keys, stop: Callable[[], bool]
    ) -> tuple[tuple[ServerTool, ...], list[str]]:
        """Called before each turn. Returns the tools and any warnings."""
        if not (config.servers or self.running):
            return (), []
        from agenc_es.tools.mcp.servers import Servers  # asyncio is slow to import

        if any(server.env or server.headers for server in config.servers):
            self.secret_files = [str(path) for path in trust.config_files(root, self._home)]
        self.running = self.running or Servers(root, keys.withheld(), keys.redactor)
        names = config.settings.tools
        wanted = [x for x in config.servers if names is None or any(names_server(name, x.name) for name in names)]
        tools, problems = self.running.start(wanted, stop)
        return tools if names is None else _chosen(tools, names), [each.warning for each in problems]

    def close(self, *, hurry: bool) -> None:
        if self.running:
            self.running.close(hurry=hurry)


def _chosen(tools: Sequence[ServerTool], names: Sequence[str]) -> tuple[ServerTool, ...]:
    """The tools that `--tools` names, by their own names or their server's. A server that failed has no tool."""
    spellings = {
        x: {wire_name(x.server, x.name), f"mcp.{x.server}.{x.name}", f"mcp.{x.server}", f"mcp__{x.server}"}
        for x in tools
    }
    for name in names:
        offered = [f"mcp.{tool.server}.{tool.name}" for tool in tools if names_server(name, tool.server)]
        if offered and not any(name in each for each in spellings.values()):
            raise BadInput(f"{name} in --tools or `tools` is not a tool. That server offers {', '.join(offered)}.")
    return tuple(tool for tool in tools if not spellings[tool].isdisjoint(names))


def with_server_secrets(redactor: Redactor, config: Config, keys: Keys) -> Redactor:
    secrets = Redactor.of(secrets_of(config.servers, keys.withheld()))
    return Redactor({*redactor.fingerprints, *keys.redactor.fingerprints, *secrets.fingerprints})
