"""Other agents' own logs, known by their content, as ATIF. Each format has a module."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TypeVar

from agenc_es.events.blob import digest_of
from agenc_es.importers.agent_logs import claude_code, codex, codex_exec, mini_swe_agent, pi
from agenc_es.importers.agent_logs.conversation import MAX_RECORDS, Conversation
from agenc_es.projections.json_values import Json, parse
from agenc_es.util.errors import BadInput
from agenc_es.util.json_size import too_many
from agenc_es.util.words import count

T = TypeVar("T")
AGENTS = "Claude Code, Codex, pi or mini-swe-agent"

_DEPTH = 80  # leaves room for the ATIF around a line's values
_HEAD = 200  # the lines in which a format must show itself
_NAMED = 8
_LINE = re.compile(r"\S.*")


class Format(NamedTuple):
    """`is_stream` marks what an agent prints, which says less than its session file, and has its stderr mixed in."""

    read: Callable[[Sequence[Sequence[Json]]], Conversation]
    is_stream: bool = False


CLAUDE_CODE, CODEX, _MINI = Format(claude_code.read), Format(codex.read), Format(mini_swe_agent.read)
_BY_LINE = {
    claude_code.is_stream: Format(claude_code.read, is_stream=True),
    claude_code.is_session: CLAUDE_CODE,
    codex.is_session: CODEX,
    codex_exec.is_stream: Format(codex_exec.read, is_stream=True),
    pi.is_stream: Format(pi.read, is_stream=True),  # it starts with the same header as a session file
    pi.is_session: Format(pi.read),
}


def format_of(text: str) -> Format | None:
    head = [line for line in islice(_lines(text), _HEAD) if line]
    found = next((each for matches, each in _BY_LINE.items() if any(map(matches, head))), None)
    return found or (_MINI if mini_swe_agent.records_in(text, _DEPTH) else None)


def trajectory_of(format_: Format, texts: Sequence[str]) -> tuple[Json, list[str]]:
    """A log, then its subagents' logs, as one trajectory, with warnings about what was passed over."""
    files = [_records(format_, text) for text in texts]
    log = format_.read([records for records, _ in files])
    warnings = [warning for _, each in files for warning in each]
    if log.unknown:
        kinds = ", ".join(f"{kind[:60] or 'no type'} ({lines})" for kind, lines in log.unknown.most_common(_NAMED))
        rest = ", ..." * (len(log.unknown) > _NAMED)
        warnings.append(f"Ignored {count(log.unknown.total(), 'line')} of an unknown kind: {kinds}{rest}.")
    return log.trajectory(), warnings


def identity(text: str) -> str:
    """A session id that stays the same as the log grows. Empty if the text is no log, or nothing yet sets it apart."""
    if not (format_ := format_of(text)):
        return ""
    lines = _messages(text) if format_ == _MINI else list(filter(None, islice(_lines(text), _HEAD)))
    for number, line in enumerate(lines, 1):
        if line.keys() & {"uuid", "id", "thread_id", "payload"} or line.get("role") == "assistant":
            return digest_of(ascii([format_.is_stream, lines[:number]]).encode())[:16]
    return ""


def continues(later: str, earlier: str) -> bool:
    """Whether a log has all that another has."""
    if later.startswith(earlier.rstrip("\ufffd\r")):  # it may be cut inside a character or a line end
        return True
    before = _messages(earlier)  # mini-swe-agent writes its whole file again
    return bool(before) and _messages(later)[: len(before)] == before


def _messages(text: str) -> list[Json]:
    return found[0][:-1] if (found := mini_swe_agent.records_in(text, _DEPTH)) else []


def _records(format_: Format, text: str) -> tuple[list[Json], list[str]]:
    cut = "The log is cut short. It was read as far as it goes."
    if format_ == _MINI and (found := mini_swe_agent.records_in(text, _DEPTH)):
        return _within_limit(found[0]), [] if found[1] else [cut]
    lines = _within_limit(_lines(text, skip_plain=format_.is_stream))
    is_cut = lines[-1:] == [None]
    damaged = lines.count(None) - is_cut
    warnings = [f"Ignored {count(damaged, 'line')} of damaged JSON."] * bool(damaged)
    return [line for line in lines if line], warnings + [cut] * is_cut


def _within_limit(records: Iterable[T]) -> list[T]:
    if len(kept := list(islice(records, MAX_RECORDS + 1))) > MAX_RECORDS:
        raise too_many("The log", MAX_RECORDS, "lines or messages")
    return kept


def _lines(text: str, *, skip_plain: bool = False) -> Iterator[Json | None]:
    """Each line's object, or None. `claude --output-format json --verbose` prints its lines as one array."""
    for found in _LINE.finditer(text):
        if not (line := found[0].rstrip().lstrip("\0")).startswith(("{", "[{")):
            if line and not skip_plain:
                yield None
            continue
        value = None
        if line.endswith(("}", "]")):
            with suppress(BadInput):
                value = parse(line, "", _DEPTH)
        for each in value if isinstance(value, list) else [value]:
            yield each if isinstance(each, dict) else None
