"""JSON that someone else wrote: parsed within limits, and read without trusting its types."""

import json
import math
from datetime import UTC, datetime
from typing import Any

from agenc_es.util import json_size
from agenc_es.util.errors import BadInput
from agenc_es.util.json_depth import MAX_DEPTH, is_deeper

_LARGEST = 2**53
LAST_TIME = 2**37  # the year 6325: any time before it can be shown in any zone

Json = dict[str, Any]


def parse(text: str, name: str, depth: int = MAX_DEPTH) -> Any:
    """A number that JSON cannot represent, such as NaN or 1e999, is kept as text."""
    json_size.require_within_limits(text, name)
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise _too_deep(name, depth) from None
    except ValueError as error:
        cause = error if isinstance(error, json.JSONDecodeError) else "a number is too long"
        raise BadInput(f"{name} is not valid JSON ({cause}). Is it cut short? Use another copy.") from None
    if text.count("[") + text.count("{") > depth and is_deeper(value, depth):
        raise _too_deep(name, depth)
    return value


def _too_deep(name: str, depth: int) -> BadInput:
    return BadInput(f"{name} is nested more than {depth} deep, the most that agenc reads. Is it the right file?")


def _finite(text: str) -> float | str:
    return value if math.isfinite(value := float(text)) else text


_DECODER = json.JSONDecoder(strict=False, parse_constant=str, parse_float=_finite)


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_number(value: object) -> float | None:
    try:
        number = float(value) if isinstance(value, str) else value
    except ValueError:
        return None
    return number if isinstance(number, int | float) and type(number) is not bool and abs(number) < _LARGEST else None


def as_count(value: object) -> int | None:
    return int(number) if (number := as_number(value)) is not None and number >= 0 else None


def as_time(value: object) -> float | None:
    """Seconds since the epoch, from ISO 8601 text. A time with no zone is taken as UTC."""
    try:
        moment = datetime.fromisoformat(as_text(value).replace("Z", "+00:00"))
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
    return seconds if 0 <= seconds < LAST_TIME else None


def at(value: object, *keys: str) -> Any:
    """The value at a path of keys, or None."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value
