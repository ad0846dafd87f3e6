"""`--system-prompt-file`, `--append-system-prompt` and `--tools`."""

import json
import sys
from pathlib import Path

from agenc_es.config.options import BUILT_IN_TOOLS
from agenc_es.tools import registry
from tests.rig.agenc import DONE, KEY, call, sh
from tests.rig.files import write

SERVER = Path(__file__).parents[1] / "rig" / "mcp_server.py"


def test_the_file_replaces_agencs_instructions_and_the_rest_stays_in_order(agenc):
    write(agenc.work, {"own.md": f"\ufeffBe terse.\r\nUse {KEY} {{x}}.\r\n", "AGENTS.md": "Use tabs."})

    ran = agenc.run([DONE], "--system-prompt-file", "own.md", "--append-system-prompt", "Sign off.")

    own, environment, *rest = ran.model.requests[0].system.split("\n\n")
    assert own == "Be terse.\nUse [key withheld] {x}." and str(agenc.work) in environment
    assert rest == ["Instructions from AGENTS.md:\nUse tabs.", "Sign off."]


def test_a_session_keeps_its_prompt_and_tools_until_a_flag_changes_them(agenc):
    agenc.configure('system_prompt_file = "own.md"\nappend_system_prompt = "Sign off."\ntools = ["Bash", "Grep"]\n')
    write(agenc.home, {"own.md": "Be terse."})
    first = agenc.run([DONE]).model.requests[0]
    (agenc.home / "own.md").unlink()

    kept = agenc.run([DONE], "-c").model.requests[0]
    reset = ("--system-prompt-file", "default", "--append-system-prompt", "", "--tools", "default")
    usual = agenc.run([DONE], "-c", *reset).model.requests[0]
    still_usual = agenc.run([DONE], "-c").model.requests[0]

    assert first.system.startswith("Be terse.") and first.tool_names == ["exec_command", "Grep"]
    assert (kept.system, kept.tools) == (first.system, first.tools)
    assert usual.system.startswith("You are agenc") and "Sign off" not in usual.system and len(usual.tools) == 6
    assert (still_usual.system, still_usual.tools) == (usual.system, usual.tools)


def test_a_fork_tries_another_prompt_and_the_export_and_diff_show_it(agenc):
    write(agenc.folder, {"a.md": "Be terse.", "b.md": "Be careful."})
    agenc.run([sh("touch x"), DONE], "--system-prompt-file", "../a.md", "--tools", "exec_command,Write")
    original = agenc.export("--with-files")
    (agenc.folder / "a.md").unlink()

    def fork(name, *flags):
        model = agenc.serve([DONE])
        ran = agenc("fork", original, "--at", "2", "--into", agenc.folder / name, "-p", *agenc.flags(model), *flags)
        assert ran.code == 0, ran.err
        return model.requests[0], agenc("diff", original, "last").out

    same, no_difference = fork("same")
    other, difference = fork("other", "--system-prompt-file", "../b.md", "--tools", "exec_command,Edit")

    assert same.system.startswith("Be terse.") and same.tool_names == ["exec_command", "Write"]
    assert "prompts differ" not in no_difference and "had the tools" not in no_difference
    assert (
        "first at:\n  A Be terse.\n  B Be careful.\nOnly A had the tools: Write\nOnly B had the tools: Edit"
        in difference
    )
    atif = json.loads(agenc("export", "last", "--format", "atif").out)
    assert other.system in [step["message"] for step in atif["steps"] if step["source"] == "system"]
    assert [tool["function"]["name"] for tool in atif["agent"]["tool_definitions"]] == other.tool_names


def test_a_withheld_tool_is_not_run_and_nothing_advises_it(agenc):
    (agenc.work / "data").write_bytes(b"\0\1\2")
    empty = call("Edit", file_path="new", old_string="", new_string="x")
    edit = [call("Write", file_path="a", content="1"), call("FileRead", file_path="data")]

    shell = agenc.run([edit[0], sh("read -t 60 <> <(:)", yield_time_ms=1), DONE], "--tools", "exec_command")
    files = agenc.run([sh("touch b"), edit[1], empty, DONE], "--tools", "FileRead, Edit", bypass=False)
    written = agenc.run([edit[0], DONE], "--tools", "Write", "--completion-gate", "always")
    none = agenc.run([DONE], "--tools", "")

    assert shell.shown[0] == "There is no tool named Write. The tools are exec_command."
    assert "Still running" in shell.shown[1] and "write_stdin" not in shell.model.requests[-1].raw.decode()
    assert "tty" not in shell.model.requests[0].tools["exec_command"]["properties"]
    assert files.shown[1:] == ["data is a binary file of 3 bytes.", "Edit was not run: old_string is empty."]
    assert "sandbox" not in files.model.requests[0].system and not (agenc.work / "b").exists()
    assert len(written.model.requests) == 2
    assert none.code == 0 and "tools" not in none.model.requests[0].body


def test_mcp_tools_are_chosen_by_name_and_other_servers_do_not_start(agenc):
    table = f'command = "{sys.executable}"\nargs = ["{SERVER}", "{agenc.folder}/%s"]\n'
    agenc.configure("".join(f"[mcp_servers.{name}]\n{table % name}" for name in ("shop", "other")))
    calls = [call("mcp__shop__total", prices=[1, 2]), call("mcp__shop__die"), DONE]

    ran = agenc.run(calls, "--tools", "mcp.shop.total,mcp__shop__flood", "--tools", "FileRead")
    wrong = agenc.run([DONE], "--tools", "mcp.shop.totl")

    assert sorted(ran.model.requests[0].tools) == ["FileRead", "mcp__shop__flood", "mcp__shop__total"]
    assert ran.shown[0] == "3 coins" and "no tool named" in ran.shown[1] and not (agenc.folder / "other").exists()
    assert wrong.code == 2 and "mcp.shop.total" in wrong.result["finalMessage"] and not wrong.model.requests


def test_bad_settings_are_refused_before_any_request(agenc):
    write(agenc.work, {"empty.md": " \n"})
    cases = {
        ("--tools", "exec_comand"): "Did you mean exec_command?",
        ("--tools", "mcp.shop"): "no configured MCP server",
        ("--system-prompt-file", "empty.md"): "empty.md is empty",
        ("--system-prompt-file", "gone.md"): "gone.md: No such file",
        ("--system-prompt-file", ""): "--system-prompt-file must be",
    }

    for flags, words in cases.items():
        ran = agenc.run([DONE], *flags)
        assert ran.code == 2 and words in ran.result["finalMessage"] and not agenc.home.exists()
    assert tuple(tool.name for tool in registry.STANDARD) == BUILT_IN_TOOLS


def test_a_projects_prompt_needs_trust_and_may_not_lead_out_of_the_project(agenc):
    config = 'system_prompt_file = "../own.md"\n'
    write(agenc.work, {".agenc/config.toml": config, "own.md": "Be terse.", "../private": "Not for the model."})

    untrusted = agenc.run([DONE])
    assert agenc("trust").code == 0
    trusted = agenc.run([DONE])
    (agenc.work / "own.md").unlink()
    (agenc.work / "own.md").symlink_to("../private")
    linked = agenc.run([DONE])

    assert not untrusted.model.requests and trusted.model.requests[0].system.startswith("Be terse.")
    assert "leads out of the project" in linked.result["finalMessage"] and not linked.model.requests


def test_another_agents_table_of_tools_is_still_only_a_warning(agenc):
    agenc.configure("[tools]\nweb_search = true\n")

    ran = agenc.run([DONE])

    assert ran.code == 0 and "[tools] is unknown" in ran.err
