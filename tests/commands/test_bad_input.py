"""Bad input gets one message with the cause and the next step, and harms nothing."""

import os
import re
import socket
import subprocess

import pytest

from tests.rig import logs
from tests.rig.agenc import DONE

CASES = {
    "an empty task": ([], b"\xef\xbb\xbf \r\n", 2, "task is empty.*standard input"),
    "Latin-1 input": ([], b"Go.\ncaf\xe9", 2, r"input is not UTF-8 text \(byte 0xe9, line 2\).*iconv"),
    "Latin-1 input beside words": (["Review."], b"caf\xe9", 2, "input is not UTF-8"),
    "Latin-1 words": ([os.fsdecode(b"caf\xe9")], b"", 2, "task is not UTF-8"),
    "half a character": (["--input-format", "stream-json"], rb'{"type":"prompt","prompt":"\ud83d"}', 2, "not UTF-8"),
    "an unknown flag": (["--modle", "x"], b"Go.", 2, "--modle.*mean --model\\? .*--help"),
    "another command's flag": (["--json"], b"Go.", 2, "mean --output-format"),
    "one wrong folder of two": (["--add-dir", ".", "--add-dir", "nope"], b"Go.", 2, "exists, not 'nope'"),
    "an unknown provider": (["--provider", "acme"], b"Go.", 2, "--provider must be one of .*anthropic.*'acme'"),
    "a missing key": (["--provider", "anthropic"], b"Go.", 1, "Set ANTHROPIC_API_KEY"),
    "a missing config": (["--config", "none.toml"], b"Go.", 2, "Cannot read none.toml.*Check the path"),
    "two budgets": (["--budget", "eco", "--task-token-budget", "5"], b"Go.", 2, "Give one of them"),
    "a bypass in plan mode": (["--bypass-approvals", "--permission-mode", "plan"], b"Go.", 2, "conflicts"),
    "text for JSON": (["--input-format", "stream-json"], b"Go.", 2, "Line 1 .* Write each as"),
    "nothing to continue": (["-c"], b"Go.", 1, "no session to continue.*without -c"),
    "an unknown session": (["-r", "nosuch"], b"Go.", 1, "'nosuch'.*agenc ls"),
}


def assert_one_error(ran, code, pattern):
    assert (ran.code, ran.err.count("\n")) == (code, 1) and re.search(pattern, ran.err), ran.err


@pytest.mark.parametrize("case", CASES)
def test_a_run_that_cannot_begin_says_why_and_sends_nothing(agenc, case):
    flags, task, code, pattern = CASES[case]
    model = agenc.serve([DONE])

    ran = agenc("-p", *agenc.flags(model), *flags, stdin=task)

    assert_one_error(ran, code, pattern)
    assert (ran.out, model.requests, list(agenc.home.glob("sessions/*"))) == ("", [], [])


def test_with_no_model_two_lines_say_how_to_get_going(agenc):
    ran = agenc("-p", "Go.")

    assert (ran.code, ran.err.count("\n")) == (1, 2) and "DEEPSEEK_API_KEY" in ran.err and "ollama" in ran.err
    assert not agenc.home.exists()


@pytest.mark.parametrize(("typed", "meant"), [("verfy", "verify"), ("help", "--help"), ("list", "ls")])
def test_a_mistyped_command_is_not_run_as_a_task(agenc, typed, meant):
    assert_one_error(agenc(typed), 2, f"Did you mean `agenc {meant}`")


def test_a_binary_file_is_not_given_advice_about_text_encodings(agenc):
    logs.stored(agenc.home)
    agenc.replays = False

    assert_one_error(agenc("show", agenc.home / "events.db"), 2, "not a text file")


def test_a_broken_config_still_gives_a_script_its_result(agenc):
    agenc.configure("model = \n")

    ran = agenc.run([DONE])

    assert_one_error(ran, 2, r"config\.toml is not valid TOML.*line 1.*Fix it")
    assert (ran.result["exitCode"], ran.result["sessionId"], ran.result["events"]) == (2, None, [])


def test_an_unreachable_server_is_named(agenc):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"

        ran = agenc("-p", "--base-url", url, "--model", "scripted", "--max-retries", 0, "Go.")

    assert_one_error(ran, 1, re.escape(url))


@pytest.mark.parametrize("name", ["file/home", "file", "x" * 300])
def test_a_home_that_cannot_be_made_is_named(agenc, name):
    (agenc.folder / "file").write_text("mine")

    ran = agenc.run([DONE], env={"AGENC_HOME": str(agenc.folder / name)})

    assert_one_error(ran, 1, f"{name}.*set AGENC_HOME")
    assert (ran.result["exitCode"], ran.model.requests, (agenc.folder / "file").read_text()) == (1, [], "mine")


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_home_is_named(agenc):
    agenc.home.mkdir(mode=0o500)

    assert_one_error(agenc.run([DONE]), 1, "Permission denied.*set AGENC_HOME")


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[: len(data) // 2], lambda _: b"My notes.\n"], ids=["cut", "text"]
)
def test_a_store_that_is_not_a_whole_database_is_named_and_left_alone(agenc, corrupt):
    agenc.replays, path = False, agenc.home / "events.db"
    logs.stored(agenc.home)
    path.write_bytes(spoilt := corrupt(path.read_bytes()))

    ran, verified = agenc.run([DONE]), agenc("verify")

    assert_one_error(ran, 1, f"{re.escape(str(path))}.*move the file aside")
    assert verified.code == 1 and verified.out.startswith("damaged: ")
    assert (path.read_bytes(), ran.model.requests) == (spoilt, [])


@pytest.mark.parametrize("command", [["show"], ["import"], ["export", "--format", "transcript"]], ids=lambda c: c[0])
def test_a_damaged_transcript_is_named_and_nothing_is_stored(agenc, command):
    agenc.replays, log = False, logs.stored(agenc.home)
    (agenc.work / "run.jsonl").write_text(logs.as_text(log).replace("Hello.", "Jello."))

    ran = agenc(*command, "run.jsonl")

    assert_one_error(ran, 2, r"run\.jsonl: It does not match the hash .*export the run again")
    assert (ran.out, agenc.log().rows) == ("", log.rows)


def test_a_home_that_cannot_be_read_is_not_verified_as_empty(agenc):
    (agenc.folder / "file").touch()

    assert_one_error(
        agenc("verify", env={"AGENC_HOME": str(agenc.folder / "file")}), 1, "Cannot look in .*set AGENC_HOME"
    )


def test_a_missing_choice_is_asked_for_in_one_line(agenc):
    assert_one_error(agenc("export", "last"), 2, r"--format.*transcript\. See")


def test_a_resume_does_not_hang_on_silent_input_and_says_that_it_took_no_task(agenc):
    process = agenc.start("-p", "-c", stdin=subprocess.PIPE)

    assert process.wait(120) == 1
    assert b"nothing came on standard input" in process.stderr.read()
