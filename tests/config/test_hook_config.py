"""Reading `[[hooks.EVENT]]`, and finding the scripts that a hook runs."""

import tomllib
from pathlib import Path

import pytest

from agenc_es.config import hook_scripts, hooks
from agenc_es.events.hooks import Hook
from agenc_es.util.errors import BadInput
from tests.rig.hooks import hook


def read(text, warn=pytest.fail):
    return hooks.read(tomllib.loads(text)["hooks"], Path("config.toml"), warn)


def test_claude_codes_nested_form_is_read():
    text = '[[hooks.PreToolUse]]\nmatcher = "Bash"\nhooks = [{type = "command", command = "a", timeout = 5}]'

    assert read(text) == (Hook(event="PreToolUse", command="a", matcher="Bash", timeout=5),)


def test_an_event_of_claude_code_that_guards_nothing_is_ignored_with_a_warning():
    warnings = []

    found = read(hook("Notification", "a") + "\n" + hook("Stop", "b"), warnings.append)

    assert [each.command for each in found] == ["b"] and "hooks.Notification" in warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (hook("PermissionRequest", "a"), "would never run"),
        ("hooks = 1", "must hold tables"),
        ('[hooks.Stop]\ncommand = "a"', "double brackets"),
        (hook("PreTooluse", "a"), "PreToolUse"),
        ("[[hooks.Stop]]", "no command"),
        (hook("Stop", " "), "a shell command"),
        (hook("Stop", "a", timeout=0), "seconds"),
        (hook("Stop", "a", type="prompt"), "only commands"),
        (hook("PreToolUse", "a", **{"if": "Bash(git *)"}), "key if"),
        (hook("PreToolUse", "a", matcher="("), "regular expression"),
        (hook("PreToolUse", "a", matcher="bash"), "case counts"),
        (hook("PreToolUse", "a", matcher="Bash(git *)"), "only the tool's name"),
    ],
)
def test_a_hook_that_would_not_run_as_written_is_refused(text, cause):
    with pytest.raises(BadInput, match=cause):
        read(text)


def test_a_matcher_for_a_tool_that_agenc_lacks_is_a_warning():
    read(hook("PreToolUse", "a", matcher="WebFetch"), (warnings := []).append)

    assert len(warnings) == 1 and read(hook("PreToolUse", "a", matcher="mcp__github__.*"))


def test_plain_names_match_exactly_and_a_regular_expression_anywhere():
    names = ["Write", "TodoWrite", "Edit", "mcp__db__write"]

    def matched(matcher):
        return [name for name in names if hooks.matches(matcher, [name])]

    assert matched("Edit|Write") == matched("Write, Edit") == ["Write", "Edit"]
    assert matched("Write$") == ["Write", "TodoWrite"] and matched("*") == matched("") == names


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ('"$CLAUDE_PROJECT_DIR"/.claude/hooks/a.sh --fast', ["/app/.claude/hooks/a.sh"]),
        ("uv run --quiet ${CLAUDE_PROJECT_DIR}/a.py data.py", ["/app/a.py"]),
        ("X=1 timeout 5 python3 ~/a.py && node $HOME/b.mjs", ["/home/a.py", "/home/b.mjs"]),
        ("jq -r .x >> logs/a.txt; python -m pytest tests/a.py; cat docs/a.md", []),
        ("echo 'open", []),
        ("echo $(date) >>~/a.log", []),
    ],
)
def test_a_commands_scripts_are_told_from_its_data(command, scripts):
    assert hook_scripts.named_by(command, "/app", "/home") == scripts
