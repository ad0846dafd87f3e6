"""Finding other agents' logs on disk, with the files of their subagents."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agenc_es.importers import agent_logs
from agenc_es.importers.agent_logs import Format
from agenc_es.util import decoding
from agenc_es.util.errors import BadInput
from agenc_es.util.json_size import within_memory

MAX_ENTRIES = 50_000

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".txt", ".log")
# Every format has one of these near its start, so most other files need not be read.
_HINT = re.compile(
    r'"(parentUuid|leafUuid|sessionId|messageId|session_id|session_meta|session|instructions|record_type'
    r'|thread\.started|agent_start|info|messages)"'
)
_CLAUDE_SESSION = re.compile(r'"sessionId":\s*"([^"]+)"')
_CODEX_THREAD = re.compile(r'"id":\s*"([^"]+)"')
_CODEX_PARENT = re.compile(r'"parent_thread_id":\s*"([^"]+)"')


def logs_in(folder: Path, limit: int, *, depth: int, hidden: bool = False) -> tuple[dict[Path, Format], set[Path]]:
    """The logs of at most `limit` bytes down to `depth` folders below, and apart from them, their parts."""
    found, parts = {}, set[Path]()
    for path in files_in(folder, depth=depth, hidden=hidden):
        if path.name.removesuffix(".gz").endswith(_SUFFIXES) and _HINT.search(decoding.start(path)):
            with suppress(BadInput), within_memory(path):
                if format_ := agent_logs.format_of(text := decoding.read(path, limit, "replace")):
                    found[path] = format_
                    parts.update(subagent_files(path, text, format_)[1])
                    parts.update([path] * (format_ == agent_logs.CLAUDE_CODE and _is_no_session(path, text)))
    return {path: format_ for path, format_ in found.items() if path not in parts}, parts


def _is_no_session(path: Path, text: str) -> bool:
    """Claude Code leaves files with only a title, and files of subagents that it started to warm the cache."""
    parent = path.name.startswith("agent-") and _first(_CLAUDE_SESSION, path)
    return '"message"' not in text or bool(parent and os.path.isfile(f"{path.parent}/{parent}.jsonl"))


def files_in(folder: Path, *, depth: int, hidden: bool) -> Iterator[Path]:
    """Plain files, in order. Links are not followed."""
    seen = 0
    for parent, folders, names in os.walk(folder):
        if (seen := seen + len(folders) + len(names)) > MAX_ENTRIES:
            raise BadInput(f"{folder} holds more than {MAX_ENTRIES:,} files. Name a file, or a folder inside it.")
        below = len(Path(parent).relative_to(folder).parts) < depth
        folders[:] = sorted(x for x in folders if below and x != "node_modules" and (hidden or not x.startswith(".")))
        paths = (Path(parent, name) for name in sorted(names))
        yield from (path for path in paths if os.path.isfile(path) and not os.path.islink(path))


def started(path: Path) -> str:
    """The first time that a log states, to sort by."""
    return "".join(re.findall(r'"timestamp":\s*"([^"]+)"', decoding.start(path))[:1])


def subagent_files(path: Path, text: str, format_: Format) -> tuple[Path, list[Path]]:
    """The folder that they must stay within, and the files, parents first."""
    if format_ == agent_logs.CLAUDE_CODE and not path.name.startswith("agent-"):
        return path.parent, _claude_subagents(path, text)
    if format_ == agent_logs.CODEX and "spawn_agent" in text:
        return _codex_subagents(path, text)
    return path.parent, []


def _claude_subagents(path: Path, text: str) -> list[Path]:
    """They are in a folder named after the session, or in older versions, beside its file."""
    session = [path.name.partition(".")[0], *_CLAUDE_SESSION.findall(text)][-1]
    names = [name for name in dict.fromkeys((session, path.name.partition(".")[0])) if re.fullmatch(r"[\w-]+", name)]
    inside = [each for name in names for each in sorted(path.parent.glob(f"{name}/subagents/**/agent-*.jsonl"))]
    beside = sorted(path.parent.glob("agent-*.jsonl")) if re.search(r'"name":\s*"(Task|Agent)"', text) else []
    return inside + [each for each in beside if _first(_CLAUDE_SESSION, each) == session]


def _codex_subagents(path: Path, text: str) -> tuple[Path, list[Path]]:
    """Sessions are filed under YEAR/MONTH/DAY, and a subagent may have started on a later day."""
    root, pattern = path.parent, "*.jsonl"
    if re.search(r"/\d{4}/\d\d/\d\d$", os.path.abspath(root)):
        root, pattern = Path(os.path.normpath(root / "../../..")), "*/*/*/*.jsonl"
    threads, found = set[str | None](_CODEX_THREAD.findall(text.partition("\n")[0])[:1]), []
    for each in sorted(root.glob(pattern)):  # a name begins with its time
        if each.name != path.name and (parent := _first(_CODEX_PARENT, each)) and parent in threads:
            threads.add(_first(_CODEX_THREAD, each))
            found.append(each)
    return root, found


def _first(pattern: re.Pattern[str], path: Path) -> str | None:
    found = pattern.search(decoding.start(path).partition("\n")[0]) if os.path.isfile(path) else None
    return found[1] if found else None
