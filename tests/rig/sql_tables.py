"""Reading the store's tables for analysis as a user does: with a connection that has nothing of agenc's."""

import json
import sqlite3
from contextlib import closing

from pytest import approx

TABLES = ("turns", "model_calls", "tool_calls")
_TOKENS = ("input_tokens", "cached_tokens", "output_tokens")


def query(home, sql, *parameters):
    with closing(sqlite3.connect(home / "events.db", isolation_level=None)) as db:
        return db.execute(sql, parameters).fetchall()


def everything(home):
    return {table: query(home, f"SELECT * FROM {table} ORDER BY 1, 2, 3") for table in TABLES}


def assert_agrees(home, listed, *, itemised=True):
    """`listed` is a row of `agenc ls --json`. An `itemised` record states no total beyond the sum of its calls."""

    def one(expression, table):
        return query(home, f"SELECT {expression} FROM {table} WHERE session = ?", listed["id"])[0][0]

    for name in ("model_calls", "tool_calls"):
        assert one("count(*)", name) == one(f"total({name})", "turns") == listed[name], name
    for table in ("turns", "model_calls") if itemised else ("turns",):
        assert [one(f"total({name})", table) for name in _TOKENS] == [listed[name] or 0 for name in _TOKENS], table
        if listed["cost_usd"] is not None:
            assert one("total(cost_usd)", table) == approx(listed["cost_usd"], abs=1e-6), table
    if listed["input_tokens"] is None:
        assert one("count(input_tokens)", "turns") == 0
    if listed["cost_usd"] is None:
        assert one("count(*) = 0 OR count(cost_usd) < count(*)", "turns")
    assert one("total(NOT json_valid(arguments))", "tool_calls") == 0


def assert_all_agree(agenc, **options):
    """The tables are read first, since `agenc ls` would bring them up to date."""
    before, listed = everything(agenc.home), json.loads(agenc("ls", "--json").out)
    assert everything(agenc.home) == before
    for row in listed:
        assert_agrees(agenc.home, row, **options)
    assert agenc("verify").code == 0
    return listed
