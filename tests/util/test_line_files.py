"""Appending after a line that a full disk has cut."""

import json
import resource
import signal
import subprocess
import sys

import pytest

from agenc_es.store.history import HistoryFile
from agenc_es.util import line_files
from tests.rig.gateway import Gateway

FILL_THEN_FREE = """
import resource
from agenc_es.util.line_files import append
append(1, "one")
resource.setrlimit(resource.RLIMIT_FSIZE, (6, -1))
for line in "two", "three":
    try:
        append(1, line)
    except OSError:
        pass
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
append(1, "four")
"""


@pytest.mark.parametrize(("before", "after"), [("", "b\n"), ("a\n", "a\nb\n"), ("a", "a\nb\n")])
def test_a_line_starts_on_a_line_of_its_own(tmp_path, before, after):
    (path := tmp_path / "log").write_text(before)
    with path.open("a+b") as file:
        line_files.append(file.fileno(), "b")

    assert path.read_text() == after


@pytest.mark.skipif(sys.platform != "linux" or resource.getrlimit(resource.RLIMIT_FSIZE)[1] != -1, reason="needs room")
def test_a_redirected_output_that_gets_room_again_goes_on_with_whole_lines(tmp_path):
    with (path := tmp_path / "log").open("ab") as file:
        subprocess.run([sys.executable, "-Bc", FILL_THEN_FREE], stdout=file, check=True)

    assert path.read_text() == "one\ntw\nfour\n"


def test_the_history_keeps_the_entry_after_a_cut_one(tmp_path):
    (history := HistoryFile(tmp_path)).add("s", "first")
    with (tmp_path / "sessions/history").open("a") as file:
        file.write('{"session": "s", "te')
    history.add("s", "second")

    assert history.latest(9) == ["second", "first"]


def test_a_restarted_gateway_does_not_add_to_a_cut_line(tmp_path):
    (path := tmp_path / "calls.jsonl").write_text('{"time": "20')
    with Gateway(tmp_path, "--base-url", "http://127.0.0.1:9/v1", "--log", path) as gateway:
        gateway.fetch("GET", "/ca.pem")
        gateway.stop(signal.SIGINT)

    cut, whole = path.read_text().splitlines()
    assert (cut, json.loads(whole)["kind"]) == ('{"time": "20', "certificate")
