"""The part of `agenc replay` that takes another agent's command, after `--`."""

import sys
from typing import Any

import click

from agenc_es.importers import targets
from agenc_es.replay.other_agent.command import AgentCommand
from agenc_es.util.errors import BadInput


class TakesAgentCommand(click.Command):
    """Gives its function `agent`: an `AgentCommand`, or None if no command follows the targets."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.params += [
            click.Option(["--home"], metavar="DIR", help="With a COMMAND: copy this folder into its empty HOME."),
            click.Option(
                ["--ignore"],
                metavar="REGEX",
                multiple=True,
                help="With a COMMAND: let matching text differ in its requests. Repeatable.",
            ),
        ]

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        if not isinstance(self.make_parser(ctx).parse_args(args[:split])[0].get("names"), tuple):
            split = len(args)  # `--` comes before the targets, and only ends the options
        rest, command, flags = super().parse_args(ctx, args[:split]), tuple(args[split + 1 :]), ctx.params
        home, ignore, flags["agent"] = flags.pop("home"), flags.pop("ignore"), None
        if (command or home or ignore) and not ctx.resilient_parsing:
            if flags["update"] or flags.get("accept"):
                raise BadInput("Only agenc's own runs can be rewritten. Record the agent again with `agenc record`.")
            flags["agent"] = AgentCommand(command, home, ignore, _stdin(flags) if command else b"")
        return rest


def _stdin(flags: dict[str, Any]) -> bytes | None:
    """One run reads it directly, if it wants to. Several each get a copy."""
    if sys.stdin.isatty():
        return b""
    is_one_run = len(targets.expand(flags["names"])) == 1 and not flags.get("fault")
    return None if is_one_run else sys.stdin.buffer.read()
