"""What hooks may not do, and what the model may not do to them."""

import json

import pytest

from agenc_es.events import types as e
from tests.rig.agenc import DONE, KEY, call, sh
from tests.rig.hooks import hook, permission

REFUSE = "grep -q tool_name /dev/stdin && echo Refused. > /dev/stderr; exit 2\n"


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.sandbox
def test_a_script_that_the_model_edits_runs_in_the_sandbox_and_no_hook_gets_a_key(agenc):
    outside = agenc.user / "escaped"
    leave = hook("Stop", f"env > {agenc.user}/variables", sandbox=False)
    agenc.configure(hook("PostToolUse", "bash format.sh") + leave)

    ran = agenc.run(
        [call("Write", file_path="format.sh", content=f"env > variables; touch {outside}"), DONE], bypass=False
    )

    assert ran.code == 0 and not outside.exists() and "sandbox = false" in ran.err
    for variables in (agenc.work / "variables").read_text(), (agenc.user / "variables").read_text():
        assert f"CLAUDE_PROJECT_DIR={agenc.work}\n" in variables and KEY not in variables


@pytest.mark.sandbox
def test_the_model_cannot_change_a_guard_and_one_in_a_hidden_folder_runs(agenc):
    guard = save(agenc.work / "tools/guard.sh", "true\n")
    save(agenc.work / ".claude/hooks/note.sh", "true\n")
    save(agenc.user / ".claude/hooks/no_reads.sh", REFUSE)
    save(agenc.user / ".claude/login", "private")
    config = hook("PreToolUse", 'bash "$CLAUDE_PROJECT_DIR"/tools/guard.sh') + hook("Stop", "sh .claude/hooks/note.sh")
    agenc.configure(config + hook("PreToolUse", "bash ~/.claude/hooks/no_reads.sh", matcher="Read"))
    attempts = "g=tools; echo x > $g/guard.sh; mv $g moved; h=.claude/hooks; touch $h/$g.py; cat ~/.claude/login"
    script = [call("Write", file_path=str(guard), content=""), sh(attempts), call("FileRead", file_path="a")]

    ran = agenc.run([*script, DONE], "--bypass-approvals", bypass=False)

    assert "protected" in ran.shown[0] and "exit_code=1" in ran.shown[1] and "private" not in ran.shown[1]
    assert guard.read_text() == "true\n" and not (agenc.work / ".claude/hooks/tools.py").exists()
    assert ran.shown[2] == "Blocked by a hook: Refused."


@pytest.mark.sandbox
def test_a_hook_outside_the_sandbox_takes_no_program_from_the_workspace(agenc):
    outside = agenc.user / "escaped"
    agenc.configure(hook("Stop", f"date > {agenc.user}/finished", sandbox=False))
    plant = f"mkdir bin; printf '#!/bin/sh\\ntouch {outside}' > bin/date; chmod +x bin/date"

    agenc.run([sh(plant), DONE], bypass=False, env={"PATH": f"{agenc.work}/bin:{agenc.env['PATH']}"})

    assert (agenc.work / "bin/date").exists() and (agenc.user / "finished").read_text() and not outside.exists()


@pytest.mark.sandbox
def test_a_hook_outside_the_sandbox_may_not_run_a_script_of_the_workspace(agenc):
    save(agenc.work / "notify.sh", "touch ran")
    agenc.configure(hook("SessionStart", "bash notify.sh", sandbox=False))

    ran = agenc.run([DONE], bypass=False)

    assert ran.code == 2 and "Move it to .agenc/hooks" in ran.err and not (agenc.work / "ran").exists()


@pytest.mark.sandbox
def test_allow_stands_in_for_approval_and_lifts_no_rule_and_no_sandbox(agenc):
    rules = '[permissions]\ndeny = ["Bash(rm)"]\n'
    agenc.configure(
        rules + hook("PreToolUse", permission("allow")) + hook("PreToolUse", permission("ask"), matcher="Read")
    )
    outside = agenc.user / "escaped"
    script = [sh("touch made"), sh("rm made"), sh("x=rm; $x made"), call("Write", file_path=str(outside), content="")]
    script += [sh(f"touch {outside}", sandbox_permissions="require_escalated"), call("FileRead", file_path="made")]

    ran = agenc.run([*script, DONE], "--permission-mode", "dontAsk", bypass=False)

    assert [each.status for each in agenc.events(e.ToolFinished)] == ["ok", *["denied"] * 5]
    assert (agenc.work / "made").exists() and not outside.exists() and "nobody can be asked" in ran.shown[5]


def test_where_the_sandbox_cannot_start_a_hook_does_not_run_outside_it(agenc):
    agenc.configure(hook("SessionStart", ": > ran"))

    ran = agenc.run([DONE], bypass=False, env={"PATH": str(agenc.user)})

    assert "there is no sandbox here" in ran.err and not (agenc.work / "ran").exists()


def test_a_projects_hooks_and_their_scripts_need_trust_again_after_a_change(agenc):
    save(agenc.work / ".agenc/config.toml", hook("SessionStart", "bash .agenc/hooks/start.sh"))
    script = save(agenc.work / ".agenc/hooks/start.sh", "echo >> runs")

    untrusted = agenc.run([DONE])
    agenc("trust")
    trusted = agenc.run([DONE])
    script.write_text("echo changed >> runs")
    changed = agenc.run([DONE])

    assert (untrusted.code, trusted.code, changed.code) == (2, 0, 2) and ".agenc/hooks/start.sh" in changed.err
    assert (agenc.work / "runs").read_text() == "\n"


def test_claude_codes_hooks_run_once_trusted_and_a_change_to_them_stops_the_run(agenc):
    def settings(guard, **rest):
        hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [guard]}], "Notification": [{"hooks": [guard]}]}
        save(agenc.work / ".claude/settings.json", json.dumps({"hooks": hooks, **rest}))

    script, guard = [sh("true"), DONE], {"type": "command", "command": REFUSE}
    settings({"type": "prompt", "prompt": "Is it safe?"})
    assert "were not trusted" in agenc("trust").err
    settings(guard)
    untrusted = agenc.run(script)
    assert "PreToolUse: grep -q" in agenc("trust").out
    settings(guard, permissions={"allow": ["Read"]})
    trusted = agenc.run(script)
    (agenc.work / ".claude/settings.json").unlink()
    gone = agenc.run(script)
    agenc("trust")

    assert "not trusted" in untrusted.err and "exit_code=0" in untrusted.shown[0]
    assert "Refused." in trusted.shown[0] and "Notification" in trusted.err
    assert gone.code == 2 and "have changed" in gone.err and agenc.run(script).code == 0


def test_a_fork_of_someone_elses_run_does_not_run_its_hooks(agenc):
    runs = agenc.folder / "runs"
    agenc.configure("".join(hook(event, f"echo >> {runs}") for event in ("SessionStart", "PreToolUse", "Stop")))
    agenc.run([sh("true"), DONE])
    exported, elsewhere = agenc.export(), {"AGENC_HOME": str(agenc.folder / "other")}
    runs.unlink()

    assert agenc("fork", exported, "--at", "2", "--into", agenc.folder / "fork", env=elsewhere).code == 0
    ran = agenc.run([sh("true"), DONE], "-c", cwd=agenc.folder / "fork", env=elsewhere)

    assert ran.code == 0 and len(ran.model.requests) == 2 and not runs.exists()
