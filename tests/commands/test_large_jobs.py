"""A job that is large enough to be read by several processes."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

import agenc_es
from agenc_es.util import parallel
from agenc_es.util.errors import AgencError, BadInput
from tests.rig.agenc import wait_until
from tests.rig.trials import bash, reply, save, trajectory, trial, user

TRIALS = 2 * parallel.ITEMS_PER_WORKER + 1


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)


@pytest.fixture
def job(agenc):
    for number in range(TRIALS):
        run = trajectory(user(), bash(f"make {number}", f"error: no rule {number}"), reply())
        rewards = {"rewards": {"reward": number % 2} | ({"style": 1} if number == 7 else {})}
        trial(agenc.work / "job", f"task{number // 3}__{number:02}", run, verifier_result=rewards)
    save(agenc.work / "job/task1__04/result.json", "{")
    save(agenc.work / "job/task2__06/agent/trajectory.json", "{")
    return agenc.work / "job"


@pytest.mark.parametrize(
    "command", ["why job", "why job --all", "why job --json --reward style", "report job --format csv", "grep rule job"]
)
def test_workers_change_nothing_that_is_printed(agenc, job, command, monkeypatch, capfd):
    from agenc_es.commands import load_command

    name, *arguments = command.split()
    monkeypatch.chdir(agenc.work)
    monkeypatch.setenv("AGENC_HOME", str(agenc.home))
    printed = []
    for cores in ({0}, {0, 1}):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, cores=cores: cores, raising=False)
        load_command(name).main(arguments, standalone_mode=False)
        printed.append(capfd.readouterr())

    assert printed[0] == printed[1]
    assert "task0__00" in printed[0].out
    assert "task1__04" in printed[0].out + printed[0].err
    assert "\r" not in printed[0].err


def test_progress_is_shown_on_a_terminal_and_then_erased(agenc, job):
    ours, theirs = pty.openpty()
    process = agenc.start("report", job, "--json", stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while data := terminal.read(4096):
            shown += data

    *_, last, erased, after = shown.decode().split("\r")
    assert (last, erased, after) == (f"agenc: read {TRIALS - 1} of {TRIALS} runs", " " * len(last), "")
    assert process.stdout.read().startswith(b'{"job"')


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="one core gets no workers")
def test_ctrl_c_ends_busy_workers_without_a_traceback(agenc):
    for number in range(TRIALS):
        trial(agenc.work / "job", f"task__{number}", trajectory(user("a" * 100)))
    agenc.cold = True
    process = agenc.start("grep", "(a+)+b", "job", start_new_session=True, stdout=subprocess.DEVNULL)  # it never ends
    try:
        workers = wait_until(lambda: (found := psutil.Process(process.pid).children())[1:] and found)
        os.killpg(process.pid, signal.SIGINT)

        assert (process.communicate(timeout=30)[1].strip(), process.returncode) == (b"", 130)
        assert not any(each.is_running() for each in workers)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def test_a_worker_that_is_killed_is_an_error_that_names_its_item(two_cores):
    parent = os.getpid()

    def work(item):
        if item == 5 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return item

    with (
        pytest.raises(AgencError, match="reading 5 was killed by signal 9"),
        parallel.mapped(work, range(TRIALS)) as results,
    ):
        list(results)


def test_a_workers_error_is_raised_in_its_place(two_cores):
    def work(item):
        if item == 3:
            raise BadInput("Not three.")
        return item

    with parallel.mapped(work, range(TRIALS)) as results:
        assert [next(results) for _ in range(3)] == [0, 1, 2]
        with pytest.raises(BadInput, match="Not three"):
            next(results)


def test_only_a_long_list_is_shared_out(two_cores):
    for size, others in (TRIALS - 2, 0), (TRIALS, 2):
        with parallel.mapped(lambda _: os.getpid(), range(size)) as pids:
            assert len(set(pids) - {os.getpid()}) == others


def test_the_python_api_does_not_fork(job, two_cores, monkeypatch):
    monkeypatch.delattr(os, "fork")

    assert len(list(agenc_es.load_all(job))) == TRIALS
