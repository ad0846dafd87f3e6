"""The flags that several commands share. `agenc --help` imports this, so slow imports wait until they are needed."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from click import Choice, Context, Parameter, UsageError, option

from agenc_es.providers.presets import PRESETS
from agenc_es.util import startup

if TYPE_CHECKING:
    from agenc_es.config.load import SessionOptions
    from agenc_es.harness.headless_turn import Prepared
    from agenc_es.ui.headless_run import HeadlessRun

F = TypeVar("F", bound=Callable[..., Any])
Flags = Mapping[str, Any]  # as click parsed them
VERDICT = Choice(["identical", "recovered", "diverged"])
_ABLATIONS = "detach, shell-policy, completion-contract, compaction-split or stream-retry"

json_option = option("--json", "as_json", is_flag=True, help="Print JSON.")
reward_option = option("--reward", metavar="KEY", help="If the verifier gives several rewards, use this one.")
ablate_option = option("--ablate", metavar="NAME", multiple=True, help=f"Turn off a harness fix: {_ABLATIONS}.")


def _one_mode(context: Context, _: Parameter, given: tuple[bool, ...]) -> bool | None:
    if len(set(given)) > 1:
        raise UsageError("--light and --standard are two modes. Give one of them.", context)
    return given[0] if given else None


_MODEL_OPTIONS = [
    option("--provider", metavar="NAME", help=f"{', '.join(PRESETS)}. Default: the one whose key is set."),
    option("--model", metavar="ID", help="The model, as ID, PROVIDER:ID or PROVIDER/ID."),
    option("--base-url", metavar="URL", help="The provider's API address, or a local server's."),
    option("--reasoning-effort", metavar="LEVEL", help="none, minimal, low, medium, high, xhigh or max."),
    option("--context-window", metavar="TOKENS", help="The model's context size. Default: looked up."),
    option("--max-output-tokens", metavar="TOKENS", help="The most tokens in one reply."),
    option(
        "--stall-timeout",
        metavar="SECONDS",
        help="Retry a reply that makes no progress for this long. Default: 300; 900 for grok.",
    ),
]
_FULL_BYPASS = option(
    "--dangerously-bypass-approvals-and-sandbox",
    "full_bypass",
    is_flag=True,
    help="Never ask for approval, and use no sandbox.",
)
_CONFIG_OPTIONS = [
    option("--config", metavar="PATH", help="Also read this config file, after the others."),
    option(
        "--ignore-project-config",
        is_flag=True,
        help="Run without the project's .agenc config, .mcp.json and .claude deny rules.",
    ),
]
_RUN_OPTIONS: list[Callable[[Any], Any]] = [
    option("-p", "--print", "--no-tui", "print_", is_flag=True, help="Run one task, print the answer and exit."),
    option(
        "--output-format", type=Choice(["text", "json", "stream-json"]), help="With -p: what to print. Default: text."
    ),
    option(
        "--input-format",
        type=Choice(["text", "stream-json"]),
        help="With -p: the format of standard input. Default: text.",
    ),
    *_MODEL_OPTIONS,
    option("--max-retries", metavar="N", help="The most retries of one model call. Default: 15."),
    option(
        "--permission-mode",
        metavar="MODE",
        help="acceptEdits (the default with -p), default, dontAsk, plan or bypassPermissions.",
    ),
    option("--bypass-approvals", is_flag=True, help="Never ask for approval. Commands are still sandboxed."),
    _FULL_BYPASS,
    option(
        "--add-dir",
        "add_dirs",
        metavar="PATH",
        multiple=True,
        help="Let the agent write in this folder too. Repeatable.",
    ),
    option(
        "--allow-network/--no-allow-network",
        "network",
        default=None,
        help="Let sandboxed commands use the network. Default: no.",
    ),
    option(
        "--forward-port",
        "forward_ports",
        metavar="PORT",
        multiple=True,
        help="Make a sandboxed service's port reachable on localhost. Repeatable.",
    ),
    option("--budget", metavar="LEVEL", help="A token cap: eco (1M), balanced (2.4M) or max (no cap, the default)."),
    option(
        "--task-token-budget", "token_budget", metavar="N", help="Stop after N input and output tokens. 0 is no cap."
    ),
    option(
        "--task-max-calls", "max_calls", metavar="N", help="Stop after N model calls, retries included. 0 is no cap."
    ),
    option(
        "--deadline",
        metavar="WHEN",
        help="With -p: print the result and exit by +90, +15m, +2h or an ISO time with a zone.",
    ),
    option("--deadline-reserve", metavar="SECONDS", help="Tell the model to finish this long before the deadline."),
    option(
        "--completion-gate",
        metavar="WHEN",
        help="Send the model back to work if it has not checked its changes: auto, always or never.",
    ),
    option("--check", metavar="CMD", help="With -p: run CMD when the model is done, and exit 0 only if it passes."),
    option("--check-timeout", metavar="SECONDS", help="The time limit for one run of --check. Default: 600."),
    option(
        "--stop-services",
        is_flag=True,
        default=None,
        help="When the run ends, stop the services that the model started.",
    ),
    ablate_option,
    option(
        "--light/--standard",
        "light",
        multiple=True,
        default=(),
        callback=_one_mode,
        help="Offer six tools (the default), or also Grep, Glob and TodoWrite.",
    ),
    option("--system-prompt-file", metavar="FILE", help="Replace agenc's instructions with this file's text."),
    option("--append-system-prompt", metavar="TEXT", help="Add this to the end of the system prompt."),
    option("--tools", metavar="NAME,...", multiple=True, help="Offer only these tools, built-in or MCP."),
    option(
        "--skills-dir",
        "skills_dirs",
        metavar="PATH",
        multiple=True,
        help="Also load the skills in this folder. Repeatable.",
    ),
    option(
        "--skills/--no-skills", "load_skills", default=None, help="Load the project's skills and yours. Default: yes."
    ),
    *_CONFIG_OPTIONS,
]


def run_options(command: F) -> F:
    """Add the flags that `agenc` and `agenc fork` share. `session_options` checks their values."""
    for add in reversed(_RUN_OPTIONS):
        command = add(command)
    return command


def setup_options(command: F) -> F:
    """Add those of a run's flags that bear on whether it can work."""
    for add in reversed((*_MODEL_OPTIONS, _FULL_BYPASS, *_CONFIG_OPTIONS)):
        command = add(command)
    return command


def session_options(flags: Flags, *, headless: bool = True) -> SessionOptions:
    from agenc_es.config.flags import options_from_flags

    return options_from_flags(flags, os.environ, ".", startup.STARTED, headless=headless)


def run_headless(flags: Flags, prepare: Callable[[HeadlessRun], Prepared]) -> int:
    from agenc_es.config.home import agenc_home
    from agenc_es.config.keys import Keys
    from agenc_es.ui.headless_run import HeadlessRun

    keys = Keys(os.environ, agenc_home())
    run = HeadlessRun(keys, flags["prompt"], flags["input_format"] or "text", flags["output_format"] or "text")
    return run.perform(lambda: session_options(flags), prepare)
