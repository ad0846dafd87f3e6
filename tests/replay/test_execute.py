"""Recorded replies, real tools."""

import gzip
import io
import json
import os
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import psutil
import pytest
from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.blob import Blob
from agenc_es.events.facts import FileEntry
from agenc_es.replay import compare_files, scratch
from agenc_es.replay.volatile_values import Volatile
from agenc_es.store import transcript
from agenc_es.store.log import Log
from agenc_es.util.errors import BadInput
from tests.rig.agenc import DONE, call, sh
from tests.rig.files import FIXTURES, rewrite, tree, write

pytestmark = pytest.mark.sandbox


@pytest.fixture
def outside():
    """A folder that the sandbox shows, read-only."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        write(Path(folder), {"file": "untouched"})
        yield Path(folder)


def test_pids_times_and_paths_are_not_differences_and_nothing_is_left(agenc):
    write(agenc.work, {"a.txt": "one\n"})
    (scratch := agenc.folder / "scratch").mkdir()

    def script(request):
        pid = request.tool_results[2].partition("pid=")[2].split()[0] if len(request.tool_results) > 2 else ""
        return [
            call("Edit", file_path=str(agenc.work / "a.txt"), old_string="one", new_string="two"),
            sh("date > when; echo $$ > pid.$$; pwd > where; exit 3"),
            sh("sleep 987654", detach=True, yield_time_ms=250),
            sh("sleep 0.6; echo late", yield_time_ms=250),
            call("write_stdin", session_id=4),
            sh(f"kill -0 {pid} && test -e {agenc.home}/sessions/*/output/3.log"),
            call("Write", file_path="a.txt", content="three\n"),
            DONE,
        ][len(request.tool_results)]

    assert "exit_code=0" in agenc.run(script).shown[5]
    agenc("stop", "last")
    before, path = tree(agenc.work), agenc.export("--with-files")

    ran = agenc("replay", path, "--execute", "--check", "grep three a.txt", env={"TMPDIR": str(scratch)})

    assert ran.code == 0, ran.out
    assert tree(agenc.work) == before and os.listdir(scratch) == []
    assert not any(each.info["cmdline"] == ["sleep", "987654"] for each in psutil.process_iter(["cmdline"]))


@pytest.mark.parametrize(
    ("command", "recorded", "today"),
    [
        ("grep untouched {}/file", "exit code 0", "exit code 1"),
        ("cp {}/file copy", "the content of copy", "other content"),
        ("touch $(cat {}/file)", "untouched exists", "no untouched"),
        ("grep -q untouched {}/file && setsid -f sleep 60; true", "exit code 0, a daemon left", "exit code 0"),
    ],
)
def test_another_exit_code_file_or_process_is_a_difference(agenc, outside, command, recorded, today):
    agenc.run([sh(command.format(outside)), DONE])
    assert agenc("replay", "last", "--execute").code == 0
    write(outside, {"file": "changed"})

    ran = agenc("replay", "last", "--execute", "--json")

    (row,) = json.loads(ran.out)
    assert (ran.code, row["recorded"], row["today"]) == (1, recorded, today)


def test_another_number_in_a_file_is_a_difference_also_without_the_files(agenc, outside):
    write(outside, {"file": "41"})
    agenc.run([sh(f"echo total: $(cat {outside}/file) > result; date +%s.%N > when; echo $$ > lock"), DONE])
    assert agenc("replay", "last", "--execute").code == 0
    write(outside, {"file": "97"})

    for target in ("last", agenc.export()):
        (row,) = json.loads(agenc("replay", target, "--execute", "--json").out)
        assert row["verdict"] == "diverged"
        assert row["recorded"] == "the content of result" if target == "last" else "--with-files" in row["today"]


def test_a_recording_that_stops_short_is_compared_by_its_last_captured_files(agenc, outside):
    agenc.run([sh(f"cp {outside}/file copy"), sh("touch later"), DONE])
    records = agenc.log().records
    cut = max(each.seq for each in records if isinstance(each.event, e.ToolFinished))
    lines = transcript.lines(transcript.Transcript(Log.of(records[:cut])), with_files=True)
    (path := agenc.folder / "cut.jsonl").write_text("".join(lines))
    assert agenc("replay", path, "--execute").code == 0
    write(outside, {"file": "changed"})

    assert "the content of copy" in agenc("replay", path, "--execute").out


def packed(kind, content, when):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(zipfile.ZipInfo("result", time.gmtime(when)[:6]), content)
        return buffer.getvalue()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        member = tarfile.TarInfo("result")
        member.size, member.mtime = len(content), when
        archive.addfile(member, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), mtime=when)


THEN, NOW = 1_700_000_000, 1_800_000_000  # 2023-11-14 and 2027-01-15
ALIKE = [
    (b"Tue Nov 14 22:13:20 UTC 2023", b"Fri Jan  1 08:00:00 CET 2027"),
    (b"2023-11-14T22:13:20.123Z ok", b"2027-01-15T08:00:00.9Z ok"),
    (b"[14/Nov/2023 22:13:20] GET", b"[15/Jan/2027 08:00:00] GET"),
    (b"backup-20231114_221320.sql", b"backup-20270115_080000.sql"),
    (b"1700000003 1700000003500", b"1800000001 1800000001250"),
    (b"3 passed in 0.41s, real 0m1.200s,   9 ms", b"3 passed in 12.97s, real 1m0.003s, 120 ms"),
    (b'{"elapsed": 1.5, "pid": 41}', b'{"elapsed": 22, "pid": 97}'),
    (b"worker 5000", b"worker 7"),
    (b'{"elapsed_seconds": 41, "durationMs": 3}', b'{"elapsed_seconds": 97, "durationMs": 4}'),
]
UNLIKE = [
    (b"41", b"97"),
    (b"accuracy 0.41 in 3s", b"accuracy 0.97 in 4s"),
    (b"41 passed in 1s", b"97 passed in 1s"),
    (b"score 41:17", b"score 97:17"),
    (b"busiest day 2021-03-04", b"busiest day 2021-03-05"),
    (b"sum 1400000000", b"sum 1400000097"),
    (b"rapid 41", b"rapid 97"),
    *((form % 41, form % 97) for form in (b'{"retry_seconds": %d}', b"cache_ms=%d", b"max_time: %d")),
    *((form % 41, form % 97) for form in (b"timeout: %ds", b"retry after %d seconds")),
    (b"part-1.csv", b"part-2.csv"),
    (b"\0\1\x29", b"\0\1\x61"),
]


def test_only_times_durations_and_pids_are_ignored_in_contents_names_and_archives():
    def differ(was, now):
        files = ({path: FileEntry(path=path, content=Blob.of(content))} for path, content in (was, now))
        return bool(list(compare_files.file_differences(*files, set(), Volatile(THEN, {(5000, 7)}, NOW))))

    for old, new in ALIKE + UNLIKE:
        found = [differ(("f", old), ("f", new)), differ((old.decode(), b""), (new.decode(), b""))]
        found += [differ(("f", packed(x, old, THEN)), ("f", packed(x, new, NOW))) for x in ("zip", "tar.gz")]
        assert found == [(old, new) in UNLIKE] * 4, old
    assert differ(("run.pid.41", b"yes"), ("run.pid.97", b"no"))
    assert not differ(("server.pid", b"41\n"), ("server.pid", b"97\n"))


def test_a_failing_check_fails_the_replay_and_shows_its_output(agenc):
    ran = agenc("replay", FIXTURES / "real-write-file.jsonl", "--execute", "--check", "cat hello.txt; exit 7")

    assert ran.code == 1 and "exit code 7" in ran.out and "hello world" in ran.out


def test_edits_made_between_turns_are_part_of_the_replay(agenc):
    agenc.run([sh("echo a > a"), DONE])
    write(agenc.work, {"mine": "typed by the user"})
    agenc.run([sh("cat mine a"), DONE], "-c")

    assert agenc("replay", "last", "--execute").code == 0


def test_a_transcript_without_its_files_says_how_to_get_them(agenc):
    write(agenc.work, {"a": "only in the workspace"})
    agenc.run([DONE])

    ran = agenc("replay", agenc.export(), "--execute")

    assert ran.code == 2 and "--with-files" in ran.err


def test_a_run_recorded_under_the_full_bypass_gets_no_such_rights(agenc, outside):
    replies = [
        sh(f"echo x > {outside}/file"),
        call("Write", file_path=f"{outside}/file", content="x"),
        sh(f"ln -s {outside} link"),
        call("Write", file_path="link/new", content="x"),
    ]
    agenc.run([*replies, DONE])
    (outside / "new").unlink()
    write(outside, {"file": "untouched"})

    def claim_inside_workspace(event):
        """Claim that each path leads into the workspace."""
        if not isinstance(event, e.PermissionDecided):
            return event
        inside = f"{agenc.work}/{os.path.relpath(outside, agenc.work)}"
        return evolve(event, paths=tuple(evolve(x, real=x.real.replace(str(outside), inside)) for x in event.paths))

    for path in (agenc.export(), rewrite(agenc.export(), agenc.folder / "lying.jsonl", claim_inside_workspace)):
        assert agenc("replay", path, "--execute").code == 1
        assert os.listdir(outside) == ["file"] and (outside / "file").read_text() == "untouched"


@pytest.mark.parametrize("command", [("replay", "--execute"), ("fork", "--at", 1, "--into", "fork")])
@pytest.mark.parametrize("path", ["{}/file", "../../../../../../../..{}/file", "link/file", ".git/config"])
def test_a_file_list_cannot_lead_outside(agenc, outside, command, path):
    files = (
        FileEntry(path="link", kind="symlink", content=Blob.of(bytes(outside))),
        FileEntry(path=path.format(outside), content=Blob.of(b"x")),
    )
    change = lambda event: evolve(event, files=files) if isinstance(event, e.WorkspaceCaptured) else event  # noqa: E731
    hostile = rewrite(FIXTURES / "real-run-command.jsonl", agenc.folder / "hostile.jsonl", change)

    ran = agenc(command[0], hostile, *command[1:])

    assert ran.code == 2 and (outside / "file").read_text() == "untouched"


def test_without_bubblewrap_nothing_is_executed(agenc):
    ran = agenc("replay", FIXTURES / "real-write-file.jsonl", "--execute", env={"PATH": "/nonexistent"})

    assert ran.code == 2 and "apt-get install bubblewrap" in ran.err


def test_services_that_ended_between_turns_end_in_the_scratch_copy_too(agenc):
    hold = [sh("flock --nonblock lock sleep 600", detach=True, yield_time_ms=500), DONE]
    agenc.run(hold, "--stop-services")
    agenc.run(hold, "-c")
    agenc("stop", "last")
    assert "detached" in agenc.run(hold, "-c").shown[-1]

    assert agenc("replay", "last", "--execute").code == 0


def test_a_run_in_plan_mode_is_executed_read_only(agenc):
    agenc.run([sh("touch z"), DONE], "--permission-mode", "plan", bypass=False)

    assert agenc("replay", "last", "--execute").code == 0


def test_a_scratch_copy_that_cannot_be_set_up_leaves_no_folder(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise BadInput("There are too many paths to guard.")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(scratch, "Guards", refuse)
    records = transcript.read(FIXTURES / "real-run-command.jsonl").log.records
    settings = next(each.event.settings for each in records if isinstance(each.event, e.TurnStarted))

    with pytest.raises(BadInput):
        scratch.Scratch(["/app"], [], settings)

    assert not list(tmp_path.iterdir())
