"""The files that a shell command, and any Python code inside it, would use. Unclear cases are skipped."""

import ast
import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

from attrs import frozen

from agenc_es.system.shell import programs, syntax
from agenc_es.system.shell.syntax import UNKNOWN, Scope, SimpleCommand

_MAX_CHARS, _MAX_LINE_CHARS = 200_000, 5_000  # the parser takes quadratic time on malformed text
_FILTERS = {"grep", "rg", "sed", "awk"}  # their first operand is a pattern or a program
_PYTHON = re.compile(r"python[\d.]*$")
# `ast` warns of an unknown escape, and no thread can silence that for itself alone. So the backslash is doubled.
_ESCAPE = re.compile(r"""(\\[\\'"\r\n])|(\\)""")
_CLONE_VALUES = {"-b", "--branch", "--depth", "--filter", "-o", "--origin", "-c", "--config", "-j", "--jobs"}


@frozen
class Use:
    """A copy or a fetch goes from `source` to `path`. A download's `path` is empty."""

    verb: Literal["read", "run", "write", "copy", "fetch"]
    path: str
    source: str = ""


class Shell:
    """Follows `cd` from one command to the next. `folder` is the working folder, and is empty if it is not known."""

    def __init__(self, folder: str = "") -> None:
        self.folder = folder

    def uses(self, command: str) -> Iterator[Use]:
        shells: dict[Scope, Shell] = {(): self}
        command = "\n".join(line[:_MAX_LINE_CHARS] for line in command[:_MAX_CHARS].splitlines())
        for step in syntax.analyse(command).steps:
            for depth in range(len(step.scope)):  # a subshell starts in its parent's folder
                shells.setdefault(step.scope[: depth + 1], Shell(shells[step.scope[:depth]].folder))
            yield from shells[step.scope]._step_uses(step)

    def _step_uses(self, step: SimpleCommand) -> Iterator[Use]:
        program, (first, *rest) = step.program, step.words
        operands = [word for word in (*rest, step.stdin.file) if word and word[0] != "-" and not word.isdigit()]
        inline = next((code for flag, code in pairwise(rest) if re.fullmatch("-[a-z]{0,4}c", flag)), "")
        if step.writes:
            yield Use("write", self._resolved(first))
        elif syntax.changes_folder(step):
            self.folder = ""
        elif program in ("cd", "pushd", "popd", "exit"):
            self.folder = self._resolved(operands[0]) if operands else ""
        elif _PYTHON.match(program) and (inline or not operands):
            yield from self.python(inline or step.stdin.text)
        elif program in (*syntax.SHELLS, "source", ".") or _PYTHON.match(program):
            if operands and not inline and not {"-n", "-m"} & set(rest):  # the code after -c has steps of its own
                yield Use("run", self._resolved(operands[0]))
        elif program in ("cp", "mv") and operands and "-t" not in rest:
            yield from (Use("copy", self._resolved(operands[-1]), self._resolved(word)) for word in operands[:-1])
        elif program in ("tee", "touch"):
            yield from (Use("write", self._resolved(word)) for word in operands if word != step.stdin.file)
        elif program in ("curl", "wget"):
            for url in (word.replace(UNKNOWN, "*") for word in operands if "://" in word):
                yield from (Use("fetch", "", url), Use("read", url))
        elif (program == "git" and rest[:1] == ["clone"]) or (program == "gh" and rest[:2] == ["repo", "clone"]):
            yield from self._clone(rest[rest.index("clone") :])
        elif program in (*programs.PRINTERS, "bat", *_FILTERS):
            files = operands[program in _FILTERS :]
            if program in _FILTERS and any(x.startswith(("-e", "-v", "-i", "--exclude", "-l", "-g")) for x in rest):
                files = files[-1:]  # the others may be more patterns
            yield from (Use("read", self._resolved(word)) for word in files if word[0] == "/" or not step.stdin.piped)
        elif "/" in first:
            yield Use("run", self._resolved(first))

    def _clone(self, words: list[str]) -> Iterator[Use]:
        given = [x for before, x in pairwise(words) if not x.startswith("-") and before not in _CLONE_VALUES]
        if operands := [word for word in given if not word.isdigit()]:
            usual = posixpath.basename(operands[0].rstrip("/")).removesuffix(".git")
            yield Use("fetch", self._resolved(operands[1] if operands[1:] else usual), operands[0])

    def python(self, source: str) -> Iterator[Use]:
        """Files opened by a literal name, outside any function or class."""
        try:
            body = ast.parse(_ESCAPE.sub(r"\1\2\2", source)).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return
        run = (each for each in body if not isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef))
        for node in (node for statement in run for node in ast.walk(statement)):
            match node:
                case ast.Call(func=ast.Name(id="open"), args=[ast.Constant(value=str(path)), *more]):
                    modes = [*more[:1], *(each.value for each in node.keywords if each.arg == "mode")]
                    reads = all(isinstance(x, ast.Constant) and str(x.value).startswith("r") for x in modes)
                    yield Use("read" if reads else "write", self._resolved(path))
                case ast.Attribute(value=ast.Call(args=[ast.Constant(value=str(path))]), attr=method):
                    if method in ("read_text", "read_bytes", "write_text", "write_bytes"):
                        yield Use("read" if method.startswith("read") else "write", self._resolved(path))

    def _resolved(self, word: str) -> str:
        """The part of a path that a variable or a substitution would give is shown as `*`."""
        path = word if word.startswith(("~", UNKNOWN)) else posixpath.join(self.folder, word)
        return posixpath.normpath(path.replace(UNKNOWN, "*"))
