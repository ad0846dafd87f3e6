"""A tool call in a line or two, for a run's progress and for its timeline."""

from agenc_es.events.facts import FileChanged, Outcome
from agenc_es.events.parts import parse_arguments
from agenc_es.util.words import clip


def file_location_notes(outcome: Outcome | None) -> list[str]:
    """What the user must be told to find a file that a tool wrote, or replaced."""
    if not isinstance(outcome, FileChanged):
        return []
    moved = f"{outcome.path} is in the sandbox's own /tmp. Its real path is {outcome.host_path}"
    kept = f"{outcome.path} was overwritten unread. Its old content is in {outcome.unread_copy}"
    return [moved] * bool(outcome.host_path) + [kept] * bool(outcome.unread_copy)


def call_line(name: str, arguments: str) -> str:
    """A call by its main argument."""
    given = parse_arguments(arguments)
    main = given.get("cmd") or given.get("file_path")
    flags = "".join(f" [{flag}]" for flag in ("detach", "tty") if given.get(flag) is True)
    flags += " [outside the sandbox]" * (given.get("sandbox_permissions") == "require_escalated")
    return f"{name}{flags} {main if isinstance(main, str) else clip(arguments, 400)}"
