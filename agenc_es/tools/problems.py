"""What the model is told when a call has no result."""

import re
from collections.abc import Collection

from agenc_es.events.facts import Output, Problem, ProblemCode
from agenc_es.system.access import Access, Reads, Writes
from agenc_es.system.terminal_text import excerpt
from agenc_es.tools import nearest_lines

NOT_RUN = "This call was not run: the turn was stopped first."
CUT_SHORT = (
    "This call was not run: the reply was cut off, so it may be incomplete. Send it again, and if it is large, "
    "in smaller pieces."
)
MESSAGES: dict[ProblemCode, str] = {
    "os_error": "{path}: {detail}.",
    "not_found": "{path} does not exist.",
    "not_a_file": "{path} is {detail}, not a regular file. Use exec_command for it.",
    "binary": "{path} is a binary file of {detail} bytes. Use exec_command, with file, od or strings.",
    "too_large": "{path} is too large for this tool ({detail} bytes). Use exec_command.",
    "no_match": "old_string was not found in {path}, which is unchanged. Read the file and copy the text exactly.",
    "many_matches": "old_string occurs {detail} times in {path}, which is unchanged. "
    "Add the lines around it, or set replace_all.",
    "stale": "{path} has changed since you last read or wrote it, so it was not overwritten. Read it first.",
    "stand_in": "{path} was not overwritten: the content has {detail}, which you were shown in place of the file's "
    "real bytes. Use Edit on the text around it, or exec_command.",
    "holds_key": "{path} was not changed: it holds a key, shown to you as [key withheld], which this would destroy. "
    "Use Edit on the text around the key.",
    "not_kept": "{path} was not changed, since no copy of it could be kept first: {detail}.",
    "no_workdir": "The command was not run: workdir {detail} is not a folder.",
    "cannot_start": "The command could not be started: {detail}.",
    "no_session": "There is no running session {detail}.",
    "no_tty": "Session {detail} has no terminal, so it takes no input. Start a command with tty to type into it.",
    "lost": "The command's supervisor was killed, so its outcome is unknown. Check what it did.\n{detail}",
    "bad_pattern": "The pattern is not a Python regular expression: {detail}.",
    "server_failed": "{detail} Whether the call had any effect is unknown.",
    "server_down": "{detail} The call was not run.",
    "encoding": "{path} was not changed: it is {detail}. Use exec_command, with iconv.",
    "no_input": "Session {detail} is a service from an earlier turn, so it takes no input. Leave out chars to read its "
    "output, or stop it and start it again.",
}


def describe(problem: Problem, access: Access, absent: Collection[str] = ()) -> str:
    path = access.path if isinstance(access, Reads | Writes) else "The tool failed"
    if problem.nearest_lines and isinstance(access, Writes):
        nearest = nearest_lines.describe(problem.nearest_lines, access.old)
        return f"old_string was not found in {path}, which is unchanged. {nearest}"
    text = without_advice_on(absent, MESSAGES[problem.code]).format(path=path, detail=problem.detail)
    if problem.nearest_path:
        unusual = nearest_lines.unusual_characters(problem.nearest_path, path)
        text += f" The nearest existing path is {problem.nearest_path}" + f" (it has {unusual})" * bool(unusual)
    return text


def without_advice_on(absent: Collection[str], message: str) -> str:
    """One of agenc's own messages, less each later sentence that names a tool that the model does not have."""
    first, *rest = re.split(r"(?<=\.) (?=[A-Z])", message)
    return " ".join([first, *(each for each in rest if set(re.findall(r"\w+", each)).isdisjoint(absent))])


def unknown(output: Output, limit: int) -> str:
    text = "agenc was stopped during this call, so its outcome is unknown. It was not run again. Check what it did."
    return f"{text} Its output until then:\n{excerpt(output, limit)}" if output.size else text
