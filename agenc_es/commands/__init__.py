"""One module for each command, imported only when it runs. `run.py` is the default: `agenc` and `agenc -p`.

To add a command, write NAME.py with a click command called NAME, and add its line to `COMMANDS`.
"""

from importlib import import_module
from keyword import iskeyword

import click

# The first sentence of each command's help, so that `agenc --help` need not import them all.
COMMANDS = {
    "completion": "Print the script that gives a shell Tab completion.",
    "diff": "Show where two runs of one task part.",
    "doctor": "Check that the model, the sandbox and MCP servers work.",
    "export": "Write a run as one file, with secrets masked.",
    "fork": "Start a new session from a moment of a run, with its files.",
    "gateway": "Hold the key for a benchmark job, and filter and log its traffic.",
    "grep": "Search the calls, results and messages of runs.",
    "import": "Copy transcripts, ATIF, trials and jobs into the store.",
    "ls": "List sessions, newest first.",
    "onboard": "Pick a provider and a model, try them, and save the key.",
    "prune": "List old sessions and the space they take, or remove them.",
    "ps": "List the services that runs have left running.",
    "record": "Run another agent, and record its model calls as a session.",
    "replay": "Drive today's harness through recordings, offline.",
    "report": "Score a Harbor job, or compare two.",
    "rm": "Remove sessions from the store.",
    "show": "Show a run's timeline, or one request or response.",
    "stop": "Stop a service, or a session's services, with all descendants.",
    "trust": "Let a project's own .agenc/config.toml, .mcp.json and hooks take effect.",
    "verify": "Check the hashes of one run, or of the whole store.",
    "view": "Make one offline HTML page of a run or a job.",
    "why": "Say why a run failed, or what a job's failures have in common.",
}


def load_command(name: str) -> click.Command:
    name += "_" * iskeyword(name)
    command: click.Command = getattr(import_module(f"{__name__}.{name}"), name)
    return command
