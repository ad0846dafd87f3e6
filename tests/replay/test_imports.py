"""Start-up is half of a replay's time, so a replay that passes loads neither the config nor the transport."""

from pathlib import Path

TRANSCRIPT = Path(__file__).parents[2] / "fixtures/transcripts/real-run-command.jsonl"


def test_a_replay_imports_no_config_and_no_transport(agenc):
    ran = agenc("replay", TRANSCRIPT, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition(" ")[2] for line in ran.err.splitlines()}

    assert ran.code == 0 and "agenc_es.replay.verdicts" in imported
    assert not imported & {"agenc_es.config.files", "agenc_es.providers.transport"}
