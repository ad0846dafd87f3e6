"""The table of detectors. A detector is a function, named for its kind of finding, from a `Run` to a finding or None.

To add one, write it in the module for its subject, list it in `DETECTORS`, and add its row to docs/debugging.md.
It sets `primary=False` unless its finding alone could account for the outcome. Only the first finding stays primary.
"""

from collections.abc import Callable

from attrs import evolve

from agenc_es.diagnosis import queries
from agenc_es.diagnosis.detectors import (
    damaged_calls,
    hooks,
    last_reply,
    leaked_answers,
    limits,
    model_behaviour,
    provider,
    shell,
    trial,
    verifier,
)
from agenc_es.diagnosis.finding import Finding
from agenc_es.projections import positions
from agenc_es.projections.positions import Position
from agenc_es.projections.run import Run
from agenc_es.util.words import quote

Detector = Callable[[Run], Finding | None]

# In order of priority: faults of set-up, then what ended the run, then mistakes during it, and last their symptoms.
DETECTORS: tuple[Detector, ...] = (
    trial.not_started,
    verifier.verifier_broken,
    trial.agent_killed,
    provider.context_overflow,
    provider.stream_cut,
    provider.provider_error,
    trial.agent_crashed,
    trial.unfinished,
    damaged_calls.damaged_calls,
    last_reply.empty_reply,
    model_behaviour.malformed_calls,
    model_behaviour.loop,
    limits.timeout,
    limits.budget,
    shell.service_stopped,
    hooks.hook_blocked,
    shell.command_refused,
    model_behaviour.unchecked_finish,
    verifier.tests_failed,
    trial.ungraded,
    leaked_answers.saw_answers,
    provider.cache_break,
)
# A run that passed is checked only by these.
PASS_DETECTORS: tuple[Detector, ...] = (leaked_answers.saw_answers, limits.timeout)


def explain(run: Run) -> list[Finding]:
    """Empty for a clean run. Otherwise the first finding, and no other, is primary."""
    detectors = PASS_DETECTORS if queries.passed(run) else DETECTORS
    found = [evolve(finding, kind=detect.__name__) for detect in detectors if (finding := detect(run))]
    found.sort(key=lambda finding: not finding.primary)
    if queries.failed(run) and not (found and found[0].primary):
        found.insert(0, _unexplained(run))
    steps = positions.of_steps(run) if found else {}
    return [
        evolve(finding, primary=place == 0, **steps.get(finding.at or 0, Position(finding.at))._asdict())
        for place, finding in enumerate(found)
    ]


def _unexplained(run: Run) -> Finding:
    evidence = [queries.end_message(run), quote(run.trial.unread) if run.trial else ""]
    if run.trial and run.trial.reward is not None:
        evidence += [f"reward {run.trial.reward:g}", *queries.lines(run.trial.verifier_output)[-3:]]
    return Finding(
        kind="unexplained",
        side="unknown",
        message="The run failed, and nothing in its record says why.",
        evidence="\n".join(filter(None, evidence)),
        next="Read its last steps with `agenc view`, or compare it with a run that passed with `agenc diff`.",
    )
