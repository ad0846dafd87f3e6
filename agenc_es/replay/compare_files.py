"""Comparing the files that `--execute` made with the recorded ones. Pids and times are not differences."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

from agenc_es.events.facts import FileEntry
from agenc_es.replay.volatile_values import Volatile, outline
from agenc_es.util.errors import Damaged

_CACHE = re.compile(r"(^|/)(__pycache__|\.\w+_cache)(/|$)")


def file_differences(
    recorded: Mapping[str, FileEntry], real: Mapping[str, FileEntry], exact: set[str], volatile: Volatile
) -> Iterator[tuple[str, str]]:
    """Pairs of what was recorded and what there is. Paths in `exact` must match to the byte."""
    before, after = ({path: x for path, x in files.items() if not _CACHE.search(path)} for files in (recorded, real))
    spare = defaultdict(list)  # today's new names, which may be recorded ones with another time or pid
    for path in sorted(after.keys() - before.keys()):
        spare[outline(os.fsencode(path))].append(path)
    for path, was in sorted(before.items()):
        name = os.fsencode(path)
        alike = [] if path in after else spare[outline(name)]
        if renamed := next((each for each in alike if volatile.explains(name, os.fsencode(each))), None):
            alike.remove(renamed)
        if now := after.get(renamed or path):
            yield from _differences(was, now, None if path in exact else volatile)
        elif was.kind != "skipped":
            yield f"{path} exists", f"no {path}"
    for path in sorted(chain(*spare.values())):
        if after[path].kind != "skipped":
            yield f"no {path}", f"{path} exists"


def _differences(was: FileEntry, now: FileEntry, volatile: Volatile | None) -> Iterator[tuple[str, str]]:
    if "skipped" in (was.kind, now.kind):
        return
    if (was.kind, was.mode & 0o100) != (now.kind, now.mode & 0o100):  # the other bits depend on the umask
        yield f"{was.path} is a {was.kind}, mode {was.mode:o}", f"a {now.kind}, mode {now.mode:o}"
    elif was.content != now.content:
        try:
            old, new = (entry.content.read() if entry.content else b"" for entry in (was, now))
        except Damaged:
            advice = "Export the run --with-files, so that a changed time or pid can be ignored"
            yield f"the content of {was.path}", f"other content. {advice}"
        else:
            if not (volatile and volatile.explains_file(was.path, old, new)):
                yield f"the content of {was.path}", "other content"
