"""`agenc record`."""

import click

from agenc_es.recorder.command import exit_like
from agenc_es.recorder.record import record_command
from agenc_es.ui import plain
from agenc_es.util import startup
from agenc_es.util.errors import BadInput


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
@click.option(
    "--upstream", metavar="URL", help="Forward calls to this base URL. Default: where each variable pointed before."
)
def record(command: tuple[str, ...], upstream: str | None) -> int:
    """Run another agent, and record its model calls as a session.

    COMMAND runs with OPENAI_BASE_URL, OPENAI_API_BASE and ANTHROPIC_BASE_URL pointing at a recording proxy on loopback.
    For an agent that takes its address as a flag, write {url} in an argument, or read AGENC_RECORD_URL.

    Keys are never stored. The exit code is the command's.

    \b
    Examples:
      agenc record -- claude -p "fix the test"
      agenc record --upstream http://localhost:8000/v1 -- my-agent --api '{url}/v1'
    """
    if not command:
        raise BadInput('Give the agent\'s command, as in `agenc record -- claude -p "fix the test"`.')
    startup.resume_gc()
    return exit_like(record_command(command, upstream, plain.note))
