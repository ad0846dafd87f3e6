from pathlib import Path

import pytest

from tests.rig import trials
from tests.rig.agenc import DONE, sh
from tests.rig.trials import bash, reply, trajectory, user

FIXTURES = Path(__file__).parents[2] / "fixtures/transcripts"


def test_diff_finds_the_first_differing_step_and_prints_no_escape_codes(agenc):
    a = trials.trial(agenc.work, "task__a", trajectory(user(), bash("ls", "x"), bash("cat x"), reply()))
    other = trajectory(user(), bash("ls", "\x1b[2J"), bash("rm \x1b[2J"), bash("ls -a"), reply())
    b = trials.trial(agenc.work, "task__b", other, reward=0, verifier="1 failed")

    words, data = agenc("diff", a, b), agenc("diff", a, b, "--json").result

    rows = [line.split() for line in words.out.splitlines()]
    assert words.code == 0 and "\x1b" not in words.out
    assert "The runs first differ at reply 2." in words.out and "different results" in words.out
    assert ["A", "step", "3", "cat", "x"] in rows
    assert ["cause", "-", "tests_failed"] in rows and ["cost", "$0.0300", "$0.0400"] in rows
    assert (data["shared"], data["a"]["tool_calls"], data["b"]["tool_calls"]) == (1, 2, 3)
    page = (FIXTURES.parents[1] / "docs/debugging.md").read_text(encoding="utf-8")
    assert [key for key in (*data, *data["a"]) if f"`{key}`" not in page] == []


def test_our_own_runs_are_compared_with_their_files(agenc):
    failure, fixed = FIXTURES / "diverging/shell-policy-failure.jsonl", FIXTURES / "shell-policy-fixed.jsonl"

    rows = [line.split() for line in agenc("diff", failure, fixed).out.splitlines()]

    assert ["-", "added", "differs", "count.txt"] in rows
    assert "They take the same steps." in agenc("diff", fixed, fixed).out


def test_a_job_is_refused_with_what_to_name_instead(agenc):
    one, _ = (trials.trial(agenc.work / "job", name) for name in ("task__a", "task__b"))

    ran = agenc("diff", "job", one)

    assert ran.code == 2 and "Name one of its trials" in ran.err


def test_a_difference_far_into_a_long_call_is_on_the_screen(agenc):
    runs = {end: trajectory(user(), bash(f"echo {'x' * 150} {end} {'y' * 900}")) for end in ("one", "two")}

    said = agenc("diff", *(trials.trial(agenc.work, f"task__{place}", x) for place, x in enumerate(runs.values()))).out

    assert "x one y" in said and "x two y" in said


def test_a_fork_has_the_same_figures_as_its_own_export(agenc):
    session = agenc.run([sh("touch a"), sh("touch b"), DONE]).result["sessionId"]
    flags = "--output-format", "json", *agenc.flags(agenc.serve([sh("touch c"), sh("ls c"), DONE]))
    fork = agenc("fork", session, "--at", 2, "--into", agenc.folder / "fork", *flags, "-p", "Go on.").result[
        "sessionId"
    ]
    (export := agenc.folder / "fork.json").write_text(agenc("export", fork, "--format", "atif").out)

    compared = agenc("diff", fork, export, "--json").result

    assert compared["a"] | {"name": ""} == pytest.approx(compared["b"] | {"name": ""}, abs=0.003)
    assert compared["a"]["tool_calls"] == 2 and {file["same"] for file in compared["files"]} == {None}
