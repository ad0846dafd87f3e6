"""How a tool call is shown: its title, the change it makes, its output as it runs, and its result."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress

from rich.console import Group
from rich.text import Text

from agenc_es.events import types as e
from agenc_es.events.blob import Blob
from agenc_es.events.facts import CommandRan, FileChanged, FileViewed, Planned
from agenc_es.events.parts import Image, parse_arguments, text_of
from agenc_es.projections.run import FileChange
from agenc_es.system import terminal_text
from agenc_es.system.access import Writes
from agenc_es.tools import edit, registry, write
from agenc_es.tools.arguments import title_roles
from agenc_es.ui import plain
from agenc_es.ui.terminal import paint
from agenc_es.ui.terminal.paint import Block
from agenc_es.ui.viewer.diffs import Differ
from agenc_es.ui.viewer.limits import Limits
from agenc_es.util import wide_text
from agenc_es.util.redaction import Redactor
from agenc_es.util.words import count

RESULT_LINES = 6
_USER_OUTPUT_CHARS = 40_000
_MOST_FILES = 12
_TAIL_BYTES = 8_192
_STATES = {"running": "still running", "detached": "running as a service", "timed_out": "timed out"}


def title(call: e.ToolCalled, *, whole: bool = False) -> Text:
    """A call that is to be approved is shown `whole`."""
    given = parse_arguments(call.arguments)
    if tool := next((each for each in registry.STANDARD if each.name == call.name), None):
        name, roles = tool.title or tool.name, title_roles(tool.arguments)
    elif call.name.startswith("mcp__"):
        name, roles = call.name.removeprefix("mcp__").replace("__", ": ", 1), {}
    else:  # a name that the model made up is shown as the real tools are
        name, roles = call.name, {k: v for each in registry.STANDARD for k, v in title_roles(each.arguments).items()}
    main = next((given.pop(key) for key in roles if roles[key] == "main" and isinstance(given.get(key), str)), "")
    rest = {key: value for key, value in given.items() if roles.get(key) != "hidden"}
    others = " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in rest.items())
    if not whole:
        main, others = plain.one_line(main, 240), plain.one_line(others, 160)
    parts = paint.text(name, "bold"), paint.text(main), paint.text(others, "dim")
    return Text(" ", overflow="fold").join(part for part in parts if part)


def proposed(call: e.ToolCalled, path: str, redactor: Redactor) -> str:
    """The diff that a call would make to the file at `path`; failing that, its arguments as one."""
    if not isinstance(access := registry.access_of(call), Writes):
        return ""
    before = _content(path)
    after, note = _written(access, before)
    texts = (wide_text.as_utf8(side).decode(errors="replace") for side in (before, after))
    sides = [Blob.of(redactor.clean_text(text).encode()) for text in texts]
    described = Differ(Limits()).describe(FileChange(path=path, change="changed", before=sides[0], after=sides[1]))
    if "diff" in described:
        return str(described["diff"])
    old, new = (f"{access.old}\n", f"{access.new}\n") if access.old else ("", access.new)
    bare = [f"{sign}{line}" for sign, side in (("-", old), ("+", new)) for line in side.splitlines()]
    notes = filter(None, [described["note"] if before != after else note])
    return redactor.clean_text("\n".join([*notes, *bare]))


def _written(access: Writes, before: bytes) -> tuple[bytes, str]:
    """The file's content after the call, in any encoding, and why the call would leave it unchanged."""
    if not access.old:
        return access.new.encode() if access.verbatim else write.in_format_of(before, access.new)[0], ""
    after, found = edit.replace(wide_text.as_utf8(before), access.old.encode(), access.new.encode())
    if found > 1 and not access.everywhere:
        return before, f"This text occurs {found} times, so the edit will fail."
    return after if found else before, ""


def unified(change: FileChange) -> str:
    """Or the reason why there is no diff."""
    described = Differ(Limits()).describe(change)
    return str(described.get("diff") or described["note"])


def _content(path: str) -> bytes:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(Limits().file_bytes + 1)
    return b""


def output_so_far(log: str) -> list[Text]:
    try:
        with open(log, "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = terminal_text.plain(file.read(_TAIL_BYTES))
    except OSError:  # it is removed once the result is recorded
        return []
    return [paint.row(line, "dim") for line in tail.rstrip().splitlines()[-RESULT_LINES:]]


def failed(finished: e.ToolFinished) -> bool:
    outcome = finished.outcome
    return finished.status != "ok" or (isinstance(outcome, CommandRan) and bool(outcome.exit_code))


def result(finished: e.ToolFinished) -> Block:
    match finished.outcome:
        case CommandRan() as ran:
            return _command(ran)
        case FileChanged(created=created):
            return paint.text("created" if created else "changed", "dim")
        case _ if images := [part.media_type for part in finished.content if isinstance(part, Image)]:
            return paint.text(", ".join(images), "dim")
        case FileViewed(content=content):
            return paint.text(count(len(content.read().splitlines()), "line"), "dim")
        case Planned(text=text):
            return Group(*(_todo(*each) for each in re.findall(r"^- \[(\w+)\] ?(.*)", text, re.MULTILINE)))
    every = text_of(finished.content).strip().splitlines()
    shown = [paint.text(line[:400], "red" if failed(finished) else "dim") for line in every[:RESULT_LINES]]
    return Group(*shown, *paint.more(len(every) - RESULT_LINES))


def _command(ran: CommandRan) -> Block:
    """The end of the output is what says how it went."""
    screen = ran.screen
    text = (screen and screen.text) or terminal_text.excerpt(screen.scrolled if screen else ran.output, 2**20)
    every = text.rstrip().splitlines()
    return Group(
        *[paint.text("…", "dim")] * (len(every) > RESULT_LINES),
        *(paint.row(line, "dim") for line in every[-RESULT_LINES:]),
        _ending(ran),
    )


def _ending(ran: CommandRan) -> Block:
    ending = f"exit {ran.exit_code}" if ran.state == "exited" else _STATES.get(ran.state, ran.state)
    facts = [ending, plain.duration(ran.seconds)]
    facts += [f"stopped {len(ran.stopped)} leftover process{'es' * (len(ran.stopped) > 1)}"] * bool(ran.stopped)
    return paint.text(" · ".join(facts), "red" if ran.exit_code else "dim")


def user_result(finished: e.UserCommandFinished) -> Block:
    """The user asked for this output, so far more of it is shown than of the model's commands."""
    if not isinstance(ran := finished.outcome, CommandRan):
        return paint.text(finished.text.rpartition("\n")[2], "red")
    output = terminal_text.excerpt(ran.output, _USER_OUTPUT_CHARS, ran.log).rstrip()
    return Group(*[paint.text(output)] * bool(output), _ending(ran))


def changed_files(changes: Sequence[FileChange]) -> Block:
    rows = [paint.text(f"  {each.change:<8}{each.path}", "dim") for each in changes[:_MOST_FILES]]
    heading = paint.text(f"{count(len(changes), 'file')} changed in this turn. /diff shows how.", "dim")
    return Group("", heading, *rows, *paint.more(len(changes) - _MOST_FILES))


def _todo(status: str, content: str) -> Block:
    mark, style = {"completed": ("[x]", "dim"), "in_progress": ("[>]", "bold")}.get(status, ("[ ]", ""))
    return paint.marked(mark, paint.text(content, style), style)
