"""The README's commands work as they are written, and print what it shows.

Each `$` line of a `console` block is run, in order, in one shell. In the output below it, `...` stands for any text.
A command must succeed unless the next one is `echo $?`. A line of any other block must be in `NOT_RUN`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.rig.agenc import CHECKOUT

README = (CHECKOUT / "README.md").read_text(encoding="utf-8")
FENCED = re.compile(r"^ *(```|~~~)(.*?)\n(.*?)^ *\1$", re.DOTALL | re.MULTILINE)
NOT_RUN = {
    "uv tool install .": "needs the network; scripts/check-install installs with `uv tool`",
    "scripts/test": "runs this test",
    'DEEPSEEK_API_KEY=... scripts/agenc -p "make the failing test pass"': "needs a key",
    "agenc onboard": "needs a key",
    'agenc -p "make the failing test pass"': "needs a key",
    "agenc": "needs a key",
}
VARIES = r"\b[0-9a-f]{16}\b|\b\d+\.\ds\b|\b\d+(?= tokens in)"  # session ids, seconds, and sizes that count a path


def commands_and_output(text):
    blocks = "".join(body for _, language, body in FENCED.findall(text) if language == "console")
    return [each.split("\n", 1) for each in re.split(r"^\$ ", blocks, flags=re.MULTILINE)[1:]]


def commands_not_run(text):
    lines = re.findall(r"^(?: {4}|\t).*", FENCED.sub("", text), re.MULTILINE)  # indented code
    for _, language, body in FENCED.findall(text):
        if language != "console" or not body.startswith("$ "):
            lines += body.splitlines()
    return {re.sub(r"\s+#.*", "", line).strip() for line in lines} - {""}


def matches(shown, printed):
    shown, printed = (re.sub(VARIES, "N", text) for text in (shown, printed))
    return bool(re.fullmatch(".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown))), printed, re.DOTALL))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_command_is_run_or_has_a_reason_not_to_be():
    assert commands_not_run(README) == NOT_RUN.keys()


@pytest.mark.parametrize("block", ["```sh\nagenc new\n```", "```console\nagenc new\n```", "    agenc new"])
def test_a_new_command_that_would_not_be_run_is_noticed(block):
    assert commands_not_run(f"{README}\n{block}\n") - NOT_RUN.keys() == {"agenc new"}


@pytest.mark.sandbox
def test_the_commands_that_need_no_key_print_what_is_shown_and_leave_the_clone_as_it_was(tmp_path):
    clone, home, programs, scratch = (tmp_path / name for name in ("clone", "home", "bin", "tmp"))
    shutil.copytree(CHECKOUT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    for folder in (home, programs, scratch):
        folder.mkdir()
    program = shlex.join(["env", f"PYTHONPATH={CHECKOUT}", sys.executable, "-P", "-m", "agenc_es"])
    (programs / "agenc").write_text(f'#!/bin/sh\nexec {program} "$@"\n')
    (programs / "agenc").chmod(0o755)
    env = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": home, "TMPDIR": scratch, "LANG": "C.UTF-8"}
    steps, before = commands_and_output(README), files_in(clone)
    report_exit_code = "code=$?; printf '\\0%s\\0' $code; (exit $code)"
    script = "exec 2>&1\n" + "".join(f"{command}\n{report_exit_code}\n" for command, _ in steps)

    ran = subprocess.run(["bash", "-c", script], cwd=clone, env=env, input="", capture_output=True, text=True)

    parts = ran.stdout.split("\0")[:-1]
    following = [command for command, _ in steps[1:]] + [""]
    for (command, shown), printed, code, after in zip(steps, parts[::2], parts[1::2], following, strict=True):
        assert code == "0" or after == "echo $?", f"{command} exited {code}:\n{printed}"
        assert matches(shown, printed), f"{command} printed:\n{printed}"
    assert files_in(clone) == before
