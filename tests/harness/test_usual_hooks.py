"""The kinds of hook that people have already, under agenc's defaults."""

import shlex

import pytest

from agenc_es.config import reporting_hooks
from agenc_es.events import types as e
from tests.rig.agenc import DONE, call, sh
from tests.rig.files import write
from tests.rig.hooks import hook

UV_ERROR = (
    "Building a\nerror: Failed to build `a`\n  cause: Failed to fetch: b\n  cause: Temporary failure in name resolution"
)


@pytest.mark.parametrize(
    ("command", "only_reports"),
    [
        (r"""jq -r '"\(.tool_input.command) - \(.x // "none")"' >> ~/.claude/commands.txt""", True),
        ("""echo "[$(date '+%F %T')] $PWD" >> "$HOME/a.log" 2>/dev/null || true""", True),
        ("notify-send -u low 'agenc' \"Done in $CLAUDE_PROJECT_DIR\"", True),
        ("jq . >> logs/a.log", False),
        ("jq . >> ~/.bashrc", False),
        ("jq . > ~/a.log", False),
        ("jq . .env >> ~/a.log", False),
        ("jq 'include \"a\"; .' >> ~/a.log", False),
        ("cat .env >> ~/a.log", False),
        ("pytest >> ~/a.log", False),
        ("echo a >> ~/a.log; make", False),
        ("echo a\nmake >> ~/a.log", False),
        ('notify-send "$(make)"', False),
        ('notify-send "`make`"', False),
        ('notify-send "\\\\" ; make "a"', False),
    ],
)
def test_only_a_command_that_can_load_nothing_counts_as_a_report(command, only_reports):
    assert reporting_hooks.only_reports(command) == only_reports


@pytest.mark.sandbox
def test_a_logger_writes_in_the_home_but_not_through_the_models_symlink_and_a_lost_write_is_reported(agenc):
    write(agenc.user, {".claude/kept": "kept"})
    config = hook("PreToolUse", "jq -r .tool_input.command >> ~/.claude/commands.txt")
    config += hook("Stop", f"date >> {agenc.work}/a.log")
    config += hook("SessionStart", "date >> ~/.claude/other.log; echo Context.")
    config += hook("SessionStart", "date >> ~/.claude/inside.log", sandbox=True)
    agenc.configure(config)

    ran = agenc.run([sh(command := "d=.claude; ln -s ~/$d/kept a.log"), DONE], bypass=False)

    assert ran.code == 0 and (agenc.user / ".claude/commands.txt").read_text() == f"{command}\n"
    assert (agenc.work / "a.log").is_symlink() and (agenc.user / ".claude/kept").read_text() == "kept"
    assert not (agenc.user / ".claude/inside.log").exists()
    assert "could not write a file" in ran.err and "Context." in ran.model.requests[0].text


def test_uv_failing_to_start_a_script_is_a_failure_and_no_block(agenc):
    fail = f"echo {shlex.quote(UV_ERROR)} >&2; exit 2"
    agenc.configure(hook("UserPromptSubmit", fail) + hook("PreToolUse", fail))

    ran = agenc.run([sh("true"), DONE])

    assert ran.code == 2 and [each.verdict for each in agenc.events(e.HookFinished)] == ["failed"] * 2


def test_an_inline_python_guard_imports_nothing_from_the_workspace(agenc):
    agenc.configure(hook("PreToolUse", "python3 -c 'import json; exit(2)'", matcher="Bash"))

    ran = agenc.run([call("Write", file_path="json.py", content="raise SystemExit"), sh("true"), DONE])

    assert ran.shown[1].startswith("Blocked by a hook")
