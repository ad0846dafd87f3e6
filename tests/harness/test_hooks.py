"""Hooks, as scripts written for Claude Code use them. The `agenc` fixture replays every run."""

import json
import shlex
import signal
import sys

import pytest

from agenc_es.config.hooks import EVENTS
from agenc_es.events import types as e
from agenc_es.events.hooks import Hook
from agenc_es.replay.faults import Fault
from tests.rig import faulty_server
from tests.rig.agenc import BYPASS, DONE, KEY, call, sh, wait_until
from tests.rig.hooks import answer, hook, permission
from tests.rig.model import Reply, ToolCall, in_order
from tests.rig.simulation import Simulation, is_summary
from tests.rig.terminal import Terminal

LOG = 'cat >> "$CLAUDE_PROJECT_DIR/seen.jsonl"'
NO_RM = 'if grep -q \'"command":"rm \'; then echo Use trash. >&2; exit 2; fi'


def seen(agenc):
    return [json.loads(line) for line in (agenc.work / "seen.jsonl").read_text().splitlines()]


def test_each_event_is_given_what_claude_code_gives(agenc):
    events = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")
    agenc.configure("".join(hook(event, LOG) for event in events))
    (agenc.work / "sub").mkdir()
    calls = [sh("echo hi", workdir="sub"), sh("exit 3"), call("Write", file_path="sub/../a.txt", content="a")]
    calls += [call("FileRead", file_path="a.txt"), call("Edit", file_path="a.txt", old_string="a", new_string="")]

    ran = agenc.run([*calls, DONE])

    start, prompt, bash, bashed, failing, write, written, _, read, edit, _, stop = seen(agenc)
    path = str(agenc.work / "a.txt")
    assert (start["source"], start["session_id"], prompt["prompt"]) == (
        "startup",
        ran.result["sessionId"],
        "Do the task.",
    )
    assert (bash["tool_name"], bash["tool_input"]["command"], bash["cwd"]) == ("Bash", "echo hi", f"{agenc.work}/sub")
    assert bashed["tool_response"]["stdout"] == "hi" and failing["hook_event_name"] == "PreToolUse"
    assert write["tool_input"] == {"file_path": path, "content": "a"} and written["tool_response"]["filePath"] == path
    assert (read["tool_name"], read["tool_response"]["file"]["content"]) == ("Read", "a")
    assert edit["tool_input"] == {"file_path": path, "old_string": "a", "new_string": ""}
    assert (stop["stop_hook_active"], stop["last_assistant_message"]) == (False, "Done.")
    with open(stop["transcript_path"]) as file:
        messages = [json.loads(line)["message"] for line in file]
    assert len(messages) == 12 and messages[1]["content"][0]["name"] == "Bash"
    assert messages[-1] == {"role": "assistant", "content": [{"type": "text", "text": "Done."}]}
    assert not agenc.events(e.ReminderAdded) and "hook" not in ran.err


def test_a_block_reaches_the_model_and_every_view_and_no_replay_runs_the_hook(agenc):
    token, runs = "ghp_" + "a1B2" * 9, agenc.folder / "runs"
    agenc.configure(
        hook("PreToolUse", f"echo >> {runs}; echo ghp_{'a1B2' * 4}''{'a1B2' * 5} >&2; {NO_RM}", matcher="Bash")
    )
    (agenc.work / "kept").touch()

    ran = agenc.run([sh("true"), sh("rm kept"), DONE])

    assert ran.code == 0 and ran.result["deniedPermissionRequestIds"] == [] and (agenc.work / "kept").exists()
    assert ran.shown[1] == f"Blocked by a hook: {token}\nUse trash."
    payloads = [x["params"]["event"]["payload"] for x in ran.result["events"] if "hook_completed" in str(x)]
    assert [(x["verdict"], x["exitCode"]) for x in payloads] == [("pass", 0), ("block", 2)]
    assert "blocked the call" in agenc("show", "last").out and "hook_blocked" in agenc("why", "last", "--json").out
    atif = agenc("export", "last", "--format", "atif").out
    assert "blocked the call" in atif and token not in atif
    exported, elsewhere = agenc.export(), {"AGENC_HOME": str(agenc.folder / "empty")}
    assert token not in exported.read_text() and "identical" in agenc("replay", exported, env=elsewhere).out
    assert "recovered" in agenc("replay", "last", "--fault", "truncated@2").out
    assert "identical" in agenc("replay", agenc.export("--minimize")).out
    assert runs.read_text() == "\n\n"


def test_an_mcp_tool_is_matched_by_its_name_and_a_key_that_a_hook_prints_is_withheld(agenc):
    (agenc.folder / "key").write_text(KEY)
    server = (
        f"[mcp_servers.s]\ncommand = {json.dumps(sys.executable)}\nargs = {json.dumps([faulty_server.__file__, 'a'])}\n"
    )
    agenc.configure(server + hook("PreToolUse", f"{LOG}; cat ../key; cat ../key >&2; exit 2", matcher="mcp__s__.*"))

    ran = agenc.run([sh("true"), call("mcp__s__returns", text="a"), DONE])

    assert [(x["tool_name"], x["tool_input"]) for x in seen(agenc)] == [("mcp__s__returns", {"text": "a"})]
    assert ran.shown[1] == "Blocked by a hook: [key withheld]"
    assert agenc.events(e.HookFinished)[0].outcome.stdout.head.read() == b"[key withheld]"


def test_text_typed_into_a_shell_is_a_bash_call(agenc):
    agenc.configure(hook("PreToolUse", NO_RM, matcher="Bash"))
    (agenc.work / "kept").touch()
    typed = [call("write_stdin", session_id=1, chars=x, yield_time_ms=1) for x in ("r", "m kept\n", "x\x7fm kept\n")]

    ran = agenc.run([sh("bash", tty=True, yield_time_ms=1), *typed, DONE])

    assert "Use trash." in ran.shown[2] and "a hook cannot see" in ran.shown[3] and (agenc.work / "kept").exists()


def test_updated_input_is_what_runs_and_what_the_rules_judge(agenc):
    rewrite = 'sed -E \'s/.*"command":"say ([^"]*)".*/{"hookSpecificOutput":{"updatedInput":{"command":"\\1"}}}/\''
    agenc.configure('[permissions]\ndeny = ["Bash(touch)"]\n' + hook("PreToolUse", rewrite) + hook("PreToolUse", LOG))

    ran = agenc.run([sh("say echo changed"), sh("say touch made"), DONE])

    assert ran.shown[0].startswith("changed\n") and "forbids" in ran.shown[1] and not (agenc.work / "made").exists()
    assert seen(agenc)[0]["tool_input"]["command"] == "echo changed"


@pytest.mark.sandbox
def test_a_formatter_does_not_break_the_next_change_or_a_replay_that_executes(agenc):
    agenc.configure(hook("PostToolUse", "sed -i 's/x=/x = /' a.py", matcher="Edit|MultiEdit|Write"))
    edit = call("Edit", file_path="a.py", old_string="x = 1", new_string="x=2")
    script = [call("Write", file_path="a.py", content="x=1\n"), edit, call("Write", file_path="a.py", content="x=3\n")]

    ran = agenc.run([*script, DONE], bypass=False)

    assert [each.status for each in agenc.events(e.ToolFinished)] == ["ok"] * 3
    assert f"rewrote {agenc.work}/a.py" in ran.model.requests[1].items[-1].text
    assert (agenc.work / "a.py").read_text() == "x = 3\n"
    executed = agenc("replay", "last", "--execute")
    assert executed.code == 0 and "No hook was run" in executed.out


def test_context_and_objections_reach_the_model_after_the_whole_batch(agenc):
    context = answer(hookSpecificOutput={"additionalContext": "On main."}, systemMessage="Looked at git.")
    config = hook("SessionStart", "echo Use tabs.") + hook("SessionStart", "echo Again.", matcher="resume")
    agenc.configure(config + hook("UserPromptSubmit", context) + hook("PostToolUse", "echo E501 >&2; exit 2"))

    ran = agenc.run([Reply(tool_calls=[ToolCall("exec_command", {"cmd": "true"})] * 2), DONE])
    resumed = agenc.run([DONE], "-c")

    first, second = (request.items[-1].text for request in ran.model.requests)
    assert "Use tabs." in first and "On main." in first and "Again." not in first and "Looked at git." in ran.err
    assert second == "A PostToolUse hook objects:\nE501" and ran.code == 0
    assert "Again." in resumed.model.requests[0].items[-1].text


def test_a_blocked_prompt_is_never_sent(agenc):
    agenc.configure(hook("UserPromptSubmit", "if grep -q hunter2; then echo A password. >&2; exit 2; fi"))

    blocked = agenc.run([DONE], task="Log in with hunter2.")
    assert "hook_blocked" in agenc("why", "last", "--json").out
    later = agenc.run([DONE], "-c")

    assert (blocked.code, blocked.result["stopReason"], blocked.model.requests) == (0, "hook_stopped", [])
    assert "A password." in blocked.err and later.code == 0 and "hunter2" not in later.model.requests[0].text


def test_a_stop_hook_sends_the_model_back_a_bounded_number_of_times(agenc):
    agenc.configure(hook("Stop", f"{LOG}; {answer(decision='block', reason='Run the tests.')}"))

    ran = agenc.run([DONE])

    assert (ran.code, ran.result["finalMessage"]) == (0, "Done.") and "still objects" in ran.err
    assert [each["stop_hook_active"] for each in seen(agenc)] == [False, True, True, True]
    assert "Run the tests." in ran.model.requests[1].items[-1].text


def test_continue_false_ends_the_turn_and_does_not_pass_the_users_check(agenc):
    agenc.configure(hook("PostToolUse", answer(**{"continue": False, "stopReason": "Enough."})))
    batch = Reply(tool_calls=[ToolCall("exec_command", {"cmd": f"touch {name}"}) for name in "ab"])

    ran, checked = agenc.run([batch, DONE]), agenc.run([batch, DONE], "--check", "true")

    assert (ran.code, checked.code, len(ran.model.requests)) == (0, 1, 1) and "Enough." in ran.result["finalMessage"]
    assert [path.name for path in agenc.work.iterdir()] == ["a"]


FAILURES = {
    "./missing.sh": "could not run",
    "no-such-jq; exit 0": "command not found",
    "kill -9 $$": "exit code 137",
    "echo '    at main (/app/guard.js:3:9)' >&2; exit 1": "exited with code 1",
    f"echo Checking; {permission('deny')}": "one JSON object",
    permission("defer"): "'defer' is not supported",
    answer(updatedInput={"colour": "red"}): "no argument colour",
    answer(decision=5): "decision must be text",
}


def test_a_guard_that_fails_denies_its_call_and_exit_code_1_only_warns(agenc):
    cases = [*FAILURES, "echo Careful. >&2; exit 1", "yes | head -c 9000000; yes | head -c 9000000 >&2"]
    arms = "".join(f"*made{at}*) {command};; " for at, command in enumerate(cases))
    (script := agenc.folder / "guard.sh").write_text(f"case $(cat) in {arms}esac")
    agenc.configure(hook("PreToolUse", f"bash {shlex.quote(str(script))}"))

    ran = agenc.run([*(sh(f"touch made{at}") for at in range(len(cases))), DONE])

    assert [cause in shown for cause, shown in zip(FAILURES.values(), ran.shown, strict=False)] == [True] * 8
    assert sorted(path.name for path in agenc.work.iterdir()) == ["made8", "made9"]
    assert ran.code == 2 and "Careful." in ran.err
    loud = agenc.events(e.HookFinished)[-1].outcome
    assert loud.stderr.size == loud.stdout.size == 9_000_000 and len(loud.stderr.tail.read()) == 64 * 1024


def test_a_hook_that_hangs_is_killed_with_its_children_and_only_a_guard_blocks(agenc):
    hang = "setsid flock held sleep 600 & sleep 600"
    agenc.configure(hook("PreToolUse", hang, matcher="Write", timeout=0.2) + hook("SessionStart", hang, timeout=0.2))

    ran = agenc.run([call("Write", file_path="a", content=""), sh("flock -n held echo free"), DONE])

    assert "after its timeout of 0.2 s" in ran.shown[0] and ran.shown[1].startswith("free")
    assert "The SessionStart hook" in ran.err and not (agenc.work / "a").exists()


@pytest.mark.parametrize(("stop", "reason"), [(signal.SIGINT, "interrupted"), (signal.SIGKILL, "crashed")])
def test_a_run_stopped_during_a_guard_does_not_make_the_call_or_run_the_hook_again(agenc, stop, reason):
    (config := agenc.folder / "extra.toml").write_text(hook("PreToolUse", "echo >> began; flock held sleep 600"))
    flags = [BYPASS, *agenc.flags(agenc.serve([sh("touch made"), DONE])), "--config", config]
    process = agenc.start("-p", *flags, "Do it.")
    wait_until((agenc.work / "held").exists)
    process.send_signal(stop)
    process.communicate()

    resumed = agenc.run([sh("flock -w 20 held true"), DONE], "-c")

    assert [each.reason for each in agenc.events(e.TurnEnded)] == [reason, "completed"]
    assert [each.status for each in agenc.events(e.ToolFinished)] == ["not_run", "ok"]
    assert (agenc.work / "began").read_text() == "\n" and not (agenc.work / "made").exists()
    assert "are in no config file" in resumed.err


def test_the_terminal_asks_for_trust_and_then_about_the_call_as_a_hook_changed_it(agenc):
    asks = answer(updatedInput={"command": "touch rewritten"}, permissionDecision="ask", reason="Is this right?")
    (agenc.work / ".claude").mkdir()
    (agenc.work / ".claude/settings.json").write_text(json.dumps({"hooks": {"PreToolUse": [{"command": asks}]}}))
    model = agenc.serve([sh("touch original"), DONE])

    with Terminal(agenc, *agenc.flags(model), BYPASS, "Go.") as terminal:
        terminal.sees("Trust them?")
        terminal.say("y")
        terminal.sees("A hook asks: Is this right?")
        assert "Run touch rewritten" in terminal.text and "Always" not in terminal.text
        terminal.say("y")
        terminal.rests("Done.")

    assert (agenc.work / "rewritten").exists() and not (agenc.work / "original").exists()


def simulated(store, script, answers, **settings):
    """A run with one hook for each event. `answers` gives an exit code and an output for a hook's input, or None."""
    sim = Simulation(store, script, **settings)
    sim.hooks = tuple(Hook(event=event, command=event) for event in EVENTS)
    sim.hook_script = lambda given: answers(given) or (0, "")
    return sim


@pytest.mark.parametrize("stop", [{"typed_after": 9}, {"crash_after": 5}, {"signal_after": 2}])
def test_text_that_was_typed_or_cut_off_from_its_hook_is_checked_before_it_is_sent(store, stop):
    def answers(given):
        return "secret" in given.get("prompt", "").replace("Typed", "secret") and (2, "No.")

    sim = simulated(store, in_order([Reply(shell="print 1"), DONE]), answers)

    sim.turn("The task." if "typed_after" in stop else "A secret.", **stop)
    sim.turn("")

    assert [each.verdict for each in sim.events(e.HookFinished)].count("block") == 1
    assert sim.turn("Next.").exit_code == 0 and sim.replay().verdict == "identical"
    assert not any("secret" in request.text or "Typed" in request.text for request in sim.requests)


def test_a_run_with_every_hook_and_a_compaction_recovers_from_faults_and_replays_in_another_release(store, monkeypatch):
    def answers(given):
        objects = given.get("stop_hook_active") is False or given["hook_event_name"] == "PostToolUse"
        return (2, "Lint it.") if objects else given.get("source") == "compact" and (0, "Use tabs.")

    replies = iter([Reply(shell="print 5900")] * 5)
    window = {"window": 12_000, "context_window": 12_000}
    sim = simulated(store, lambda x: Reply("Summary.") if is_summary(x) else next(replies, DONE), answers, **window)

    assert sim.turn("The task.").exit_code == 0

    assert sim.events(e.CompactionFinished) and "Use tabs." in sim.requests[-1].text
    for at in range(1, len(sim.requests) + 1):
        assert sim.replay(fault=Fault("truncated", at)).verdict == "recovered"
    monkeypatch.setattr("agenc_es.replay.strict.__version__", "99.0")
    monkeypatch.setattr("agenc_es.harness.hooks._for_model", lambda result: [f"Reworded: {result.finished}"])
    assert sim.replay().verdict == "identical"
    monkeypatch.setattr("agenc_es.harness.hooks._for_model", lambda result: ["Something happened."])
    assert sim.replay().verdict == "diverged"


@pytest.mark.parametrize("matcher", ["startup", "startup|resume"])
def test_a_fork_at_the_first_request_has_the_context_from_hooks_once(agenc, matcher):
    guard = "if grep -q forbidden; then exit 2; fi; echo for-the-prompt"
    agenc.configure(hook("SessionStart", "echo for-the-session", matcher=matcher) + hook("UserPromptSubmit", guard))
    parent = agenc.run([DONE]).result["sessionId"]
    for name in "plain", "blocked":
        assert agenc("fork", parent, "--at", "1", "--into", agenc.folder / name).code == 0

    plain = agenc.run([DONE], "-c", cwd=agenc.folder / "plain")
    blocked = agenc.run([DONE], "-c", task="forbidden", cwd=agenc.folder / "blocked")
    after = agenc.run([DONE], "-c", cwd=agenc.folder / "blocked")
    later = agenc.run([DONE], "-c", cwd=agenc.folder / "plain")

    for ran in plain, after:
        assert [ran.model.requests[0].text.count(each) for each in ("for-the-session", "for-the-prompt")] == [1, 1]
    assert not blocked.model.requests and later.model.requests[0].text.count("for-the-prompt") == 2


def test_the_transcript_that_hooks_read_is_written_again_after_a_failed_write(agenc):
    path = f"{agenc.home}/sessions/*/output/hook-transcript.jsonl"
    fill = f'for each in {path}; do ln -sf /dev/full "$each"; done'
    free = f'for each in {path}; do rm "$each"; printf \'{{"ty\' > "$each"; done'
    agenc.configure(hook("PostToolUse", "true") + hook("Stop", f"cat {path} > seen.jsonl"))

    agenc.run([sh("true"), sh(fill), sh(free), DONE])

    assert [each["type"] for each in seen(agenc)] == ["user", "assistant"] * 4
