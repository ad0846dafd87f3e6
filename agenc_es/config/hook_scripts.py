"""Finding the scripts that hooks' commands name, and which of them the model must not be able to change."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import PurePath

from attrs import evolve

from agenc_es.config import reporting_hooks
from agenc_es.events.hooks import Hook
from agenc_es.util.errors import BadInput

_INTERPRETER = re.compile(r"python[\d.]*|(ba|da|z)?sh|node|deno|bun|tsx|npx|ruby|perl|php|pwsh|uv|source|\.")
_WRAPPER = re.compile(r"\w+=.*|env|exec|command|time|timeout|[\d.]+s?|if|then|else|do|!|\{", re.DOTALL)
_SCRIPT = re.compile(r"[^-].*(/.*|\.(py|sh|bash|[cm]?js|ts|rb|pl|php|ps1))")
_INSTALLED = re.compile(r"/(\.?venv|node_modules)/")


def named_by(command: str, root: str, home: str) -> list[str]:
    """The absolute path of each program that is given by path, and of each interpreter's script."""
    if reporting_hooks.only_reports(command):
        return []
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";&|()\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    try:
        steps = [list(words) for ends, words in groupby(lexer, lambda x: not x.strip(";&|()\n")) if not ends]
    except ValueError:  # an open quote, or syntax that only a shell knows
        return []
    found = []
    for word in (word for step in steps for word in _scripts_in(step)):
        word = re.sub(r"^\$(\{(CLAUDE|AGENC)_PROJECT_DIR(:-[^}]*)?\}|(CLAUDE|AGENC)_PROJECT_DIR|PWD)/", "./", word)
        in_home = re.fullmatch(r"(?:~|\$HOME|\$\{HOME\})/+(.*)", word)
        folder, path = (home, in_home[1]) if in_home else (root, word)
        if "$" not in path:
            found.append(os.path.normpath(os.path.join(folder, path)))
    return found


def _scripts_in(words: list[str]) -> Iterator[str]:
    program, *rest = words[next((at for at, word in enumerate(words) if not _WRAPPER.fullmatch(word)), 0) :]
    if "/" in program:
        yield program
    for word in rest if _INTERPRETER.fullmatch(os.path.basename(program)) else ():
        if word in ("-c", "-m", "-e") or word.startswith((">", "<", "2>")):
            return
        if _SCRIPT.fullmatch(word):
            yield word
            return


def guarded(hooks: Iterable[Hook], roots: Sequence[str], home: str) -> Iterator[str]:
    """The scripts that the model may not change. Others in the workspace, such as a test script, may be its task."""
    for hook in hooks:
        for path in named_by(hook.command, roots[0], home):
            is_guard = hook.event == "PreToolUse" and not _INSTALLED.search(path)
            if is_guard or not hook.sandbox or _hooks_folder(path) or not _root_of(path, roots):
                yield path


def read_only_paths(hooks: Iterable[Hook], roots: Sequence[str], home: str) -> tuple[str, ...]:
    """The guarded scripts, each with the modules beside it if it is in a folder of hooks."""
    paths = {_hooks_folder(path) or path for path in guarded(hooks, roots, home)}
    paths |= {os.path.dirname(x) for x in paths if os.path.islink(x) and _root_of(x, roots)}  # no mount holds a link
    outside = {path for path in paths if not _root_of(path, roots)}
    return tuple(sorted({*outside, *map(os.path.realpath, paths)} - {*roots}))


def confined(hooks: Sequence[Hook], roots: Sequence[str], home: str) -> tuple[Hook, ...]:
    """The hooks for a turn with a sandbox. One whose log the model could swap for a symlink stays inside it."""
    _require_out_of_reach(hooks, roots, home)

    def in_reach(log: str) -> bool:
        steps = (os.path.realpath(each) for each in (PurePath(log), *PurePath(log).parents))
        return bool(log) and any(_is_writable(each, roots, home) for each in steps if each != home)

    return tuple(evolve(x, sandbox=True) if in_reach(reporting_hooks.log_of(x.command, home)) else x for x in hooks)


def _require_out_of_reach(hooks: Iterable[Hook], roots: Sequence[str], home: str) -> None:
    """A script that runs outside the sandbox must lie where no session's model can write it, or a module beside it."""
    for path in (path for hook in hooks if not hook.sandbox for path in named_by(hook.command, roots[0], home)):
        if not os.path.exists(path):
            raise BadInput(f"A hook with sandbox = false runs {path}, which does not exist. Correct its command.")
        for each in path, os.path.realpath(path):
            if _is_writable(each, roots, home):
                raise BadInput(
                    f"A hook with sandbox = false runs {each}, which the model could change. "
                    "Move it to .agenc/hooks or out of the workspace, or let the hook run in the sandbox."
                )


def _is_writable(path: str, roots: Sequence[str], home: str) -> bool:
    if not (root := _root_of(path, roots)):
        return False
    first = "".join(PurePath(os.path.relpath(path, root)).parts[:1])
    return first != ".agenc" and not (root == home and first.startswith("."))


def _hooks_folder(path: str) -> str:
    found = re.match(r".*/\.(claude|agenc|agents)/hooks(?=/)", path)
    return found[0] if found else ""


def _root_of(path: str, roots: Sequence[str]) -> str:
    return max((root for root in roots if PurePath(path).is_relative_to(root)), key=len, default="")
