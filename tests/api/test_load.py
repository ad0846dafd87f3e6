"""`agenc_es.load` and `load_all` say what the commands say."""

import dataclasses
import json
import os
import shutil

import pytest

import agenc_es
from agenc_es.diagnosis.file_uses import Shell, Use
from tests.rig import trials
from tests.rig.agenc import DONE, sh
from tests.rig.files import FIXTURES
from tests.rig.sql_tables import query


@pytest.fixture
def job(tmp_path):
    folder = tmp_path / "job"
    trials.trial(folder, "a__1", verifier_result={"rewards": {"reward": 1, "style": 0.5}})
    trials.save(trials.trial(folder, "b__1") / "result.json", "{")
    trials.trial(folder, "c__1", FIXTURES / "stream-retry-failure.jsonl", reward=0.0)
    trials.save(trials.trial(folder, "d__1") / "agent/trajectory.json", "{")
    trials.trial(folder, "e__1", False, reward=None, error=("RuntimeError", "It broke."))
    trials.trial(folder, "f__1", reward_valid=False)
    return folder


def test_a_job_gives_a_row_for_every_trial_even_a_damaged_one(job, caplog):
    rows = [dataclasses.asdict(run) for run in agenc_es.load_all(job)]

    assert [(x["name"], x["reward"], x["passed"], x["input_tokens"], bool(x["read_error"])) for x in rows] == [
        ("a__1", 1.0, True, 200, False),
        ("b__1", None, None, None, True),
        ("c__1", 0.0, False, 1477, False),
        ("d__1", 1.0, True, None, True),
        ("e__1", None, False, None, False),
        ("f__1", None, False, 200, False),
    ]
    assert (rows[0]["task"], rows[0]["cost_usd"], rows[2]["finding"]) == ("a", 0.02, "stream_cut")
    assert not any(isinstance(value, dict | list | tuple) for row in rows for value in row.values())
    assert [message.split()[0] for message in caplog.messages] == ["b__1", "d__1"]


def test_runs_are_read_as_they_are_reached_wherever_the_caller_has_gone(job, monkeypatch):
    monkeypatch.chdir(job.parent)
    runs = agenc_es.load_all("job")
    monkeypatch.chdir("/")
    first = next(runs)
    shutil.rmtree(job / "c__1")

    rest = list(runs)

    assert len(rest) == 5 and "c__1" in rest[1].read_error and first.to_atif()["agent"]["name"] == "other"
    with pytest.raises(agenc_es.AgencError, match="c__1"):
        rest[1].to_atif()


def test_findings_and_atif_are_those_of_why_and_export(agenc, job):
    for target in (job / "c__1", job / "e__1", job / "a__1/agent/trajectory.json"):
        run = agenc_es.load(target)
        printed = agenc("why", target, "--json").result["findings"]

        assert len(run.findings) == len(printed)
        assert all(dataclasses.asdict(x).items() <= y.items() for x, y in zip(run.findings, printed, strict=True))
        assert run.to_atif() == json.loads(agenc("export", target, "--format", "atif").out)


def test_a_store_gives_its_sessions_as_ls_does_and_is_not_held_open(agenc, job):
    session = agenc.run([sh("echo hi; exit 3"), DONE]).result["sessionId"]
    agenc("import", job / "a__1")
    keys = ("id", "agent", "reward", "tool_calls", "input_tokens", "output_tokens", "cost_usd")
    listed = [[row[key] for key in keys] for row in reversed(agenc("ls", "--json").result)]
    descriptors = os.listdir("/proc/self/fd")

    for target in (None, agenc.home, agenc.home / "events.db"):
        assert [[getattr(run, key) for key in keys] for run in agenc_es.load_all(target)] == listed
    run = agenc_es.load(session[:6])

    assert [(step.number, step.source) for step in run.steps] == [
        (1, "system"),
        (2, "user"),
        (3, "agent"),
        (4, "agent"),
    ]
    (call,) = run.steps[2].calls
    assert (call.name, call.arguments, call.exit_code) == ("exec_command", {"cmd": call.command}, 3)
    assert run.to_atif()["session_id"] == session and agenc_es.load("last").trial == "a__1"
    assert len(os.listdir("/proc/self/fd")) <= len(descriptors)


def test_a_subagent_is_a_run_inside_its_parent(tmp_path):
    trials.save(tmp_path / "child.json", trials.trajectory())
    parent = trials.save(tmp_path / "parent.json", trials.trajectory(trials.user(), trials.delegation("child.json")))

    (child,) = (run := agenc_es.load(parent)).subagents

    assert child.steps[1].calls[0].command == "ls" and child.input_tokens == 200
    assert run.tool_calls == child.tool_calls == 1 and not any(step.calls for step in run.steps)


def test_the_sql_tables_give_the_same_rewards_tokens_and_outcomes(agenc, job):
    failing = trials.bash("make")
    failing["observation"] = {"results": [{"content": "Exit code 2\nNo rule."}]}
    trials.trial(job, "g__1", trials.trajectory(trials.user(), failing))
    agenc("import", job)
    runs = {run.trial: run for run in agenc_es.load_all()}

    rows = query(agenc.home, "SELECT trial, reward, input_tokens, tool_calls FROM turns")

    assert {("e__1", None, None, 0), ("f__1", None, 200, 1)} <= set(rows)
    assert set(rows) == {(x.trial, x.reward, x.input_tokens, x.tool_calls or 0) for x in runs.values()}
    (call,) = runs["g__1"].steps[1].calls
    outcome = query(agenc.home, "SELECT status, exit_code, error FROM tool_calls WHERE command = 'make'")
    assert outcome == [(call.status, call.exit_code, call.result)] == [("error", 2, "Exit code 2\nNo rule.")]


def test_python_in_a_command_is_read_with_no_warning_and_no_change_of_filters(monkeypatch, recwarn):
    monkeypatch.delattr("warnings.catch_warnings")
    source = r"""re.sub('\d\'\\', b"\N\777", f"\{x}", r'\s'); open('a.txt', 'w')"""

    uses = list(Shell("/app").python(source))

    monkeypatch.undo()
    assert uses == [Use("write", "/app/a.txt")] and not recwarn.list


def test_one_of_several_rewards_can_be_chosen(job):
    assert agenc_es.load(job / "a__1", reward="style").reward == 0.5
    with pytest.raises(agenc_es.AgencError, match="Give reward one of: reward, style"):
        list(agenc_es.load_all(job, reward="speed"))


def test_a_target_that_cannot_be_read_is_refused_at_once(job, tmp_path):
    for function, target, message in [
        (agenc_es.load, job, "holds 6 runs.*load_all"),
        (agenc_es.load, job / "b__1", "result.json"),
        (agenc_es.load, "last", "Nothing has been recorded"),
        (agenc_es.load, 5, "target must be"),
        (agenc_es.load, None, "target must be"),
        (agenc_es.load_all, "", "target must be"),
        (agenc_es.load_all, None, "Nothing has been recorded"),
        (agenc_es.load_all, tmp_path / "absent", "There is no session or file"),
        (agenc_es.load_all, job / "a__1/result.json/x", "There is no session or file"),
    ]:
        with pytest.raises(agenc_es.AgencError, match=message):
            function(target)
    assert not (tmp_path / "store").exists()
