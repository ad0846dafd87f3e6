"""Hooks that only append to a log or send a notification. They load nothing, and in the sandbox they cannot work."""

import os
import re

_DATE = r"""date(?: (?:-u|-I\w*|\+[\w%:.-]+|\+?'[^']*'|\+?"[\w%:. -]*"))*"""
_VALUE = rf"\$(?:HOME|PWD|(?:CLAUDE|AGENC)_PROJECT_DIR)\b|\$\({_DATE}\)"
_WORD = rf"""(?:'[^']*'|"(?:[^"$`\\]|\\.|{_VALUE})*"|[\w.:=%+,@/-]|{_VALUE})+"""
_JQ = rf"jq(?: +-[rcj]+)* +(?!-|.*\b(?:import|include)\b){_WORD}"  # with no file, and no module
_PRINT = rf"{_JQ}|{_DATE}|cat|echo(?: +{_WORD})*"
_LOG = r"""(?:(?:~|\$HOME|"\$HOME")?/[\w./-]+\.(?:log|txt|jsonl)|"(?:\$HOME)?/[\w./-]+\.(?:log|txt|jsonl)")"""
_STEP = rf"(?:{_PRINT}) *>> *(?P<log>{_LOG})|notify-send(?: +{_WORD})+"
_REPORT = rf"(?:{_STEP})(?: +2> */dev/null)?(?: *\|\| *true)?"  # slow to compile, and most runs have no hook


def only_reports(command: str) -> bool:
    return bool(re.fullmatch(_REPORT, command))


def log_of(command: str, home: str) -> str:
    """The absolute path that such a hook appends to. Empty for any other."""
    path = found["log"].replace('"', "") if (found := re.fullmatch(_REPORT, command)) and found["log"] else ""
    return path and os.path.abspath(re.sub(r"^(~|\$HOME)", lambda _: home, path))
