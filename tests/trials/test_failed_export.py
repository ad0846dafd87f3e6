"""A trial's logs are shared, so a store that cannot be exported does not stay among them."""

import runpy
import shutil
import stat

import pytest

from agenc_es.util.errors import AgencError
from tests.rig.agenc import CHECKOUT, DONE, sh
from tests.rig.files import tree, write

TOKEN = "ghp_" + "made0up" * 6


@pytest.mark.parametrize("fault", ["damaged store", "blocked file"])
def test_the_store_moves_to_a_private_folder_and_what_was_printed_is_masked(agenc, tmp_path, monkeypatch, fault):
    export_store = runpy.run_path(CHECKOUT / "agenc_es/trials/harbor/records.py")["export_store"]  # without Harbor
    monkeypatch.setenv("AGENC_HOME", str(tmp_path / "host"))
    write(logs := tmp_path / "task__a/agent", {"stream.jsonl": TOKEN, "events.db": f"not a store: {TOKEN}" * 9})
    if fault == "blocked file":
        agenc.run([sh(f"echo {TOKEN}"), DONE])
        for path in agenc.home.glob("events.db*"):
            shutil.copy(path, logs)
        (logs / "transcript.jsonl").mkdir()
    store = (logs / "events.db").read_bytes()

    with pytest.raises(AgencError) as raised:
        export_store(logs, with_files=False, secrets=[])

    assert not list(logs.glob("events.db*")) and "made0up" not in str(tree(logs))
    [kept] = (tmp_path / "host/unexported").iterdir()
    assert str(kept) in str(raised.value) and stat.S_IMODE(kept.stat().st_mode) == 0o700
    assert (kept / "events.db").read_bytes() == store
    if fault == "blocked file":
        assert TOKEN in agenc("show", "last", env={"AGENC_HOME": str(kept)}).out
