"""All that a skill, a hook and a prompt give a run is in its log, even across a crash."""

import json
import shutil

import pytest

import agenc_es
from agenc_es.events.types import RunResumed
from tests.rig import files
from tests.rig.agenc import DONE, Agenc, call, sh, wait_until
from tests.rig.atif import assert_adds_up, harbors_objections

SKILL = "---\nname: release\ndescription: Cut a release.\n---\nWrite 1.1 to VERSION, then publish."
GUARD = "if grep -q publish; then echo 'Publishing is for people.' >&2; exit 2; fi"


@pytest.mark.sandbox
def test_an_extended_run_is_killed_resumed_exported_and_replayed_where_none_of_it_is_installed(agenc, tmp_path):
    skill = ".agents/skills/release/SKILL.md"
    files.write(agenc.user, {skill: SKILL, "prompt.md": "You cut releases."})
    agenc.configure(f'[[hooks.PreToolUse]]\nmatcher = "Bash"\ncommand = {json.dumps(GUARD)}')
    before = [call("FileRead", file_path=str(agenc.user / skill)), sh("touch publish-1"), sh("touch begun; sleep 170")]
    model = agenc.serve([*before, sh("touch publish-2"), sh("echo 1.1 > VERSION"), DONE])

    process = agenc.start("-p", *agenc.flags(model), "--system-prompt-file", agenc.user / "prompt.md", "Cut a release.")
    wait_until((agenc.work / "begun").exists)
    process.kill()
    process.wait()
    result = agenc_es.run(continue_=True, cwd=agenc.work, env=agenc.env)

    assert (result.exit_code, result.final_message, len(agenc.events(RunResumed))) == (0, "Done.", 1)
    assert sorted(path.name for path in agenc.work.glob("[!.]*")) == ["VERSION", "begun"]
    (system,) = {request.system for request in model.requests}
    assert system.startswith("You cut releases.") and "Cut a release." in system
    shown = model.requests[-1].tool_results
    assert "Write 1.1 to VERSION" in shown[0] and all("Publishing is for people." in shown[n] for n in (1, 3))

    transcript, elsewhere = agenc.export(), Agenc(tmp_path / "elsewhere")
    for folder in (agenc.user, agenc.work):
        shutil.rmtree(folder)
    (agenc.home / "config.toml").unlink()
    try:
        replayed = elsewhere("replay", transcript)
        atif = elsewhere("export", transcript, "--format", "atif", "-o", path := tmp_path / "trajectory.json")
    finally:
        elsewhere.close()

    assert (replayed.code, atif.code) == (0, 0) and "identical" in replayed.out and len(model.requests) == 6
    assert_adds_up(document := json.loads(path.read_text()))
    assert document == agenc_es.load(transcript).to_atif()
    assert all(text in path.read_text() for text in ("You cut releases.", "Write 1.1", "Publishing is for people."))
    assert harbors_objections([path]) == {}
