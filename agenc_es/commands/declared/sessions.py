"""The commands that set agenc up, and keep the store and what runs leave behind."""

from typing import Any

import click

from agenc_es.commands.declared.common import VERDICT, json_option


@click.command()
@click.option("-n", "--limit", type=click.IntRange(0), help="How many; 0 is all. Default: 20, or all with --json.")
@click.option("--search", metavar="TEXT", help="Only sessions that hold all these words.")
@json_option
def ls(**given: Any) -> int:
    """List sessions, newest first."""
    from agenc_es.commands.ls import ls

    return ls(**given)


@click.command()
@click.argument("target")
@click.option("--request", type=int, metavar="N", help="Print the exact bytes of the Nth model request, from 1.")
@click.option("--full", is_flag=True, help="Every event, with nothing shortened.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
def show(**given: Any) -> int:
    """Show a run's timeline, or one request."""
    from agenc_es.commands.show import show

    return show(**given)


@click.command()
@click.argument("target")
@click.option("--format", "format_", type=click.Choice(["atif", "transcript"]), required=True)
@click.option("-o", "--output", "destination", metavar="FILE", help="Default: standard output.")
@click.option("--with-files", is_flag=True, help="Include the workspace's files, for --execute and fork.")
@click.option("--expect", type=VERDICT, help="The verdict that its replay must give.")
@click.option("--label", metavar="TEXT", help="A line that says what the run is.")
def export(**given: Any) -> int:
    """Write a run as one file, with secrets masked."""
    from agenc_es.commands.transfer import export

    return export(**given)


@click.command("import")
@click.argument("paths", nargs=-1, required=True)
@json_option
def import_(**given: Any) -> int:
    """Copy transcripts, ATIF, trials and jobs into the store. Twice is once."""
    from agenc_es.commands.transfer import import_

    return import_(**given)


@click.command()
@json_option
def ps(**given: Any) -> int:
    """List the services that runs have left running."""
    from agenc_es.commands.services import ps

    return ps(**given)


@click.command()
@click.argument("name", metavar="ID|PID")
def stop(**given: Any) -> int:
    """Stop a service, or a session's services, with all descendants."""
    from agenc_es.commands.services import stop

    return stop(**given)


@click.command()
@click.argument("target", required=False)
def verify(**given: Any) -> int:
    """Check the hashes of one run, or of the whole store."""
    from agenc_es.commands.verify import verify

    return verify(**given)


@click.command()
@click.argument("names", metavar="ID...", nargs=-1, required=True)
def rm(**given: Any) -> int:
    """Remove sessions from the store."""
    from agenc_es.commands.rm import rm

    return rm(**given)


@click.command()
@click.argument("folder", default=".")
@click.option("--revoke", is_flag=True, help="Take the trust back.")
def trust(**given: Any) -> int:
    """Let a project's own .agenc/config.toml take effect."""
    from agenc_es.commands.trust import trust

    return trust(**given)


@click.command()
def onboard() -> int:
    """Pick a provider and a model, try them, and save the key."""
    from agenc_es.commands.onboard import onboard

    return onboard()


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(**given: Any) -> int:
    """Print the script that gives a shell Tab completion."""
    from agenc_es.commands.completion import completion

    return completion(**given)
