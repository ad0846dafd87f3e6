"""Every setting's name in config.toml and the environment, and the values it takes."""

import ipaddress
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args
from urllib.parse import SplitResult, urlsplit

from agenc_es.config.home import expand_user
from agenc_es.config.project import nearest_with
from agenc_es.config.rules import parse_rule
from agenc_es.events import settings
from agenc_es.providers.presets import PRESETS
from agenc_es.util.errors import BadInput

BUDGETS = {"eco": 1_000_000, "balanced": 2_400_000, "max": 0}
PROVIDER_ALIASES = {"xai": "grok", "google": "gemini", "lm-studio": "lmstudio"}
DEFAULT = "default"  # as a prompt file or a list of tools, it goes back to agenc's own
BUILT_IN_TOOLS = (
    *("exec_command", "write_stdin", "kill_process", "FileRead", "Edit", "Write"),
    *("Grep", "Glob", "TodoWrite"),
)
_TOOL_ALIASES = {"Bash": "exec_command", "Read": "FileRead"}  # Claude Code's names, as in rules

Check = Callable[..., Any]  # returns the value to use, or raises ValueError saying what it must be


class _WrongItem(ValueError):
    def __init__(self, error: ValueError, item: object) -> None:
        super().__init__(*error.args)
        self.item = item


def one_of(*choices: str) -> Check:
    def check(value: object) -> str:
        for choice in choices:
            if isinstance(value, str) and value.strip().lower() == choice.lower():
                return choice
        raise ValueError(f"one of {', '.join(choices)}")

    return check


def number(kind: type, minimum: float, maximum: float = 1e12) -> Check:
    def check(value: object) -> object:
        text, found = str(value).strip().replace("_", ""), 0.0
        if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text):
            found = float(text)
            if math.isfinite(found) and minimum <= found <= maximum and (kind is float or found.is_integer()):
                return kind(found)
        bounds = (
            f"from {minimum:g} to {maximum:.0f}" if maximum < 1e12 or found > maximum else f"of at least {minimum:g}"
        )
        raise ValueError(f"a {'whole ' * (kind is int)}number {bounds}")

    return check


port = number(int, 1, 65_535)


def boolean(value: object) -> bool:
    if str(value).strip().lower() in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        return str(value).strip().lower() in ("true", "1", "yes", "on")
    raise ValueError("true or false")


def name(value: object) -> str:
    if isinstance(value, str) and value.strip().isprintable() and value.strip():
        return value.strip()
    raise ValueError("text")


def command(value: object) -> str:
    if isinstance(value, str) and value.strip():  # an unset variable in a script must not pass for a check
        return value
    raise ValueError("a shell command")


def prose(value: object) -> str:
    if isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value):
        return value.strip()
    raise ValueError("UTF-8 text")


def prompt_file(value: object, home: str, cwd: str = ".") -> str:
    """Symlinks stay, since a pipe such as /dev/fd/63 has no real path."""
    return DEFAULT if value == DEFAULT else str(Path(cwd, expand_user(name(value), home)).absolute())


def tool_names(value: object) -> tuple[str, ...] | None:
    given = [value] if isinstance(value, str) else value
    if not (isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)):
        raise ValueError("a list of tools' names")
    names = sorted({_TOOL_ALIASES.get(word, word) for each in given for word in each.replace(",", " ").split()})
    return None if names == [DEFAULT] else tuple(names)


def provider(value: object) -> object:
    return one_of(*PRESETS)(PROVIDER_ALIASES.get(str(value).strip().lower(), value))


def url(value: object) -> str:
    if re.fullmatch(r"https?://(\[[\da-fA-F:.]+\]|[\w.-]+)(:\d{1,5})?(/[^\s?#]*)?", text := str(value).strip()):
        with suppress(ValueError):
            _check_address(urlsplit(text))
            return text.rstrip("/")
    raise ValueError("a URL such as http://localhost:8000/v1, with no password or query in it")


def _check_address(parts: SplitResult) -> None:
    host = parts.hostname or ""
    if re.fullmatch(r"\d+(\.\d+){3}", host) or ":" in host:
        ipaddress.ip_address(host)
    if not host.encode("idna") or parts.port == 0:  # each raises ValueError for what cannot be connected to
        raise ValueError


def each(check: Check, what: str) -> Check:
    def check_all(values: object, **context: str) -> tuple[object, ...]:
        if not isinstance(values, list | tuple):
            raise ValueError(f"a list of {what}")
        return tuple(check_one(value, **context) for value in values)

    def check_one(value: object, **context: str) -> object:
        try:
            return check(value, **context)
        except ValueError as error:
            raise _WrongItem(error, value) from None

    return check_all


def rule(value: object) -> object:
    if isinstance(value, str) and parse_rule(value):
        return value
    raise ValueError("rules such as exec_command(git push), Edit(docs/*), FileRead(.env) or mcp.SERVER.TOOL")


def command_rule(value: object) -> object:
    if isinstance(value, str) and (parsed := parse_rule(value)) and parsed.subject == "command":
        return value
    raise ValueError("rules about commands, such as exec_command(git push)")


def path(value: object, home: str, cwd: str = ".") -> str:
    return os.path.realpath(os.path.join(cwd, expand_user(name(value), home)))


def folder(value: object, home: str, cwd: str = ".") -> str:
    found = path(value, home, cwd)
    if value == ".git" and (top := nearest_with((".git",), Path(found).parent, {"HOME": home})):
        found = found if os.path.exists(found) else os.path.realpath(top / ".git")  # as git looks for it
    if os.path.isdir(found):
        return found
    if os.path.basename(found) == ".git":  # in a worktree or a submodule, a file that names the folder
        with suppress(OSError, UnicodeError), open(found) as file:
            named = os.path.join(os.path.dirname(found), file.readline().removeprefix("gitdir: ").rstrip("\n"))
            if os.path.isfile(f"{named}/HEAD"):
                return os.path.realpath(named)
    raise ValueError("a folder that exists")


def ablations(values: Sequence[str]) -> tuple[object, ...]:
    names = [name for value in values for name in value.split(",")]
    return tuple(each(one_of(*get_args(settings.Ablation)), "names")(names))


class Option(NamedTuple):
    field: str
    check: Check
    key: str = ""  # in config.toml
    variable: str = ""
    has_paths: bool = False

    def parse(self, value: object, where: str, user_home: str, cwd: str = ".") -> Any:
        return checked(partial(self.check, home=user_home, cwd=cwd) if self.has_paths else self.check, value, where)


OPTIONS = [
    Option("provider", provider, "model_provider", "AGENC_PROVIDER"),
    Option("model", name, "model", "AGENC_MODEL"),
    Option("base_url", url, "base_url"),
    Option("reasoning_effort", one_of(*get_args(settings.Effort)), "reasoning_effort", "AGENC_EFFORT_LEVEL"),
    Option("context_window", number(int, 1_000), "context_window"),
    Option("max_output_tokens", number(int, 1), "max_output_tokens", "AGENC_MAX_OUTPUT_TOKENS"),
    Option("stall_timeout", number(float, 0.01, 86_400), "stall_timeout"),
    Option("max_retries", number(int, 0), "max_retries"),
    Option("images", boolean, "model_takes_images"),
    Option("light", boolean, "light_mode"),
    Option("system_prompt_file", prompt_file, "system_prompt_file", has_paths=True),
    Option("append_system_prompt", prose, "append_system_prompt"),
    Option("tools", tool_names, "tools"),
    Option("load_skills", boolean, "load_skills"),
    Option("skills_dirs", each(folder, "folders"), "skills_dirs", has_paths=True),
    Option("output_format", one_of(*get_args(settings.OutputFormat))),
    Option("completion_contract", boolean, "completion_contract", "AGENC_COMPLETION_CONTRACT"),
    Option("completion_gate", one_of(*get_args(settings.GateMode)), "completion_gate.mode"),
    Option("gate_rounds", number(int, 1, 3), "completion_gate.max_rounds"),
    Option("check", command),
    Option("check_timeout", number(float, 0.01, 86_400)),
    Option("permission_mode", one_of(*get_args(settings.PermissionMode)), "permissions.defaultMode"),
    Option("allow", each(rule, "rules"), "permissions.allow"),
    Option("allow_unsandboxed", each(command_rule, "rules"), "permissions.allow_unsandboxed"),
    Option("deny", each(rule, "rules"), "permissions.deny"),
    Option("sandbox_mode", one_of(*get_args(settings.SandboxMode)), "sandbox_mode"),
    Option("network", boolean, "sandbox.network"),
    Option("add_dirs", each(folder, "folders"), "sandbox.add_dirs", has_paths=True),
    Option("pass_env", each(name, "names"), "sandbox.pass_env"),
    Option("allow_read", each(path, "paths"), "sandbox.allow_read", has_paths=True),
    Option("sockets", each(path, "paths"), "sandbox.sockets", has_paths=True),
    Option("forward_ports", each(port, "ports")),
    Option("budget", one_of(*BUDGETS), "budget_level"),
    Option("token_budget", number(int, 0), "task_token_budget"),
    Option("max_calls", number(int, 0), "task_max_calls"),
    Option("max_calls", number(int, 0), "max_turns"),
    Option("max_budget_usd", number(float, 0), "max_budget_usd", "AGENC_MAX_BUDGET_USD"),
    Option("deadline_reserve", number(float, 0)),
    Option("stop_services", boolean, "stop_services"),
    Option("capture", boolean, "capture_workspace"),
    Option("ablate", ablations),
    Option("instruction_bytes", number(int, 0, 2**24), "project_doc_max_bytes"),
]


def checked(check: Check, value: object, where: str) -> Any:
    try:
        return check(value)
    except ValueError as error:
        value = error.item if isinstance(error, _WrongItem) else value
        shown = "" if check is url and re.search("[@?]", str(value)) else f", not {value!r:.80}"
        raise BadInput(f"{where} must be {error}{shown}.") from None


def did_you_mean(key: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    found = get_close_matches(key, known, n=1)
    return f" Did you mean {found[0]}?" if found else ""


def parse_deadline(text: str, now: float) -> float:
    """`+SECONDS` from `now`, or an ISO 8601 time with a zone."""
    if found := re.fullmatch(r"\+(\d{1,9}(?:\.\d+)?)([smh]?)", text.strip()):
        deadline = now + float(found[1]) * {"m": 60, "h": 3_600}.get(found[2], 1)
    else:
        try:
            moment = datetime.fromisoformat(text.strip())
        except ValueError:
            moment = None
        if moment is None or moment.tzinfo is None:
            forms = "+90, +15m, +2h or a time with a zone (2030-01-31T18:00:00Z)"
            raise BadInput(f"--deadline must be like {forms}, not {text!r}.")
        deadline = moment.timestamp()
    if deadline <= now:
        raise BadInput(f"--deadline {text} has already passed. Give a later one.")
    return round(deadline, 3)
