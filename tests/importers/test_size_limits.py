"""Files that are small on disk and would be huge in memory."""

import json
import sys

import pytest

from agenc_es.importers import agent_logs, atif_schema, record_files, targets
from agenc_es.importers.agent_logs import conversation
from agenc_es.util import json_size
from agenc_es.util.errors import BadInput
from tests.rig.trials import bash, delegation, save, trajectory, trial, user

CLAUDE_LINE = '{"type":"user","uuid":"%d","parentUuid":null,"sessionId":"s","message":{"role":"user","content":"Hi"}}\n'


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(json_size, "MAX_CONTAINERS", 500)
    monkeypatch.setattr(json_size, "MAX_VALUES", 2_000)
    monkeypatch.setattr(agent_logs, "MAX_RECORDS", 200)
    for module in (atif_schema, conversation, record_files):
        monkeypatch.setattr(module, "MAX_PARTS", 100)


def load(path):
    return next(targets.load_runs(str(path)))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce ulimit -v")
def test_thirty_million_empty_steps_are_refused_within_500_mb(agenc):
    save(agenc.work / "run.json", b'{"steps":[' + b"{}," * 30_000_000 + b"{}]}")

    ran = agenc("why", "run.json", prefix=["sh", "-c", 'ulimit -v 500000 && exec "$@"', "sh"])

    assert ran.code == 2
    assert "run.json has more than 4,000,000 JSON objects and arrays, the most that agenc reads" in ran.err


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        ({"steps": [{}] * 501}, "500 JSON objects"),
        ({"steps": [], "extra": {"ids": [0] * 2_002}}, "2,000 JSON values"),
        ({"steps": [0] * 101}, "100 steps"),
        ({"steps": [{"tool_calls": [0] * 100}]}, "100 steps"),
        ({"steps": [{"observation": {"results": [0] * 100}}]}, "100 steps"),
        ({"steps": [], "subagent_trajectories": [{"steps": [0] * 50}] * 2}, "100 steps"),
        ("".join(CLAUDE_LINE % number for number in range(101)), "100 steps"),
        (CLAUDE_LINE % 0 + "{}\n" * 501, "500 JSON objects"),
        (CLAUDE_LINE % 0 + "x\n" * 200, "200 lines"),
        ({"trajectory_format": "mini-swe-agent-1", "messages": [0] * 201}, "200 lines or messages"),
    ],
    ids=range(10),
)
def test_a_file_past_a_limit_is_refused_as_it_is_read_and_its_trial_keeps_its_reward(tmp_path, content, limit):
    folder = trial(tmp_path)
    path = save(folder / "agent/trajectory.json", content)

    with pytest.raises(BadInput, match=rf"trajectory\.json has more than {limit}"):
        targets.load(str(path))
    assert f"more than {limit}" in load(folder).trial.unread
    assert load(folder).trial.reward == 1


def test_harbors_own_files_have_the_same_limits(tmp_path):
    with pytest.raises(BadInput, match=r"result\.json has more than 500 JSON objects"):
        load(trial(tmp_path, step_results=[{}] * 501))
    save((folder := trial(tmp_path, "other__a", finished=False)) / "config.json", {"task": [{}] * 501})

    assert load(folder).trial.config == "{}"


@pytest.mark.parametrize(
    ("part", "limit"), [({"steps": [0] * 60}, "100 steps"), ({"steps": [], "x": [{}] * 300}, "500 JSON")]
)
def test_linked_files_count_together(tmp_path, part, limit):
    for name in ("a.json", "b.json"):
        save(tmp_path / name, part)

    run = load(save(tmp_path / "run.json", trajectory(user(), delegation("a.json", "b.json"))))

    assert len(run.subagents) == 1
    assert f"b.json was not read. With the files before it, it has more than {limit}" in run.warnings[-1]


def test_brackets_and_commas_inside_strings_do_not_count(tmp_path):
    output = json.dumps([{"path": "C:\\", "say": '"'}] * 3_000)

    assert load(save(tmp_path / "run.json", trajectory(bash("cat", output)))).steps[0].calls[0].result == output


def test_running_out_of_memory_is_an_error_that_names_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(record_files, "require_readable", lambda *_: bytearray(2**62))

    with pytest.raises(BadInput, match=r"run\.json needs more memory than agenc may use"):
        load(save(tmp_path / "run.json", trajectory()))
