"""The questions about a project's config, `.mcp.json` and Claude Code hooks, where they are not trusted yet."""

from collections.abc import Iterator

import click

from agenc_es.config import claude_hooks, mcp_json, trust
from agenc_es.config.load import SessionOptions
from agenc_es.ui import plain
from agenc_es.util.errors import BadInput


def trust_request(error: trust.Untrusted) -> tuple[str, str]:
    """What to show of an untrusted config, and the question to ask."""
    if not error.project.contents:
        return (
            error.cause,
            "Accept that the project has no hooks?"
            if error.project.key == trust.HOOKS
            else "Accept that the project has no config?",
        )
    warning = "A project's config can choose the model, allow commands and start programs."
    return "\n".join([error.cause, *_listing(error.project), warning]), "Trust it?"


def ask_about_servers(options: SessionOptions, root: str) -> bool:
    """Show `.mcp.json` and ask, once for each content. Returns whether the user has just trusted it."""
    try:
        project = trust.read_servers(root)
        if options.ignore_project or not mcp_json.entries_of(project) or trust.is_decided(project, options.home):
            return False
    except BadInput:  # loading the config warns of it
        return False
    plain.say("\n".join(_listing(project)))
    plain.say("These MCP servers would run outside the sandbox, with your rights and the variables that they name.")
    return _trust_or_decline(project, options)


def ask_about_hooks(options: SessionOptions, root: str) -> bool:
    """Likewise for the hooks in `.claude`."""
    project = claude_hooks.as_written(root)
    try:
        ignored = options.ignores(root)
        if ignored or not claude_hooks.parsed(project, lambda _: None) or trust.is_decided(project, options.home):
            return False
    except BadInput:  # `agenc trust`, which the warning names, says what is wrong
        return False
    plain.say("\n".join(_listing(project)))
    plain.say("These hooks would run without asking, and can approve calls.")
    plain.say("They run in the sandbox, unless they say otherwise or only append to a log or send a notification.")
    return _trust_or_decline(project, options)


def _trust_or_decline(project: trust.ProjectConfig, options: SessionOptions) -> bool:
    trusted = click.confirm("Trust them?", default=False)
    (trust.grant if trusted else trust.decline)(project, options.home)
    return trusted


def _listing(project: trust.ProjectConfig) -> Iterator[str]:
    for path, content in project.contents.items():
        yield from (f"{path}:", *(f"  │ {line}" for line in content.splitlines()), "")
    if project.scripts:
        yield f"Its hooks run {', '.join(project.scripts)}."
