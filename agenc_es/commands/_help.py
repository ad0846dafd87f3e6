"""The layout of the two long help pages: a run's flags by topic, and the commands by job."""

import click

from agenc_es.commands import COMMANDS, COMMANDS_BY_JOB

_HEADINGS = {  # by the first flag under each
    "--provider": "Model",
    "--permission-mode": "Permissions",
    "--budget": "Limits and finishing",
    "--light": "Prompt, tools and skills",
    "--config": "Other options",
}


class RunCommand(click.Command):
    """A command that takes the flags of a run."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections, heading = dict[str, list[tuple[str, str]]](), "Options"
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                heading = _HEADINGS.get(parameter.opts[0], heading)
                sections.setdefault(heading, []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)


class MainCommand(RunCommand):
    """`agenc` itself. Its help also lists the other commands, without importing them."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, commands in COMMANDS_BY_JOB.items():
            with formatter.section(f"Commands to {job}"):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in commands.items()])
