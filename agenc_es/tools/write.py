"""Write: create or overwrite a file."""

import os
import re

from attrs import evolve, frozen

from agenc_es.events.facts import FileChanged, Problem
from agenc_es.system.access import Writes
from agenc_es.tools import file_change
from agenc_es.tools.arguments import InvalidArguments, argument, check_file_path
from agenc_es.tools.file_read import MAX_LINE_BYTES
from agenc_es.tools.runner import ToolRunner
from agenc_es.tools.tool import AllowedCall, Rendered, Tool
from agenc_es.util import wide_text

MAX_BYTES = 10 * 2**20
_CRLF = "CRLF line ends"
_CUT = re.compile(rb"\[\.\.\. (?:line cut\]|\d+ bytes left out)")  # by FileRead, or in a command's output


@frozen
class Arguments:
    file_path: str = argument(title="main")
    content: str = argument(title="hidden")
    verbatim: bool = False  # the results that call for it explain it, so it costs no description

    def __attrs_post_init__(self) -> None:
        check_file_path(self.file_path)
        if len(self.content.encode()) > MAX_BYTES:
            raise InvalidArguments(f"content is over {MAX_BYTES // 2**20} MiB. Have a command generate the file")


def run(job: AllowedCall[Arguments], runner: ToolRunner) -> FileChanged | Problem:
    path, new = runner.view.on_host(job.path), job.arguments.content.encode()
    old = file_change.existing(path) if os.path.lexists(path) else file_change.Existing()
    if old.is_unseen(job) or (old.stamp and job.stamp_when_asked not in (None, old.stamp)):
        return Problem(code="stale")
    if stand_in := _stand_in(old.content, new):
        return Problem(code="stand_in", detail=stand_in)
    if job.arguments.verbatim:
        return file_change.commit(job, runner, old, new)
    new, kept, mixed = in_format_of(old.content, job.arguments.content)
    changed = file_change.commit(job, runner, old, new)
    return changed if isinstance(changed, Problem) else evolve(changed, kept_format=kept, had_mixed_line_ends=mixed)


def in_format_of(old: bytes, text: str) -> tuple[bytes, tuple[str, ...], bool]:
    """The text in the format of `old`, what that changed, and whether `old` had mixed line ends."""
    encoding, old = wide_text.encoding_of(old), wide_text.as_utf8(old)
    if not text or b"\0" in old[: wide_text.START_BYTES]:
        return text.encode(), (), False
    kept, crlf, ends = [f"{encoding} encoding"] * bool(encoding), old.count(b"\r\n"), old.count(b"\n")
    if old.startswith(wide_text.BOM.encode()) and not text.startswith(wide_text.BOM):
        text, kept = wide_text.BOM + text, [*kept, "BOM"]
    only_lf = "\n" in text and "\r\n" not in text
    if only_lf and 2 * crlf > ends:
        text, kept = text.replace("\n", "\r\n"), [*kept, _CRLF]
    return text.encode(encoding or "utf-8"), tuple(kept), only_lf and 0 < crlf < ends


def _stand_in(old: bytes, new: bytes) -> str:
    """What `new` holds that a reader of `old` is shown in place of its bytes."""
    encoding, text = wide_text.encoding_of(old) or "utf-8", wide_text.as_utf8(old)
    if len(_CUT.findall(new)) > len(_CUT.findall(text)) and len(text) > min(len(new), MAX_LINE_BYTES):
        return "the mark of a cut"
    if "\ufffd".encode() in new and old.decode(encoding, "replace").encode(encoding) != old:
        return "U+FFFD"
    return ""


def render(job: AllowedCall[Arguments], changed: FileChanged) -> Rendered:
    verb, note = "Created" if changed.created else "Overwrote", file_change.real_path_note(changed)
    if changed.had_mixed_line_ends:
        note += (
            f" It had both CRLF and LF line ends, and now has only {'CRLF' if _CRLF in changed.kept_format else 'LF'}."
        )
    if changed.kept_format:
        note += f" Kept its {', '.join(changed.kept_format)}. To write the content exactly as given, set verbatim."
    return Rendered(f"{verb} {job.arguments.file_path} ({changed.size} bytes).{note}")


TOOL = Tool(
    name="Write",
    description="Create or overwrite a file, and its folders.",
    arguments=Arguments,
    access=lambda given: Writes(given.file_path, "", given.content, verbatim=given.verbatim),
    run=run,
    render=render,
    summary=file_change.summary,
)
