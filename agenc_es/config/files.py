"""One config.toml as a layer of settings."""

import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from agenc_es.config import disk, headers, hooks, options, safety_keys, servers
from agenc_es.config.options import OPTIONS, checked
from agenc_es.events.parts import Price
from agenc_es.util.errors import BadInput

_BY_KEY = {option.key: option for option in OPTIONS if option.key}
_TABLES = {key.partition(".")[0] for key in _BY_KEY if "." in key}
_BESIDE_FILE = ("system_prompt_file", "skills_dirs")  # a relative path in these starts at the file's folder
_IGNORED = ("config_version",)  # AgenC Core's config has it, and it changes nothing here

Layer = dict[str, Any]  # the settings that one source gives, by field name


def read(path: Path, warn: Callable[[str], None], user_home: str) -> Layer:
    return parse(disk.read(path), path, warn, user_home)


def parse(content: str, path: Path, warn: Callable[[str], None], user_home: str, cwd: str = ".") -> Layer:
    try:
        document = tomllib.loads(content)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}. Fix it, then run the command again.") from None
    layer: Layer = {}
    for key, value in _flattened(document):
        if key == "prices":
            layer["prices"] = _prices(value, path)
        elif key == "headers":
            layer["headers"] = headers.read(value, path)
        elif key == "hooks":
            layer["hooks"] = hooks.read(value, path, warn)
        elif key == "mcp_servers":
            layer["servers"] = servers.read(value, path, warn)
        elif key == "tools" and isinstance(value, dict) and not safety_keys.is_guard(key, value):  # Codex has one
            warn(f'{path}: the table [tools] is unknown, and was ignored. To choose tools, write tools = ["NAME"].')
        elif option := _BY_KEY.get(key):
            value = option.parse(value, f"{key} in {path}", user_home, str(path.parent) if key in _BESIDE_FILE else cwd)
            if option.field in layer:  # max_turns and task_max_calls are one cap, and the tighter holds
                value = min(filter(None, (value, layer[option.field])), default=0)
            layer[option.field] = value
        elif key in _TABLES:
            raise BadInput(f"{key} in {path} must be a table: write [{key}], with its keys on the lines below.")
        elif (key != "profiles" or "profile" in document) and safety_keys.is_guard(key, value):
            raise safety_keys.refusal(key, str(path), _suggestion(key))
        elif key not in _IGNORED:
            warn(f"{path}: the key {key} is unknown, and was ignored.{_suggestion(key)}")
    return layer


def _flattened(document: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if key in _TABLES and isinstance(value, dict):
            yield from ((f"{key}.{inner}", item) for inner, item in value.items())
        else:
            yield key, value


def _suggestion(key: str) -> str:
    table, _, inner = key.partition(".")
    if inner in _BY_KEY:
        return f" Move {inner} above [{table}] and every other table."
    return options.did_you_mean(key, [*_BY_KEY, *_TABLES, "mcp_servers", "headers", "hooks"])


def _prices(table: object, path: Path) -> dict[str, Price]:
    prices = {}
    for model, rates in table.items() if isinstance(table, dict) else [("MODEL", None)]:
        where = f'[prices."{model}"] in {path}'
        if not isinstance(rates, dict) or not {"input", "output"} <= rates.keys() <= set(Price.__annotations__):
            raise BadInput(
                f"{where} must give input and output, and may give cached and cache_write, in $ per million tokens."
            )
        given = {name: checked(options.number(float, 0), rate, f"{name} of {where}") for name, rate in rates.items()}
        prices[model] = Price(**{"cached": given["input"], "cache_write": given["input"]} | given)
    return prices
