"""Which verdict a change to the harness gets, and how it is shown."""

import itertools

import pytest
from attrs import evolve

import agenc_es
from agenc_es import AgencError, Fault, replay_transcript
from agenc_es.events import types as e
from agenc_es.harness import compaction_prompts, context_size, prompts, retries
from agenc_es.providers import failures
from agenc_es.replay import recovery
from agenc_es.store import transcript
from agenc_es.tools import command_result
from tests.rig import model
from tests.rig.agenc import DONE, WIRES
from tests.rig.files import FIXTURES
from tests.rig.model import Reply, in_order
from tests.rig.simulation import Simulation, is_summary

STEPS = [Reply("Looking.", shell="print 3000")] * 3


@pytest.fixture
def new_prompt(monkeypatch):
    def change():
        monkeypatch.setattr(prompts, "_ROLE", prompts._ROLE.replace("short and plain", "brief"))

    return change


def test_a_prompt_edit_shows_as_the_lines_that_differ_and_is_only_wording(store, new_prompt):
    sim = Simulation(store, in_order([*STEPS, DONE]))
    sim.turn("Go.")
    new_prompt()

    difference = sim.replay().difference

    assert difference.at == 3 and len(difference.diff.split("\n")) < 8
    assert "short and plain." in difference.diff and "Keep messages brief." in difference.diff
    assert sim.replay(ignore_wording=True).verdict == "identical"


def test_a_change_to_how_output_is_shown_is_caught_at_the_result(store, monkeypatch):
    sim = Simulation(store, in_order([*STEPS, DONE]))
    sim.turn("Go.")
    monkeypatch.setattr(command_result.terminal_text, "shown", lambda *_: "nothing")

    difference = sim.replay().difference

    assert difference.recorded == "tool_finished (ok)" and difference.diff.endswith("more lines")


def test_a_changed_decision_diverges_even_when_wording_is_ignored_or_the_run_succeeded(store, monkeypatch):
    sim = Simulation(store, in_order([Reply(fault=model.Fault("http", 500)), DONE]))
    sim.turn("Go.")
    monkeypatch.setattr(retries, "FIRST_DELAY", 9.0)

    assert sim.replay(ignore_wording=True).verdict == "diverged"


def test_a_crash_in_todays_harness_is_a_divergence(store, monkeypatch):
    sim = Simulation(store, in_order([*STEPS, DONE]))
    sim.turn("Go.")
    monkeypatch.setattr(command_result, "describe", None)

    assert "crashed: TypeError" in sim.replay().difference.today


def test_defaults_are_todays_and_choices_are_the_recordings(store):
    def recorded_with(chosen):
        sim = Simulation(store, lambda request: Reply(fault=model.Fault("http", 500)), max_retries=1)
        sim.chosen = chosen
        assert sim.turn("Go.").exit_code == 1
        return sim.replay().verdict

    assert recorded_with(None) == "identical"
    assert recorded_with(("permission_mode", "sandbox_mode", "output_format")) == "recovered"


def test_reading_a_fatal_error_differently_but_still_failing_is_no_recovery(store, monkeypatch):
    sim = Simulation(store, in_order([*STEPS, Reply(fault=model.Fault("http", 401))]))
    sim.turn("Go.")
    monkeypatch.setattr(failures, "_kind", lambda *_: "bad_request")

    replayed = sim.replay()

    assert replayed.verdict == "diverged" and "ends with provider_error" in replayed.note


@pytest.mark.parametrize("status", [400, 401, 402, 403, 404])
@pytest.mark.parametrize("mistake", ["reads it as passing", "retries whatever it reads", "reports success"])
def test_a_permanent_refusal_is_given_again_so_getting_past_it_is_no_recovery(store, monkeypatch, status, mistake):
    sim = Simulation(store, in_order([STEPS[0], Reply(fault=model.Fault("http", status))]))
    assert sim.turn("Go.").reason == "provider_error"
    after = retries.after
    if mistake == "reads it as passing":
        monkeypatch.setattr(failures, "_kind", lambda *_: "server_error")
    elif mistake == "retries whatever it reads":
        monkeypatch.setattr(retries, "after", lambda state, failure: after(state, evolve(failure, retryable=True)))
    else:
        monkeypatch.setattr(failures, "_message", lambda _: "other words")
        monkeypatch.setattr(retries, "after", lambda *_: e.TurnEnded(reason="completed", exit_code=0, message=""))

    replayed = sim.replay()

    assert replayed.verdict == "diverged" and "refusal is permanent" in replayed.note
    statuses = [x.event.exchange.status for x in replayed.records if isinstance(x.event, e.ModelFailed)]
    assert statuses == [status] * (1 if mistake == "reports success" else 16)


@pytest.mark.parametrize("kind", ["auth", "no_credit"])
def test_an_injected_refusal_is_permanent_too_even_for_a_harness_that_never_gives_up(monkeypatch, kind):
    monkeypatch.setattr(retries, "after", lambda _, x: e.RetryScheduled(cause=x.kind, attempt=1, delay=1.0))
    monkeypatch.setattr(recovery, "MAX_REFUSALS", 5)

    result = replay_transcript(FIXTURES / "real-run-command.jsonl", fault=Fault(kind, at=2))

    assert result.verdict == "diverged" and "asks without end" in result.note


def overflowed(store, provider="openai-compatible", **settings):
    steps = itertools.count()
    script = lambda request: Reply("Summary.") if is_summary(request) else Reply(shell=f"print {3000 + next(steps)}")  # noqa: E731
    sim = Simulation(store, script, window=40_000, provider=provider, **settings)
    assert sim.turn("Go.", ablate=("compaction-split",)).reason == "context_overflow"
    return sim


@pytest.mark.parametrize("provider", WIRES.values())
@pytest.mark.parametrize("context_window", [None, 40_000])
def test_an_overflow_is_recovered_with_requests_that_fit_the_recorded_provider(store, provider, context_window):
    sim = overflowed(store, provider, context_window=context_window)

    replayed = sim.replay(ablate=())

    assert replayed.verdict == "recovered"
    assert replayed.records[-1].event.size < len(sim.refused[0].raw)


def test_a_compaction_whose_requests_do_not_fit_is_refused_and_is_no_recovery(store, monkeypatch):
    sim = overflowed(store, context_window=40_000)
    monkeypatch.setattr(compaction_prompts, "_SUMMARISER", "x" * 200_000)
    monkeypatch.setattr(context_size, "TRIGGER", 2.0)

    replayed = sim.replay(ablate=())

    assert replayed.verdict == "diverged" and "ends with context_overflow" in replayed.note


@pytest.mark.parametrize("provider", WIRES.values())
def test_every_kind_of_fault_can_be_injected_and_is_read_as_that_kind(store, tmp_path, provider):
    sim = Simulation(store, in_order([*STEPS, DONE]), provider=provider)
    sim.turn("Go.")
    (path := tmp_path / "run.jsonl").write_text(
        "".join(transcript.lines(transcript.Transcript(store.load(sim.session)), with_files=False))
    )
    passing = "truncated stall stream_error rate_limit overload server_error empty connection context_overflow"

    for kind in [*passing.split(), "auth", "no_credit"]:
        result = replay_transcript(path, fault=Fault(kind, at=3))

        assert [event.data["kind"] for event in result.events if event.type == "model_failed"] == [kind]
        assert (result.verdict, result.passed) == (("recovered", True) if kind in passing else ("diverged", False))
        assert sum(event.type == "tool_finished" for event in result.events) == (3 if kind in passing else 2)


def test_an_outage_is_survived_up_to_the_limit_and_only_with_the_fix():
    path, cut = FIXTURES / "real-run-command.jsonl", Fault("truncated", at=2, times=15)

    assert replay_transcript(path, fault=cut).verdict == "recovered"
    assert replay_transcript(path, fault=evolve(cut, times=16)).verdict == "diverged"
    assert replay_transcript(path, fault=cut, ablate=["stream-retry"]).verdict == "diverged"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"fault": Fault("stall", at=3)}, "no request 3"),
        (lambda: {"fault": Fault("gremlins", at=1)}, "no fault 'gremlins'"),
        (lambda: {"ablate": ["everything"]}, "no ablation 'everything'"),
        (lambda: {"check": "true"}, "Add --execute"),
    ],
)
def test_the_api_refuses_what_it_cannot_do(options, message):
    with pytest.raises(AgencError, match=message):
        replay_transcript(FIXTURES / "real-run-command.jsonl", **options())


def test_the_public_names_are_all_there():
    released = {"AgencError", "Fault", "ReplayResult", "ReplayedEvent", "__version__", "replay_transcript"}

    assert released <= set(agenc_es.__all__) <= set(dir(agenc_es))
    assert all(getattr(agenc_es, name) for name in agenc_es.__all__)


def test_saving_a_call_in_a_run_that_spent_its_budget_is_no_recovery(store):
    script = lambda request: Reply("Summary.") if is_summary(request) else STEPS[0]  # noqa: E731
    sim = Simulation(store, script, context_window=12_000, max_calls=8)
    assert sim.turn("Go.").reason == "task_budget"

    assert sim.replay(ablate=("compaction-split",), ignore_wording=True).verdict == "diverged"
