"""The task's text, from the arguments or else from standard input."""

import fcntl
import json
import os
import select
import termios
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from agenc_es.events import text
from agenc_es.events.errors import BadInput

MAX_BYTES = 16 * 2**20
_PATIENCE = 2.0  # seconds before saying what the wait is for or, when a task is optional, going on without one


def read(
    words: Sequence[str], *, as_json: bool, optional: bool, deadline: float | None, warn: Callable[[str], None]
) -> str:
    """A lone `-` names standard input, which is then waited for even if a task is optional."""
    if list(words) == ["-"]:
        words, optional = (), False
    if words and as_json:
        raise BadInput("--input-format stream-json takes the task from standard input. Leave out the other words.")
    if words and _input_is_waiting():
        warn("warning: the task is the words given, and standard input is not read. To send both, pipe in both.")
    data = os.fsencode(" ".join(words)) if words else _from_stdin(optional, deadline, warn)
    try:
        task = text.decode(data)
    except UnicodeDecodeError:
        task = text.decode(data, "replace")
        warn("warning: the task is not all UTF-8; the bytes that are not were replaced.")
    if as_json:
        task = "\n\n".join(_prompt(line, number) for number, line in enumerate(task.split("\n"), 1) if line.strip())
    if not task.strip() and not optional:
        raise BadInput('The task is empty. Give it as an argument, agenc -p "fix the test", or on standard input.')
    return task.strip("\n") if task.strip() else ""


def _input_is_waiting() -> bool:
    """Nothing is read: it may be meant for the script that runs agenc."""
    with suppress(OSError):
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def _prompt(line: str, number: int) -> str:
    with suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"type": "prompt", "prompt": str(prompt)}:
                return text.well_formed(prompt)
    raise BadInput(
        f'Line {number} of standard input is not a prompt. Write each as {{"type":"prompt","prompt":"..."}}.'
    )


def _from_stdin(optional: bool, deadline: float | None, warn: Callable[[str], None]) -> bytes:
    if os.isatty(0):
        return b""
    data, warned = bytearray(), False
    while len(data) <= MAX_BYTES:
        left = deadline - time.time() - 0.2 if deadline else _PATIENCE
        if select.select([0], [], [], max(0.0, min(_PATIENCE, left)))[0]:
            try:
                if not (chunk := os.read(0, 2**20)):
                    return bytes(data)
            except OSError as error:
                raise BadInput(f"Cannot read the task: {error.strerror}. Give it as an argument.") from None
            data += chunk
        elif optional and not data:
            warn("nothing came on standard input, so there is no new task. To wait for one, give - as the task.")
            return b""
        elif left < _PATIENCE:
            raise BadInput("The deadline came before standard input ended. Close it, or give the task as an argument.")
        elif not warned:
            warned = True
            warn("waiting for the rest of the task on standard input")
    raise BadInput(f"The task is over {MAX_BYTES // 2**20} MiB. Put the bulk in a file, and name that in the task.")
