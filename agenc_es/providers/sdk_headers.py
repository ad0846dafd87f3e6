"""The headers that an SDK takes from variables. They may hold a token, so a run sends only its own environment's.

An SDK always reads `os.environ`. These functions give the default headers that undo that; `omit` is the SDK's marker
for a header to leave out.
"""

import os
from collections.abc import Mapping
from typing import Any

_OPENAI_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_REQUIRED = ("content-type", "anthropic-version")


def for_openai(environment: Mapping[str, str], key: str, omit: object) -> dict[str, Any]:
    def read(variables: Mapping[str, str]) -> dict[str, str]:
        account = {header: variables[name] for header, name in _OPENAI_ACCOUNT.items() if name in variables}
        return account | _parse(variables.get("OPENAI_CUSTOM_HEADERS", ""))

    return _replacing(read(os.environ), read(environment), {"Authorization": f"Bearer {key}"}, omit)


def for_anthropic(environment: Mapping[str, str], key: str, omit: object) -> dict[str, Any]:
    inherited, own = (_parse(variables.get("ANTHROPIC_CUSTOM_HEADERS", "")) for variables in (os.environ, environment))
    return _replacing(inherited, own, {"X-Api-Key": key}, omit)


def _parse(text: str) -> dict[str, str]:
    lines = (line.partition(":") for line in text.split("\n"))
    return {name.strip(): value.strip() for name, colon, value in lines if colon}


def _replacing(inherited: dict[str, str], own: dict[str, str], key: dict[str, str], omit: object) -> dict[str, Any]:
    if inherited == own:
        return {}
    wanted = {name.lower(): value for name, value in (*key.items(), *own.items())}
    # An SDK merges by exact name first, so each inherited header is overridden as it is spelt.
    return {
        name: wanted.get(name.lower(), omit)
        for name in (*inherited, *key, *own)
        if name.lower() in wanted or name.lower() not in _REQUIRED
    }
