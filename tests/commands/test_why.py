import json
import socket
from pathlib import Path

import pytest

from agenc_es.diagnosis.detectors import DETECTORS, explain
from agenc_es.importers.targets import load_runs
from tests.rig import trials

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures/transcripts"
FAILURES = {
    "compaction-split-failure.jsonl": ("context_overflow", "harness", 5),
    "stream-retry-failure.jsonl": ("stream_cut", "harness", 4),
    "diverging/completion-contract-failure.jsonl": ("unchecked_finish", "model", 5),
    "diverging/detach-failure.jsonl": ("service_stopped", "harness", 3),
    "diverging/shell-policy-failure.jsonl": ("command_refused", "harness", 3),
}


@pytest.mark.parametrize("name", sorted(str(path.relative_to(FIXTURES)) for path in FIXTURES.rglob("*.jsonl")))
def test_each_recorded_failure_has_its_one_cause_and_the_other_recordings_none(name):
    (run,) = load_runs(str(FIXTURES / name))

    assert [(each.kind, each.side, each.at) for each in explain(run)] == ([FAILURES[name]] if "failure" in name else [])


def test_one_run_is_explained_in_words_and_as_json(agenc):
    path = FIXTURES / "diverging/detach-failure.jsonl"

    words, data = agenc("why", path), agenc("why", path, "--json")

    assert (words.code, data.code) == (0, 0)
    assert "* service_stopped (harness, step 3, event 5, request 1)" in words.out and "Connection refused" in words.out
    (finding,) = json.loads(data.out)["findings"]
    assert finding.keys() >= {"trial", "kind", "side", "primary", "at", "message", "evidence", "next"}


def test_a_clean_run_has_no_findings_and_a_missing_one_is_bad_input(agenc):
    path = FIXTURES / "detach-fixed.jsonl"

    assert "no findings" in agenc("why", path).out
    assert agenc("why", path, "--json").result == {"findings": []}
    assert agenc("why", "missing.json").code == 2


def test_a_job_is_tallied_despite_an_unreadable_trial_and_prints_no_escape_codes(agenc):
    job = agenc.work / "job"
    trials.save(trials.trial(job, "a__broken") / "result.json", "{")
    trials.save(job / "a__broken/agent/trajectory.json", "{")
    trials.trial(job, "b__passed")
    trials.trial(job, "c__late", reward=0, error=("AgentTimeoutError", "\x1b]0;title\x07"), verifier="1 failed")
    trials.trial(job, "d__\x1b[2J", reward=0, verifier="AssertionError: \x1b[2J\x9b\n1 failed")

    words, data = agenc("why", job, "--all"), agenc("why", job, "--json")

    assert (words.code, data.code) == (0, 0)
    assert "a__broken" in words.err and "b__passed" not in words.out
    assert not {"\x1b", "\x07", "\x9b"} & set(words.out + words.err + data.out)
    assert [line.split() for line in words.out.splitlines()[-4:-1]] == [
        ["tests_failed", "model", "1", "1"],
        ["timeout", "unknown", "1", "1"],
        ["tests_failed", "unknown", "0", "1"],
    ]
    assert "4 trials: 1 passed, 1 unreadable." in words.out
    assert [each["trial"] for each in data.result["findings"]] == ["c__late", "c__late", "d__\x1b[2J"]
    assert [each["trial"] for each in data.result["unreadable"]] == ["a__broken"]


def test_every_kind_is_documented_in_its_order():
    page = (ROOT / "docs/debugging.md").read_text(encoding="utf-8").partition("## Kinds")[2].partition("\n## ")[0]

    documented = [line.split("`")[1] for line in page.splitlines() if line.startswith("| `")]

    assert documented == [*(detector.__name__ for detector in DETECTORS), "unexplained"]


def test_a_server_that_was_never_reached_is_not_blamed_on_a_key(agenc):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        agenc("-p", "--base-url", f"http://127.0.0.1:{deaf.getsockname()[1]}", "--model", "m", "--max-retries", 0, "Go")

    said = agenc("why", "last").out

    assert "Check the server" in said and "key" not in said and "HTTP 0" not in said
