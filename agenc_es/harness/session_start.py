"""The events that come before a run's first turn: a new session's start, or what an earlier run left behind."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from attrs import evolve

from agenc_es import __version__
from agenc_es.config.instructions import for_session
from agenc_es.events.facts import Output
from agenc_es.events.host import Workspace
from agenc_es.events.parts import parse_arguments
from agenc_es.events.types import ProcessEnded, ProcessStarted, RunResumed, SessionStarted
from agenc_es.projections.state import State
from agenc_es.system import command_logs, services
from agenc_es.util.redaction import Redactor


def start(
    workspace: Workspace,
    home: Path,
    instruction_bytes: int,
    redactor: Redactor,
    environment: Mapping[str, str] = os.environ,
) -> SessionStarted:
    found = for_session(home, workspace, instruction_bytes, environment)
    instructions = tuple(evolve(each, text=redactor.clean_text(each.text)) for each in found)
    return SessionStarted(
        version=__version__, seed=secrets.randbits(48), workspace=workspace, instructions=instructions
    )


def resume(state: State, outputs: Path) -> RunResumed:
    return RunResumed(version=__version__, output=_interrupted_output(state, outputs))


def check_processes(state: State) -> tuple[dict[int, ProcessStarted], list[ProcessEnded]]:
    """Return the services that still run, and an end event for every other process that the log has as running."""
    running = {number: each for number, each in state.processes.items() if each.detached and services.pids(each)}
    return running, [
        ProcessEnded(process=each, stopped_by="unknown") for each in state.processes if each not in running
    ]


def _interrupted_output(state: State, outputs: Path) -> Output:
    """The output of the command that a crash cut off. For `write_stdin`, that is the command it was waiting for."""
    if not (state.in_turn and state.turn.batch and state.turn.batch.permission):
        return Output()
    number = state.tool_calls
    if (call := state.turn.batch.current).name == "write_stdin":
        number = int(float(parse_arguments(call.arguments)["session_id"]))
    return command_logs.read(command_logs.path_of(outputs, number))
