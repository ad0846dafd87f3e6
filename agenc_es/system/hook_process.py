"""A hook's process. It runs under a keeper as commands do, but has its own standard input and standard error."""

import os
import re
import threading
from pathlib import Path
from tempfile import TemporaryFile

from agenc_es.events.facts import Output
from agenc_es.events.hooks import Hook, HookRan
from agenc_es.system.command_runner import CommandRunner, find_shell
from agenc_es.system.keeper.client import LOG_VARIABLE
from agenc_es.system.keeper.output_log import EXCERPT_BYTES
from agenc_es.system.mounts import FileSystemView
from agenc_es.util.redaction import RedactingStream, Redactor

_INLINE_PYTHON = re.compile(r"\bpython[\d.]* +-c\b")


def run(hook: Hook, given: bytes, root: str, runner: CommandRunner, outputs: Path, redactor: Redactor) -> HookRan:
    """No path leads to any of its three streams, so no command of the model's can read or forge them."""
    launcher = runner.launcher if hook.sandbox else runner.launcher.outside
    path = launcher.environment.get("PATH", os.defpath)
    if launcher is not runner.launcher:  # an activated .venv would have it run the model's python
        path = ":".join(x for x in path.split(":") if not _is_writable(x, runner.launcher.view)) or os.defpath
    variables = dict.fromkeys(("PWD", "CLAUDE_PROJECT_DIR", "AGENC_PROJECT_DIR"), root)
    variables |= {"PATH": path, "TERM": "dumb", LOG_VARIABLE: str(outputs / "hook")}
    if (hook.event == "PreToolUse" or not hook.sandbox) and _INLINE_PYTHON.search(hook.command):
        variables["PYTHONSAFEPATH"] = "1"  # or `import json` would load the workspace's json.py
    outputs.mkdir(mode=0o700, parents=True, exist_ok=True)  # it may have been deleted during the run
    with TemporaryFile(dir=outputs) as stdin, TemporaryFile(dir=outputs) as stdout:
        stdin.write(given)
        stdin.seek(0)
        stderr = _Pipe(redactor)
        try:
            command = runner.run_untracked(
                launcher,
                (stdout.fileno(), stdin.fileno(), stderr.sink),
                argv=[find_shell(path), "-c", hook.command],
                cwd=root,
                env=launcher.environment | variables,
                timeout=hook.timeout,
            )
        finally:
            errors = stderr.close()
    if not command.ending:
        return HookRan(state="cannot_run", detail=command.error or "its supervisor was lost")
    state, ran = command.ending["ended"], command.take(command.began)
    return HookRan(state=state, exit_code=ran.exit_code, stdout=ran.output, stderr=errors, seconds=ran.seconds)


def _is_writable(folder: str, view: FileSystemView) -> bool:
    mounts = map(view.mount_of, (folder, os.path.realpath(folder)))
    return not folder.startswith("/") or any(each.access == "write" and not each.source for each in mounts)


class _Pipe:
    """A thread keeps the start and the end of what is written to `sink`, without any key."""

    def __init__(self, redactor: Redactor) -> None:
        source, self.sink = os.pipe()
        self._output = Output()
        self._reader = threading.Thread(target=self._read, args=(source, RedactingStream(redactor)), daemon=True)
        self._reader.start()

    def close(self) -> Output:
        os.close(self.sink)
        self._reader.join(5.0)  # no writer is left, unless a process could not be killed
        return self._output

    def _read(self, source: int, stream: RedactingStream) -> None:
        size, head, tail, chunk = 0, b"", b"", b"?"
        with open(source, "rb", buffering=0) as pipe:
            while chunk:
                data = stream.feed(chunk) if (chunk := pipe.read(2**16)) else stream.finish()
                room = EXCERPT_BYTES - len(head)
                size, head, tail = size + len(data), head + data[:room], (tail + data[room:])[-EXCERPT_BYTES:]
        self._output = Output.of(size, head, tail)
