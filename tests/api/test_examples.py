"""The scripts in examples/ and the code in docs/python.md work as a user would run them, with no key."""

import csv
import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import agenc_es
from tests.rig import trials
from tests.rig.agenc import CHECKOUT, DONE, sh
from tests.rig.files import FIXTURES

PAGE = (CHECKOUT / "docs/python.md").read_text(encoding="utf-8")


def example(agenc, name, *arguments):
    program = [sys.executable, CHECKOUT / "examples" / name, *arguments]
    done = subprocess.run(program, env=agenc.env, cwd=agenc.work, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.mark.sandbox
def test_a_task_is_run_and_its_calls_are_counted_with_sql(agenc):
    printed = example(agenc, "run_task.py")

    assert printed[0] == "exec_command {'cmd': 'cat add.sh'}" and agenc.log().session in printed[-1]
    assert example(agenc, "query_store.py")[1].split() == ["agenc", "exec_command", "2", "0"]


@pytest.mark.sandbox
def test_two_prompts_are_compared(agenc):
    printed = example(agenc, "compare_prompts.py")

    short, long = (int(re.fullmatch(r"\w+: 3 of 3 passed, (\d+) tokens each", line)[1]) for line in printed)
    assert short < long


@pytest.mark.sandbox
def test_a_hook_blocks_a_push(agenc):
    printed = example(agenc, "guard_hook.py")

    assert printed[0] == "ok: echo 1.1 > VERSION" and printed[1].endswith(": git push")
    assert "Leave pushing to a person." in "".join(printed[2:])


def test_a_jobs_failures_are_listed(agenc):
    trials.trial(job := agenc.work / "job", "a__1")
    trials.trial(job, "b__1", FIXTURES / "stream-retry-failure.jsonl", reward=0.0)
    trials.save(trials.trial(job, "c__1") / "result.json", "{")

    rows = csv.DictReader(example(agenc, "job_failures.py", "job"))

    assert [(row["run"], row["kind"]) for row in rows] == [("b__1", "stream_cut"), ("c__1", "unreadable")]


@pytest.mark.sandbox
def test_the_manuals_first_example_runs(agenc, monkeypatch, capsys):
    model = agenc.serve([sh("ls"), DONE])
    (agenc.work / "my-project").mkdir()
    monkeypatch.chdir(agenc.work)
    monkeypatch.setattr("os.environ", agenc.env | {"OLLAMA_BASE_URL": f"{model.url}/v1"})

    exec(re.search("```python\n(.*?)```", PAGE, re.DOTALL)[1].replace("pytest -q", "true"), {})

    assert re.fullmatch(r"0 Done\. \d+\n3 ls 0\n", capsys.readouterr().out)


def test_the_manual_has_every_example_public_name_and_field():
    classes = [each for name in agenc_es.__all__ if dataclasses.is_dataclass(each := getattr(agenc_es, name))]
    fields = [field.name for each in classes for field in dataclasses.fields(each)]
    members = [name for name, _ in inspect.getmembers(agenc_es.Run) if not name.startswith("_")]
    scripts = {path.name for path in Path(CHECKOUT, "examples").glob("*.py")} - {"scripted_model.py"}

    assert [x for x in (*agenc_es.__all__, *fields, *members, *scripts) if not re.search(rf"`{x}\b", PAGE)] == []
