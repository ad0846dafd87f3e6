"""A recording of another agent as a `Run`."""

import json
import re

import pytest

from agenc_es.diagnosis.detectors import explain
from agenc_es.projections.atif_export import dumps, trajectory_of
from tests.rig.atif import assert_adds_up, harbors_objections, load
from tests.rig.model import Fault, Reply, ToolCall
from tests.rig.recording import plain_agent, record, sdk_agent

# `turn` sends a Chat Completions history, and adds whatever came of the reply to it, whole or not.
CLIENT = """
TOOLS = [{"type": "function", "function": {"name": "exec_command"}}]
def user(text): return {"role": "user", "content": text}
def start(history, tools=TOOLS):
    body = json.dumps({"model": "scripted", "messages": history, "tools": tools, "stream": True,
                       "stream_options": {"include_usage": True}})
    return send("/openai/v1/chat/completions", body.encode())
def turn(history, tools=TOOLS, response=None):
    events = [json.loads(x[5:]) for x in (response or start(history, tools)).read().splitlines() if x[:7] == b"data: {"]
    deltas = [choice["delta"] for event in events for choice in event.get("choices", ())]
    calls = [call for delta in deltas for call in delta.get("tool_calls", ()) if call.get("id")]
    text = "".join(delta.get("content") or "" for delta in deltas)
    if deltas:
        history.append({"role": "assistant", "content": text, "tool_calls": calls})
        history += [{"role": "tool", "tool_call_id": call["id"], "content": "ran " + call["id"]} for call in calls]
    return text
"""


def recorded(agenc, script, command):
    ran = record(agenc, script, plain_agent(CLIENT + command) if isinstance(command, str) else command)
    path = agenc.folder / "run.jsonl"
    assert agenc("export", "last", "--format", "transcript", "--with-files", "-o", path).code == 0
    return ran, load(path)


def each(*replies):
    upcoming = iter(replies)
    return lambda request: next(upcoming)


def outline(run):
    return [
        (step.source if step.kind == "message" else step.kind, *(x.request for x in step.attempts))
        for step in run.steps
    ]


def findings(run):
    return [(finding.kind, finding.side) for finding in explain(run)]


@pytest.mark.parametrize(("wire", "flags"), [("chat", ["--no-stream"]), ("responses", []), ("messages", [])])
def test_an_sdk_agent_reads_as_a_run_in_each_format(agenc, wire, flags):
    limited = Reply(fault=Fault("http", 429, retry_after=0.001))
    script = each(Reply("Writing.", shell="echo hello | tee a.txt"), limited, Reply("Done."))

    ran, run = recorded(agenc, script, sdk_agent(wire, *flags))

    assert outline(run) == [("prompt",), ("user",), ("agent", 1), ("agent", 2, 3)]
    assert [step.text for step in run.steps] == ["You are a small coding agent.", "Do the task.", "Writing.", "Done."]
    (call,) = run.steps[2].calls
    assert (call.command, call.result) == ("echo hello | tee a.txt", "exit 0\nhello\n")
    assert [(each.path, each.after.read()) for each in run.steps[2].files] == [("a.txt", b"hello\n")]
    assert run.steps[3].attempts[0].error == "rate_limit"
    assert run.usage.input == sum(ran.model.requests[index].prompt_tokens for index in (0, 2))
    assert (run.ending.reason, run.ending.message, findings(run)) == ("completed", "Done.", [])


def test_the_commands_read_a_recording(agenc):
    recorded(agenc, each(Reply(shell="ls"), Reply("Done.")), "h = [user('List the files.')]; turn(h); turn(h)")

    (row,) = json.loads(agenc("ls", "--json").out)
    expected = {"task": "List the files.", "model": "scripted", "model_calls": 2, "tool_calls": 1, "cost_usd": None}
    assert row.items() >= expected.items()
    (agenc.home / "config.toml").write_text('[prices."scripted"]\ninput = 1000000\noutput = 0\ncached = 1000000\n')
    assert json.loads(agenc("ls", "--json").out)[0]["cost_usd"] == row["input_tokens"] > 0
    assert "no findings" in agenc("why", "last").out
    assert "result: ran call" in agenc("grep", "ran", "last").out
    assert re.search(r"call +exec_command ls\n +result +ran call", agenc("show", "last").out)
    assert json.loads(agenc("export", "last", "--format", "atif").out)["steps"][-1]["message"] == "Done."
    assert agenc("view", "last", "-o", page := agenc.folder / "run.html").code == 0
    assert page.stat().st_size


def test_subagents_titles_and_a_compaction_are_told_apart(agenc, tmp_path):
    summary = "<analysis>Some thoughts.</analysis><summary>Both helpers have reported.</summary>"

    def script(request):
        if "Summarise" in request.text or not request.tools:
            return Reply(summary if request.tools else "A title")
        if "Look at the tests." in request.items[0].text:
            return Reply("Fine.") if request.tool_results else Reply(shell="ls tests")
        if "reported" in request.text:
            return Reply("Done.")
        return Reply(tool_calls=[ToolCall("delegate", {"prompt": "Look at the tests."})])

    agent = """
send("/openai/v1/models", method="GET").read()
main, one, two = [user("Fix it.")], [user("Look at the tests.")], [user("Look at the tests.")]
turn(list(main), []); turn(main)
first, second = start(one), start(two)
turn(two, response=second); turn(one, response=first); turn(two); turn(one)
kept = turn([*main, user("Summarise.")]).split("<summary>")[1].split("<")[0]
turn([user("Fix it."), user("So far: " + kept)])
"""
    ran, run = recorded(agenc, script, agent)

    assert outline(run) == [("user",), ("agent", 3), ("compaction", 8), ("agent", 9)]
    assert run.steps[1].calls[0].result.startswith("ran call")  # only the request for a summary held it
    assert [outline(each)[1:] for each in run.subagents] == [
        [("agent", 2)],
        [("agent", 4), ("agent", 7)],
        [("agent", 5), ("agent", 6)],
    ]
    assert run.usage.input == sum(request.prompt_tokens for request in ran.model.requests)
    assert findings(run) == []
    assert_adds_up(document := trajectory_of(run))
    (path := tmp_path / "atif.json").write_text(dumps(document))
    assert (outline(load(path)), load(path).usage) == (outline(run), run.usage)
    assert harbors_objections([path]) == {}


CUT = Reply("I will now do several things, one after the other.", fault=Fault("eof"))
BUSY = Reply(fault=Fault("http", 529))
WORK = [Reply(shell=f"echo {number}") for number in range(4)]
LONG = "h = [{'role': 'system', 'content': 'rules ' * 3000}, user('Go.')]\nfor n in range(5): "


@pytest.mark.parametrize(
    ("replies", "agent", "expected"),
    [
        ([CUT], "turn(h)", [("stream_cut", "harness")]),
        ([CUT, Reply("Done.")], "turn(list(h)); turn(h)", []),
        ([CUT, Reply("Done.")], "turn(h); turn([*h, user('Go on.')])", [("stream_cut", "harness")]),
        ([BUSY], "turn(h); sys.exit(1)", [("provider_error", "harness")]),
        ([BUSY, BUSY], "turn(h); turn(h); sys.exit(1)", [("provider_error", "provider")]),
        ([Reply("Done."), BUSY], "turn(h); turn([user('Give this a title.')], [])", []),
        ([Reply("Done.")], "turn(h); sys.exit(2)", [("agent_crashed", "unknown")]),
        ([*WORK, Reply("Done.")], LONG + "turn(h)", []),
        (
            [*WORK, Reply("Done.")],
            LONG + "h[0]['content'] = str(n) + h[0]['content']; turn(h)",
            [("cache_break", "harness")],
        ),
    ],
)
def test_why_names_faults_on_the_wire_and_accuses_no_clean_run(agenc, replies, agent, expected):
    _, run = recorded(agenc, each(*replies), "h = [user('Go.')]\n" + agent)

    assert findings(run) == expected


def test_a_history_that_the_provider_keeps_is_followed(agenc):
    def reply(name, item):
        return {"id": name, "object": "response", "status": "completed", "output": [item]}

    patch = {"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": "*** Begin"}
    answer = {"type": "message", "content": [{"text": "Done."}]}
    agent = """
send("/openai/v1/responses?1", {"input": "Patch it."}).read()
result = {"type": "custom_tool_call_output", "call_id": "c", "output": "Patched."}
send("/openai/v1/responses?2", {"previous_response_id": "resp_1", "input": [result]}).read()
"""
    pages = {"/v1/responses?1": reply("resp_1", patch), "/v1/responses?2": reply("resp_2", answer)}
    _, run = recorded(agenc, agenc.serve(each(), pages=pages), agent)

    assert outline(run) == [("user",), ("agent", 1), ("agent", 2)]
    assert [(x.name, x.arguments, x.result) for x in run.steps[1].calls] == [
        ("apply_patch", '{"input":"*** Begin"}', "Patched.")
    ]


def test_bodies_of_any_shape_are_read(agenc):
    agent = """
odd = {"role": 2, "content": [[], {"type": "tool_use"}], "tool_calls": [3]}
for body in b"[", b"[]", {"messages": [1, odd], "tools": [4]}:
    send("/anthropic/v1/messages", body).read()
"""
    _, run = recorded(agenc, each(), agent)

    attempts = [x for each in (run, *run.subagents) for step in each.steps for x in step.attempts]
    assert [attempt.error for attempt in attempts] == ["bad_request"] * 3
    assert_adds_up(trajectory_of(run))


def test_what_an_agent_sends_in_the_users_name_is_a_reminder(agenc):
    tags = ["bash-input", "subagent_notification", "turn_aborted", "user_shell_command", "skill", "div"]
    code = f"history = []\nfor tag in {tags}:\n    history.append(user(f'<{{tag}}>x'))\n    turn(history)"

    _, run = recorded(agenc, lambda _: Reply("Done."), code)

    assert [step[0] for step in outline(run) if step[0] != "agent"] == ["reminder"] * 5 + ["user"]
