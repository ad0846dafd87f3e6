"""`agenc replay --fault` on agenc's own runs."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.parts import ToolCall
from agenc_es.providers import reading
from agenc_es.replay.fault_responses import faulty
from agenc_es.replay.faults import Fault, exchange_for
from agenc_es.replay.sweep import RECOVERABLE, OwnSweep
from agenc_es.store import transcript
from tests.rig.agenc import WIRES

FIXTURES = Path(__file__).parents[2] / "fixtures/transcripts"
RUN = FIXTURES / "real-run-command.jsonl"


def test_agenc_recovers_from_every_fault_at_three_places_even_in_a_run_that_failed(agenc):
    runs = [FIXTURES / "detach-fixed.jsonl", FIXTURES / "stream-retry-failure.jsonl"]

    ran = agenc("replay", *runs, "--fault", "all", "--json")

    rows = json.loads(ran.out)
    assert (ran.code, {row["verdict"] for row in rows}) == (0, {"recovered"})
    cases = [(row["fault"], row["at"]) for row in rows if row["target"] == str(runs[0])]
    assert {kind for kind, _ in cases} == set(RECOVERABLE) and len(set(cases)) == len(cases) == 24


def test_without_its_stream_retry_agenc_fails_the_sweep(agenc, tmp_path):
    ran = agenc("replay", RUN, "--fault", "all", "--ablate", "stream-retry", "--junit", tmp_path / "out.xml")

    assert ran.code == 1
    assert "gave up          truncated@2          It ended with provider_error, exit 1" in ran.out
    cases = ElementTree.parse(tmp_path / "out.xml").findall("testcase")
    failed = {case.get("name"): failure.get("message") for case in cases for failure in case}
    assert failed == {"truncated@1": "gave up", "truncated@2": "gave up"} and len(cases) == 16


@pytest.mark.parametrize("verdict", ["ran half a call", "repeated a call"])
def test_a_harness_that_takes_a_cut_reply_for_a_whole_one_is_caught(monkeypatch, verdict):
    log, read = transcript.read(RUN).log, reading.read
    call = next(x.event for x in log.records if isinstance(x.event, e.ToolCalled))
    at, arguments = (1, call.arguments[:12] + '"}') if verdict == "ran half a call" else (2, call.arguments)

    def careless(exchange, *settings, **options):
        if exchange.ended == "broken":
            return e.ModelResponded(parts=(ToolCall("cut", call.name, arguments),), exchange=exchange)
        return read(exchange, *settings, **options)

    monkeypatch.setattr(reading, "read", careless)

    assert OwnSweep((), False).run(log, Fault("truncated", at)).verdict == verdict


def test_a_permanent_fault_ends_the_run_and_a_fault_past_a_divergence_is_not_judged(agenc):
    refused = agenc("replay", RUN, "--fault", "auth@1", "--fault", "overload@2")
    unreached = agenc("replay", FIXTURES / "stream-retry-fixed.jsonl", "--fault", "empty@3", "--ablate", "stream-retry")

    assert (refused.code, [line[:17].strip() for line in refused.out.splitlines()]) == (1, ["gave up", "recovered"])
    assert unreached.code == 1 and unreached.out.startswith("diverged") and "before the fault" in unreached.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fault", "cut"], "KIND is all, truncated"),
        (["--fault", "stall@0"], "counts requests from 1"),
        (["--fault", "stall@9"], "request 9"),
        (["--fault", "all", "--execute"], "--execute cannot be used with --fault"),
        (["--fault", "all", "--fault-wait", "5"], "another agent's command"),
        (["--fault-wait", "5"], "Add --fault"),
    ],
)
def test_a_sweep_that_cannot_be_run_says_why(agenc, flags, message):
    ran = agenc("replay", RUN, *flags)

    assert (ran.code, ran.out) == (2, "") and message in ran.err


@pytest.mark.parametrize("kind", ["rate_limit", "overload", "server_error", "context_overflow", "auth", "no_credit"])
def test_agenc_and_another_agent_get_the_same_error_and_it_reads_as_its_kind(kind):
    settings = next(x.event.settings for x in transcript.read(RUN).log.records if isinstance(x.event, e.TurnStarted))
    for wire, provider in WIRES.items():
        ours, theirs = exchange_for(Fault(kind, at=1), provider, None), faulty(kind, wire, b"", ())

        assert (ours.status, ours.body.read()) == (theirs.status, theirs.body)
        assert reading.read(ours, evolve(settings, provider=provider), now=0, request=1, used_ids=()).kind == kind
