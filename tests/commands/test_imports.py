"""What starts often, or stays in memory, does not import what only other commands need."""

import re
import sys

from tests.rig.agenc import DONE, sh

VERBOSE = {"PYTHONVERBOSE": "1"}


def imported(ran):
    assert ran.code == 0
    return set(re.findall(r"^import '([\w.]+)'", ran.err, re.MULTILINE))


def test_a_run_loads_no_importer_and_a_transcripts_replay_no_database(agenc):
    by_run = imported(agenc.run([sh("true"), DONE], env=VERBOSE))
    by_replay = imported(agenc("replay", agenc.export(), env=VERBOSE))

    assert "agenc_es.harness.driver" in by_run & by_replay
    assert not by_run & {"agenc_es.importers", "agenc_es.diagnosis", "agenc_es.replay", "rich", "prompt_toolkit"}
    assert not by_replay & {"sqlite_utils", "multiprocessing", "agenc_es.diagnosis", "openai"}


def test_a_keeper_starts_without_openssl(agenc):
    agenc.program = [sys.executable, "-S", "-c", "import agenc_es.system.keeper.serve"]

    by_keeper = imported(agenc(env=VERBOSE))

    assert "agenc_es.util.redaction" in by_keeper and "_hashlib" not in by_keeper
