"""A turn joins the last turn's sandbox only if a service keeps it alive."""

import os
import subprocess
from contextlib import closing

import pytest

from agenc_es.system.keeper.client import LOG_VARIABLE
from agenc_es.system.mounts import FileSystemView
from agenc_es.system.sandbox.sandbox import Sandbox


@pytest.mark.sandbox
@pytest.mark.parametrize(("variables", "seconds", "joined"), [({}, "0.2", False), ({LOG_VARIABLE: "log"}, "170", True)])
def test_a_sandbox_that_only_a_departing_keeper_holds_is_not_joined(tmp_path, variables, seconds, joined):
    def sandbox():
        return Sandbox({"PATH": os.environ["PATH"]}, FileSystemView(), network=False, memory=tmp_path / "holder")

    with closing(sandbox()) as first:
        argv = first._wrap(["sh", "-c", f"echo started; exec sleep {seconds}"], detached=True)
        with subprocess.Popen(argv, env=first.environment | variables, stdout=subprocess.PIPE) as left:
            assert left.stdout.readline() == b"started\n"
    holder = (tmp_path / "holder").read_text()

    second = sandbox()
    try:
        assert second.problem() == "" and ((tmp_path / "holder").read_text() == holder) == joined
    finally:
        second.destroy()
