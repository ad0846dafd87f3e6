"""A sandboxed scratch copy of a recording's workspace, mounted where the recording had it."""

import os
import posixpath
import re
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from attrs import evolve

from agenc_es.config.home import agenc_home
from agenc_es.config.keys import Keys
from agenc_es.events.facts import FileEntry
from agenc_es.events.host import GitHead
from agenc_es.events.settings import Settings
from agenc_es.replay import restore, with_paths
from agenc_es.replay.with_paths import WithPath
from agenc_es.system.mounts import FileSystemView, Mount
from agenc_es.system.sandbox import sandbox
from agenc_es.system.sandbox.caches import Caches
from agenc_es.system.sandbox.guards import Guards
from agenc_es.system.sandbox.home import private_paths
from agenc_es.system.workspace_capture import Capture
from agenc_es.tools.runner import ToolRunner
from agenc_es.util import remove_tree
from agenc_es.util.errors import BadInput

_SYSTEM = re.compile(r"/+$|/(usr|etc)$|/(usr/)?(s?bin|lib\w*)(/|$)|/(proc|dev|sys)(/|$)")


def can_stand_in_for(path: str) -> bool:
    return path.startswith("/") and path == posixpath.normpath(path) and not (_SYSTEM.match(path) or "\0" in path)


class Scratch(AbstractContextManager["Scratch"]):
    """Its rights are fixed here, whatever the recording's were: its own folder, no network, no credentials.

    It starts with copies of the `given` paths, made for the first of `roots`. A `.git` among them ends at `head`.
    """

    def __init__(
        self,
        roots: Sequence[str],
        outputs: Sequence[str],
        settings: Settings,
        *,
        given: Sequence[WithPath] = (),
        head: GitHead | None = None,
        protect_git: bool = False,
    ) -> None:
        for path in (*roots, *outputs):
            if not can_stand_in_for(path):
                raise BadInput(f"A scratch copy cannot be mounted at the run's workspace, {path!r}. Drop --execute.")
        with ExitStack() as cleanup:
            folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="agenc-execute-")))
            cleanup.callback(remove_tree.remove, folder)
            self.work, tmp, logs = (folder / name for name in ("work", "tmp", "output"))
            for each in (self.work, tmp, logs):
                each.mkdir()
            self.given = given
            with_paths.copy(given, self.work, seen_as=roots[0], head=head or GitHead())
            keys, home = Keys(os.environ, agenc_home()), os.path.realpath(os.path.expanduser("~"))
            hidden = [*private_paths(home), str(agenc_home())]
            mounts = sandbox.mounts(
                [Mount(root, "read" if settings.read_only else "write", str(self.work)) for root in roots],
                tmp=tmp,
                outputs=logs,
                hidden=hidden,
                path=os.environ.get("PATH", ""),
            )
            if protect_git and (self.work / ".git").exists():
                mounts += [Mount(f"{root}/.git", "read", str(self.work / ".git")) for root in roots]
            view = FileSystemView([*mounts, *(Mount(path, "read", str(logs)) for path in outputs)], confined=True)
            # A recording's deny rules bind as they did then. Its grants are someone else's word, and do not count.
            rights = evolve(settings, pass_env=(), allow_read=(), sockets=(), deny=settings.deny * settings.sandboxed)
            caches = Caches(folder, roots, home, hidden, os.environ)  # uv and others fail on a read-only cache
            guards, memory = Guards(view, roots, rights, home, caches=caches), folder / "holder"
            environment = keys.withheld() | ({} if settings.read_only else caches.variables)
            confined = sandbox.Sandbox(environment, view, network=False, memory=memory, guards=guards)
            cleanup.callback(confined.destroy)
            self.tool_runner = ToolRunner(confined, logs, settings, keys.redactor, lambda _: None)
            cleanup.callback(self.tool_runner.shell.close)
            copies = [str(self.work / each.path) for each in given]
            self._capture = Capture(
                str(self.work), None, excluded=copies, redactor=keys.redactor, keep=lambda blobs: blobs
            )
            if problem := confined.problem():
                raise BadInput(f"--execute runs a recording's commands only in a sandbox. {problem}")
            self._cleanup = cleanup.pop_all()

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def restore(self, entries: Iterable[FileEntry]) -> None:
        restore.restore(with_paths.outside(self.given, entries), self.work)

    def files(self) -> dict[str, FileEntry]:
        self._capture.changes()
        return self._capture.known
