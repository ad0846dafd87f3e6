"""Ages and dates, as `ls` and `prune` read them."""

from datetime import datetime

import pytest

from agenc_es.util.dates import parse_time
from agenc_es.util.errors import BadInput


def test_an_age_counts_back_and_a_date_is_local():
    def parse(text, **options):
        return parse_time(text, "--since", 1e9, **options)

    assert [1e9 - parse(age) for age in ("0d", "90m", "1.5h", "7d", "2w")] == [0, 5400, 5400, 604_800, 1_209_600]
    assert parse("2026-12-01") == datetime(2026, 12, 1).timestamp()
    assert parse("2026-12-31", end_of_day=True) == datetime(2027, 1, 1).timestamp()
    assert parse("2026-12-01 14:30", end_of_day=True) == datetime(2026, 12, 1, 14, 30).timestamp()
    assert parse("1970-01-01T01:00+01:00") == 0


@pytest.mark.parametrize(
    "text", ["", "30", "-1d", "3M", "1mo", "20261201", "2026-02-30", "12/01/2026", "9" * 400 + "d"]
)
def test_anything_else_is_refused_with_the_flag_and_examples(text):
    with pytest.raises(BadInput, match=r"--since .* is not an age or a date\. Give an age such as"):
        parse_time(text, "--since", 1e9)
