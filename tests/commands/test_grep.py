import json

import pytest

from tests.rig.trials import bash, reply, save, tool, trajectory, trial, user


@pytest.fixture
def job(tmp_path):
    job = tmp_path / "job"
    trial(job, "a__1", trajectory(user("Run make."), bash("cd src\nmake", "ok\r\n"), reply(reasoning_content="Hmm.")))
    helper = trajectory(bash(":ls", "x" * 900 + "needle\x1b[2J" + "y" * 900), trajectory_id="helper")
    run = trajectory(bash(":make", "Error (2)"), tool("Edit", {"edits": [{"new": 'a "b"'}]}))
    trial(job, "b__1", run | {"subagent_trajectories": [helper]}, reward=0, verifier="make failed")
    return job


def test_each_matching_line_is_printed_with_its_trial_and_step(agenc, job):
    def grep(*arguments):
        return agenc("grep", *arguments, str(job)).out.splitlines()

    assert grep("make") == [
        "a__1:step 1:user message: Run make.",
        "a__1:step 2:bash call: make",
        "b__1:step 1:bash call: :make",
    ]
    assert grep("-i", '^OK$|^a "b"$|^edit\\(|hmm') == [
        "a__1:step 2:bash result: ok",
        "a__1:step 3:agent reasoning: Hmm.",
        "b__1:step 2:Edit call: Edit(edits)",
        'b__1:step 2:Edit call: a "b"',
    ]
    assert grep("--in", "verifier", "make") == ["b__1:-:verifier output: make failed"]
    assert grep("-lF", "r (2)") == ["b__1"]
    [cut] = grep("needle")
    assert cut.startswith("b__1/helper:step 1:bash result: …x") and "needle\\x1b[2J" in cut and len(cut) < 350


def test_counts_set_passing_trials_beside_failing_ones(agenc, job):
    lines = agenc("grep", "-c", "--in", "calls", "^:", str(job)).out.splitlines()
    result = json.loads(agenc("grep", "--json", "^:m", str(job)).out)

    assert lines[:2] == ["a__1:0", "b__1:2"]
    assert [" ".join(line.split()) for line in lines[4:]] == ["passed 0 of 1 0", "failed 1 of 1 2"]
    assert result["totals"]["failed"] == {"trials": 1, "matched": 1, "lines": 1}
    place = {"trial": "b__1", "subagent": None, "step": 1, "request": None, "part": "calls", "source": "bash"}
    assert result["matches"] == [place | {"line": ":make", "start": 0, "end": 2}]


def test_the_exit_codes_are_those_of_grep(agenc, job):
    assert agenc("grep", "absent", str(job)).code == 1
    for pattern, advice in ("(", "add -F"), ("[[:digit:]]", "has no [:digit:]"):
        refused = agenc("grep", pattern, str(job))
        assert refused.code == 2 and advice in refused.err
    save(job / "b__1/agent/trajectory.json", "{")

    partial = agenc("grep", "-l", "make", "missing.json", str(job))

    assert (partial.code, partial.out) == (2, "a__1\n")
    assert "missing.json" in partial.err and "b__1: agent/trajectory.json was not read" in partial.err


def test_a_reward_is_chosen_by_name(agenc, tmp_path):
    folder = str(trial(tmp_path, verifier_result={"rewards": {"accuracy": 1, "style": 0}}))

    def outcome(*flags):
        return json.loads(agenc("grep", "--json", *flags, "ls", folder).out)["trials"][0]["outcome"]

    assert [outcome(), outcome("--reward", "accuracy"), outcome("--reward", "style")] == [
        "ungraded",
        "passed",
        "failed",
    ]
    refused = agenc("grep", "--reward", "acc", "ls", folder)
    assert refused.code == 2 and "one of: accuracy, style" in refused.err
