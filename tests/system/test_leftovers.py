"""What a command leaves behind is either still running or named as stopped."""

import os
import signal
import sys

import psutil
import pytest

from agenc_es.events.types import ProcessEnded
from agenc_es.system import services
from agenc_es.system.command_runner import CommandRunner
from tests.rig.agenc import free_port, wait_until
from tests.rig.bench import alive, daemon, pid_in, session_in, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the keeper")


@pytest.mark.parametrize("tty", [False, True])
@pytest.mark.parametrize(
    "job", ["sleep 600", "nohup sleep 600 >/dev/null 2>&1", "while :; do echo noise; sleep 0.01; done", "yes noise"]
)
def test_a_background_job_is_stopped_and_named_and_does_not_reach_the_next_command(bench, job, tty):
    shown = bench.sh(f"echo up; {job} & echo $! >pid", tty=tty)

    pid = pid_in(bench.work / "pid")
    assert shown.startswith("up\n") and "exit_code=0" in shown
    assert f"[Stopped when the command returned: pid {pid} (" in shown and "detach: true" in shown
    assert not alive(pid)
    assert bench.sh("echo next").startswith("next\n[exec exit_code=0")


def test_a_daemon_is_kept_and_named_while_a_job_beside_it_is_stopped(bench):
    shown = bench.sh(f"sleep 600 & {daemon(bench.work, free_port())}")

    pid = pid_in(bench.work / "daemon.pid")
    assert f"Still running as a service: pid {pid} (" in shown and "(sleep 600). To keep" in shown
    bench.shell.stop("turn_end", with_services=False)
    assert services.pids(bench.services[0]) == [pid]
    assert "Stopped when" not in bench("write_stdin", session_id=session_in(shown), yield_time_ms=1)
    assert f"Stopped with it: pid {pid}" in bench("kill_process", session_id=session_in(shown))
    assert not alive(pid)


def test_a_daemon_that_starts_before_agenc_looks_does_not_hold_up_the_call(bench, monkeypatch):
    start = CommandRunner._start

    def start_and_fall_behind(shell, *arguments):
        command = start(shell, *arguments)
        shell._changed.wait_for(lambda: command.ending)
        return command

    monkeypatch.setattr(CommandRunner, "_start", start_and_fall_behind)

    assert "Still running as a service" in bench.sh("setsid sleep 20 &", yield_time_ms=60_000)


def test_a_daemon_that_dies_gives_its_last_output_and_its_own_exit_code(bench):
    session = session_in(bench.sh(f"setsid sh -c 'touch up; {until('go')}; echo broken; exit 7' & {until('up')}"))

    (bench.work / "go").touch()
    wait_until(lambda: len(bench.ends) == 2)

    assert bench("write_stdin", session_id=session).startswith("broken\n[exec exit_code=7")


def test_a_detached_command_outlives_the_shell_and_goes_on_logging(bench):
    shown = bench.sh(f"{until('go')}; echo later; sleep 600", detach=True, yield_time_ms=1, timeoutMs=1)
    (service,) = bench.services

    bench.shell.stop("turn_end", with_services=False)
    bench.shell.close()
    (bench.work / "go").touch()

    assert f"[exec detached pid={service.pid} session_id=1 log={service.log} " in shown
    wait_until(lambda: (bench.outputs / "1.log").read_text() == "later\n")
    assert services.stop(service) and not alive(service.pid)


def test_a_detached_command_that_fails_at_once_says_why(bench):
    assert bench.sh("echo no port; exit 1", detach=True, yield_time_ms=30_000).startswith("no port\n[exec exit_code=1")


def test_a_detached_command_keeps_its_background_jobs(bench):
    shown = bench.sh("sleep 600 & echo $! >pid", detach=True, yield_time_ms=30_000)

    assert f"Still running as a service: pid {pid_in(bench.work / 'pid')} " in shown


def test_a_later_command_is_never_taken_for_a_service_that_has_ended(bench):
    bench("kill_process", session_id=bench.start("sleep 600", detach=True))

    bench.start("sleep 600")

    assert services.pids(bench.services[0]) == []


def test_the_death_of_an_earlier_runs_service_is_noticed(bench):
    bench.start("exec sleep 600", detach=True)
    (service,) = bench.services
    bench.shell.close()
    bench.shell.inherited.running[service.process] = service
    bench.sh("true")
    assert bench.shell.inherited.running

    bench.sh(f"kill {service.pid}; while kill -0 {service.pid}; do sleep 0.02; done")

    assert ProcessEnded(process=service.process) in bench.ends


@pytest.mark.parametrize("first", ["", "env -i sleep 600 & echo $! >>pids; setsid sleep 600 & echo $! >>pids;"])
def test_a_command_that_kills_its_keeper_is_stopped_and_the_next_one_runs(bench, first):
    shown = bench.sh(f"echo $$ >pids; {first} kill -9 $PPID; sleep 600")

    assert "supervisor was killed, so its outcome is unknown" in shown
    assert not any(alive(int(pid)) for pid in (bench.work / "pids").read_text().split())
    assert bench.sh("echo next").startswith("next\n")


@pytest.mark.parametrize("detach", [False, True])
def test_a_command_recorded_as_lost_with_its_keeper_is_really_gone(bench, detach):
    bench.start("echo $PPID >keeper; echo $$ >pid; exec env -i sleep 600", detach=detach)
    pid = pid_in(bench.work / "pid")

    os.kill(pid_in(bench.work / "keeper"), signal.SIGKILL)

    assert wait_until(lambda: bench.ends)[0].stopped_by == "unknown"
    assert not alive(pid)


def test_a_keeper_ignores_an_ordinary_kill_and_is_reused(bench):
    first = bench.sh("kill $PPID; echo $PPID")

    assert bench.sh("echo $PPID").split()[0] == first.split()[0]


def test_closing_leaves_no_command_keeper_or_zombie(bench):
    bench.start("echo $PPID >busy; echo $$ >pid; sleep 600")
    bench.sh("echo $PPID >idle")
    pids = [pid_in(bench.work / name) for name in ("busy", "pid", "idle")]

    bench.shell.close()

    assert wait_until(lambda: not any(map(psutil.pid_exists, pids)))
