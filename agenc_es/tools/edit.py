"""Edit: replace exact text in a file."""

import codecs
import re

from attrs import frozen

from agenc_es.events.facts import FileChanged, Problem
from agenc_es.system.access import Writes
from agenc_es.tools import file_change, nearest_lines
from agenc_es.tools.arguments import InvalidArguments, argument, check_file_path
from agenc_es.tools.runner import ToolRunner
from agenc_es.tools.tool import AllowedCall, Rendered, Tool
from agenc_es.util import wide_text


@frozen
class Arguments:
    file_path: str = argument(title="main")
    old_string: str = argument(title="hidden")
    new_string: str = argument(title="hidden")
    replace_all: bool = False

    def __attrs_post_init__(self) -> None:
        check_file_path(self.file_path)
        if not self.old_string:
            raise InvalidArguments("old_string is empty. To make a file, use Write")
        if self.old_string == self.new_string:
            raise InvalidArguments("old_string is the same as new_string")


def run(job: AllowedCall[Arguments], runner: ToolRunner) -> FileChanged | Problem:
    given, old = job.arguments, file_change.existing(runner.view.on_host(job.path))
    content, encoding = wide_text.as_utf8(old.content), wide_text.encoding_of(old.content)
    if encoding and content.decode().encode(encoding) != old.content:
        return Problem(code="encoding", detail=f"{encoding} with invalid bytes, which an edit would lose")
    new, count = replace(content, given.old_string.encode(), given.new_string.encode())
    if count == 0:
        return _no_match(job, runner, content)
    if count > 1 and not given.replace_all:
        return Problem(code="many_matches", detail=str(count))
    return file_change.commit(job, runner, old, new.decode().encode(encoding) if encoding else new, count)


def _no_match(job: AllowedCall[Arguments], runner: ToolRunner, content: bytes) -> Problem:
    readable = job.may_read(runner.view.locate(job.given_path or job.path, job.path))
    if not readable or b"\0" in content[: wide_text.START_BYTES]:
        return Problem(code="no_match")
    text = runner.redactor.clean(content).decode("utf-8-sig", "replace")
    return Problem(code="no_match", nearest_lines=nearest_lines.find(text, job.arguments.old_string))


def replace(content: bytes, old: bytes, new: bytes) -> tuple[bytes, int]:
    """Replace in bytes, so that nothing else changes. LF matches CRLF, and new lines end as their neighbours do."""
    if content.startswith(codecs.BOM_UTF8):
        old, new = old.removeprefix(codecs.BOM_UTF8) or old, new.removeprefix(codecs.BOM_UTF8)
    if b"\r" in old or b"\r\n" not in content:
        return content.replace(old, new), content.count(old)

    def with_local_endings(found: re.Match[bytes]) -> bytes:
        if (end := content.find(b"\n", found.start())) < 0:
            end = content.rfind(b"\n")
        return new.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") if content[end - 1 : end] == b"\r" else new

    return re.subn(rb"\r?\n".join(map(re.escape, old.split(b"\n"))), with_local_endings, content)


def render(job: AllowedCall[Arguments], changed: FileChanged) -> Rendered:
    made = f"{changed.replacements} replacement{'s' * (changed.replacements > 1)}"
    return Rendered(f"Edited {job.arguments.file_path}: {made}.{file_change.real_path_note(changed)}")


TOOL = Tool(
    name="Edit",
    description="Replace exact text in a file. old_string must occur once, unless replace_all.",
    arguments=Arguments,
    access=lambda given: Writes(given.file_path, given.old_string, given.new_string, everywhere=given.replace_all),
    run=run,
    render=render,
    summary=file_change.summary,
)
