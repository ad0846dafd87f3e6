"""One module for each command, imported only when it runs. `run.py` is the default: `agenc` and `agenc -p`.

To add a command, write NAME.py with a click command called NAME, and add its line to `COMMANDS_BY_JOB`.
"""

from importlib import import_module
from keyword import iskeyword

import click

# The first sentence of each command's help, so that `agenc --help` need not import them all.
COMMANDS_BY_JOB = {
    "set up": {
        "onboard": "Pick a provider and a model, try them, and save the key.",
        "doctor": "Check that the model, the sandbox and MCP servers work.",
        "trust": "Let a project's own config, MCP servers and hooks take effect.",
        "completion": "Print a shell's Tab completion script.",
    },
    "look into a run": {
        "ls": "List sessions, newest first.",
        "show": "Show a run's timeline, or one request or response.",
        "why": "Say why a run failed, or group a job's failures by cause.",
        "diff": "Show where two runs of one task first differ.",
        "grep": "Search the tool calls, results and messages of runs.",
        "view": "Make one offline HTML page of a run or a job.",
        "fork": "Start a new session from an earlier point of a run, with its files.",
    },
    "test": {
        "export": "Write a run as one file, with secrets masked.",
        "replay": "Check offline that agenc still behaves as in a recording.",
        "record": "Run another agent, and record its model calls as a session.",
    },
    "benchmark": {
        "report": "Score a Harbor job, or compare two.",
        "gateway": "Hold the key for a benchmark job, and filter and log its traffic.",
    },
    "manage sessions and services": {
        "import": "Copy transcripts, ATIF files, other agents' logs and jobs into the store.",
        "verify": "Check one run, or the whole store, for damage.",
        "rm": "Remove sessions from the store.",
        "prune": "List old sessions and the space they take, or remove them.",
        "ps": "List the services that runs have left running.",
        "stop": "Stop a service, or a session's services, with all child processes.",
    },
}
COMMANDS = dict(sorted(command for group in COMMANDS_BY_JOB.values() for command in group.items()))


def load_command(name: str) -> click.Command:
    name += "_" * iskeyword(name)
    command: click.Command = getattr(import_module(f"{__name__}.{name}"), name)
    return command
