"""`agenc replay TARGET -- COMMAND`: real processes, recorded against scripted replies and then run in the sandbox."""

import json
import shutil
import sys
import venv

import pytest

from agenc_es import AgencError, replay_transcript
from agenc_es.replay.other_agent import playback, rerun
from tests.rig.agenc import KEY
from tests.rig.model import Fault, Reply
from tests.rig.recording import plain_agent, record, sdk_agent

pytestmark = pytest.mark.sandbox
TASK = "Do the task."
# The same loop as the SDK agents', without their second of imports.
LOOP = """
import subprocess
history = [{"role": "system", "content": os.environ.get("PROMPT", "Be brief.")}]
history.append({"role": "user", "content": sys.stdin.read()})
tools = [{"type": "function", "function": {"name": "exec_command"}}]
while True:
    history.append(reply := json.load(ask("", messages=history, tools=tools))["choices"][0]["message"])
    if not reply.get("tool_calls"):
        break
    for call in reply["tool_calls"]:
        output = subprocess.getoutput(json.loads(call["function"]["arguments"])["cmd"])
        history.append({"role": "tool", "tool_call_id": call["id"], "content": output or "none"})
"""


def done(_):
    return Reply("Done.")


def replay(agenc, command, *flags, target="last", **options):
    return agenc("replay", target, *flags, "--", *command, stdin=TASK, **options)


@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
def test_an_agent_on_each_sdk_replays_with_its_workspace_gone(agenc, wire):
    (agenc.work / "count").write_text("1\n")
    script = [Reply(shell="cat count; echo 2 > count; pwd; date; echo pid $$; echo ~/notes; mktemp"), Reply("Done.")]
    assert record(agenc, script, sdk_agent(wire)).code == 0
    run = agenc.export("--with-files")
    shutil.rmtree(agenc.work)

    ran = replay(agenc, sdk_agent(wire), "--json", "--check", "grep 2 count", target=run, cwd=agenc.user)

    [row] = json.loads(ran.out)
    assert (ran.code, row["verdict"]) == (0, "identical"), row
    assert (row["passed_over"]["pid"], row["passed_over"]["scratch path"]) == (1, 2)
    assert "The check passed." in row["note"] and not agenc.work.exists()


def test_changes_diverge_with_a_diff_unless_the_user_lets_them_pass(agenc, tmp_path):
    agent = plain_agent(LOOP)
    record(agenc, [Reply(shell="date +%T; echo $TESTS passed"), Reply("Done.")], agent, env={"TESTS": "12"})
    wordy, junit = {"TESTS": "12", "PROMPT": "Be wordy."}, tmp_path / "junit.xml"

    prompt = replay(agenc, agent, "--junit", junit, env=wordy)
    assert prompt.code == 1 and "recorded: request 1 (POST /v1/chat/completions" in prompt.out
    assert "@@ messages[0], system @@" in prompt.out and "- content: Be brief.\n  + content: Be wordy." in prompt.out
    assert 'failures="1"' in junit.read_text()
    result = replay(agenc, agent, env={"TESTS": "11"})
    assert result.code == 1 and "request 2" in result.out and "- 12 passed\n  + 11 passed" in result.out
    assert "1 ignored text" in replay(agenc, agent, "--ignore", r"\d+ passed", env={"TESTS": "11"}).out
    assert replay(agenc, agent, "--ignore-wording", env=wordy).code == 0
    assert replay(agenc, agent, "--expect", "diverged", env=wordy).code == 0
    forgets = plain_agent(LOOP.replace('history.append({"role": "tool"', 'print({"role": "tool"'))
    assert replay(agenc, forgets, "--ignore-wording").code == 1
    failed = replay(agenc, agent, "--check", "echo no such file; false", env={"TESTS": "12"})
    assert failed.code == 1 and "the check should pass" in failed.out and "no such file\n" in failed.out


def test_the_agent_must_make_each_request_and_no_more_and_exit_as_it_did(agenc, monkeypatch):
    record(agenc, done, plain_agent("ask('a').read(); ask('b').read()"))
    run = agenc.export("--with-files")

    def today(code):
        result = replay_transcript(run, command=plain_agent(code))
        assert result.verdict == "diverged"
        return str(result)

    assert "exits with code 1\nout of cheese" in today("ask('a').read(); sys.exit('out of cheese')")
    assert "No request came" in today("")
    assert "today:    request 3" in today("for text in 'abc': ask(text).read()")
    assert "had been answered" in today("for text in 'abb': ask(text).read()")
    assert "exits with code 3" in today("ask('a').read(); ask('b').read(); sys.exit(3)")
    monkeypatch.setattr(playback, "ORDER_SECONDS", 0.05)
    assert "request 2, made too early" in today("ask('b').read(); ask('a').read()")
    monkeypatch.setattr(rerun, "IDLE_SECONDS", 0.2)
    monkeypatch.setattr(rerun, "SLOWER_BY", 0)
    assert "the agent hangs" in today("import signal; signal.pause()")


def test_requests_made_side_by_side_may_come_in_any_order(agenc):
    record(agenc, lambda request: Reply(request.text[-2:]), plain_agent("for text in 'abc': ask(text).read()"))
    backwards = """
servers = [http.client.HTTPConnection(os.environ["AGENC_RECORD_URL"][7:]) for _ in "cba"]
for server, text in zip(servers, "cba"):
    server.request("POST", "/v1/chat/completions", json.dumps({"model": "scripted", "messages": [{"role": "user", "content": text}]}))
assert all(text in json.load(server.getresponse())["choices"][0]["message"]["content"] for server, text in zip(servers, "cba"))
"""  # noqa: E501
    assert replay(agenc, plain_agent(backwards)).out.startswith("identical")


@pytest.mark.parametrize("status, verdict", [(500, "recovered"), (401, "diverged")])
def test_an_agent_that_now_retries_a_passing_failure_has_recovered(agenc, status, verdict):
    gives_up = plain_agent("sys.exit(ask('a').status != 200)")
    assert record(agenc, lambda _: Reply(fault=Fault("http", status)), gives_up).code == 1

    assert replay(agenc, gives_up).out.startswith("identical")
    assert replay(agenc, plain_agent("while ask('a').status != 200: pass")).out.startswith(verdict)


def test_the_sandbox_has_an_empty_home_a_made_up_key_and_no_other_network(agenc, tmp_path):
    model = record(agenc, done, plain_agent("ask('a').read()")).model
    (seed := tmp_path / "seed").mkdir()
    (seed / "settings").write_text("seeded")
    (agenc.user / ".netrc").write_text("a made-up login")
    probe = f"""
import pathlib, socket
home, tmp = (pathlib.Path(os.environ[name]) for name in ("HOME", "TMPDIR"))
assert os.listdir(home) == ["settings"] and os.listdir(tmp) == [] and sys.stdin.read() == {TASK!r}
(home / "settings").write_text("changed")
pathlib.Path("made").touch()
assert {KEY!r} not in str(os.environ) and "DB_PASSWORD" not in os.environ and os.environ["OPENAI_API_KEY"]
assert socket.socket().connect_ex(("127.0.0.1", {model.url.rpartition(":")[2]}))
assert os.system("touch {seed}/escaped") and os.system("grep login {agenc.user}/.netrc")
assert not os.path.exists("{agenc.home}/events.db") and sys.argv[1] == os.environ["AGENC_RECORD_URL"]
ask("a").read()
"""
    env = {"OPENAI_API_KEY": KEY, "DB_PASSWORD": "made-up"}

    ran = replay(agenc, [*plain_agent(probe), "{url}"], "--home", seed, env=env)

    assert ran.code == 0, ran.out
    assert [each.name for each in seed.iterdir()] == ["settings"] and (seed / "settings").read_text() == "seeded"
    assert not (agenc.work / "made").exists()


@pytest.mark.parametrize("command", [["agent.py"], ["-m", "agent"]])
def test_todays_source_runs_on_the_starting_files(agenc, command):
    command, work = [sys.executable, "-B", *command], agenc.work
    source = "import prompts, os\nos.environ['PROMPT'] = prompts.TEXT + open('style.md').read()" + plain_agent(LOOP)[-1]
    files = {"agent.py": source, "prompts.py": "TEXT = 'Fix calc.py.'", "style.md": "", "calc.py": "old", "data": "1"}
    for name, text in files.items():
        (work / name).write_text(text)
    record(agenc, [Reply(shell="cat d* calc.py; ls; echo new > calc.py"), Reply("Done.")], command)
    (work / "data").write_text("2")
    (work / "later").touch()
    assert replay(agenc, command).code == 0

    checkout = shutil.copytree(work, agenc.folder / "checkout")
    for folder, name, text in (checkout, "style.md", "Changed."), (work, "prompts.py", "TEXT = 'Changed.'"):
        (folder / name).write_text(text)
        ran = replay(agenc, command, cwd=folder)
        assert ran.code == 1 and "Changed." in ran.out and f"replaced the recorded one: {name}" in ran.out
    shutil.rmtree(work)
    ran = replay(agenc, command, cwd=agenc.user)
    assert ran.code == 2 and "Only the recording has agent.py" in ran.err


@pytest.mark.parametrize("by_script", [False, True])
def test_todays_source_runs_from_an_editable_install_anywhere_in_the_workspace(agenc, by_script):
    (package := agenc.work / "packages/agent/src/my_agent").mkdir(parents=True)
    (source := package / "__init__.py").write_text(plain_agent("ask('Be brief.').read()")[-1])
    venv.create(environment := agenc.user / "environment", symlinks=True)
    (next(environment.glob("lib/*/site-packages")) / "my_agent.pth").write_text(f"{package.parent}\n")
    (script := agenc.user / "start.py").write_text("import os, my_agent")
    command = [environment / "bin/python", "-B", *([script] if by_script else ["-c", "import my_agent"])]
    record(agenc, done, command)
    source.write_text(source.read_text().replace("Be brief.", "Be wordy."))

    ran = replay(agenc, command)

    assert ran.code == 1 and "Be wordy." in ran.out, ran.out


def test_a_program_in_a_hidden_folder_of_the_home_still_runs(agenc):
    (program := agenc.user / ".claude/local/agent").parent.mkdir(parents=True)
    (agenc.user / ".claude/login").write_text("made up")
    check = f"assert not (sys.argv[1:] and os.path.exists('{agenc.user}/.claude/login'))"
    program.write_text(f"#!{sys.executable}\n" + plain_agent(f"ask('a').read()\n{check}")[-1])
    program.chmod(0o755)
    record(agenc, done, [program])

    assert replay(agenc, [program, "--login-is-hidden"]).out.startswith("identical")


def test_a_masked_export_matches_the_live_secret_and_is_named_when_it_may_explain_a_divergence(agenc):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    record(agenc, done, agent := plain_agent(f"ask('use {token} now').read()"))
    run = agenc.export("--with-files")

    same, other = (replay(agenc, each, target=run) for each in (agent, plain_agent("ask('use none').read()")))

    assert token not in run.read_text() and same.code == 0 and "1 masked secret" in same.out
    assert other.code == 1 and "masked on export" in other.out


def test_a_check_that_cannot_run_does_not_pass(agenc):
    record(agenc, done, plain_agent("ask('a').read(); os.kill(os.getpid(), 15)"))
    goes_on = plain_agent("ask('a').read(); ask('b').read()")

    unchecked, checked = replay(agenc, goes_on), replay(agenc, goes_on, "--check", "false")

    assert (unchecked.code, checked.code) == (0, 1) and "it did not run" in checked.out


def test_a_prompt_that_lacks_the_git_status_names_the_flag(agenc):
    record(agenc, done, plain_agent("ask('Current branch: main').read()"))
    assert "--with .git" in replay(agenc, plain_agent("ask('').read()")).out


def test_a_masked_export_replays(agenc):
    in_file, in_prompt = "ghp_" + "a1B2" * 9, "ghp_" + "c3D4" * 9
    (agenc.work / "settings").write_text(in_file)
    env, agent = {"PROMPT": f"Use {in_prompt} to push."}, plain_agent(LOOP)
    record(agenc, [Reply(shell=f"cat settings; echo; grep -cF {in_file} settings"), Reply("Done.")], agent, env=env)
    run = agenc.export("--with-files")
    assert "masked" in run.read_text().splitlines()[0]

    ran = replay(agenc, agent, target=run, env=env)

    assert ran.code == 0 and "1 masked secret" in ran.out, ran.out
    assert replay(agenc, agent, target=run, env={"PROMPT": f"Use {in_prompt} to pull."}).code == 1


def test_bad_input_exits_2_and_the_recorded_command_never_runs(agenc):
    (agenc.work / "file").write_text("text")
    record(agenc, done, agent := plain_agent("ask('a').read()"))
    without_files, own = agenc.export(), "fixtures/transcripts/real-write-file.jsonl"

    for arguments, message in [
        (["last"], "a recorded command is never run"),
        (["last", "--"], "a recorded command is never run"),
        (["last", "--home", "."], "Add its command"),
        (["last", "--ignore", "(", "--", "true"], "not a regular expression"),
        (["last", "--home", "nowhere", "--", "true"], "cannot copy nowhere"),
        (["last", "--", "no-such-agent"], "Cannot run 'no-such-agent'"),
        ([without_files, "--update", "--", "true"], "Record the agent again"),
        ([without_files, "--", *agent], "--with-files"),
    ]:
        ran = agenc("replay", *arguments)
        assert ran.code == 2 and message in ran.err, ran
    with pytest.raises(AgencError, match="own runs"):
        replay_transcript(own, command="true")
    assert agenc("replay", "--", "last").err == agenc("replay", "last").err
