"""Other agents' own logs. `agent_logs/README.md` says how the files were made."""

import json
import random
import shutil
from pathlib import Path

import pytest

from agenc_es.diagnosis.detectors import explain
from agenc_es.importers import agent_logs, harbor_folders, log_files, targets
from agenc_es.replay import export
from agenc_es.store import transcript
from agenc_es.util.errors import BadInput
from tests.rig.atif import exported, harbors_objections, load

LOGS = Path(__file__).parent / "agent_logs"
CLAUDE, CODEX, PI = LOGS / "claude/session.jsonl", LOGS / "codex/rollout-1.jsonl", LOGS / "pi/session.jsonl"
STREAM, MINI = LOGS / "claude/printed.txt", LOGS / "mini/tools.json"
# Input tokens are those that the scripted model reported. pi does not log its summary's, nor `codex exec` a subagent's.
EXPECTED = {
    "claude/session.jsonl": ("claude-code", 7, 1_014_488, "provider_error", 1),
    "claude/printed.txt": ("claude-code", 6, 1_011_910, "completed", 1),
    "codex/rollout-1.jsonl": ("codex", 8, 1_004_629, "provider_error", 1),
    "codex/printed.txt": ("codex", 7, 999_830, "completed", 0),  # it does not show that two calls came together
    "pi/session.jsonl": ("pi", 6, 1_116_268, "provider_error", 1),
    "pi/printed.txt": ("pi", 5, 1_115_911, "completed", 0),
    "mini/tools.json": ("mini-swe-agent", 5, 990_866, "completed", 0),
}


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines))
    return path


def replies(run):
    return [step for step in run.steps if step.source == "agent"]


def commands(run):
    return [call.command for step in run.steps for call in step.calls]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_log_keeps_its_calls_errors_reasoning_usage_and_ending(name):
    run = load(LOGS / name)
    compactions = [step.text for step in run.steps if step.kind == "compaction"]
    assert (run.agent, len(replies(run)), run.usage.input, run.ending.reason, len(compactions)) == EXPECTED[name]
    assert set(compactions) <= {"A short summary."} and not run.warnings
    first = replies(run)[0]
    good, bad = sorted([call for step in run.steps for call in step.calls][:2], key=lambda call: call.command)
    assert (first.text, first.reasoning) == ("Looking.", "Two checks at once.")
    assert (good.command, good.status, bad.command, bad.status) == ("echo one", "ok", "echo two; exit 3", "error")
    assert "one" in good.result and "two" in bad.result and bad.exit_code == 3
    if name != "codex/printed.txt":
        assert len(first.calls) == 2
        assert [(call.name, call.status) for call in replies(run)[1].calls] == [("nope", "invalid")]
    if run.ending.reason == "provider_error":
        assert [x.kind for x in explain(run) if "balance is too low" in x.evidence] == ["provider_error"]
        assert [step.text for step in run.steps if step.source == "user"] == [
            "MAINJOB fix it",
            "HANG on",
            "REFUSE this",
        ]


def test_exports_pass_harbors_validator_and_read_back_the_same(tmp_path):
    killed = write(tmp_path / "killed.jsonl", lines_of(STREAM)[:16])
    for number, path in enumerate([*(LOGS / name for name in EXPECTED), LOGS / "mini/fences.json", killed]):
        (copy := tmp_path / f"{number}.json").write_text(json.dumps(exported(path)))
        run, again = load(path), load(copy)
        assert (again.steps, again.usage, again.ending, again.warnings) == (run.steps, run.usage, run.ending, ())
    assert harbors_objections(sorted(tmp_path.glob("*.json"))) == {}


def test_subagents_are_found_wherever_each_version_keeps_them(tmp_path):
    main, sub = lines_of(CLAUDE), lines_of(LOGS / "claude/session/subagents/agent-1.jsonl")
    beside = write(tmp_path / "beside/s.jsonl", main)
    write(tmp_path / "beside/agent-1.jsonl", sub)
    write(tmp_path / "beside/agent-2.jsonl", [x | {"sessionId": "other", "agentId": "2", "uuid": ""} for x in sub])
    chain = [x for x in sub if "message" in x]
    chain = [x | {"agentId": None, "parentUuid": n and chain[n - 1]["uuid"]} for n, x in enumerate(chain)]
    inline = write(tmp_path / "inline.jsonl", main + chain)
    midnight = write(tmp_path / "2026/01/31/rollout-1.jsonl", lines_of(CODEX))
    write(tmp_path / "2026/02/01/rollout-2.jsonl", lines_of(LOGS / "codex/rollout-2.jsonl"))

    for path in (CLAUDE, STREAM, beside, inline, CODEX, midnight):
        (found,) = [each for each in load(path).subagents if not each.name.startswith("summary")]
        assert commands(found) == ["echo sub"] and "echo sub" not in commands(load(path)), path
        (step,) = [x for x in exported(path)["steps"] if "subagent_trajectory_ref" in json.dumps(x)]
        assert step["tool_calls"][0]["function_name"] in ("Agent", "spawn_agent")
    assert commands(load(tmp_path / "beside/agent-1.jsonl")) == ["echo sub"]


def test_claude_code_reply_over_several_lines_is_counted_once_by_its_last_count(tmp_path):
    def line(uuid, role, block, **message):
        return {"type": role, "uuid": uuid, "sessionId": "s", "message": {"content": [block], **message}}

    def call(uuid, reply, call_id, fresh, output):
        usage = {"input_tokens": fresh, "cache_creation_input_tokens": 20, "output_tokens": output}
        block = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": uuid}}
        return line(uuid, "assistant", block, id=reply, usage=usage)

    def result(uuid, call_id):
        return line(uuid, "user", {"type": "tool_result", "tool_use_id": call_id, "content": uuid})

    first = call("a", "m1", "0", 10, 1)
    lines = [first, result("A", "0"), call("b", "m1", "1", 10, 50), result("B", "1"), first]
    run = load(write(tmp_path / "s.jsonl", [*lines, call("c", "m2", "0", 100, 5), result("C", "0")]))
    assert [[(x.command, x.result) for x in step.calls] for step in run.steps] == [
        [("a", "A"), ("b", "B")],
        [("c", "C")],
    ]
    assert (run.usage.input, run.usage.cache_write, run.usage.output, run.ending) == (150, 40, 55, None)


def test_claude_code_stream_gives_its_cost_an_empty_reply_and_a_limit(tmp_path):
    assert load(STREAM).cost == pytest.approx(4.0298236)
    (tmp_path / "other").write_text(STREAM.read_text().replace("claude-opus-5-6", "other"))
    assert load(tmp_path / "other").cost is None
    *before, _answer, result = lines_of(STREAM)
    last = load(write(tmp_path / "empty", [*before, result | {"result": ""}])).steps[-1]
    assert (last.source, last.text, last.calls, last.usage) == ("agent", "", (), None)
    limited = write(tmp_path / "array", [[*before, {"type": "result", "subtype": "error_max_turns"}]])
    assert load(limited).ending.reason == "task_budget"


def test_older_codex_logs_repeat_their_counts_and_have_other_kinds_of_call(tmp_path):
    unrecorded = [x for x in lines_of(CODEX) if x["type"] != "token_usage_record"]
    assert load(write(tmp_path / "counts.jsonl", unrecorded)).usage.input == 999_830  # Codex's own last total

    wrapped = json.dumps({"output": "no such file", "metadata": {"exit_code": 2}})
    items = [
        {"id": "t", "timestamp": "2025-08-01T00:00:00Z", "instructions": None},
        {"record_type": "state"},
        {"type": "local_shell_call", "call_id": "1", "action": {"command": ["bash", "-lc", "ls x"]}},
        {"type": "function_call_output", "call_id": "1", "output": wrapped},
        {"type": "custom_tool_call", "call_id": "2", "name": "apply_patch", "input": "*** Begin Patch"},
        {"type": "custom_tool_call_output", "call_id": "2", "output": [{"type": "input_image", "image_url": "data:"}]},
        {"type": "web_search_call", "status": "completed", "action": {"query": "q"}},
    ]
    run = load(write(tmp_path / "bare.jsonl", items))
    assert not run.warnings and [(x.name, x.command, x.result, x.exit_code) for s in run.steps for x in s.calls] == [
        ("local_shell", "ls x", "no such file", 2),
        ("apply_patch", "", "[input_image]", None),
        ("web_search", "", "completed", None),
    ]


def test_pi_logs_without_ids_and_forks(tmp_path):
    header, *entries = lines_of(PI)
    bare = [{key: value for key, value in x.items() if key not in ("id", "parentId")} for x in entries]
    assert load(write(tmp_path / "old.jsonl", [header, *bare])).steps == load(PI).steps
    forked = header | {"parentSession": "p.jsonl", "timestamp": entries[-4]["timestamp"]}
    assert load(write(tmp_path / "fork.jsonl", [forked, *entries])).usage.input == 357


def test_mini_swe_agent_commands_in_fences(tmp_path):
    run = load(LOGS / "mini/fences.json")
    assert commands(run) == ["echo one; exit 3"] and replies(run)[1].text == "no fence"
    assert run.ending.reason == "provider_error" and run.usage.input == 314

    texts = ["task", "```bash\nls\n```", "<returncode>2</returncode>", "```bash\na\n```\n```bash\nb\n```", "Just one."]
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    info = {"exit_status": "LimitsExceeded", "model_stats": {"instance_cost": 0.5}}
    run = load(write(tmp_path / "old.traj.json", [{"info": info, "messages": messages}]))
    one, two = replies(run)
    assert (commands(run), one.calls[0].exit_code, two.observation) == (["ls"], 2, "Just one.")
    assert (run.ending.reason, run.cost) == ("task_budget", 0.5)


def test_terminus_replies_give_their_commands_unless_it_refused_them(tmp_path):
    reply = json.dumps({"analysis": "a", "plan": "p", "commands": [{"keystrokes": "ls\n"}, {"keystrokes": "C-c"}]})
    xml = '<response><commands><keystrokes duration="1">a <b\n</keystrokes></commands></response>'
    refusal = {"results": [{"content": "Previous response had parsing errors:"}]}
    steps = [{"message": f"```json\n{reply}\n```"}, {"message": xml}, {"message": reply, "observation": refusal}]
    for agent, expected in (("terminus-2", ["ls", "C-c", "a <b"]), ("another", [])):
        document = {"agent": {"name": agent}, "steps": [step | {"source": "agent"} for step in steps]}
        assert commands(load(write(tmp_path / "t.json", [document]))) == expected


def test_unknown_and_damaged_lines_are_counted_and_a_cut_log_is_read_as_far_as_it_goes(tmp_path):
    for source in (CLAUDE, CODEX, PI):
        extra = b'{"type":"novel"}\n{"type":"novel"}\n{"torn\n{"type":"user","text":"\xe2\x82'
        (path := tmp_path / "log").write_bytes(source.read_bytes() + extra)
        assert commands(load(path)) == commands(load(source))
        assert load(path).warnings == (
            "Ignored 1 line of damaged JSON.",
            "The log is cut short. It was read as far as it goes.",
            "Ignored 2 lines of an unknown kind: novel (2).",
        )
    path.write_text(MINI.read_text().partition("echo after")[0])
    assert commands(load(path))[-1] == "echo big" and "cut short" in load(path).warnings[0]


def test_no_value_in_a_line_is_fatal(tmp_path):
    chance, junk = random.Random(0), [None, 1e300, -1, True, "", "x", [], [[1]], [None], {}, {"type": []}]

    def spoiled(value):
        if chance.random() < 0.04:
            return chance.choice(junk)
        if isinstance(value, dict):
            return {key: spoiled(item) for key, item in value.items()}
        return [*map(spoiled, value)] if isinstance(value, list) else value

    for name in [*EXPECTED] * 12:
        if name.endswith(".json"):
            whole = json.loads((LOGS / name).read_text())
            lines = [whole | {"messages": [*map(spoiled, whole["messages"])]}]
        else:
            lines = [x if n < 2 else spoiled(x) for n, x in enumerate(lines_of(LOGS / name))]
        run = load(write(tmp_path / "log", lines))
        assert run.agent == EXPECTED[name][0] and run.steps
        explain(run)


def test_importing_twice_is_once_and_a_grown_log_updates_its_session(agenc, tmp_path):
    paths = {tmp_path / source.parent.name: source.read_bytes() for source in (STREAM, CODEX, PI, MINI)}

    def imported(change):
        for path, content in paths.items():
            path.write_bytes(change(content))
        return {(row["id"], row["new"], "updated" in row) for row in agenc("import", *paths, "--json").result}

    ids = {each for each, _, _ in imported(lambda content: content[: len(content) // 2])}
    assert imported(lambda content: content) == {(each, False, True) for each in ids} and len(ids) == 4
    assert imported(lambda content: content) == {(each, False, False) for each in ids}
    assert imported(lambda content: content[: len(content) // 2]) == {(each, False, False) for each in ids}
    other = imported(lambda content: content.replace(b"echo after", b"echo other"))
    assert all(new and each not in ids for each, new, _ in other)
    calls = {row["id"]: row["model_calls"] for row in agenc("ls", "--json").result}
    assert len(calls) == 8 and sorted(calls[each] for each in ids) == [5, 6, 7, 9]  # with subagents' replies


def test_secrets_are_masked_in_exports_and_pages(agenc, tmp_path):
    token, password = "ghp_" + "a1B2" * 9, "hunter2-correct-horse"
    shutil.copytree(LOGS / "claude", tmp_path / "c")
    for path in (tmp_path / "c").rglob("*.jsonl"):
        leak = json.dumps({"command": f'echo\n{token}\nexport DB_PASSWORD="{password}"', "api_key": "plain-value-9"})
        path.write_text(path.read_text().replace('{"command":"echo sub"}', leak))
    source = targets.load(target := str(tmp_path / "c/session.jsonl"))
    masked, secrets = export.as_transcript(source, with_files=False)
    (copy := tmp_path / "masked.jsonl").write_text("".join(transcript.lines(masked, with_files=False)))
    assert secrets == 3 and load(copy).steps == load(target).steps and "masked" in commands(load(copy).subagents[0])[0]
    agenc("view", target, "-o", page := tmp_path / "page.html")
    stored = "".join(each.content.read().decode() for each in masked.log.records[0].event.documents)
    for text in (stored, export.as_atif(source)[0], page.read_text()):
        assert token not in text and password not in text and "plain-value-9" not in text
    assert agenc("export", target, "-o", tmp_path / "c/session/subagents/agent-1.jsonl").code == 2


def test_a_folder_stands_for_its_sessions_and_not_their_parts(tmp_path, monkeypatch):
    shutil.copytree(LOGS, root := tmp_path / "logs", ignore=shutil.ignore_patterns("README.md"))
    write(root / "claude/title.jsonl", [{"type": "summary", "summary": "A title", "leafUuid": "u"}])
    write(root / "mini/preds.json", [{"task": {"model_patch": ""}}])
    names = [str(Path(run.name).relative_to(root)) for run in targets.load_runs(str(root))]
    assert sorted(names) == sorted([*EXPECTED, "mini/fences.json"])
    assert [Path(run.name).name for run in targets.load_runs(str(root / "claude"))] == ["session.jsonl", "printed.txt"]
    monkeypatch.setattr(log_files, "MAX_ENTRIES", 5)
    with pytest.raises(BadInput, match="more than 5 files"):
        list(targets.load_runs(str(root)))


def test_a_trial_without_a_trajectory_is_read_from_the_best_record_that_it_has(tmp_path):
    trial = write(tmp_path / "t__1/result.json", [{"trial_name": "t__1"}]).parent
    (trial / "agent").mkdir()
    (trial / "agent/outside.jsonl").symlink_to(CODEX)
    assert load(trial).steps == ()
    write(trial / "artifacts/root/.pi/sessions/s.jsonl", lines_of(PI))
    assert load(trial).agent == "pi"
    write(trial / "artifacts/logs/trajectory.json", [exported(MINI)])
    assert load(trial).agent == "mini-swe-agent"
    (trial / "agent/claude-code.txt").write_text("a warning on stderr\n" + STREAM.read_text())
    assert (len(replies(load(trial))), load(trial).warnings) == (6, ())
    assert load(trial).trial.agent_output.strip().endswith(STREAM.read_text()[-100:].strip())
    shutil.copytree(LOGS / "claude", sessions := trial / "agent/sessions/projects/-app")
    assert (len(replies(load(trial))), len(load(trial).subagents)) == (7, 1)
    assert sessions / "session/subagents/agent-1.jsonl" in harbor_folders.files_of(trial)
    (trial / "agent/trajectory.json").write_text('{"steps": [')
    assert len(replies(load(trial))) == 7 and "trajectory.json was not read" in load(trial).warnings[0]


def test_steps_of_a_trial_that_resume_one_session_count_it_once(tmp_path):
    write(tmp_path / "result.json", [{"trial_name": "t__1"}])
    write(tmp_path / "steps/a/agent/pi/s.jsonl", lines_of(PI)[:14])
    write(tmp_path / "steps/b/agent/pi/s.jsonl", lines_of(PI))
    assert load(tmp_path).steps == load(PI).steps


def test_other_json_is_no_log():
    assert agent_logs.format_of(json.dumps(exported(MINI))) is None
    assert agent_logs.format_of('{"type": "result", "sessionId": "1"}\n{"type": "session"}') is None
