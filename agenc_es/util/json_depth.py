"""A fixed limit on JSON nesting. Python's own depends on the caller's stack, so a replay could parse differently."""

import json
from collections.abc import Callable
from typing import Any

MAX_DEPTH = 100


def is_deeper(value: object, depth: int = MAX_DEPTH) -> bool:
    level = [value]
    for _ in range(depth + 1):
        if not (containers := [item for item in level if isinstance(item, (dict, list))]):
            return False
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return True


def loads(text: str, parse: Callable[[str], Any] = json.loads) -> Any:
    """Text that goes past the limit is a ValueError, like any other that `parse` cannot read."""
    try:
        value = parse(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if text.count("[") + text.count("{") > MAX_DEPTH and is_deeper(value):
        raise ValueError("nested too deeply")
    return value
