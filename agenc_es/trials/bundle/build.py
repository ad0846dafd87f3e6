"""Builds the bundle of the running agenc. It is cached by content, and a lock keeps parallel jobs to one build."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path

import certifi
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from agenc_es import __version__
from agenc_es.providers.transport import BUNDLED_CERTIFICATES
from agenc_es.system.launcher import PACKAGE
from agenc_es.trials.bundle import archive
from agenc_es.trials.bundle.archive import GLIBC, Bundle
from agenc_es.util.errors import AgencError

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
LIBRARY = f"lib/python{PYTHON_VERSION}"
UV = (sys.executable, "-m", "uv", "--quiet")
_CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_UNUSED = (
    "__pycache__ site-packages config-3* ensurepip idlelib lib2to3 pydoc_data readline* test _test* *tkinter* turtle*"
)
_SITE = f"{LIBRARY}/site-packages"
# Isolated, so that the task's PYTHONPATH, PYTHONHOME and working folder cannot reach it. It sets no variable.
_START_SCRIPT = b'#!/bin/sh\nexec "${0%/*}/bin/python" -I -m agenc_es "$@"\n'


def _run(purpose: str, *argv: str | Path, variables: Mapping[str, str] = {}) -> None:
    done = subprocess.run(
        argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", env={**os.environ, **variables}
    )
    if done.returncode:
        raise AgencError(
            f"Cannot {purpose} for the bundle:\n{(done.stderr or done.stdout).strip()[-2000:]}\n"
            "Fix that, or build the bundle on another machine and give it as --ak bundle=FILE."
        )


def fetch_python(machine: str, scratch: Path) -> Path:
    """The prefix of conda-forge's build where micromamba is installed, and otherwise of python-build-standalone.

    Either runs from any folder of any Linux with glibc. It has the minor version of the running Python, which can
    therefore compile for it. It is never run here, so a host can make one for another processor.
    """
    prefix = scratch / "python"
    if micromamba := shutil.which("micromamba"):
        source = ["--override-channels", "--channel", "conda-forge", "--platform", _CONDA_PLATFORMS[machine]]
        create = [micromamba, "create", "--yes", "--quiet", "--no-pyc", "--prefix", str(prefix), *source]
        oldest = {"CONDA_OVERRIDE_GLIBC": "{}.{}".format(*GLIBC)}
        _run("get Python from conda-forge", *create, f"python={PYTHON_VERSION}", variables=oldest)
        return prefix
    wanted = f"cpython-{PYTHON_VERSION}-linux-{machine}-gnu"
    _run("download Python", *UV, "python", "install", "--no-bin", "--install-dir", prefix, wanted)
    return next(prefix.glob(f"cpython-{PYTHON_VERSION}.*"))


def copy_python(prefix: Path, root: Path) -> None:
    """The program, as `bin/python`, and the standard library."""
    (root / "bin").mkdir()
    shutil.copy(prefix / "bin" / f"python{PYTHON_VERSION}", root / "bin/python")
    shutil.copytree(prefix / LIBRARY, root / LIBRARY, ignore=shutil.ignore_patterns(*_UNUSED.split()))


def copy_shared_libraries(prefix: Path, root: Path) -> None:
    """Copy the libraries that binaries under `root` need, directly or not. Their run paths are relative."""
    uncopied = {path for path in prefix.glob("lib/*.so.*") if path.is_file()}
    pending = [root / "bin/python", *root.rglob("*.so")]
    while pending:
        content = pending.pop().read_bytes()
        for library in [path for path in uncopied if os.fsencode(path.name) + b"\0" in content]:
            uncopied.remove(library)
            pending.append(Path(shutil.copy(library, root / "lib")))


@cache
def cached(machine: str) -> Bundle:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "agenc" / "bundles"
    try:
        files = _own_files(machine)
        digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()
        path = folder / f"agenc-{__version__}-{machine}-{digest[:16]}.tar.gz"
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                with tempfile.TemporaryDirectory(prefix="building-", dir=folder) as scratch:
                    _build(machine, files, Path(scratch)).replace(path)
    except OSError as error:
        advice = "Check that path, and XDG_CACHE_HOME."
        raise AgencError(f"Cannot build the bundle in {folder}: {error}. {advice}") from None
    return archive.read(path)


def _own_files(machine: str) -> dict[str, bytes]:
    """The files that are not downloaded, by path in the bundle. They determine the rest, so they are the cache key."""
    sources = [path for path in PACKAGE.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    manifest = {"version": __version__, "machine": machine, "python": PYTHON_VERSION}
    return {
        archive.MANIFEST: json.dumps(manifest).encode(),
        "agenc": _START_SCRIPT,
        "requirements.txt": "".join(sorted(set(_requirements()))).encode(),
        BUNDLED_CERTIFICATES: Path(os.environ.get("SSL_CERT_FILE") or certifi.where()).read_bytes(),
        **{f"{_SITE}/{path.relative_to(PACKAGE.parent)}": path.read_bytes() for path in sources},
    }


def _requirements() -> Iterator[str]:
    """All that agenc needs, with the extra for a task's MCP servers, at the installed version.

    That is an upper bound, so that a release with no wheel for the oldest supported glibc gives way to an earlier one.
    """
    pending, seen = [("agenc-es", "mcp")], set[tuple[str, str]]()
    while pending:
        name, extra = pending.pop()
        for needed in map(Requirement, metadata.requires(name) or ()):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                bounds = needed.specifier if name == "agenc-es" else SpecifierSet()
                yield f"{canonicalize_name(needed.name)}{bounds & f'<={metadata.version(needed.name)}'}\n"
                pending += (new := {(needed.name, each) for each in ("", *needed.extras)} - seen)
                seen |= new


def _build(machine: str, files: dict[str, bytes], scratch: Path) -> Path:
    (root := scratch / "root").mkdir()
    prefix = fetch_python(machine, scratch)
    copy_python(prefix, root)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    (root / "agenc").chmod(0o755)

    platform = "{}-manylinux_{}_{}".format(machine, *archive.GLIBC)
    install = ["pip", "install", "--python", sys.executable, "--python-platform", platform, "--only-binary", ":all:"]
    where = ["--link-mode", "copy", "--target", str(root / _SITE), "--requirements", str(root / "requirements.txt")]
    _run("install agenc's dependencies", *UV, *install, *where)
    copy_shared_libraries(prefix, root)
    # The task's user cannot write bytecode there, and compiling an SDK at each start would take seconds.
    compile_ = ["-m", "compileall", "-q", "-j0", "--invalidation-mode", "unchecked-hash", "-s", str(root)]
    _run("compile the modules", sys.executable, "-I", *compile_, root / LIBRARY)

    with tarfile.open(packed := scratch / "bundle.tar.gz", "w:gz", compresslevel=4, format=tarfile.GNU_FORMAT) as tar:
        for path in sorted(root.iterdir(), key=lambda path: (path.name != archive.MANIFEST, path.name)):
            tar.add(path, path.name, filter=_for_any_user)
    return packed


def _for_any_user(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member
