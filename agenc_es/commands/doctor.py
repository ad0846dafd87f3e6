"""`agenc doctor`."""

from typing import Any

import click

from agenc_es.commands._options import json_option, session_options, setup_options
from agenc_es.ui.checks import run_doctor


@click.command()
@setup_options
@json_option
def doctor(as_json: bool, **flags: Any) -> int:
    """Check that the model, the sandbox and MCP servers work.

    The model is asked to read one file in a temporary folder, which costs a few thousand tokens. The exit code is 1 if
    a run with these flags would fail.

    \b
    Examples:
      agenc doctor
      agenc doctor --provider ollama --model qwen3:8b
    """
    return run_doctor(session_options(flags), as_json=as_json)
