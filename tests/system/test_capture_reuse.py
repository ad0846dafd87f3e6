"""What a capture skips because it has seen it before, and what it must not skip."""

import os
import time
from types import SimpleNamespace

import pytest

from agenc_es.events.types import WorkspaceCaptured
from agenc_es.system import workspace_capture
from agenc_es.system.workspace_capture import Capture
from agenc_es.util.redaction import Redactor
from tests.rig.agenc import DONE
from tests.rig.files import write
from tests.rig.terminal import converse


@pytest.fixture
def read(monkeypatch):
    """The names of the files that are read. The clock runs ahead, so that no file counts as changed just now."""
    names, content = [], workspace_capture._content
    monkeypatch.setattr(workspace_capture, "time", SimpleNamespace(time_ns=lambda: time.time_ns() + 10**10))
    monkeypatch.setattr(workspace_capture, "_content", lambda x: names.append(os.path.basename(x)) or content(x))
    return names


def capture_of(root, known=None):
    return Capture(str(root), known, excluded=(), redactor=Redactor(), keep=lambda blobs: blobs)


def changes(capture):
    return {entry.path: entry.kind for entry in capture.changes()}


def test_changes_below_and_beside_unchanged_folders_are_found(tmp_path, read):
    write(tmp_path, {".gitignore": "*.log\nout/\n", "a/b/c/deep": "1", "a/b/x.log": "", "d/old": "", "e/out": ""})
    (capture := capture_of(tmp_path)).changes()
    assert changes(capture) == {}

    write(tmp_path, {"a/b/c/deep": "22"})
    (tmp_path / "d/old").rename(tmp_path / "d/new")
    (tmp_path / "e/out").unlink()
    write(tmp_path, {"e/out/ignored": ""})
    assert changes(capture) == {"a/b/c/deep": "file", "d/new": "file", "d/old": "deleted", "e/out": "dropped"}

    write(tmp_path, {".gitignore": "out/\ndeep\n"})
    assert changes(capture) == {".gitignore": "file", "a/b/x.log": "file", "a/b/c/deep": "dropped"}


def test_a_later_capture_reads_only_what_changed_unless_the_log_missed_something(tmp_path, read):
    write(tmp_path, {"same": "1", "edited": "1", "removed": "1"})
    (first := capture_of(tmp_path)).changes()
    logged = dict(first.known)
    write(tmp_path, {"edited": "22"})
    (tmp_path / "removed").unlink()
    read.clear()

    (second := capture_of(tmp_path, logged)).continue_from(first)
    assert changes(second) == {"edited": "file", "removed": "deleted"} and "same" not in read

    (third := capture_of(tmp_path, logged)).continue_from(second)
    assert changes(third) == {"edited": "file", "removed": "deleted"}


def test_a_second_change_within_one_tick_of_a_coarse_clock_is_found(tmp_path, monkeypatch):
    def coarse(path):
        kept = ("st_size", "st_ino", "st_mode")
        return {
            name: SimpleNamespace(st_mtime_ns=tick, st_ctime_ns=tick, **{x: getattr(status, x) for x in kept})
            for name, status in statuses(path).items()
        }

    statuses, tick = workspace_capture._statuses, 100 * 10**9
    monkeypatch.setattr(workspace_capture, "_statuses", coarse)
    monkeypatch.setattr(workspace_capture, "time", SimpleNamespace(time_ns=lambda: tick + 10**9))
    write(tmp_path, {"a": "1"})
    (capture := capture_of(tmp_path)).changes()
    write(tmp_path, {"a": "2"})

    assert changes(capture) == {"a": "file"}


def test_what_changed_between_two_turns_of_a_session_is_captured(agenc):
    write(agenc.work, {"same": "1", "a/edited": "1", "a/removed": "1"})
    with converse(agenc, [DONE], "One.") as terminal:
        terminal.rests("Done.")
        write(agenc.work, {"a/edited": "2"})
        (agenc.work / "a/removed").unlink()
        terminal.say("Two.")
        terminal.rests("Done.", times=2)
        terminal.leave()

    _, second = agenc.events(WorkspaceCaptured)
    assert {entry.path: entry.kind for entry in second.files} == {"a/edited": "file", "a/removed": "deleted"}
