"""Records that lack a price, a reward or a file, or that are spread over several files."""

import json
from pathlib import Path

import pytest

from agenc_es.diagnosis.detectors import explain
from agenc_es.importers import record_files, targets
from agenc_es.importers.atif_links import MAX_LINK_DEPTH
from agenc_es.replay import export
from agenc_es.util.errors import BadInput
from tests.rig.atif import exported, load
from tests.rig.trials import bash, delegation, reply, save, trajectory, trial

FIXTURES = Path(__file__).parents[2] / "fixtures/transcripts"
RECORDING = FIXTURES / "detach-fixed.jsonl"
UNPRICED = reply(metrics={"prompt_tokens": 900_000})
FREE = reply(metrics={"prompt_tokens": 9, "cost_usd": 0})


@pytest.mark.parametrize(
    ("document", "cost"),
    [
        (trajectory(reply(), reply(), reply(metrics={})), 0.02),
        (trajectory(reply(), UNPRICED), None),
        (trajectory(reply(), FREE), None),
        (trajectory(reply(), subagent_trajectories=[trajectory(UNPRICED, trajectory_id="a")]), None),
        (trajectory(UNPRICED, final_metrics={"total_cost_usd": 0}), None),
        (trajectory(reply(), final_metrics={"total_cost_usd": 0}), 0.01),
        (trajectory(reply(), UNPRICED, final_metrics={"total_cost_usd": 2}), 2),
        (trajectory(FREE, agent={"name": "agenc", "version": "1"}), 0),
        (trajectory(UNPRICED, continued_trajectory_ref="more.json"), None),
    ],
)
def test_a_cost_is_whole_or_unknown(tmp_path, document, cost):
    save(tmp_path / "more.json", trajectory(reply(), final_metrics={"total_cost_usd": 0.01}))

    assert load(save(tmp_path / "run.json", document)).cost == cost


def test_a_result_does_not_stand_in_with_a_zero_or_a_partial_cost(tmp_path):
    parts = [{"agent_result": {"n_input_tokens": 5, "cost_usd": cost}} for cost in (0.5, None)]

    assert load(trial(tmp_path, "a__1", trajectory(UNPRICED), agent_result={"cost_usd": 0})).cost is None
    assert load(trial(tmp_path, "a__2", False, step_results=parts)).cost is None


@pytest.mark.parametrize(("run", "name"), [(None, "agent/trajectory.json"), (RECORDING, "agent/transcript.jsonl")])
def test_a_trial_outlives_a_truncated_record(agenc, tmp_path, run, name):
    folder = trial(tmp_path / "job", run=run, reward=0, verifier="AssertionError: no\n1 failed")
    save(folder / name, (folder / name).read_bytes()[:300])

    why, imported = agenc("why", folder, "--json"), agenc("import", folder, "--json")

    assert [each["kind"] for each in why.result["findings"]] == ["tests_failed"]
    assert all(ran.code == 0 and f"{name} was not read" in ran.err for ran in (why, imported))
    assert load(folder.rename(tmp_path / folder.name)).id == imported.result[0]["id"]
    assert agenc("verify", tmp_path / folder.name).code != 0


@pytest.mark.parametrize(("rewards", "words"), [(None, "no reward"), ({"accuracy": 1, "style": 0}, "accuracy, style")])
def test_a_finished_trial_with_no_one_reward_says_so(tmp_path, rewards, words):
    (finding,) = explain(load(trial(tmp_path, verifier_result={"rewards": rewards})))

    assert finding.kind == "ungraded" and words in finding.message


def test_a_search_finds_the_error_and_the_verifier_of_any_trial(agenc, tmp_path):
    error = {"exception_type": "BoomError", "exception_message": "quota", "exception_traceback": "in launcher"}
    for name, run in ("a__theirs", None), ("a__ours", RECORDING):
        trial(tmp_path / "job", name, run, exception_info=error, verifier="zebra")
    agenc("import", tmp_path / "job")

    assert len(agenc("ls", "--json", "--search", "BoomError quota launcher zebra").result) == 2


def test_a_folder_of_trajectories_imports_each_run_once_and_does_not_replay(agenc):
    save(agenc.work / "z.json", trajectory(delegation("sub.json"), continued_trajectory_ref="more.json"))
    for name in ("sub", "more", "other"):
        save(agenc.work / f"{name}.json", trajectory(reply(name)))
    for name, then in ("ring1", "ring2"), ("ring2", "ring1"):
        save(agenc.work / f"{name}.json", trajectory(continued_trajectory_ref=f"{then}.json"))
    save(agenc.work / "settings.json", {"colour": True})
    save(agenc.work / "cut.json", '{"steps": [')

    imported, replayed = agenc("import", ".", "--json"), agenc("replay", ".")

    assert [row["source"] for row in imported.result] == ["other.json", "ring1.json", "z.json"]
    assert "cut.json is not valid JSON" in imported.err and "settings" not in imported.err
    assert replayed.code == 2 and "no transcripts (*.jsonl) or trials" in replayed.err


def test_an_export_beside_its_transcript_is_not_a_second_run(tmp_path):
    folder = trial(tmp_path, run=RECORDING) / "agent"
    save(folder / "trajectory.json", exported(RECORDING))

    assert len(list(targets.load_runs(str(folder)))) == 1


@pytest.mark.parametrize(
    "command",
    [
        "view h.json -o h.json",
        "view h.json -o link",
        "view h.json -o missing/../more.json",
        "view job -o job/task__a/result.json",
        "export t.jsonl --format atif -o t.jsonl",
        "export job/task__a --format atif -o job/task__a/agent/transcript.jsonl",
        "replay t.jsonl --junit t.jsonl",
        "replay job --junit job/task__a/agent/transcript.jsonl",
    ],
)
def test_an_output_may_not_replace_an_input(agenc, command):
    (agenc.work / "link").symlink_to(save(agenc.work / "h.json", trajectory(continued_trajectory_ref="more.json")))
    save(agenc.work / "more.json", trajectory())
    trial(agenc.work / "job", run=save(agenc.work / "t.jsonl", RECORDING.read_bytes()))
    before = (path := (agenc.work / command.split()[-1]).resolve()).read_bytes()

    ran = agenc(*command.split())

    assert ran.code == 2 and "would destroy" in ran.err and path.read_bytes() == before


def test_an_earlier_export_in_a_trial_may_be_replaced(agenc):
    path = save((folder := trial(agenc.work, run=RECORDING)) / "agent/trajectory.json", "old")

    assert agenc("export", folder, "--format", "atif", "-o", path).code == 0
    assert json.loads(path.read_text())["agent"]["name"] == "agenc"


def test_a_masked_import_names_its_original(tmp_path):
    source = targets.load(str(save(tmp_path / "run.json", trajectory(bash("env", "ghp_" + "a1B2" * 9)))))

    masked, _ = export.as_transcript(source, with_files=False)

    assert masked.log.session != source.log.session
    assert masked.notes["redriven"] == (f"masked from {source.log.session}",)


def test_linked_files_are_followed_up_to_a_number(tmp_path):
    names = [save(tmp_path / f"{n}.json", trajectory(reply())).name for n in range(record_files.MAX_LINKS + 1)]

    run = load(save(tmp_path / "run.json", trajectory(delegation(*names))))

    assert len(run.subagents) == record_files.MAX_LINKS and f"{names[-1]} was not read" in run.warnings[-1]


def test_linked_files_are_followed_up_to_a_depth(tmp_path):
    for n in range(MAX_LINK_DEPTH + 2):
        save(tmp_path / f"{n}.json", trajectory(reply(tokens=1), delegation(f"{n + 1}.json")))

    run = load(tmp_path / "0.json")

    assert run.usage.input == MAX_LINK_DEPTH + 1 and "levels deep" in run.warnings[-1]


def test_linked_files_share_one_limit_of_size(tmp_path, monkeypatch):
    monkeypatch.setattr(record_files, "MAX_BYTES", 10_000)
    names = [save(tmp_path / f"{n}.json", trajectory(reply("x" * 4000))).name for n in range(3)]

    run = load(save(tmp_path / "run.json", trajectory(delegation(*names))))

    assert len(run.subagents) == 2 and "2.json was not read" in run.warnings[-1]
    with pytest.raises(BadInput, match="larger than"):
        load(save(tmp_path / "big.json", trajectory(reply("x" * 10_000))))


def test_a_stopped_service_is_still_found_in_the_atif_export(tmp_path):
    path = save(tmp_path / "run.json", exported(FIXTURES / "diverging/detach-failure.jsonl"))

    assert explain(load(path))[0].kind == "service_stopped"
