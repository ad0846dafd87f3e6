"""Skills in whole runs: the prompt, the sandbox, `/NAME`, and replay without them."""

import json
import shutil

from attrs import evolve

from agenc_es import replay_transcript
from tests.rig.agenc import DONE, call, sh
from tests.rig.files import rewrite, write


def skill(body="Steps.", more=""):
    return f"---\ndescription: Does it.\n{more}---\n{body}\n"


def test_home_skills_can_be_read_and_run_in_the_sandbox_but_not_changed_and_open_nothing_else(agenc):
    claude, script = agenc.user / ".claude", "echo made > made.txt"
    write(claude, {"skills/pdf/SKILL.md": skill("Run go.sh."), "skills/pdf/go.sh": script, "login": "made-up-login"})
    write(agenc.home, {"skills/own/SKILL.md": skill("Own steps.")})
    write(agenc.work, {".agents/skills/lint/SKILL.md": skill(), ".agents/skills/bad/SKILL.md": "No fields."})
    (claude / "skills/pdf/link").symlink_to(claude / "login")
    pdf = claude / "skills/pdf"
    calls = [
        call("FileRead", file_path=f"{pdf}/SKILL.md"),
        call("FileRead", file_path=f"{agenc.home}/skills/own/SKILL.md"),
        sh("sh ~/.claude/skills/pdf/go.sh"),
        sh("cat made.txt"),
        call("FileRead", file_path=f"{pdf}/link"),
        call("Write", file_path=f"{pdf}/go.sh", content="changed"),
        sh(f"cd {pdf}; cat link ../../login; f=go.sh; echo changed > $f; cat go.sh"),
    ]

    ran = agenc.run([*calls, DONE], bypass=False)

    system, shown = ran.model.requests[0].system, ran.shown
    assert "- lint (.agents/skills/lint/SKILL.md): Does it." in system and f"- pdf ({pdf}/SKILL.md): " in system
    assert ran.err.count("bad/SKILL.md") == 1 and "Run go.sh" not in system
    assert "Run go.sh." in shown[0] and "Own steps." in shown[1] and shown[3].startswith("made\n")
    assert "is hidden" in shown[4] and "is protected" in shown[5] and "Read-only file system" in shown[6]
    assert "made-up-login" not in ran.model.requests[-1].text and (pdf / "go.sh").read_text() == script

    transcript = agenc.export("--with-files")
    for folder in (claude, agenc.home / "skills", agenc.work / ".agents"):
        shutil.rmtree(folder)
    executed = agenc("replay", transcript, "--execute", env={"AGENC_HOME": str(agenc.folder / "empty")})
    resumed = agenc.run([DONE], "-c").model.requests[0]

    assert executed.code == 0 and "were not run (4)" in " ".join(executed.out.split()), executed.out
    assert "Skills are" not in resumed.system and "Run go.sh." in resumed.text


def test_a_skill_that_is_a_hidden_folder_itself_does_not_open_it(agenc):
    write(agenc.user / ".claude", {"SKILL.md": skill(), "login": "made-up-login"})
    (agenc.user / ".claude/skills").symlink_to(".")

    ran = agenc.run([sh("cat ~/.claude/login"), DONE], bypass=False)

    assert "No such file" in ran.shown[0]


def test_a_script_runs_by_its_usual_path_when_the_folder_of_skills_is_a_symlink(agenc):
    write(agenc.user, {"kept/a/SKILL.md": skill(), "kept/a/go.sh": "echo It ran.", ".claude/login": "made-up-login"})
    (agenc.user / ".claude/skills").symlink_to("../kept")

    ran = agenc.run([sh("sh ~/.claude/skills/a/go.sh; ls ~/.claude"), DONE], bypass=False)

    assert ran.shown[0].startswith("It ran.\nskills\n")


def test_a_rule_that_denies_reading_a_skill_holds_in_the_sandbox(agenc):
    folders = (agenc.user / ".claude/skills/a", agenc.user / ".claude/skills/b", agenc.home / "skills/c")
    for folder in folders:
        write(folder, {"SKILL.md": skill(f"Steps of {folder.name}.")})
    agenc.configure(f'[permissions]\ndeny = ["FileRead(~/.claude/skills/b)", "FileRead({agenc.home})"]\n')

    ran = agenc.run([sh(f"for f in {' '.join(map(str, folders))}; do tail -1 $f/SKILL.md; done"), DONE], bypass=False)

    assert "Steps of a." in ran.shown[0] and ran.shown[0].count("Steps of") == 1
    assert ran.model.requests[0].system.count("Does it.") == 1


def test_a_masked_export_and_another_releases_recording_replay_without_the_files(agenc):
    token = "ghp_" + "a1B2" * 9
    write(agenc.user, {"own.md": f"Use {token}.", ".agents/skills/a/SKILL.md": f"---\ndescription: Use {token}\n---\n"})
    agenc.run([sh("true"), DONE], "--system-prompt-file", agenc.user / "own.md", "--tools", "Bash", task="/a")
    masked = agenc.export()
    older = rewrite(
        masked, agenc.folder / "older.jsonl", lambda x: evolve(x, version="0.0.9") if hasattr(x, "version") else x
    )
    (agenc.user / "own.md").unlink()
    shutil.rmtree(agenc.user / ".agents")

    assert token not in masked.read_text()
    assert [replay_transcript(each).verdict for each in (masked, older)] == ["identical"] * 2


def test_a_task_that_begins_with_a_skills_name_invokes_it(agenc):
    body = "!`touch ran`\nAll: $ARGUMENTS. Second: $ARGUMENTS[1]. None: $ARGUMENTS[9]. In ${CLAUDE_SKILL_DIR}. Keep $1."
    files = {"fix-it/SKILL.md": skill(body, "disable-model-invocation: true\n")}
    write(folder := agenc.work / "mine", files | {"quiet/SKILL.md": skill(more="user-invocable: false\n")})
    typed = r'/fix-it \1$ARGUMENTS "two words"'

    invoked = agenc.run([DONE], "--skills-dir", "mine", task=typed).model.requests[0]
    others = [agenc.run([DONE], "-c", task=task).model.requests[0] for task in ("/quiet", "/fix-it/x.py is wrong")]

    sent = invoked.items[-1].text
    assert sent.startswith(f"{typed}\n\n") and "- quiet (" in invoked.system and "fix-it" not in invoked.system
    assert sent.endswith(f"All: {typed[8:]}. Second: two words. None: . In {folder}/fix-it. Keep $1.")
    assert "$1 is 'two words'" in sent and "so run it" in sent and not (agenc.work / "ran").exists()
    assert [each.items[-1].text for each in others] == ["/quiet", "/fix-it/x.py is wrong"]
    assert others[0].system == invoked.system


def test_doctor_lists_skills_and_without_any_a_run_is_as_it_was(agenc):
    bare = agenc.run([DONE], env={"PYTHONPROFILEIMPORTTIME": "1"})
    write(agenc.user, {".agents/skills/pdf/SKILL.md": skill(), ".agents/skills/bad/SKILL.md": ""})

    turned_off = agenc.run([DONE], "--no-skills")
    checks = json.loads(agenc("doctor", "--json", *agenc.flags(agenc.serve([DONE]))).out)["checks"]

    assert turned_off.model.requests[0].system == bare.model.requests[0].system and "yaml" not in bare.err
    assert [each["detail"] for each in checks if each["name"] == "skill"] == [
        f"pdf, in {agenc.user}/.agents/skills/pdf/SKILL.md"
    ]
    assert "bad/SKILL.md" in checks[0]["fix"]
