"""Release 0.1.0's recordings: new wording leaves them green, and changed behaviour does not."""

import gzip
import json
import re
from functools import cache

import pytest
from attrs import evolve

from agenc_es import Fault, __version__, replay_transcript
from agenc_es.events import types as e
from agenc_es.harness import compaction, compaction_prompts, prompts, results
from agenc_es.projections import turn_prompt
from agenc_es.projections.context import Context
from agenc_es.projections.migration import migrated
from agenc_es.projections.requests import request_body
from agenc_es.replay import verdicts
from agenc_es.store import transcript
from fixtures.record import FIXES
from tests.rig.files import FIXTURES
from tests.rig.model import Reply, in_order
from tests.rig.simulation import Simulation

FORMAT_1 = FIXTURES.parent / "formats/1"
RELEASED = {path.name.removesuffix(".jsonl.gz"): path for path in sorted(FORMAT_1.rglob("*.jsonl.gz"))}


@cache
def recording(name):
    return transcript.read(RELEASED[name])


def failing(*names):
    return [x for x in names or RELEASED if verdicts.replay(recording(x).log).verdict != recording(x).expect]


def change_results(monkeypatch, change):
    closed = results.tool_finished
    monkeypatch.setattr(
        results, "tool_finished", lambda state, status, text, *now: closed(state, status, change(text), *now)
    )


def change_tools(monkeypatch, change):
    """`change` alters exec_command's schema in place."""
    tools_for = prompts.tools_for

    def changed(*arguments):
        first, *rest = tools_for(*arguments)
        change(schema := json.loads(first.schema))
        return (evolve(first, description=f"{first.description} Really.", schema=json.dumps(schema)), *rest)

    monkeypatch.setattr(prompts, "tools_for", changed)


def test_all_twelve_pass():
    assert len(RELEASED) == 12 and failing() == []


def test_all_twelve_pass_in_other_words(monkeypatch):
    monkeypatch.setattr(prompts, "_ROLE", prompts._ROLE.replace("short and plain", "brief") + " Take care." * 730)
    monkeypatch.setattr(compaction_prompts, "_EXTENSION", "Summarise. Call no tool.")
    change_results(monkeypatch, lambda text: text.replace("[exec exit_code=", "[exit status ") + "\n[A new footer.]")
    change_tools(monkeypatch, lambda schema: schema["properties"].update(login={"type": "boolean"}))

    assert failing() == []
    assert replay_transcript(RELEASED["real-run-command"], fault=Fault("truncated", at=2)).verdict == "recovered"
    assert not replay_transcript(FIXTURES / "real-run-command.jsonl"), "this release's own recordings pin the wording"


@pytest.mark.parametrize("name", FIXES)
def test_each_ablation_fails_its_fixed_recording(name):
    assert replay_transcript(RELEASED[f"{name}-fixed"], ablate=[name]).verdict == "diverged"


@pytest.mark.parametrize(
    ("change", "lost"),
    [(lambda text: text.rpartition("\n")[2], "'5555'"), (lambda text: text.partition("\n")[0], "0")],
)
def test_a_result_that_loses_its_output_or_its_exit_code_diverges(monkeypatch, change, lost):
    change_results(monkeypatch, change)

    assert replay_transcript(RELEASED["real-run-command"]).diff.startswith(f"Today, it leaves out {lost}.")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda schema: schema["properties"].pop("tty"), "tty does not accept"),
        (lambda schema: schema["properties"]["tty"].update(type="string"), "tty does not accept"),
        (lambda schema: schema["required"].append("workdir"), "now requires workdir"),
    ],
)
def test_a_tool_that_no_longer_takes_the_same_calls_diverges(monkeypatch, change, said):
    change_tools(monkeypatch, change)

    assert said in replay_transcript(RELEASED["real-run-command"]).diff


def test_a_prompt_that_loses_the_instructions_or_the_folder_diverges(monkeypatch):
    choose = prompts.choose

    def forgetful(state, *rest):
        return choose(evolve(state, instructions=(), workspace=evolve(state.workspace, cwd="here")), *rest)

    monkeypatch.setattr(prompts, "choose", forgetful)

    diff = replay_transcript(FORMAT_1 / "transcript.jsonl").diff
    assert "leaves out '/app'" in diff and "leaves out 'Be brief.'" in diff


def test_results_dropped_from_the_conversation_diverge(monkeypatch):
    add = Context.add
    monkeypatch.setattr(Context, "add", lambda self, message: self if message.role == "tool" else add(self, message))

    assert failing("real-run-command")


@pytest.mark.parametrize(
    "bug",
    [
        (compaction_prompts, "replacement_message", lambda state, summary, limit: summary),
        (compaction, "if_due", lambda state: None),
    ],
)
def test_losing_the_task_in_a_compaction_or_not_compacting_diverges(monkeypatch, bug):
    monkeypatch.setattr(*bug)

    assert failing("compaction-split-fixed")


def test_the_migration_finds_each_turns_prompt_and_tools_in_all_three_wire_formats():
    log = transcript.read(FORMAT_1 / "transcript.jsonl").log

    turns = [each.event for each in migrated(log.records) if isinstance(each.event, e.TurnStarted)]

    system = json.loads(request_body(log.records, 1))["messages"][0]["content"]
    told = [turn_prompt.unpack(turn.prompt) for turn in turns]
    assert [(text, len(tools)) for text, tools in told] == [(system, 6), (system, 9), (system, 9)]
    assert told[1][1] == told[2][1] and turns[0].prompt.sections == ("role", "completion_contract", "workspace")
    assert [turn.model.takes_images for turn in turns] == [False, False, True]
    assert verdicts.replay(log).verdict == "identical"


def test_an_old_session_that_goes_on_today_is_compared_in_each_releases_own_way(agenc, monkeypatch):
    agenc("fork", RELEASED["shell-policy-fixed"], "--at", 2, "--into", "fork")
    assert agenc.run([Reply("Done.")], "-c", task="More.", cwd=agenc.work / "fork").code == 0
    log = agenc.log()
    resumed = next(each.seq for each in log.records if isinstance(each.event, e.RunResumed))

    with monkeypatch.context() as patch:
        patch.setattr(prompts, "_ROLE", "Other words.")
        assert verdicts.replay(log).difference.at > resumed


def test_update_makes_an_old_recording_one_of_this_release(agenc):
    (path := agenc.work / "old.jsonl").write_bytes(gzip.decompress(RELEASED["stream-retry-fixed"].read_bytes()))

    assert "(updated)" in agenc("replay", path, "--update").out

    assert transcript.read(path).log.records[0].event.version == __version__ and replay_transcript(path)


def test_this_releases_fixtures_are_of_this_release():
    assert all(verdicts.is_of_this_release(transcript.read(path).log) for path in FIXTURES.rglob("*.jsonl"))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\n".join(reversed(text.split("\n"))),
        lambda text: text * 100,
        lambda text: re.sub(r"(?m)^(ok \d+)9$", "", text),
    ],
)
def test_results_that_are_reordered_repeated_or_thinned_diverge(monkeypatch, change):
    change_results(monkeypatch, change)

    assert failing("compaction-split-fixed")


def test_a_summary_request_without_the_history_diverges(monkeypatch):
    monkeypatch.setattr(compaction_prompts, "request", lambda state, _: prompts.prompt(state, "Summarise.", (), ()))

    assert failing("compaction-split-fixed")


def test_a_fault_in_an_old_session_is_followed_by_its_own_words_in_later_turns(store, monkeypatch):
    monkeypatch.setattr("tests.rig.simulation.__version__", "0.0.1")
    sim = Simulation(store, in_order([Reply(shell="ls"), Reply("Done.")] * 2), context_window=4_500)
    sim.turn("One.")
    sim.turn("Two.")
    monkeypatch.setattr(prompts, "_ROLE", " Take care." * 730)

    assert sim.replay(fault=Fault("rate_limit", at=1)).verdict == "recovered"
