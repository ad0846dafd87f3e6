"""The mounts that depend on what the machine holds: logins, sockets, repositories, dot files and denied paths.

They are worked out again before each command, since a mount covers one file and not whatever later takes its name.
"""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal

from agenc_es.config import claude_settings, rules
from agenc_es.events.settings import Settings
from agenc_es.system.mounts import TMP, FileSystemView, Mount, within
from agenc_es.system.sandbox import home as homes
from agenc_es.system.sandbox.caches import Caches
from agenc_es.system.sandbox.repositories import Repositories
from agenc_es.system.sandbox.scan import HostSockets, Scanner
from agenc_es.util.errors import BadInput

MAX_MOUNTS = 1_000  # bubblewrap takes 9,000 arguments, and slows with each mount


class Guards:
    """`view` has the fixed mounts. `roots` are the workspace, then the folders added to it.

    `hook_files` are read-only, and visible even in a hidden folder.
    """

    def __init__(
        self,
        view: FileSystemView,
        roots: Sequence[str],
        settings: Settings,
        home: str,
        git: Repositories | None = None,
        caches: Caches | None = None,
        hook_files: Sequence[str] = (),
    ) -> None:
        self.git, self.caches = git, caches
        self._view, self._roots, self.settings, self._home = view, roots, settings, home
        self._sockets = HostSockets()
        self._denied = {subject: self._scanner_for(subject) for subject in ("read", "write")}
        self.in_home = any(within(home, root) for root in roots) and settings.sandboxed and not settings.read_only
        # Found once, so that a repository which the model creates stays writable for the turn.
        nested = [
            path
            for root in (git.other_roots if git else roots)
            if not settings.read_only
            for path in self._repositories(root)
        ]
        self._fixed = [*nested, *(homes.linked_dot_files(home) if self.in_home else ())]
        self._fixed += git.program_sources if git else ()
        self._fixed += claude_settings.protected_paths(roots[0], settings.deny)
        self._extra = git.readable(view, nested) if git else []
        self._fixed += hook_files
        self._extra += [
            Mount(path, "read") for path in hook_files if os.path.exists(path) and not self._is_visible(path)
        ]
        self._extra += caches.mounts() if caches and not settings.read_only else ()

    def protected(self) -> tuple[str, ...]:
        """Paths that the file tools may not change, besides those that a rule matches by name."""
        paths = {*self._fixed, *self._aliases("write", self._matches("write"))} - {*self._roots}
        paths |= {*(self.git.added if self.git else ())}  # only git changes these
        return tuple(sorted(path for path in paths if any(within(path, root) for root in self._roots)))

    def hidden(self) -> tuple[str, ...]:
        """Paths that the file tools may not read, besides those that a rule matches by name."""
        return tuple(dict.fromkeys([*self._private(), *self._aliases("read", self._matches("read"))]))

    def view(self, sandbox_init: int | None) -> FileSystemView:
        """The file system for a command that starts now."""
        granted = self.settings.sockets
        mounts = {each.path: each for each in self._view.mounts if os.path.lexists(each.source or each.path)}
        unreadable, unwritable = self._matches("read"), self._matches("write")
        denied = [*unreadable, *unwritable]
        for each in (*self._extra, *(self.git.mounts() if self.git else ())):
            if not any(within(each.path, x) for x in (denied if each.access == "write" else unreadable)):
                mounts[each.path] = each
        mounts |= {path: Mount(path, "read") for path in granted if os.path.exists(path) and not self._is_visible(path)}
        sockets = [x for x in self._sockets.paths(sandbox_init) if not any(within(x, each) for each in granted)]
        self._restrict(mounts, "hide", [path for path in (*self._private(), *sockets) if self._is_visible(path)])
        self._restrict(mounts, "hide", [*unreadable, *self._aliases("read", unreadable)])
        self._restrict(mounts, "read", [*unwritable, *self._aliases("write", unwritable)])
        self._restrict(
            mounts,
            "read",
            [x for x in self._fixed if x not in (*self._roots, *(self.git.writable if self.git else ()))],
        )
        if self.in_home:
            self._freeze_dot_files(mounts)
        return FileSystemView(list(mounts.values()))

    def _restrict(self, mounts: dict[str, Mount], access: Literal["read", "hide"], paths: Iterable[str]) -> None:
        for path in sorted(set(paths)):
            covering, host = _covering(mounts, path), self._view.on_host(path)
            if covering.access in (access, "hide") or (covering.source and covering.path == TMP):
                continue
            if os.path.exists(host) and not os.path.islink(host):
                mounts[path] = Mount(path, access, host if host != path else "")
                _check_count(mounts, path)

    def _freeze_dot_files(self, mounts: dict[str, Mount]) -> None:
        """Make the home read-only and its other entries writable, since no mount can forbid only new dot files."""
        with suppress(OSError), os.scandir(self._view.on_host(self._home)) as entries:
            for entry in entries:
                path = os.path.join(self._home, entry.name)
                plain = entry.is_dir(follow_symlinks=False) or entry.is_file(follow_symlinks=False)
                if plain and not entry.name.startswith(".") and _covering(mounts, path).access == "write":
                    mounts[path] = Mount(path, "write", entry.path if entry.path != path else "")
                    _check_count(mounts, path)
        self._restrict(mounts, "read", [self._home])

    def _is_visible(self, path: str) -> bool:
        """Whether the host's own file is what commands would find there."""
        mount = self._view.mount_of(path)
        return (mount.access != "hide" and not mount.source) or any(within(path, each.path) for each in self._extra)

    def _private(self) -> list[str]:
        return [path for path in homes.private_paths(self._home, self.settings.allow_read) if path not in self._roots]

    def _repositories(self, root: str) -> list[str]:
        def is_dot_folder(path: str) -> bool:
            return os.path.dirname(path) == self._home and os.path.basename(path).startswith(".")

        found = Scanner(self._view).repositories(root, is_dot_folder)
        return [*found, *(self._view.resolve(path).real for path in found)]

    def _scanner_for(self, subject: str) -> tuple[Scanner, set[str]]:
        """A scanner for the deny rules of one kind, and where it has to look."""
        patterns, starts = list[str](), set[str]()
        for rule in filter(None, map(rules.parse_rule, self.settings.deny)):
            if rule.subject == subject:
                pattern = rules.absolute_pattern(rule, root=self._roots[0], home=self._home)
                patterns.append(rules.path_regex(rule, root=self._roots[0], home=self._home).pattern)
                escaped = re.match(r"(/([^/*?[]|\[[*?[]\])+(?=/|$))*", pattern)
                literal = re.sub(r"\[(.)\]", r"\1", escaped[0] if escaped else "")
                starts |= {root for root in self._roots if within(root, literal or "/")}
                starts |= {literal} if literal else set()
        regex = re.compile("|".join(patterns)) if patterns else None
        return Scanner(self._view, regex), starts

    def _matches(self, subject: str) -> list[str]:
        scanner, starts = self._denied[subject]
        return scanner.matches(starts)

    def _aliases(self, subject: str, paths: Sequence[str]) -> list[str]:
        """The symlink targets of these paths, and their hard links in the workspace."""
        real = [self._view.resolve(path).real for path in paths[: MAX_MOUNTS + 1]]
        return sorted({*real, *self._denied[subject][0].hard_links(real, self._roots)} - {*paths})


def _covering(mounts: dict[str, Mount], path: str) -> Mount:
    while path not in mounts and path != "/":
        path = os.path.dirname(path)
    return mounts.get(path, Mount("/", "read"))


def _check_count(mounts: dict[str, Mount], last: str) -> None:
    if len(mounts) > MAX_MOUNTS:
        raise BadInput(
            f"The sandbox guards at most {MAX_MOUNTS:,} paths, and reached that at {last}. "
            "Have deny rules name folders instead of their files, or start in a smaller folder."
        )
