"""From a run's flags to its options. The command line and `agenc_es.run` both give their settings here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agenc_es.config.home import agenc_home, user_home
from agenc_es.config.load import SessionOptions
from agenc_es.config.options import OPTIONS, parse_deadline
from agenc_es.util.errors import BadInput

FLAG_NAMES = {  # by field, where a flag is not named after its field
    "token_budget": "task-token-budget",
    "max_calls": "task-max-calls",
    "add_dirs": "add-dir",
    "forward_ports": "forward-port",
    "skills_dirs": "skills-dir",
    "load_skills": "skills",
    "network": "allow-network",
    "full_bypass": "dangerously-bypass-approvals-and-sandbox",
}


def options_from_flags(
    flags: Mapping[str, Any], environment: Mapping[str, str], cwd: str, started: float, *, headless: bool = True
) -> SessionOptions:
    """Check `flags`, which are keyed by field, by the rules of config.toml. A deadline counts from `started`."""
    layer: dict[str, Any] = {} if headless else {"headless": False}
    for setting in OPTIONS:
        if (value := flags.get(setting.field)) is not None and value != ():
            flag = FLAG_NAMES.get(setting.field, setting.field.replace("_", "-"))
            layer[setting.field] = setting.parse(value, f"--{flag}", user_home(environment), cwd)
    if "budget" in layer and "token_budget" in layer:
        raise BadInput("--budget and --task-token-budget both set the token budget. Give one of them.")
    if flags.get("deadline") is not None:
        layer["deadline"] = parse_deadline(flags["deadline"], started)
    if flags.get("bypass_approvals") or flags["full_bypass"]:
        if layer.setdefault("permission_mode", "bypassPermissions") != "bypassPermissions":
            bypass = FLAG_NAMES["full_bypass"] if flags["full_bypass"] else "bypass-approvals"
            raise BadInput(f"--{bypass} conflicts with --permission-mode {layer['permission_mode']}. Give one of them.")
        if flags["full_bypass"]:
            layer["sandbox_mode"] = "danger-full-access"
    return SessionOptions(
        environment=environment,
        home=agenc_home(environment),
        cwd=cwd,
        flags=layer,
        extra_file=Path(flags["config"]) if flags["config"] else None,
        ignore_project=flags["ignore_project_config"],
    )
