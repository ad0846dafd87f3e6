"""Ages and dates as people type them."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from agenc_es.util.errors import BadInput

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def parse_time(text: str, flag: str, now: float, *, end_of_day: bool = False) -> float:
    """The time, in seconds since 1970, that an age (`7d`), a day (`2026-12-01`) or an ISO time names.

    A day is its first moment in local time, or with `end_of_day` the first moment of the next day.
    """
    typed = text.strip()
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhdwy])", typed):
        return now - float(age[1]) * _SECONDS[age[2]]
    if _DAY.match(typed):
        with suppress(ValueError, OverflowError, OSError):
            days = end_of_day and bool(_DAY.fullmatch(typed))
            return (datetime.fromisoformat(typed) + timedelta(days)).timestamp()
    raise BadInput(
        f"{flag} {text!r} is not an age or a date. Give an age such as 90m (minutes), 12h, 7d, 2w or 1y, "
        "or a local date such as 2026-12-01 or 2026-12-01T14:30."
    )
