"""Tab completion. Each shell's script passes agenc the words so far, and agenc answers from its own declarations.

An answer's first line is `files`, `folders` or `words`: what the shell should add. Then come `WORD<tab>HELP` lines.
"""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Literal, get_args

import click

from agenc_es.commands import COMMANDS, load_command
from agenc_es.ui import plain

Paths = Literal["files", "folders", "words"]
_MAX_SESSIONS = 50
_TARGETS = ("target", "names", "a", "b")
_IDS = ("resume", "name", "ids")
_FOLDERS = ("add_dirs", "into", "folder", "job", "other")

_SCRIPTS = {
    "bash": r"""_agenc() {
    local kind word current=${COMP_WORDS[COMP_CWORD]} before=()
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $word == = ]] || before+=("$word")  # bash splits --flag=value in three
    done
    [[ $current == = ]] && current=
    COMPREPLY=()
    {
        read -r kind
        while IFS=$'\t' read -r word _; do COMPREPLY+=("$word"); done
    } < <(_AGENC_COMPLETE=words_complete "${1/#\~/$HOME}" "${before[@]}" "$current" 2>/dev/null)
    case $kind in
        files) kind=-f ;;
        folders) kind=-d ;;
        *) return 0 ;;
    esac
    compopt -o filenames 2>/dev/null
    while IFS= read -r word; do COMPREPLY+=("$word"); done < <(compgen "$kind" -- "$2")
}
complete -F _agenc agenc
""",
    "zsh": r"""#compdef agenc
_agenc() {
    local -a lines found
    local line
    lines=("${(@f)$(_AGENC_COMPLETE=words_complete ${~words[1]} "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
    compset -P '--[^=]#='
    for line in "${(@)lines[2,-1]}"; do found+=("${line/$'\t'/:}"); done
    _describe -V agenc found
    case $lines[1] in
        files) _files ;;
        folders) _files -/ ;;
    esac
    (( compstate[nmatches] ))
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _agenc "$@"; else compdef _agenc agenc; fi
""",
    "fish": r"""function __agenc_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines (env _AGENC_COMPLETE=words_complete $words "$current" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    set -l value (string replace -r -- '^--[^=]*=' '' "$current")
    set -l found $lines[2..]
    switch "$lines[1]"
        case files
            set -a found (__fish_complete_path "$value")
        case folders
            set -a found (__fish_complete_directories "$value")
    end
    string join \n -- "$flag"$found
end
complete -c agenc -f -k -a '(__agenc_complete)'
""",
}


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell's Tab completion script.

    Add it to your shell's start-up files once. For zsh, ~/.zshrc must already run compinit.

    \b
    Examples:
      agenc completion bash >> ~/.bashrc
      agenc completion fish > ~/.config/fish/completions/agenc.fish
    """
    print(_SCRIPTS[shell], end="")


def print_candidates(arguments: list[str]) -> None:
    """Answer a script. `arguments` are the words so far, and the last is the one to complete."""
    *before, current = arguments or [""]
    paths, words = candidates(before, current)
    print(paths, *(f"{plain.safe(word)}\t{plain.one_line(text, 70)}" for word, text in words.items()), sep="\n")


def candidates(before: Sequence[str], current: str) -> tuple[Paths, dict[str, str]]:
    """The kind of path that may come next, and the words that may, each with a description."""
    if not before and not current.startswith("-"):
        return "words", {name: summary for name, summary in COMMANDS.items() if name.startswith(current)}
    name, *before = before if before and before[0] in COMMANDS else ["run", *before]
    command = load_command(name)
    options = [each for each in command.params if isinstance(each, click.Option)]
    flags = {flag: option for option in options for flag in (*option.opts, *option.secondary_opts)}
    awaited, position, ended = _parse_so_far(flags, before)
    paths: Paths = "words"
    if not (awaited or ended) and current.startswith("--") and "=" in current:
        flag, _, current = current.partition("=")
        paths, words = _values(flags.get(flag), current)
    elif not (awaited or ended) and current.startswith("-"):
        words = {flag: option.help or "" for flag, option in flags.items()} | {"--help": "Show the help."}
    else:
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        argument = next((each for index, each in enumerate(arguments) if index == position or each.nargs < 0), None)
        paths, words = _values(awaited or argument, current)
    return paths, {word: text for word, text in words.items() if word.startswith(current)}


def _parse_so_far(flags: dict[str, click.Option], words: Sequence[str]) -> tuple[click.Option | None, int, bool]:
    """The flag that awaits a value, the number of arguments so far, and whether `--` has ended the flags."""
    awaited, position, ended = None, 0, False
    for word in words:
        if awaited:
            awaited = None
        elif ended or word == "-" or not word.startswith("-"):
            position += 1
        elif word == "--":
            ended = True
        elif (option := flags.get(word if word.startswith("--") else f"-{word[-1]}")) and not option.is_flag:
            awaited = option
    return awaited, position, ended


def _values(parameter: click.Parameter | None, current: str) -> tuple[Paths, dict[str, str]]:
    if parameter is None:
        return "words", {}
    if isinstance(parameter.type, click.Choice):
        return "words", dict.fromkeys(parameter.type.choices, "")
    if parameter.name in _TARGETS or parameter.name in _IDS:
        return "files" if parameter.name in _TARGETS else "words", _sessions(current)
    if parameter.name in _FOLDERS:
        return "folders", {}
    if parameter.metavar in ("FILE", "PATH") or parameter.name in ("paths", "prompt"):
        return "files", {}
    return "words", dict.fromkeys(_choices(parameter.name), "")


def _choices(name: str | None) -> Sequence[str]:
    """The values of a flag that is checked by `agenc_es.config`, not by click."""
    from agenc_es.config.options import BUDGETS
    from agenc_es.events import settings
    from agenc_es.providers.presets import PRESETS

    return {
        "provider": tuple(PRESETS),
        "model": tuple(preset.default_model for preset in PRESETS.values() if preset.family),
        "reasoning_effort": get_args(settings.Effort),
        "permission_mode": get_args(settings.PermissionMode),
        "budget": tuple(BUDGETS),
        "completion_gate": get_args(settings.GateMode),
        "ablate": get_args(settings.Ablation),
    }.get(name or "", ())


def _sessions(start: str) -> dict[str, str]:
    """The newest sessions and their workspaces. Unlike a `Store`, this never creates, upgrades, waits or fails."""
    import sqlite3

    from agenc_es.config.home import agenc_home

    address = f"{(agenc_home() / 'events.db').as_uri()}?mode=ro"
    sql = "SELECT id, root FROM sessions WHERE instr(id, ?) = 1 ORDER BY touched DESC LIMIT ?"
    with suppress(sqlite3.Error, UnicodeError), closing(sqlite3.connect(address, timeout=0.2, uri=True)) as db:
        return {"last": "The latest session"} | dict(db.execute(sql, (start, _MAX_SESSIONS)))
    return {}
