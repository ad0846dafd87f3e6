"""`agenc trust`."""

from pathlib import Path

import click

from agenc_es.config import claude_hooks, mcp_json
from agenc_es.config import trust as trusted
from agenc_es.config.home import agenc_home
from agenc_es.config.project import workspace_at
from agenc_es.ui import plain
from agenc_es.util.errors import BadInput


@click.command()
@click.argument("folder", default=".")
@click.option("--revoke", is_flag=True, help="Stop trusting the project.")
def trust(folder: str, revoke: bool) -> None:
    """Let a project's own config, MCP servers and hooks take effect.

    Read the project's .agenc/config.toml, .agenc/config.local.toml, .mcp.json and the hooks in .claude first: they can
    run commands and loosen the sandbox. Trust lasts until they change. FOLDER is the current folder by default.

    \b
    Examples:
      agenc trust
      agenc trust --revoke ~/src/app
    """
    if not Path(folder).is_dir():
        raise BadInput(f"{folder} is not a folder. Name the project whose config you have read.")
    root, home = workspace_at(folder).root, agenc_home()
    if revoke:
        trusted.revoke(root, home)
        plain.say(f"{root} is no longer trusted.")
        return
    trusted.grant(project := trusted.read(root, home), home)
    names = ", ".join(path.name for path in project.contents) or "it has no config yet"
    plain.say(f"{root} is trusted until its config changes ({names}).")
    _trust_hooks(root, home)
    try:
        servers = trusted.read_servers(root)
        entries = mcp_json.entries_of(servers)
    except BadInput as error:
        plain.note(f"warning: {error} It was not trusted.")
        return
    if entries:
        trusted.grant(servers, home)
        plain.say(f"The servers in its .mcp.json are trusted until that file changes ({', '.join(entries)}).")


def _trust_hooks(root: str, home: Path) -> None:
    project = claude_hooks.as_written(root)
    try:
        hooks = claude_hooks.parsed(project, lambda text: plain.note(f"warning: {text}"))
    except BadInput as error:
        plain.note(f"warning: {error} The hooks in .claude were not trusted.")
        return
    if project.contents or trusted.has_lapsed(project, home):
        trusted.grant(project, home)
        plain.say(f"The hooks in its .claude are trusted until they change{':' if hooks else '. None will run.'}")
    for hook in hooks:
        plain.say(
            f"  {hook.event}: {plain.one_line(hook.command, 200)}{'' if hook.sandbox else ' [outside the sandbox]'}"
        )
