"""An agent's own source among the workspace's files. The recording has an old copy of it, and today's must run.

The source is what the command runs, and whatever that imports or names in a string, in turn. A file that is only named
stays as it was recorded if the model named it too, or the run changed it: it is then the task's.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from pathlib import PurePosixPath

from attrs import frozen

from agenc_es.config.home import agenc_home
from agenc_es.config.keys import Keys
from agenc_es.config.project import workspace_at
from agenc_es.events.facts import FileEntry
from agenc_es.events.host import Workspace
from agenc_es.replay.other_agent.program import Program, installation
from agenc_es.system.mounts import Mount, within
from agenc_es.system.workspace_capture import Capture, TooLarge
from agenc_es.util.errors import BadInput

_CODE = re.compile(r".*(\.(py|[cm]?[jt]sx?|sh|rb|pl|php|go|rs|java|kt|cs)|(^|/)(Makefile|justfile|package\.json))$")
_IMPORT = re.compile(r"(?m)^\s*(?:from\s+(\S+)\s+)?import\s+(\([^)]*\)|[\w., ]+$)|^\s*(?:source|\.)\s+(\S+)")
_REQUIRE = re.compile(r"\b(?:from|import|require(?:_relative)?|import_module)[\s(]*[\"']([^\"'\s]+)[\"']")
_NAME = re.compile(r"[\"'`/]([\w.-]+)(?=[\"'`/])|([\w-]+\.\w+)")
_DEPENDENCIES = (".venv", "venv", "node_modules")


@frozen
class OwnSource:
    """`changes` turn the starting files' copy of the source into today's. `mounts` add what capture ignores."""

    changes: tuple[FileEntry, ...] = ()
    mounts: tuple[Mount, ...] = ()


def own_source(
    program: Program, workspace: Workspace, starting: Mapping[str, FileEntry], is_the_tasks: Callable[[str], bool]
) -> OwnSource:
    """Today's checkout is the current folder's project, or else the folder in which the run was recorded."""
    for root in dict.fromkeys([workspace_at().root, workspace.root]):
        paths = {each for path in program.files for each in (path, os.path.realpath(path)) if within(each, root)}
        run = {os.path.relpath(path, root) for path in paths if installation(path) == path}
        importable = [*filter(None, os.environ.get("PYTHONPATH", "").split(":")), *program.editable()]
        sought = [*product([root, f"{root}/src", os.getcwd(), *importable], program.modules)]
        sought += product(importable, program.imports)
        # Some editable installs name the package itself, and not the folder that holds it.
        packages = (x for x in importable if os.path.isfile(f"{x}/__init__.py") or os.path.isfile(f"{x}.py"))
        sought += (os.path.split(x) for x in packages if os.path.basename(x) in (*program.modules, *program.imports))
        modules = (os.path.abspath(f"{x or '.'}/{name}{end}") for x, name in sought for end in ("", ".py"))
        run |= {os.path.relpath(path, root) for path in modules if within(path, root) and os.path.exists(path)}
        arguments = {os.path.relpath(x, root) for word in program.command if os.path.isfile(x := word.split("=")[-1])}
        is_recorded = root == workspace.root or program.builds or any(within(x, each) for x in starting for each in run)
        if os.path.isdir(root) and is_recorded and (paths or run or program.builds or arguments & starting.keys()):
            today = _files(root) if run or program.builds or arguments & starting.keys() else {}
            entries = [x for x in today if any(within(x, each) for each in run)]
            named = [x for x in today if (program.builds and _CODE.match(x)) or x in arguments & starting.keys()]
            source = _closure(entries, named, today, starting, is_the_tasks)
            changes = (today.get(x) or FileEntry(path=x, kind="deleted") for x in sorted(source))
            changed = tuple(each for each in changes if each != starting.get(each.path))
            needed = {*(os.path.relpath(installation(path), root) for path in paths), *run}
            needed |= {*_DEPENDENCIES, *["dist"] * program.builds} if source else set()
            return OwnSource(changed, _ignored(needed, root, workspace.root, {*today, *starting}))
    cwd = os.path.relpath(workspace.cwd, workspace.root)
    modules = (f"{name}{end}" for name in program.modules if name in program.command for end in (".py", "/__main__.py"))
    for word in (*program.missing, *modules):
        if os.path.normpath(os.path.join(cwd, word)).removeprefix(f"{workspace.root}/") in starting:
            raise BadInput(
                f"Only the recording has {word}, and a recorded copy of the agent is never run. "
                "Run the replay from the folder that has today's version."
            )
    return OwnSource()


def _files(root: str) -> dict[str, FileEntry]:
    redactor = Keys(os.environ, agenc_home()).redactor
    capture = Capture(root, None, excluded=[str(agenc_home())], redactor=redactor, keep=lambda blobs: blobs)
    try:
        return {each.path: each for each in capture.changes() if each.kind in ("file", "symlink")}
    except TooLarge as error:
        raise BadInput(
            f"The agent's source in {root} cannot be copied: {error}. Install the agent elsewhere."
        ) from None


def _closure(
    entries: Iterable[str],
    named: Iterable[str],
    today: Mapping[str, FileEntry],
    starting: Mapping[str, FileEntry],
    is_the_tasks: Callable[[str], bool],
) -> set[str]:
    by_name = defaultdict[str, set[str]](set)  # each file, under its name, its stem and the name of each of its folders
    for path in {*today, *(path for path, entry in starting.items() if entry.kind == "file")}:
        for name in (*path.split("/"), *[PurePosixPath(path).stem] * bool(_CODE.match(path))):
            by_name[name].add(path)
    pending, source = {*entries, *(path for path in named if not is_the_tasks(path))}, set[str]()
    while pending:
        source.add(path := pending.pop())
        content = today[path].content if path in today else None
        text = content.read()[: 2**20].decode(errors="replace") if content else ""
        imports = " ".join([*map(" ".join, _IMPORT.findall(text)), *_REQUIRE.findall(text)])
        imported = {x for name in re.findall(r"[\w-]+", imports) for x in by_name.get(name, ()) if _CODE.match(x)}
        mentioned = {x for names in _NAME.findall(text) for x in by_name.get("".join(names), ())}
        pending |= (imported | {x for x in mentioned - source - pending if not is_the_tasks(x)}) - source
    return source


def _ignored(needed: Iterable[str], root: str, recorded_root: str, captured: set[str]) -> tuple[Mount, ...]:
    """For each needed path that capture ignores, the outermost ignored folder that holds it, read-only."""
    known = captured | {str(folder) for path in captured for folder in PurePosixPath(path).parents}
    outermost = set[str]()
    for path in needed:
        steps = map(str, [*reversed(PurePosixPath(path).parents[:-1]), path])
        outermost.update([step for step in steps if step not in known][:1])
    found = sorted(path for path in outermost if os.path.exists(f"{root}/{path}"))
    return tuple(Mount(f"{recorded_root}/{path}", "read", f"{root}/{path}") for path in found)
