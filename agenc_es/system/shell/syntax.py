"""What a shell command runs and writes, as far as a parser can tell without running it."""

import itertools
import re
import shlex
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from attrs import frozen

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_NESTING = 8  # of subshells
UNKNOWN = "\0"  # stands for the part of a word that only running it would give

Scope = tuple[int, ...]

SHELLS = ("bash", "sh", "dash", "zsh", "ksh")
# Programs that run the rest of their arguments, with those of their options that take a value.
WRAPPERS = {
    "sudo": "-u -g -C -D",
    "doas": "-u",
    "env": "-u -C",
    "nohup": "",
    "nice": "-n",
    "ionice": "-c -n",
    "time": "-f -o",
    "timeout": "-s -k",
    "setsid": "",
    "stdbuf": "-i -o -e",
    "command": "",
    "builtin": "",
    "exec": "-a",
    "xargs": "-n -P -I -d -L -s -a -E",
    "watch": "-n",
}
_WRITES = (">", ">>", ">|", "&>", "&>>", ">&", "<>")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")


@frozen
class Stdin:
    """Where a command's input comes from: a pipe, a file named after `<`, or the text of a here-document."""

    piped: bool = False
    file: str = ""
    text: str = ""


@frozen
class SimpleCommand:
    """A simple command, or with `writes` a redirection into the file that is its one word."""

    words: tuple[str, ...]
    writes: bool = False
    scope: Scope = ()  # the ids of the nested subshells that it runs in
    stdin: Stdin = Stdin()

    @property
    def program(self) -> str:
        return "" if self.writes else self.words[0].rpartition("/")[2]


@frozen
class Script:
    """`opaque` means that it may run more than `steps`; `dynamic`, that it has a substitution or an `eval`.

    `too_deep` means that it is opaque because it nests past `MAX_NESTING`.
    """

    steps: tuple[SimpleCommand, ...]
    opaque: bool
    dynamic: bool
    assigns: bool
    too_deep: bool = False


def _parser() -> "Parser":
    """A parser has state, so threads cannot share one."""
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


@lru_cache(maxsize=16)
def analyse(command: str) -> Script:
    walk = _Walk()
    walk.script(command, ())
    return Script(tuple(walk.steps), walk.opaque or walk.too_deep, walk.dynamic, walk.assigns, walk.too_deep)


def loops_over_input(script: bytes, *, redirected: bool) -> bool:
    """Whether a loop `read`s the script's input. With `redirected`, a loop that is given other input counts too."""
    pending = [(_parser().parse(script).root_node, False)]
    while pending:
        node, in_loop = pending.pop()
        piped = node.prev_sibling and node.prev_sibling.type in ("|", "|&")
        is_group = node.type in ("list", "pipeline", "redirected_statement")
        if piped or (not is_group and any(re.match("0?<", _text(each)) for each in _redirects(node))):
            if not redirected:
                continue
            in_loop = False
        if in_loop and re.match(r"read(?!.* -[a-z]*u ?[1-9$\"])( |$)", " ".join(map(_text, _word_nodes(node)))):
            return True
        in_loop |= node.type.endswith(("while_statement", "for_statement"))
        pending += [(child, in_loop) for child in node.named_children]
    return False


class _Walk:
    def __init__(self) -> None:
        self.steps: list[SimpleCommand] = []
        self._shells = itertools.count()
        self.opaque = self.dynamic = self.assigns = self.too_deep = False

    def script(self, text: str, scope: Scope) -> None:
        if len(scope) > MAX_NESTING:
            self.too_deep = True
            return
        root = _parser().parse(text.replace(UNKNOWN, "${_}").encode(errors="replace")).root_node
        self.opaque |= root.has_error
        pending = [(root, scope)]
        while pending:
            node, level = pending.pop()
            own_shell = node.type in ("subshell", *_SUBSTITUTIONS) and len(level) <= MAX_NESTING
            inner = self._within(level) if own_shell else level
            pending += [(child, inner) for child in reversed(node.named_children)]
            if node.type == "command":
                self._command(tuple(map(_word, _word_nodes(node))), level, _stdin(node))
            elif node.type == "file_redirect":
                self._redirect(node, level)
            elif node.type == "heredoc_body" and "`" in _text(node) and not _is_quoted(node):
                self.opaque = self.dynamic = True  # the parser does not look inside these
            self.dynamic |= node.type in _SUBSTITUTIONS
            self.assigns |= node.type in ("variable_assignment", "function_definition", "declaration_command")

    def _within(self, scope: Scope) -> Scope:
        return (*scope, next(self._shells))

    def _redirect(self, node: "Node", scope: Scope) -> None:
        operator = next((child.type for child in node.children if not child.is_named), "")
        target = next(map(_word, node.children_by_field_name("destination")), "")
        if operator in _WRITES and target and not (operator == ">&" and target.strip("-").isdigit()):
            self.steps.append(SimpleCommand((target,), writes=True, scope=scope))

    def _command(self, words: tuple[str, ...], scope: Scope, stdin: Stdin) -> None:
        for _ in range(MAX_NESTING):
            if not words:
                return
            scope = self._within(scope) if changes_folder(SimpleCommand(words)) else scope
            self.steps.append(step := SimpleCommand(words, scope=scope, stdin=stdin))
            self.opaque |= UNKNOWN in words[0]
            if step.program not in WRAPPERS:
                self._inner(step, scope)
                return
            words = _unwrap(step)
        self.too_deep |= bool(words)

    def _inner(self, step: SimpleCommand, scope: Scope) -> None:
        """The commands that a command is given to run."""
        words = step.words
        if step.program == "eval":
            self.dynamic = True
            self.script(" ".join(words[1:]), self._within(scope))
        elif step.program in SHELLS:
            flag = next((at for at, word in enumerate(words[:-1]) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
            if flag is not None:
                self.script(words[flag + 1], self._within(scope))
            elif all(word.startswith("-") for word in words[1:]):
                self.opaque = True  # it reads its commands from a pipe or a here-document
        elif step.program == "find":
            starts = [at + 1 for at, word in enumerate(words) if word in ("-exec", "-execdir", "-ok", "-okdir")]
            self.too_deep |= bool(starts) and len(scope) >= MAX_NESTING
            for start in starts if len(scope) < MAX_NESTING else ():
                end = next((at for at in range(start, len(words)) if words[at] in (";", "+")), len(words))
                command = tuple(word.replace("{}", UNKNOWN) for word in words[start:end])
                self._command(command, self._within(scope), step.stdin)


def changes_folder(step: SimpleCommand) -> bool:
    """Whether this wrapper runs its command in another folder, as `env -C` does."""
    options = itertools.takewhile(lambda word: word.startswith("-") or "=" in word, step.words[1:])
    return step.program in ("env", "sudo") and any(word.startswith(("-C", "-D", "--chdir")) for word in options)


def _unwrap(step: SimpleCommand) -> tuple[str, ...]:
    words, valued = list(step.words[1:]), WRAPPERS[step.program].split()
    if step.program == "command" and words[:1] in (["-v"], ["-V"]):
        return ()
    while words and (words[0].startswith("-") or re.match(r"\w+=|[\d.]+[smhd]?$", words[0])):
        del words[: 2 if words[0] in valued else 1]
    return (*words, UNKNOWN) if words and step.program == "xargs" else tuple(words)


def _word_nodes(command: "Node") -> Iterator["Node"]:
    name = command.child_by_field_name("name")
    yield from [*(name.named_children if name else ()), *command.children_by_field_name("argument")]
    # The parser files the words that follow a redirection under the redirection.
    if command.parent and command.parent.type == "redirected_statement":
        for redirect in command.parent.children_by_field_name("redirect"):
            yield from redirect.children_by_field_name("destination")[1:]


def _redirects(command: "Node") -> list["Node"]:
    # The parser gives the redirections of `a && b < file` to the whole list, though they are b's.
    node = command
    while (parent := node.parent) and parent.type in ("list", "pipeline") and not node.next_named_sibling:
        node = parent
    owners = [command, parent] if parent and parent.type == "redirected_statement" else [command]
    return [each for owner in owners for each in owner.children if each.type.endswith("_redirect")]


def _stdin(command: "Node") -> Stdin:
    before, parts = command.prev_sibling, [part for each in _redirects(command) for part in each.children]
    return Stdin(
        piped=before is not None and before.type in ("|", "|&"),
        file=next((_word(part) for sign, part in itertools.pairwise(parts) if sign.type == "<"), ""),
        text=next((_text(part) for part in parts if part.type == "heredoc_body"), ""),
    )


def _word(node: "Node") -> str:
    text = _text(node)
    if node.type in ("simple_expansion", "expansion") and text.strip("${}") in ("HOME", "PWD"):
        return "~" if "HOME" in text else "."
    if node.type == "concatenation":
        return "".join(map(_word, node.children))
    if node.type == "string":
        return "".join(
            "\n" * (part.start_byte > before.end_byte)  # the parser skips line breaks
            + (re.sub(r'\\([$`"\\])', r"\1", _text(part)) if part.type == "string_content" else _word(part))
            for before, part in itertools.pairwise(node.children)
            if part.is_named
        )
    if node.type == "raw_string":
        return text[1:-1]
    if node.type in ("word", "number"):
        try:
            return " ".join(shlex.split(text)) if re.search(r"""[\\\s'"]""", text) else text  # shlex is slow
        except ValueError:
            return text
    return UNKNOWN


def _is_quoted(body: "Node") -> bool:
    siblings = body.parent.children if body.parent else []
    return any(each.type == "heredoc_start" and not _text(each).isidentifier() for each in siblings)


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")
