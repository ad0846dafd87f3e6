"""The paths that a command, or text typed into one, plainly names."""

import posixpath
import re
from functools import lru_cache
from typing import NamedTuple

from agenc_es.projections.state import State
from agenc_es.system.access import RunsCommand, TypesInput
from agenc_es.system.shell import programs, syntax
from agenc_es.system.shell.programs import Target


class CommandPaths(NamedTuple):
    """The absolute paths that a command plainly changes and reads. `unsure` means that it changes others too."""

    targets: tuple[Target, ...]
    sources: tuple[str, ...]
    unsure: bool


def statement(state: State, access: RunsCommand | TypesInput) -> str:
    """The text to analyse. For typed text that is the lines which it continues, and itself."""
    return access.cmd if isinstance(access, RunsCommand) else _typed(state, access)[1]


def named_by(state: State, access: RunsCommand | TypesInput) -> CommandPaths:
    if isinstance(access, RunsCommand):
        return _named(state.turn.host.home, access.cmd, absolute(state, state.workspace.cwd, access.workdir))
    earlier, text = _typed(state, access)
    start = state.typed[access.session].folder if access.session in state.typed else state.workspace.cwd
    return _named(state.turn.host.home, text, start, earlier) if text else CommandPaths((), (), False)


def _typed(state: State, access: TypesInput) -> tuple[str, str]:
    """What has been entered already, and the statement under way. Ctrl-C abandons a statement."""
    if not access.chars:
        return "", ""
    before = state.typed[access.session].text if access.session in state.typed else ""
    entered, line = list[str](), ""
    for piece in re.split("([\n\x03])", before.replace("\r", "\n")):
        line = "" if piece == "\x03" else line + piece
        if piece == "\n" and not line.endswith("\\\n"):
            entered.append(line)
            line = ""
    return "".join(entered), (line + access.chars).replace("\r", "\n").replace("\\\n", "").replace("\x03", "\n")


@lru_cache(maxsize=4)  # each step asks several times
def _named(home: str, command: str, start: str, earlier: str = "") -> CommandPaths:
    """`earlier` is what the same shell has run already, and counts only for the folder that it left it in."""
    folders: dict[tuple[int, ...], str | None] = {(): start}
    found, sources, unsure = list[Target](), list[str](), False
    past = [step for step in syntax.analyse(earlier).steps if not step.scope] if earlier else []
    for at, step in enumerate([*past, *syntax.analyse(command).steps]):
        # A shell starts where the one around it is, and its own `cd` ends with it. None is a folder unknown.
        scope = next(step.scope[:end] for end in range(len(step.scope), -1, -1) if step.scope[:end] in folders)
        folder = folders[scope]
        if step.program in ("cd", "pushd", "popd"):
            to = step.words[-1] if len(step.words) > 1 else "~" if step.program == "cd" else "-"
            known = to != "-" and syntax.UNKNOWN not in to and (folder or to.startswith(("/", "~")))
            folders[step.scope] = _absolute(home, folder or "/", to) if known else None
        elif step.scope and syntax.changes_folder(step):
            folders[step.scope] = None
        if at < len(past):
            continue
        for target in programs.targets(step):
            literal, unknown, _ = target.path.partition(syntax.UNKNOWN)
            placed = folder or target.path.startswith(("/", "~"))
            unsure |= bool(unknown or not placed or re.search(r"[*?[{]", literal))
            if unknown:  # only the folder that it is in can be known
                target = Target(posixpath.join(posixpath.dirname(literal), "*")) if "/" in literal else Target("")
            if target.path and placed:
                found.append(target._replace(path=_absolute(home, folder or "/", target.path)))
        sources += [_absolute(home, folder or "/", x) for x in programs.sources(step) if syntax.UNKNOWN not in x]
    return CommandPaths(tuple(dict.fromkeys(found)), tuple(sources), unsure)


def absolute(state: State, folder: str, path: str) -> str:
    """`..` is left in, since what it means depends on symlinks."""
    return _absolute(state.turn.host.home, folder, path)


def _absolute(home: str, folder: str, path: str) -> str:
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return posixpath.join(folder, path) if path else folder
