"""Other agents' logs that were forked, written through the Responses API, or are past a limit."""

from pathlib import Path

import pytest

from agenc_es.diagnosis.detectors import explain
from agenc_es.importers import record_files
from agenc_es.util.errors import BadInput
from tests.importers.test_agent_logs import CLAUDE, PI, commands, write
from tests.rig.atif import load

VARIANTS = Path(__file__).parent / "agent_log_variants"


def test_a_claude_code_fork_counts_only_its_own_reply():
    run = load(VARIANTS / "claude-fork.jsonl")
    assert [step.text for step in run.steps if not step.inherited] == ["FORKED now", "Forked answer."]
    # These are the figures that Claude Code printed for that turn.
    assert (run.reply_count, run.usage.input, run.cost) == (1, 2512, pytest.approx(0.0066442))


def test_a_codex_fork_does_not_count_the_turns_that_are_older_than_it(tmp_path):
    def turn(began, tokens):
        counts = {"last_token_usage": {"input_tokens": tokens}, "total_token_usage": {"input_tokens": tokens}}
        return [
            {"type": "event_msg", "payload": {"type": "task_started", "turn_id": f"019f0000-{began}-7000"}},
            {"type": "response_item", "payload": {"type": "message", "role": "user", "content": "Go on."}},
            {"type": "response_item", "payload": {"type": "message", "role": "assistant", "content": "Done."}},
            {"type": "event_msg", "payload": {"type": "token_count", "info": counts}},
        ]

    for parent, expected in (("019e0000-0000-7000", (1, 30)), (None, (2, 1030))):
        header = {"type": "session_meta", "payload": {"id": "019f0000-0002-7fff", "forked_from_id": parent}}
        run = load(write(tmp_path / "fork.jsonl", [header, *turn("0001", 1000), *turn("0002", 30)]))
        assert (run.reply_count, run.usage.input) == expected


def test_mini_swe_agent_through_the_responses_api():
    run = load(VARIANTS / "mini-responses.json")
    assert commands(run) == ["echo 1 > a.txt; cat a.txt", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    assert (run.steps[1].text, run.steps[1].calls[0].exit_code) == ("Looking.", 0)
    assert (run.usage.input, run.usage.cached, run.ending.reason, explain(run)) == (365, 156, "completed", [])


def test_limits_on_logs(tmp_path, monkeypatch):
    path, deep = tmp_path / "log.jsonl", '{"type":"custom","data":' + "[" * 100 + "]" * 100 + "}\n"
    path.write_text(PI.read_text().replace("\n", "\n" + deep, 1))
    assert load(path).warnings == ("Ignored 1 line of damaged JSON.",)

    path.write_text("{}\n" * 200 + PI.read_text())
    with pytest.raises(BadInput, match="name a log of Claude Code"):
        load(path)

    monkeypatch.setattr(record_files, "MAX_LINKS", 0)
    assert not load(CLAUDE).subagents and "At most 0 are followed" in load(CLAUDE).warnings[0]
    monkeypatch.setattr(record_files, "MAX_LINKS", 1)
    monkeypatch.setattr(record_files, "MAX_BYTES", CLAUDE.stat().st_size + 10)
    assert not load(CLAUDE).subagents and "agent-1.jsonl was not read" in load(CLAUDE).warnings[0]
    monkeypatch.setattr(record_files, "MAX_BYTES", 100)
    with pytest.raises(BadInput, match="larger than"):
        load(CLAUDE)
