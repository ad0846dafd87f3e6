"""A sandbox for a whole agent: a scratch copy of the workspace, an empty home, and a loopback of its own."""

import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from pathlib import Path

from agenc_es.config.home import agenc_home, user_home
from agenc_es.config.keys import Keys
from agenc_es.events.host import Workspace
from agenc_es.recorder import routes, server
from agenc_es.replay.other_agent.playback import KEY
from agenc_es.replay.scratch import can_stand_in_for
from agenc_es.system import processes
from agenc_es.system.mounts import TMP, FileSystemView, Mount, within
from agenc_es.system.sandbox import landlock, sandbox
from agenc_es.system.sandbox.bwrap import mount_options
from agenc_es.system.sandbox.home import private_paths
from agenc_es.system.sandbox.scan import HostSockets
from agenc_es.util import remove_tree
from agenc_es.util.errors import BadInput

HOME, TMPDIR, PORT = "/run/agenc/home", "/run/agenc/tmp", 18_099
URL = f"http://127.0.0.1:{PORT}"
_REFUSAL = "Another agent is replayed only in a sandbox."
_DROPPED = re.compile(r"(?i)\w+_proxy|XDG_\w+_(HOME|DIR)|AGENC_HOME|CODEX_HOME|CLAUDE_CONFIG_DIR|OLDPWD|TE?MP")
_TOOLCHAINS = {"PYTHONUSERBASE": ".local", "RUSTUP_HOME": ".rustup"}  # otherwise looked for in the empty home
_SHOWN_BYTES = 1_500


class AgentSandbox(AbstractContextManager["AgentSandbox"]):
    """Fill `work` and `home`, and add to `mounts`, before `running`. Everything is removed on exit."""

    def __init__(self, workspace: Workspace) -> None:
        if not can_stand_in_for(root := workspace.root):
            raise BadInput(
                f"A scratch copy cannot be mounted at the run's workspace, {root!r}. Record in another folder."
            )
        if not within(os.path.normpath(workspace.cwd), workspace.root):
            raise BadInput(f"The run started in {workspace.cwd!r}, outside its workspace. Do not use this recording.")
        if not (bwrap := processes.LINUX and shutil.which("bwrap")):
            raise BadInput(f"{_REFUSAL} That needs Linux and bubblewrap. {sandbox.INSTALL}.")
        self._bwrap, self._workspace = bwrap, workspace
        self._folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="agenc-replay-")))
        self.work, self.home, self._output = (self._folder / name for name in ("work", "home", "output"))
        self.mounts: list[Mount] = []
        self._shown_from = 0
        for name in ("work", "home", "tmp", "tmpdir"):
            (self._folder / name).mkdir()

    def __exit__(self, *_: object) -> None:
        remove_tree.remove(self._folder)

    def seed_home(self, source: str) -> None:
        try:
            shutil.copytree(source, self.home, symlinks=True, dirs_exist_ok=True)
        except OSError as error:
            raise BadInput(f"--home cannot copy {source}: {error.strerror or error}. Name a folder.") from None
        self.home.chmod(0o700)

    @asynccontextmanager
    async def running(
        self, handler: server.Handler, readable: Sequence[str], stdin: bytes | None
    ) -> AsyncIterator[None]:
        """`handler` serves `URL`. With no `stdin`, commands get agenc's. On exit, every process in it is killed."""
        view, (ours, theirs) = self._view(readable), socket.socketpair()
        source = "\n".join(
            Path(each).read_text() for each in (landlock.__file__, Path(__file__).with_name("launch.py"))
        )
        argv = [self._bwrap, "--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--cap-drop", "ALL"]
        argv += ["--die-with-parent", "--new-session", *mount_options(view, self._folder / "placeholders")]
        argv += ["--proc", "/proc", "--chdir", "/", "--", os.path.realpath(sys.executable), "-IS", "-c"]
        argv += [f"{source}\nmain(restrict_sockets)", str(theirs.fileno())]
        job = {"port": PORT, "cwd": self._workspace.cwd, "environment": _environment(self._workspace.cwd)}
        writable = ["/dev", *(mount.path for mount in view.mounts if mount.access == "write")]
        with theirs, self._output.open("ab") as output, tempfile.TemporaryFile(dir=self._folder) as given:
            given.write(stdin or b"")
            given.seek(0)
            process = subprocess.Popen(
                argv,
                stdin=None if stdin is None else given,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
            )
        try:
            descriptors: list[int] = []
            with suppress(OSError):
                ours.sendall(json.dumps(job | {"writable": writable}).encode() + b"\n")
                descriptors = socket.recv_fds(ours, 1, 1)[1]
            if not descriptors:
                process.wait()
                raise BadInput(f"{_REFUSAL} {sandbox.start_failure(self._output.read_bytes())}")
            self._reader, self._writer = await asyncio.open_connection(sock=ours)
            async with server.serving(socket.socket(fileno=descriptors[0]), handler):
                try:
                    yield
                finally:
                    _kill(process)  # before its connections break, which it would act on
                    self._writer.close()
        finally:
            _kill(process)
            ours.close()

    async def run(self, command: Sequence[str]) -> int:
        """Returns the exit code, which is 128 plus the signal if one killed the command."""
        self._shown_from = self._output.stat().st_size
        self._writer.write(json.dumps(command).encode() + b"\n")
        answer = (await self._reader.readline()).decode().strip() or "137"  # it killed the sandbox's first program
        if not answer.isdigit():
            raise BadInput(f"Cannot run {command[0]!r} in the sandbox: {answer}. Check its name, its mode and PATH.")
        return int(answer)

    def output(self) -> str:
        """The end of what the latest command printed."""
        with self._output.open("rb") as file:
            file.seek(max(self._shown_from, self._output.stat().st_size - _SHOWN_BYTES))
            return file.read(_SHOWN_BYTES).decode(errors="replace").strip()

    def _view(self, readable: Sequence[str]) -> FileSystemView:
        """The host, read-only and without its logins and sockets. `readable` paths are shown wherever they are."""
        root = self._workspace.root
        own = {TMP: "tmp", HOME: "home", TMPDIR: "tmpdir", root: "work"}
        mounts = [Mount("/run", "hide"), *(Mount(x, "write", str(self._folder / name)) for x, name in own.items())]
        private = [*private_paths(user_home()), os.path.realpath(agenc_home()), *HostSockets().paths(None)]

        def is_shown(path: str) -> bool:
            covering = FileSystemView(mounts).mount_of(path)
            return covering.access != "hide" and not covering.source

        wanted = sorted({x for x in (*readable, os.path.realpath(sys.base_prefix)) if os.path.exists(x)})
        for path in wanted:  # a program under /tmp may need anything that was unpacked beside it
            top = "/".join(path.split("/")[:3])
            if path.startswith(f"{TMP}/") and not within(path, root) and not is_shown(top):
                mounts += [Mount(each, "read") for each in _around(top, root) if not is_shown(each)]
        for path in sorted(private):
            mounts += [Mount(path, "hide")] * (os.path.exists(path) and is_shown(path) and not within(root, path))
        for path in wanted:
            if not (is_shown(path) or within(path, root) or within(root, path) or path in (TMP, "/run", *private)):
                mounts.append(Mount(path, "read"))
        return FileSystemView([*mounts, *self.mounts])


def _around(path: str, root: str) -> Iterator[str]:
    """All of `path` but the folders that lead to `root`, which need not exist here and so cannot be read-only."""
    if not within(root, path):
        yield from [path] * os.path.exists(path)
    elif path != root and os.path.isdir(path):
        for name in os.listdir(path):
            yield from _around(f"{path}/{name}", root)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """The first process of a PID namespace is the last to exit, and bubblewrap waits for it."""
    if process.poll() is None:
        known = [processes.identity(each.pid) for each in processes.descendants(process.pid)]
        processes.terminate(lambda: (), grace=0, timeout=10, known=known)
        process.kill()
        process.wait()


def _environment(cwd: str) -> dict[str, str]:
    """The user's, with a made-up key in place of each provider's, and no other secret."""
    kept = sandbox.without_secrets(Keys(os.environ, agenc_home()).withheld(), ())
    keys = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", *(name for name in os.environ if name.endswith("_API_KEY"))]
    return {
        **{name: path for name, folder in _TOOLCHAINS.items() if os.path.isdir(path := f"{user_home()}/{folder}")},
        **{name: value for name, value in kept.items() if not _DROPPED.fullmatch(name)},
        **dict.fromkeys(keys, KEY),
        **routes.variables(URL),
        "HOME": HOME,
        "TMPDIR": TMPDIR,
        "PWD": cwd,
    }
