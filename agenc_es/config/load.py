"""Settings from every source. Later wins: the user's config, the project's, --config, the environment, flags."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from attrs import frozen

from agenc_es.config import files, models, trust
from agenc_es.config.files import Layer
from agenc_es.config.keys import Keys
from agenc_es.config.options import BUDGETS, OPTIONS, checked
from agenc_es.events.parts import Price
from agenc_es.events.settings import Server, Settings

_MODE = ("permission_mode", "sandbox_mode")
_RESUMED = (*models.FIELDS, *_MODE, "reasoning_effort", "stall_timeout", "network", "add_dirs", "capture", "light")
_ADDED_UP = ("allow", "deny", "add_dirs")


@frozen(kw_only=True)
class Config:
    """A turn's settings, and what shapes the facts that it will record."""

    settings: Settings
    prices: Mapping[str, Price]
    instruction_bytes: int
    servers: tuple[Server, ...] = ()


def load(
    flags: Layer,
    *,
    home: Path,
    root: str,
    environment: Mapping[str, str],
    keys: Keys,
    warn: Callable[[str], None],
    extra_file: Path | None = None,
    recorded: Layer | None = None,
) -> Config:
    """`recorded` is what a resumed session used: it beats everything but flags."""
    paths = [path] if os.path.lexists(path := home / "config.toml") else []
    if project := trust.config_files(root, home):
        if trust.is_trusted(root, home):
            paths += project
        else:
            warn(f"{project[0]} was ignored: it is not trusted as it stands. Read it, then run `agenc trust`.")
    layers = [files.read(path, warn) for path in [*paths, *([extra_file] if extra_file else [])]]
    layers.append(_from_environment(environment))
    if recorded:
        new_mode = any(field in flags for field in _MODE)
        layers.append({field: value for field, value in recorded.items() if not (new_mode and field in _MODE)})
    layers.append(flags)

    merged: Layer = {}
    for layer in layers:
        for field, value in layer.items():
            if field in _ADDED_UP:
                merged[field] = tuple(dict.fromkeys((*merged.get(field, ()), *value)))
            elif field in ("prices", "servers"):
                merged[field] = merged.get(field, {}) | value
            elif field == "budget":
                merged["token_budget"] = layer.get("token_budget", BUDGETS[value])
            elif field not in models.FIELDS:
                merged[field] = value
    prices, instruction_bytes = merged.pop("prices", {}), merged.pop("instruction_bytes", 32_768)
    servers = tuple(filter(None, merged.pop("servers", {}).values()))
    merged |= models.choose(layers, environment, keys)
    return Config(
        settings=Settings(**merged, chosen=tuple(sorted(merged))),
        prices=prices,
        instruction_bytes=instruction_bytes,
        servers=servers,
    )


def to_resume(settings: Settings | None) -> Layer:
    """The model and the mode go on. Limits, the output format and ablations belong to one run."""
    return {field: getattr(settings, field) for field in _RESUMED if field in settings.chosen} if settings else {}


def _from_environment(environment: Mapping[str, str]) -> Layer:
    return {
        option.field: checked(option.check, environment[option.variable], option.variable)
        for option in OPTIONS
        if environment.get(option.variable, "").strip()
    }
