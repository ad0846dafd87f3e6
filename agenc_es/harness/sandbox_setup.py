"""Inspecting the host before a turn, and setting up the sandbox."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import evolve

from agenc_es.config import claude_settings
from agenc_es.config.home import user_home
from agenc_es.events.host import Host, Workspace
from agenc_es.events.settings import Settings
from agenc_es.harness import skill_use
from agenc_es.system.launcher import Launcher
from agenc_es.system.mounts import STORE_ENTRIES, FileSystemView, Mount, within
from agenc_es.system.sandbox import forwarding, sandbox
from agenc_es.system.sandbox.caches import Caches
from agenc_es.system.sandbox.guards import Guards
from agenc_es.system.sandbox.home import private_paths
from agenc_es.system.sandbox.repositories import Repositories


def inspect_host(
    workspace: Workspace,
    settings: Settings,
    store: Path,
    folder: Path,
    environment: Mapping[str, str],
    *,
    hook_files: Sequence[str] = (),
) -> tuple[Host, Launcher]:
    """Describe the host, and set up the sandbox if it is wanted and can start. `folder` is the session's."""
    home, outputs = user_home(environment), folder / "output"
    outputs.mkdir(mode=0o700, parents=True, exist_ok=True)
    roots = [workspace.root, *settings.add_dirs]
    hidden = tuple(each for each in private_paths(home, settings.allow_read) if each not in roots)
    host, launcher = Host(home=home, store=str(store), outputs=str(outputs), hidden=hidden), Launcher(environment)
    if settings.sandboxed:
        (tmp := folder / "tmp").mkdir(mode=0o700, exist_ok=True)
        # A store in the home folder itself, or in the workspace's root, is hidden entry by entry.
        shared = within(home, str(store)) or str(store) in roots
        private = [str(store / name) for name in STORE_ENTRIES] if shared else [str(store)]
        git = Repositories(roots, folder, environment, read_only=settings.read_only)
        caches = Caches(store, git.other_roots, home, [*hidden, *private], environment)
        mounts = sandbox.mounts(
            [Mount(root, "read" if settings.read_only or root in git.added else "write") for root in roots],
            tmp=tmp,
            outputs=outputs,
            hidden=[*hidden, *private],
            path=environment.get("PATH", ""),
        )
        shown = [x for x in settings.allow_read if any(within(x, each) for each in hidden) and os.path.exists(x)]
        mounts += [Mount(each, "read") for each in shown]
        skills = skill_use.folders_to_show(settings, FileSystemView(mounts), workspace.root, home, str(store))
        mounts += [Mount(each, "read") for each in skills]
        guards = Guards(view := FileSystemView(mounts), roots, settings, home, git, caches, hook_files)
        guards.view(None)  # past a limit, the run stops before it begins
        host = evolve(host, hidden=guards.hidden(), protected=guards.protected(), in_home=guards.in_home)
        host = evolve(host, writable_git=git.writable, explains_failures=True, skill_folders=skills)
        if not settings.read_only:
            environment = {**environment, **caches.variables}
        if git.writable:  # or `git status` would rewrite the index, over what the user staged meanwhile
            environment = {**environment, "GIT_OPTIONAL_LOCKS": "0"}
        for port in () if settings.network else settings.forward_ports:
            forwarding.open_port(folder, port, take_over=not settings.headless)
        memory = folder / ("holder-with-network" if settings.network else "holder")
        confined = sandbox.Sandbox(environment, view, network=settings.network, memory=memory, guards=guards)
        if problem := confined.problem():
            confined.close()
            return evolve(host, sandbox_problem=problem), launcher
        confined.outside = launcher
        return host, confined
    protected = (*claude_settings.protected_paths(workspace.root, settings.deny), *hook_files)
    return evolve(host, protected=protected), launcher
