"""Messages for a mistyped command line, with what was probably meant."""

import os
import re
from collections.abc import Iterable, Sequence

import click

from agenc_es.commands import COMMANDS, load_command

_COMMANDS_IN_OTHER_TOOLS = {"help": "--help", "version": "--version", "list": "ls", "resume": "-c", "login": "onboard"}
_FLAGS_IN_OTHER_TOOLS = {
    "--json": "--output-format",
    "-m": "--model",
    "-v": "--version",
    "--max-turns": "--task-max-calls",
    "--dangerously-skip-permissions": "--bypass-approvals",
    "--yolo": "--bypass-approvals",
}


def usage_message(error: click.UsageError, arguments: Sequence[str]) -> str:
    program = error.ctx.command_path if error.ctx else "agenc"
    cause = " ".join(error.format_message().split())
    if isinstance(error, click.NoSuchOption) and error.ctx:
        if program == "agenc" and (mistake := _right_flag_wrong_command(error.option_name, arguments)):
            return mistake
        cause = _unknown_flag(error.option_name, error.ctx)
    cause += "" if cause.endswith((".", "?")) else "."
    if isinstance(error, click.MissingParameter) and error.param and error.param.name in ("target", "names"):
        cause += " Give `last`, a session's id or a path."
    return f"{cause} See `{program} --help`."


def mistyped_command(words: Sequence[str]) -> str | None:
    """`agenc shwo last` and `agenc reprot JOB JOB` are typos; a longer sentence is a prompt."""
    match words:
        case [word] if word in _COMMANDS_IN_OTHER_TOOLS:
            meant: str | None = _COMMANDS_IN_OTHER_TOOLS[word]
        case ["help", command] if command in COMMANDS:
            meant = f"{command} --help"
        case ["run" | "exec"] | ["run" | "exec", _]:
            meant = "-p TASK"
        case [word] | [word, _] if " " not in word:
            meant = _misspelt(word)
        case [word, first, *rest] if " " not in word and all(map(_is_target, rest)):
            meant = _misspelt(word)
            if meant != "grep" and not _is_target(first):  # grep's first argument is a pattern
                return None
        case _:
            return None
    cause = "A command comes before its flags" if meant == words[0] else f"There is no command {words[0]}"
    return f"{cause}. Did you mean `agenc {meant}`?" if meant else None


def _misspelt(word: str) -> str | None:
    """A slip changes a name's length by a letter at most, or cuts it short. So `review` is not taken for `view`."""
    return _nearest(word, (name for name in COMMANDS if abs(len(name) - len(word)) <= 1 or name.startswith(word)))


def _is_target(word: str) -> bool:
    return word == "last" or bool(re.fullmatch("[0-9a-f]{4,16}", word)) or os.path.exists(word)


def _right_flag_wrong_command(flag: str, arguments: Sequence[str]) -> str | None:
    """As in `agenc shwo last --full` and `agenc --json ls`."""
    word = next((each for each in arguments if not each.startswith("-")), "")
    if {"-p", "--print", "--no-tui", "--"} & {*arguments} or not (name := _misspelt(word)):
        return None
    return mistyped_command([word]) if flag in _flags_of(load_command(name).params) else None


def _flags_of(parameters: Iterable[click.Parameter]) -> list[str]:
    return [flag for each in parameters for flag in each.opts + each.secondary_opts]


def _unknown_flag(typed: str, context: click.Context) -> str:
    flags, cause = _flags_of(context.command.get_params(context)), f"There is no flag {typed}."
    if typed in ("--step", "--event") and (taken := {"--at", "--request"} & {*flags}):
        return f"{cause} Give {taken.pop()} the number of a model request, which `agenc show` prints as #N."
    usual = _FLAGS_IN_OTHER_TOOLS.get(typed)
    near = usual if usual in flags else _nearest(typed, flags)
    return f"{cause} Did you mean {near}?" if near else cause


def _nearest(word: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, known, 1, 0.7)), None)
