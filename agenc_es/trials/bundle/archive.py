"""A finished bundle: its manifest, which images it runs on, and how it is unpacked there."""

import hashlib
import json
import re
import shlex
import tarfile
from functools import cache
from pathlib import Path

from attrs import frozen

from agenc_es.util.errors import AgencError, BadInput

MANIFEST = "bundle.json"  # the archive's first member
GLIBC = (2, 17)
LOADERS = {"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"}
_PROGRAMS = ("tar", "gzip", "sha256sum")

# For any POSIX shell. `machine_of` reads what it prints.
PROBE = f"""
echo "machine=$(uname -m)"
echo "libc=$(getconf GNU_LIBC_VERSION 2>/dev/null)"
for each in {" ".join(LOADERS.values())} /lib/ld-musl-*; do [ ! -e "$each" ] || echo "loader=$each"; done
for each in {" ".join(_PROGRAMS)}; do command -v "$each" >/dev/null || echo "missing=$each"; done
"""


@frozen(kw_only=True)
class Bundle:
    path: Path
    sha256: str
    version: str
    machine: str


@cache
def read(path: Path) -> Bundle:
    advice = "Make one with `python -m agenc_es.trials.bundle`."
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        with tarfile.open(path, "r:gz") as archive:
            first = archive.next()
            content = archive.extractfile(first) if first and first.name == MANIFEST else None
            manifest = json.load(content) if content else {}
        return Bundle(path=path, sha256=digest, version=manifest["version"], machine=manifest["machine"])
    except OSError as error:
        raise BadInput(f"Cannot read the bundle {path}: {error.strerror or error}. {advice}") from None
    except (tarfile.TarError, EOFError, ValueError, LookupError, TypeError):
        raise BadInput(f"{path} is not a bundle of agenc. {advice}") from None


def machine_of(probe_output: str) -> str:
    """The processor of an image that a bundle can run on. Any other image is refused, with the reason."""

    def values(name: str) -> list[str]:
        return re.findall(rf"^{name}=(.*?)\s*$", probe_output, re.MULTILINE)

    machine, loaders = "".join(values("machine")), values("loader")
    needs = f"agenc needs Linux with glibc {GLIBC[0]}.{GLIBC[1]} or newer. Use another image, or leave this task out."
    if machine not in LOADERS:
        raise AgencError(f"The task's processor is {machine or 'unknown'}. Run it on {' or '.join(LOADERS)}.")
    version = re.fullmatch(r"glibc (\d+)\.(\d+).*", "".join(values("libc")))
    if not version and any("musl" in each for each in loaders):  # glibc's loader may be there too, as a shim
        raise AgencError(f"The task's image is built on musl, as Alpine is. {needs}")
    if LOADERS[machine] not in loaders:
        raise AgencError(f"The task's image has no {LOADERS[machine]}. {needs}")
    if version and (int(version[1]), int(version[2])) < GLIBC:
        raise AgencError(f"The task's image has {version[0]}. {needs}")
    if missing := values("missing"):
        raise AgencError(
            f"The task's image lacks {' and '.join(missing)}, which unpacking agenc needs. Add that to the image."
        )
    return machine


def unpack_command(bundle: Bundle, uploaded: str, folder: str) -> str:
    """A command that unpacks the uploaded copy only if it is whole, and then removes it."""
    uploaded, folder = shlex.quote(uploaded), shlex.quote(folder)
    damaged = f"The uploaded bundle does not have the SHA-256 {bundle.sha256}. Run the trial again."
    return (
        f'[ "$(sha256sum < {uploaded})" = "{bundle.sha256}  -" ] || {{ echo "{damaged}"; exit 1; }}; '
        f"umask 022 && mkdir -p {folder} && tar -xzf {uploaded} -C {folder} && rm {uploaded}"
    )
