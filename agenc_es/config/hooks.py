"""The `[[hooks.EVENT]]` tables of one config.toml, and what their matchers mean."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from agenc_es.config import options, reporting_hooks
from agenc_es.events.hooks import Hook, HookEvent
from agenc_es.util.errors import BadInput

EVENTS: tuple[HookEvent, ...] = get_args(HookEvent)
# What a hook calls each tool, where that is not agenc's own name. Typed text counts as a command.
TOOL_NAMES = {"exec_command": "Bash", "write_stdin": "BashOutput", "kill_process": "KillShell", "FileRead": "Read"}
_TOOLS = (*options.BUILT_IN_TOOLS, *TOOL_NAMES.values())
_MATCHED = {"PreToolUse": _TOOLS, "PostToolUse": _TOOLS, "SessionStart": ("startup", "resume", "compact")}
# Claude Code has these too. None guards a call or a prompt, so a run is safe without their hooks.
_SKIPPED = "Notification SessionEnd PreCompact PostCompact SubagentStart SubagentStop PostToolUseFailure".split()
_ONLY_FOR_DISPLAY = ("statusMessage", "description")


def matches(matcher: str, names: Iterable[str]) -> bool:
    """As in Claude Code, a list of plain names must match exactly, and anything else is a regular expression."""
    if matcher in ("", "*"):
        return True
    if re.fullmatch(r"[\w|, -]+", matcher):
        return not {each.strip() for each in re.split("[|,]", matcher)}.isdisjoint(names)
    return any(re.search(matcher, name) for name in names)


def read(tables: object, path: Path, warn: Callable[[str], None]) -> tuple[Hook, ...]:
    if not isinstance(tables, dict):
        raise BadInput(f'hooks in {path} must hold tables: write [[hooks.PreToolUse]], with command = "..." below.')
    for event in sorted(tables.keys() & _SKIPPED):
        warn(f"agenc has no event {event}, so [[hooks.{event}]] in {path} is ignored.")
    return tuple(
        from_table(event, table, f"[[hooks.{event}]] in {path}", warn)
        for event, groups in tables.items()
        if event not in _SKIPPED
        for table in flattened(groups, f"hooks.{event} in {path}")
    )


def valid_in(tables: object) -> Iterator[Hook]:
    """The hooks that could run, among tables that are not trusted yet. It reports nothing."""
    for event, groups in tables.items() if isinstance(tables, dict) else ():
        with suppress(BadInput):
            for table in flattened(groups, ""):
                with suppress(BadInput):
                    yield from_table(event, table, "", lambda _: None)


def flattened(groups: object, where: str) -> Iterator[dict[str, Any]]:
    """One table for each hook. Claude Code's form has a matcher, and under it a list called `hooks`."""
    if not (isinstance(groups, list) and all(isinstance(group, dict) for group in groups)):
        raise BadInput(f"{where} must be a list of tables. In TOML, write its heading in double brackets.")
    for group in groups:
        shared = {key: value for key, value in group.items() if key != "hooks"}
        yield from (shared | each for each in flattened(group["hooks"], where)) if "hooks" in group else [group]


def from_table(event: str, table: dict[str, Any], where: str, warn: Callable[[str], None]) -> Hook:
    if event not in EVENTS:
        advice = options.did_you_mean(event, EVENTS) or f" The events are {', '.join(EVENTS)}."
        raise BadInput(f"agenc has no event {event}, so {where} would never run.{advice}")
    if table.get("type", "command") != "command":
        raise BadInput(f"The type of {where} is {table['type']!r}, and agenc runs only commands. Give it a command.")
    checks = {"command": _command, "matcher": _matcher, "timeout": _seconds, "sandbox": options.boolean}
    if unknown := [key for key in table if key not in (*checks, "type", *_ONLY_FOR_DISPLAY)]:
        advice = options.did_you_mean(unknown[0], checks) or f" The keys are {', '.join(checks)}."
        raise BadInput(f"The key {unknown[0]} of {where} is not supported.{advice}")
    if "command" not in table:
        raise BadInput(f"There is no command in {where}. Add one.")
    given = {key: options.checked(checks[key], table[key], f"{key} of {where}") for key in checks if key in table}
    given.setdefault("sandbox", not reporting_hooks.only_reports(given["command"]))
    hook = Hook(event=event, **given)
    _check_matcher(hook, where, warn)
    return hook


def _check_matcher(hook: Hook, where: str, warn: Callable[[str], None]) -> None:
    """A guard with a mistaken matcher would never run. One for a tool that agenc lacks does no harm."""
    names, matcher = _MATCHED.get(hook.event), hook.matcher
    if not names or matches(matcher, names) or "__" in matcher or matcher.lstrip("^(").startswith("mcp"):
        return
    cause = f"The matcher {matcher!r} of {where} matches none of {', '.join(names)}"
    mistaken = any(re.search(rf"(?i)\b{name}\b", matcher) for name in names)
    if mistaken and hook.event == "PreToolUse":
        raise BadInput(f"{cause}. A matcher sees only the tool's name, and case counts. Correct it.")
    warn(f"{cause}.")


def _command(value: object) -> str:
    if isinstance(value, str) and value.strip() and "\0" not in value:
        return value.strip()
    raise ValueError("a shell command")


def _matcher(value: object) -> str:
    with suppress(re.error, OverflowError, RecursionError):
        if isinstance(value, str) and (value.strip() == "*" or re.compile(value.strip())):
            return value.strip()
    raise ValueError('names such as "Edit|Write", or a regular expression')


def _seconds(value: object) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 < value <= 86_400:
        return float(value)
    raise ValueError("a number of seconds, above 0 and at most 86400")
