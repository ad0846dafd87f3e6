"""`agenc_es.run`, called from this process and from a program of its own."""

import inspect
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from datetime import datetime, timedelta
from pathlib import Path

import click
import pytest

import agenc_es
from agenc_es.commands import load_command
from agenc_es.events.types import SessionStarted, TurnEnded, TurnStarted
from tests.rig import files
from tests.rig.agenc import CHECKOUT, DONE, KEY, call, free_port, sh, wait_until
from tests.rig.model import Fault, Reply

BYPASS = {"dangerously_bypass_approvals_and_sandbox": True}


@pytest.fixture
def run(agenc):
    def run(script, task="Do the task.", **keywords):
        agenc.flags(model := agenc.serve(script))
        usual = {"cwd": agenc.work, "env": agenc.env, "model": "scripted", "base_url": f"{model.url}/v1", **BYPASS}
        return agenc_es.run(task, **usual | keywords)

    return run


def test_every_flag_of_a_headless_run_is_a_keyword():
    options = [each for each in load_command("run").params if isinstance(each, click.Option)]
    flags = {next(x for x in each.opts if x.startswith("--"))[2:].replace("-", "_") for each in options}
    of_the_process = {"print", "version", "input_format", "output_format"}
    only_in_python = {"task", "cwd", "env", "agenc_home", "on_event", "stop"}

    keywords = {name.removesuffix("_") for name in inspect.signature(agenc_es.run).parameters}

    assert keywords - only_in_python == flags - of_the_process


def test_keywords_give_the_settings_events_and_result_that_flags_give(agenc, run):
    (extra := agenc.folder / "extra.toml").write_text("capture_workspace = false")
    (prompt := agenc.folder / "prompt.md").write_text("Be brief.")
    settings = {
        "provider": "openai-compatible",
        "reasoning_effort": "low",
        "context_window": 90_000,
        "max_retries": 2,
        "max_output_tokens": 900,
        "stall_timeout": 50,
        "permission_mode": "bypassPermissions",
        "config": extra,
        "add_dir": agenc.user,
        "task_token_budget": 800_000,
        "task_max_calls": 9,
        "deadline_reserve": 4,
        "completion_gate": "never",
        "check": "true",
        "check_timeout": 30,
        "ablate": "detach",
        "system_prompt_file": prompt,
        "append_system_prompt": "Be kind.",
        "tools": "exec_command,Edit",
        "skills_dir": agenc.user,
    }
    switches = {"allow_network": True, "stop_services": True, "light": True, "skills": True}
    flags = [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", value)]
    flags += [f"--{name.replace('_', '-')}" for name in switches]
    model, events = agenc.serve([sh("echo hi"), DONE] * 2), []

    ran = agenc.run(model, *flags, "--output-format", "stream-json")
    (by_flags,) = agenc.events(TurnStarted)
    result = run([], base_url=f"{model.url}/v1", on_event=events.append, **settings, **switches)

    assert agenc.events(TurnStarted, result.session_id)[0].settings == by_flags.settings
    assert ran.code == 0, ran.err
    assert model.requests[0].raw == model.requests[2].raw
    printed = [json.loads(line)["event"] for line in ran.out.splitlines()[:-1]]
    assert [(x["method"], [*x["params"]]) for x in events] == [(x["method"], [*x["params"]]) for x in printed]
    assert (result.exit_code, result.stop_reason, result.final_message) == (0, "completed", "Done.")
    assert result.usage.input_tokens == sum(each.prompt_tokens for each in model.requests[2:])
    assert result.backed_by_check and result.usage.cost_usd is None


def test_a_run_that_fails_returns_its_exit_code(run):
    result = run([Reply(fault=Fault("http", 401))])

    assert (result.exit_code, result.stop_reason) == (1, "provider_error") and "401" in result.final_message


def test_a_prompt_file_is_the_callers_and_no_tools_means_none(agenc, run, monkeypatch):
    files.write(agenc.folder, {"prompt.md": "The caller's.", "work/prompt.md": "The workspace's."})
    monkeypatch.chdir(agenc.folder)

    result = run(lambda got: Reply(f"{got.tool_names} {got.system}"), system_prompt_file="prompt.md", tools=())

    assert result.final_message.startswith("[] The caller's.")


def test_a_hook_that_fails_is_logged(agenc, run, caplog):
    agenc.configure('[[hooks.Stop]]\ncommand = "echo $((6 * 7)) went wrong >&2; exit 1"')

    assert run([DONE]).exit_code == 0 and "42 went wrong" in caplog.text


def test_a_deadline_counts_from_the_call(agenc, run):
    for deadline in (600, timedelta(minutes=10), datetime.now() + timedelta(minutes=10), "+10m"):
        before = time.time()
        run([DONE], deadline=deadline)
        slack = 60 if isinstance(deadline, datetime) else 0.01
        assert before - slack <= agenc.events(TurnStarted)[0].settings.deadline - 600 <= time.time() + 0.01


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"task_max_calls": -1}, "^task_max_calls must be a whole number"),
        ({"allow_network": "--model"}, "^allow_network must be true or false, not '--model'"),
        ({"add_dir": [Path("absent")]}, "^add_dir must be a folder that exists"),
        ({"forward_port": 0}, "^forward_port must be"),
        ({"budget": "eco", "task_token_budget": 5}, "^budget and task_token_budget both"),
        ({"permission_mode": "plan"}, "conflicts with permission_mode plan"),
        ({"dangerously_bypass_approvals_and_sandbox": "false"}, "must be True or False"),
        ({"model": None}, "Name one with model"),
        ({"deadline": -1}, "^deadline must be"),
        ({"deadline": datetime(2001, 1, 1)}, "^deadline .* has already passed"),
        ({"cwd": "/absent"}, "^cwd must be a folder"),
        ({"config": ""}, "^config must be a path"),
        ({"env": {"TOKEN": 5}}, "^env has an entry, 'TOKEN'"),
        ({"on_event": []}, "^on_event must be"),
        ({"task": " "}, "^task is empty"),
        ({"task": ["a"]}, "^task must be text"),
        ({"task": "\ud800"}, "^task holds"),
        ({"resume": "abc", "continue_": True}, "Give one of them"),
        ({"moved_to": "."}, "Name the session with resume"),
    ],
)
def test_a_bad_setting_is_refused_by_its_keyword_before_anything_is_made(agenc, run, keywords, message):
    with pytest.raises(agenc_es.AgencError, match=message):
        run([DONE], **keywords)

    assert not agenc.home.exists()


def test_an_exception_in_on_event_stops_the_run_before_the_call_and_it_can_be_resumed(agenc, run):
    def refuse(event):
        assert threading.current_thread() is threading.main_thread()
        if event["method"] == "event.tool_request":
            raise LookupError("no")

    with pytest.raises(LookupError) as raised:
        run([call("Write", file_path="made", content="x"), DONE], on_event=refuse)

    session = agenc.log().session
    assert f"resume={session!r}" in raised.value.__notes__[0] and not (agenc.work / "made").exists()
    assert run([DONE], task="", resume=session, cwd=None).session_id == session
    agenc.work.rename(moved := agenc.folder / "moved")
    assert run([sh("touch here"), DONE], resume=session, moved_to=moved, cwd=None).exit_code == 0
    assert run([DONE], continue_=True, cwd=moved).session_id == session and (moved / "here").exists()
    assert [each.reason for each in agenc.events(TurnEnded)] == ["interrupted", *["completed"] * 3]


def test_a_keyboard_interrupt_ends_the_command_and_the_turn(agenc, run):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run([sh(f"echo $$ > pid; kill -INT {os.getpid()}; exec sleep 170"), DONE])
    finally:
        signal.signal(signal.SIGINT, before)

    assert [each.exit_code for each in agenc.events(TurnEnded)] == [130]
    wait_until(lambda: not Path("/proc", (agenc.work / "pid").read_text().strip()).exists())
    assert run([DONE], task="", continue_=True).exit_code == 0


def test_another_thread_can_stop_a_run_even_before_it_begins(run):
    stop = threading.Event()

    during = run(lambda _: stop.set() or Reply(delay=170), stop=stop)
    before = run([Reply(delay=170)], stop=stop)

    assert [(each.exit_code, each.stop_reason) for each in (during, before)] == [(130, "interrupted")] * 2


def test_a_run_takes_its_folders_and_secrets_from_its_own_environment(agenc, run, monkeypatch, caplog, capfd):
    secret, project = "s3cr3t-of-this-run-0123456789", agenc.user / "project"
    files.write(agenc.user, {".git/HEAD": "", "AGENTS.md": "Of the home.", "project/lib/a": "", "project/b/a": ""})
    agenc.configure('colour = 1\n[sandbox]\nadd_dirs = ["lib"]')
    monkeypatch.chdir(agenc.folder)
    env = {name: value for name, value in agenc.env.items() if name != "AGENC_HOME"} | {"DEPLOY_TOKEN": secret}
    env["OPENAI_COMPATIBLE_API_KEY"] = KEY
    script = [sh("echo $DEPLOY_TOKEN $HOME $OPENAI_COMPATIBLE_API_KEY."), DONE]

    result = run(script, cwd="user/project", env=env, agenc_home="store", add_dir="b")

    assert agenc.events(SessionStarted)[0].instructions == ()
    assert agenc.events(TurnStarted)[0].settings.add_dirs == (str(project / "lib"), str(project / "b"))
    loaded = agenc_es.load(result.session_id, agenc_home=agenc.home)
    assert f"{secret} {agenc.user} ." in loaded.steps[2].calls[0].result
    assert secret not in json.dumps(loaded.to_atif())
    assert len(caplog.messages) == 1 and "the key colour is unknown" in caplog.text and capfd.readouterr() == ("", "")


@pytest.mark.sandbox
def test_eight_runs_share_a_process_and_a_new_store_and_leave_the_process_as_it_was(agenc):
    together = threading.Barrier(8, timeout=60)

    def script(request):
        if request.tool_results:
            return Reply(request.tool_results[0])
        together.wait()
        return sh("echo $NUMBER > number; echo in $(basename $PWD)")

    settings = json.dumps({"model": "scripted", "base_url": agenc.serve(script).url + "/v1"})
    program = [sys.executable, Path(__file__).with_name("embedding.py"), settings]

    done = subprocess.run(program, env=agenc.env, cwd=agenc.work, input="mine", capture_output=True, text=True)

    assert done.stderr == ""
    report = json.loads(done.stdout)
    assert report["changed"] == {} and report["unread"] == "mine"
    for number, (code, message) in enumerate(report["ended"]):
        assert code == 0 and f"in project-{number}" in message
        assert (agenc.work / f"project-{number}/number").read_text() == f"{number}\n"


@pytest.mark.sandbox
def test_a_forwarded_port_is_its_runs_alone_and_closes_with_it(run):
    keywords = {"forward_port": free_port(), "dangerously_bypass_approvals_and_sandbox": False}

    def start_another(event):
        if event["method"] == "event.message_chunk":
            with pytest.raises(agenc_es.AgencError, match="cannot be forwarded"):
                run([DONE], **keywords)

    assert run([DONE], on_event=start_another, **keywords).final_message == "Done."
    socket.create_server(("127.0.0.1", keywords["forward_port"])).close()


@pytest.mark.sandbox
def test_a_sandboxed_service_has_its_pid_on_the_host(agenc, run):
    script = [sh("exec sleep 171", detach=True, yield_time_ms=1), DONE]

    result = run(script, dangerously_bypass_approvals_and_sandbox=False)

    listed = json.loads(agenc("ps", "--json").out)
    agenc("stop", result.session_id)
    assert [each["pid"] for each in result.services] == [listed[0]["pid"]]
    assert f"pid {listed[0]['pid']}, log" in agenc("show", result.session_id).out


def test_an_mcp_server_gets_the_home_of_the_run_and_ends_with_it(agenc, run):
    arguments = json.dumps([str(CHECKOUT / "tests/rig/mcp_server.py"), str(agenc.folder / "pids")])
    agenc.configure(f'[mcp_servers.shop]\ncommand = "{sys.executable}"\nargs = {arguments}')

    result = run(lambda got: Reply(got.tool_results[0]) if got.tool_results else call("mcp__shop__environment"))

    assert f"'HOME': '{agenc.user}'" in result.final_message
    wait_until(lambda: not Path("/proc", (agenc.folder / "pids").read_text().strip()).exists())


def test_importing_the_package_imports_nothing_else():
    program = "import sys; before = {*sys.modules}; import agenc_es; print(*{*sys.modules} - before)"

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "agenc_es\n"
