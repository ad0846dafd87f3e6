"""Running the command that the arguments name, and turning its errors into messages and exit codes."""

import io
import os
import sys
import warnings
from contextlib import suppress

import click

from agenc_es.commands import COMMANDS, load_command
from agenc_es.commands._usage_errors import usage_message
from agenc_es.ui import plain
from agenc_es.util.errors import AgencError, describe_error


def dispatch(arguments: list[str]) -> int:
    _open_streams()
    warnings.filterwarnings("ignore", module=r"PIL\.|<unknown>")  # of a run's images, and of Python that `ast` reads
    message = ""
    try:
        code = _run(arguments) or 0
        sys.stdout.flush()
    except click.UsageError as error:
        code, message = 2, usage_message(error, arguments)
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except (BrokenPipeError, SystemExit):  # click turns a broken pipe into an exit
        code = 141
    except (AgencError, OSError) as error:
        code, message = describe_error(error)
    except MemoryError:
        code, message = 1, "There is not enough memory for this. Raise its limit (`ulimit -v`, or the container's)."
    with suppress(OSError, ValueError):
        if message:
            plain.note(message)
        sys.stderr.flush()
        sys.stdout.flush()
    return code


def _run(arguments: list[str]) -> int | None:
    if "_AGENC_COMPLETE" in os.environ:  # set by the scripts of `agenc completion`
        from agenc_es.commands.completion import print_candidates

        print_candidates(arguments)
        return 0
    name, program = "run", "agenc"
    if arguments and arguments[0] in COMMANDS:
        name, program, arguments = arguments[0], f"agenc {arguments[0]}", arguments[1:]
    code: int | None = load_command(name).main(
        arguments, program, standalone_mode=False, help_option_names=["-h", "--help"], max_content_width=110
    )
    return code


def _open_streams() -> None:
    # A closed standard stream's number would go to the next file opened, and output with it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for name, number in ("stdout", 1), ("stderr", 2):
        stream = getattr(sys, name) or io.TextIOWrapper(io.BufferedWriter(io.FileIO(number, "w", closefd=False)))
        stream.reconfigure(errors="replace")
        setattr(sys, name, stream)
