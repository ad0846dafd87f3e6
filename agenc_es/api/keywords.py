"""From the keywords of `agenc_es.run` to the flags of `agenc -p`, and back again in error messages."""

import os
import re
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from attrs import frozen

from agenc_es.config.flags import FLAG_NAMES, options_from_flags
from agenc_es.config.home import expand_user, user_home
from agenc_es.config.load import SessionOptions
from agenc_es.config.options import DEFAULT
from agenc_es.ui import stdin, task_input
from agenc_es.util.errors import AgencError, BadInput, describe_error

StrPath = str | os.PathLike[str]

_FIELDS = {flag.replace("-", "_"): field for field, flag in FLAG_NAMES.items()}
_SWITCHES = ("continue_", "bypass_approvals", "dangerously_bypass_approvals_and_sandbox", "ignore_project_config")
_LISTS = ("add_dir", "forward_port", "ablate")
# These are relative to the process's folder, so that a workspace cannot supply its own file of the same name.
_PATHS = ("cwd", "agenc_home", "moved_to", "config", "system_prompt_file")
_TYPES: dict[str, tuple[Any, str]] = {  # of those that config/options.py does not check
    "task": (str, "text"),
    "resume": (str | None, "a session's id"),
    "stop": (threading.Event | None, "a threading.Event"),
    **dict.fromkeys(_SWITCHES, (bool, "True or False")),
    **dict.fromkeys(_PATHS, (str | os.PathLike | None, "a path")),
}
_SHORT_FLAGS = {"-c": "continue_", "-r": "resume"}
_QUOTED_OR_FLAG = re.compile(r"""`[^`]*`|(?<!\w)'[^']*'|"[^"]*"|(?<!\S)(--[a-z][a-z-]*|-[cr]\b)""")


@frozen(kw_only=True)
class Request:
    """What one call of `run` asks for, checked."""

    options: SessionOptions
    task: str
    resume: str | None
    latest: bool
    moved_to: str | None
    names_folder: bool


def request_of(given: Mapping[str, Any]) -> Request:
    for name, (kind, what) in _TYPES.items():
        if not isinstance(given[name], kind):
            raise BadInput(f"{name} must be {what}, not {given[name]!r:.80}.")
    if not (given["on_event"] is None or callable(given["on_event"])):
        raise BadInput(f"on_event must be a function of one argument, not {given['on_event']!r:.80}.")
    if given["resume"] is not None and given["continue_"]:
        raise BadInput("continue_ takes the latest session and resume a named one. Give one of them.")
    if given["moved_to"] is not None and not given["resume"]:
        raise BadInput("moved_to says where a session's folder is now. Name the session with resume.")
    environment = _environment(given["env"])
    paths = {name: None if given[name] is None else absolute(name, given[name], environment) for name in _PATHS}
    if not os.path.isdir(cwd := paths["cwd"] or os.getcwd()):
        raise BadInput(f"cwd must be a folder that exists, not {cwd!r}.")
    if paths["agenc_home"]:
        environment["AGENC_HOME"] = paths["agenc_home"]
    values = {**given, **paths, **{name: _as_list(given[name]) for name in _LISTS}}
    values |= {"deadline": _deadline(given["deadline"]), "output_format": "stream-json"}
    values["skills_dir"] = tuple(absolute("skills_dir", each, environment) for each in _as_list(given["skills_dir"]))
    if given["system_prompt_file"] == DEFAULT:
        values["system_prompt_file"] = DEFAULT
    if given["tools"] == ():  # as a flag's value, that would mean that none was given
        values["tools"] = []
    flags = {_FIELDS.get(name, name): value for name, value in values.items()}
    return Request(
        options=options_from_flags(flags, environment, cwd, time.time()),
        task=_task(given["task"]),
        resume=given["resume"],
        latest=given["continue_"],
        moved_to=paths["moved_to"],
        names_folder=given["cwd"] is not None,
    )


def absolute(name: str, path: StrPath, environment: Mapping[str, str] = os.environ) -> str:
    """The caller may change its folder while the path is still in use."""
    if not (text := os.fsdecode(path)) or "\0" in text:
        raise BadInput(f"{name} must be a path, not {text!r:.80}.")
    return os.path.join(os.getcwd(), text) if text[0] not in "/~" else expand_user(text, user_home(environment))


@contextmanager
def errors_naming(keywords: Collection[str]) -> Iterator[None]:
    """In agenc's own errors, a flag becomes its keyword, except in a quoted command or value."""

    def rename(found: re.Match[str]) -> str:
        keyword = _SHORT_FLAGS.get(flag := found[1] or "") or flag[2:].replace("-", "_")
        return keyword if keyword in keywords else found[0]

    try:
        yield
    except AgencError as error:
        error.args = (_QUOTED_OR_FLAG.sub(rename, str(error)),)
        raise


def as_agenc_error(error: AgencError | OSError) -> AgencError:
    return error if isinstance(error, AgencError) else AgencError(describe_error(error)[1])


def _environment(env: object) -> dict[str, str]:
    """A copy, so that the run sees no later change. No message quotes a value, which may be a secret."""
    if not isinstance(env := os.environ if env is None else env, Mapping):
        raise BadInput("env must be a mapping from names to values, such as os.environ | {'NAME': 'value'}.")
    for name, value in (copy := dict(env)).items():
        if not (isinstance(name, str) and isinstance(value, str)) or "=" in name or "\0" in name + value:
            raise BadInput(
                f"env has an entry, {str(name).partition('=')[0]!r:.80}, whose name or value is not valid text."
            )
    return copy


def _task(task: str) -> str:
    try:
        size = len(task.encode())
    except UnicodeEncodeError:
        raise BadInput("task holds half of a surrogate pair, which is not text. Write the whole character.") from None
    if size > stdin.MAX_BYTES:
        raise BadInput(f"task is over {stdin.MAX_BYTES // 2**20} MiB. Put the bulk in a file, and name that in it.")
    return task_input.from_arguments([task]).strip("\n") if task.strip() else ""


def _as_list(value: object) -> tuple[str, ...]:
    items = () if value is None else value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    return tuple(os.fspath(each) if isinstance(each, os.PathLike) else str(each) for each in items)


def _deadline(when: object) -> str | None:
    """As `--deadline` takes it."""
    match when:
        case None | str():
            return when
        case datetime():
            return when.astimezone().isoformat()
        case timedelta():
            return _deadline(when.total_seconds())
        case int() | float() if 0 < when < 1e9 and when is not True:
            return f"+{when:f}"
    raise BadInput(f"deadline must be a number of seconds from now, a timedelta or a datetime, not {when!r:.80}.")
