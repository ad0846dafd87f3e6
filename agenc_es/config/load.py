"""Settings from every source. Later wins: the user's config, the project's, --config, the environment, flags."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from pathlib import Path

from attrs import Factory, evolve, frozen

from agenc_es.config import (
    claude_hooks,
    claude_settings,
    disk,
    enclosing,
    files,
    guards,
    mcp_json,
    models,
    own_prompt,
    skills,
    trust,
)
from agenc_es.config.files import Layer
from agenc_es.config.home import user_home
from agenc_es.config.keys import Keys
from agenc_es.config.options import BUDGETS, OPTIONS, checked
from agenc_es.config.project import workspace_at
from agenc_es.config.servers import McpServer
from agenc_es.events.hooks import Hook
from agenc_es.events.host import Workspace
from agenc_es.events.parts import Price
from agenc_es.events.settings import Settings
from agenc_es.util.errors import BadInput

_GRANTS = ("add_dirs", "pass_env", "allow_read", "sockets")
_ACCUMULATED = ("allow", "allow_unsandboxed", "deny", "hooks", "skills_dirs", *_GRANTS)
_SESSION_FIELDS = (
    "reasoning_effort",
    "stall_timeout",
    "capture",
    "light",
    "load_skills",
    "skills_dirs",
    *own_prompt.FIELDS,
)
_RESUMED = (*models.FIELDS, *_SESSION_FIELDS, *_GRANTS, *guards.FIELDS, "deny", "tool_filters")


@frozen(kw_only=True)
class Config:
    """A turn's settings, which are recorded, and the configuration that is not recorded as it stands."""

    settings: Settings
    prices: Mapping[str, Price]
    instruction_bytes: int
    servers: tuple[McpServer, ...] = ()
    hooks: tuple[Hook, ...] = ()


@frozen(kw_only=True)
class SessionOptions:
    """Everything that configures a session, besides its own log and the config files."""

    environment: Mapping[str, str]
    home: Path  # agenc's own folder
    cwd: str  # where a new session starts
    flags: Layer
    extra_file: Path | None = None  # --config
    ignore_project: bool = False
    ignored_root: str = ""  # one project whose config the user chose to run without
    read_once: Callable[[Path], str] = Factory(lambda: cache(disk.read))  # for a pipe, which cannot be read again

    def workspace(self) -> Workspace:
        return workspace_at(self.cwd, self.environment)

    def ignores(self, root: str) -> bool:
        """Whether the run does without the config of the project at `root`."""
        return self.ignore_project or root == self.ignored_root


def load(options: SessionOptions, root: str, keys: Keys, warn: Callable[[str], None], recorded: Layer) -> Config:
    """`recorded` is what a resumed session used. It beats everything but flags; of two guards, the stricter holds."""
    home, environment, extra_file = options.home, options.environment, options.extra_file
    parse = partial(files.parse, warn=warn, user_home=user_home(environment), cwd=options.cwd)

    def read(path: Path) -> str:
        return disk.read(path) if os.path.isfile(path) else options.read_once(path)

    user = parse(disk.read(path), path) if os.path.lexists(path := home / "config.toml") else {}
    ignored = options.ignores(root)
    contents = {} if ignored else trust.read_trusted(root, home).contents
    project = [parse(content, path) for path, content in contents.items()]
    for layer in project:
        own_prompt.require_file_within(root, layer)
    extra = parse(read(extra_file), extra_file) if extra_file else {}
    denied: tuple[str, ...] = ()
    if not options.ignore_project:
        denied = (*enclosing.deny_rules(root, environment), *claude_settings.deny_rules(root, warn, environment))
    layers = [
        user,
        *project,
        {} if ignored else {"hooks": claude_hooks.read(root, home, warn)},
        extra,
        guards.stricter(recorded, _merged([user, *project, extra]), extra),
        _from_environment(environment),
        {field: value for field, value in recorded.items() if field not in guards.FIELDS},
        {"deny": denied} if denied else {},
        options.flags,
    ]
    merged = _merged(layers)
    for gone in [folder for folder in merged.get("add_dirs", ()) if not os.path.isdir(folder)]:  # a resumed session's
        warn(f"The added folder {gone} is gone, so it is left out. If it has moved, give --add-dir again.")
        merged["add_dirs"] = tuple(folder for folder in merged["add_dirs"] if folder != gone)
    prices, instruction_bytes = merged.pop("prices", {}), merged.pop("instruction_bytes", 32_768)
    # The user's own file is read by every run, so only the other files' filters need recording.
    filters = (*recorded.get("tool_filters", ()), *guards.filters_of(_merged([*project, extra]).get("servers", {})))
    if filters:
        merged["tool_filters"] = tuple(dict.fromkeys(filters))
    hooks = merged.pop("hooks", ())
    keys.use_headers(merged.pop("headers", {}))
    shared = {} if options.ignore_project else mcp_json.read(root, home, keys.withheld(), warn)
    configured = filter(None, (shared | merged.pop("servers", {})).values())
    servers = tuple(filter(None, (guards.filtered(server, filters) for server in configured)))
    if keys.redactor.clean_text(check := merged.get("check", "")) != check:
        raise BadInput("--check holds an API key, and would be recorded and shown to the model. Take the key out.")
    if merged.pop("system_prompt_file", None):
        merged["system_prompt"] = own_prompt.system_prompt(layers, read)
    merged |= {x: keys.redactor.clean_text(merged[x]) for x in ("system_prompt", "append_system_prompt") if x in merged}
    if (tools := merged.get("tools")) is not None:
        if tools != recorded.get("tools"):  # a resumed session may have lost a server
            own_prompt.check_tools(tools, [server.name for server in servers])
        if "exec_command" not in tools:  # the gate asks the model to run a check
            merged["completion_gate"] = "never"
    merged |= models.choose(layers, environment, keys)
    settings = Settings(**merged, chosen=tuple(sorted(merged)))
    if found := skills.find(settings, root, user_home(environment), home, warn):
        found = tuple(evolve(each, description=keys.redactor.clean_text(each.description)) for each in found)
        settings = evolve(settings, skills=found, chosen=tuple(sorted([*merged, "skills"])))
    return Config(
        settings=settings,
        prices=prices,
        instruction_bytes=instruction_bytes,
        servers=servers,
        hooks=hooks,
    )


def resumed_settings(settings: Settings | None) -> Layer:
    """What a resumed session keeps: its model, prompt and guards; not allow rules, a bypass, limits or ablations."""
    if not settings:
        return {}
    fields = [field for field in _RESUMED if field in settings.chosen and field not in guards.bypass_fields(settings)]
    return {field: getattr(settings, field) for field in fields}


def _merged(layers: Iterable[Layer]) -> Layer:
    """Merge every field but those that choose the model, which `models.choose` handles."""
    merged: Layer = {}
    for layer in layers:
        for field, value in layer.items():
            if field in _ACCUMULATED:
                merged[field] = tuple(dict.fromkeys((*merged.get(field, ()), *value)))
            elif field in ("prices", "servers", "headers"):
                merged[field] = merged.get(field, {}) | value
            elif field == "budget":
                merged["token_budget"] = layer.get("token_budget", BUDGETS[value])
            elif field not in models.FIELDS:
                merged[field] = value
    return merged


def _from_environment(environment: Mapping[str, str]) -> Layer:
    return {
        option.field: checked(option.check, environment[option.variable], option.variable)
        for option in OPTIONS
        if environment.get(option.variable, "").strip()
    }
