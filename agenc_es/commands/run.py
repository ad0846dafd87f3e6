"""`agenc` and `agenc -p`: the default command. `agenc --help` imports this, so slow imports wait until it runs."""

from __future__ import annotations

import os
import shlex
import sys
from typing import TYPE_CHECKING, Any

import click

from agenc_es import __version__
from agenc_es.commands._help import MainCommand
from agenc_es.commands._options import Flags, run_headless, run_options, session_options
from agenc_es.commands._usage_errors import mistyped_command
from agenc_es.util.errors import BadInput

if TYPE_CHECKING:
    from agenc_es.config.load import SessionOptions
    from agenc_es.harness.headless_turn import Prepared
    from agenc_es.ui.headless_run import HeadlessRun

_PICK = "\0"  # the value of a bare -r: no argument can hold it
_HEADLESS_ONLY = ("output_format", "input_format", "deadline", "deadline_reserve", "check", "check_timeout")


@click.command(cls=MainCommand)
@click.argument("prompt", nargs=-1)
@click.option("-c", "--continue", "continue_", is_flag=True, help="Continue this project's latest session.")
@click.option(
    "-r", "--resume", metavar="[ID]", is_flag=False, flag_value=_PICK, help="Continue session ID, or pick from a list."
)
@click.option("--moved-to", metavar="DIR", help="With -r: the session's folder has moved to DIR.")
@run_options
@click.version_option(__version__, message="agenc %(version)s")
def run(**flags: Any) -> int:
    """A coding agent whose every run is a replayable log.

    `agenc [PROMPT]` opens an interactive session. `agenc -p PROMPT` runs one task and exits; piped input is added to
    PROMPT, or is the whole task. Put -- before a PROMPT that begins with a command's name or a dash.

    `agenc COMMAND --help` explains each command below. Most take a TARGET: a session's id or the start of it, `last`
    (the latest session), a transcript, an ATIF file, or the folder of a Harbor trial or job.

    \b
    Examples:
      agenc onboard                            # pick a model and save its key
      agenc -p "make the failing test pass"    # run one task
      agenc -p -c "add a changelog entry"      # continue that session
      agenc why last                           # find out what went wrong
    """
    if flags["print_"]:
        return run_headless(flags, lambda headless: _prepare(headless, flags))
    _require_interactive(flags)
    _require_one_session(flags)
    from agenc_es.ui.terminal.start import run_terminal

    options = session_options(flags, headless=False)
    _record_move(options, flags)
    pick = flags["resume"] == _PICK
    return run_terminal(options, flags["prompt"], resume=flags["resume"], latest=flags["continue_"], pick=pick)


def _prepare(headless: HeadlessRun, flags: Flags) -> Prepared:
    _require_one_session(flags)
    if flags["resume"] == _PICK:
        raise BadInput("With -p, -r needs a session's id. `agenc ls` lists them, and -c takes the latest.")
    _record_move(headless.options, flags)
    return headless.resume(flags["resume"]) if flags["resume"] is not None or flags["continue_"] else headless.start()


def _record_move(options: SessionOptions, flags: Flags) -> None:
    if flags["moved_to"] is None:
        return
    if flags["resume"] in (None, "", _PICK):
        raise BadInput("--moved-to says where a session's folder is now. Name the session with -r ID.")
    from agenc_es.harness.session_setup import record_move

    record_move(flags["resume"], flags["moved_to"], options)


def _require_one_session(flags: Flags) -> None:
    if flags["resume"] is not None and flags["continue_"]:
        raise BadInput("-c takes the latest session and -r a named one. Give one of them.")


def _require_interactive(flags: Flags) -> None:
    after_dashes = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    if mistake := mistyped_command(flags["prompt"][: -len(after_dashes) or None]):
        raise BadInput(f"{mistake} To send it as a prompt, put -- before it: `agenc -- {shlex.join(flags['prompt'])}`.")
    for name in _HEADLESS_ONLY:
        if flags[name] is not None:
            raise BadInput(f"--{name.replace('_', '-')} is for a headless run. Add -p, or leave it out.")
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise BadInput('An interactive session needs a terminal. Give a task with -p, as in agenc -p "fix the test".')
