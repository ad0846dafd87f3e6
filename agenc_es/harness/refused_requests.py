"""After a provider refuses an MCP tool, or a request not to think: warn the user, and go on with what it accepts."""

import json
import re

from agenc_es.events.parts import ToolSpec
from agenc_es.events.types import WarningIssued
from agenc_es.harness import prompts
from agenc_es.projections.state import State
from agenc_es.providers import schemas
from agenc_es.util.words import clip

_ABOUT_EFFORT = re.compile(r"reasoning(?!_content|_details)|thinking(?!`? block)|effort|'none'", re.IGNORECASE)
_ABOUT_TOOLS = re.compile(r"schema|function_?declarations|function\.parameters|\btools[.\[]\d", re.IGNORECASE)
_TOOL_LIMIT = re.compile(
    r"tools\b(?:(?!string).){0,80}?maximum (?:length|is|number of items is) (\d{1,6})"
    r"|at most (\d{1,6}) (?:function|tools)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""['"`]([^\s'"`\\]{1,100})\\?['"`]""")
# Gemini puts every function in tools[0], so its own numbering comes first.
_TOOL_INDEXES = (re.compile(r"function_?[dD]eclarations\[(\d{1,6})"), re.compile(r"\btools[.\[](\d{1,6})"))


def fallback(state: State) -> WarningIssued | None:
    """Each fallback applies once to a tool or a level, so a refusal that none of them cures ends the turn."""
    failure = state.turn.failure
    if failure and failure.kind == "bad_request":
        return _for_tools(state, failure.message) or _for_effort(state, failure.message)
    if failure and "JSON schema conversion failed" in failure.message:  # llama.cpp can give this a 500
        return _for_tools(state, failure.message)
    return None


def _for_effort(state: State, message: str) -> WarningIssued | None:
    settings, refusals = state.turn.settings, state.turn.fallbacks.efforts_refused
    if settings.reasoning_effort != "none" or refusals > 1 or not _ABOUT_EFFORT.search(message):
        return None
    refused, instead = ("low", "the model's default") if refusals else ("none", "`low`")
    text = f"{settings.model} refused the reasoning effort `{refused}`, so the run goes on with {instead}."
    return WarningIssued(kind="effort_refused", text=f"{text} {clip(message, 300)}")


def _for_tools(state: State, message: str) -> WarningIssued | None:
    settings, tools = state.turn.settings, prompts.system_and_tools(state)[1]
    if limit := _TOOL_LIMIT.search(message):
        refused = tools[int(limit[1] or limit[2]) :]
    elif _ABOUT_TOOLS.search(message):
        refused = _named(tools, message) or _quoted(tools, message) or tools
    else:
        return None
    if not (refused := tuple(tool for tool in refused if tool.name.startswith("mcp__"))):
        return None
    untried = (tool for tool in refused if not limit and tool.name not in state.turn.fallbacks.tools_simplified)
    simpler = [tool for tool in untried if json.loads(schemas.simplified(tool).schema) != json.loads(tool.schema)]
    names = tuple(tool.name for tool in simpler or refused)
    listed, cause = clip(", ".join(names), 500), f"{settings.provider} refused the tools ({clip(message, 300)})."
    if simpler:
        text = f"{cause} The run goes on with a simpler schema for {listed}."
        return WarningIssued(kind="tools_simplified", text=text, tools=names)
    text = f"{cause} The run goes on without {listed}. Use `disabled_tools` to choose which tools are left out."
    return WarningIssued(kind="tools_left_out", text=text, tools=names)


def _named(tools: tuple[ToolSpec, ...], message: str) -> tuple[ToolSpec, ...]:
    """The tools that an error points to, by position or by name."""
    indexes = next(filter(None, (pattern.findall(message) for pattern in _TOOL_INDEXES)), [])
    words = set(re.findall(r"[\w-]+", message))
    by_position = tuple(tool for index, tool in enumerate(tools) if str(index) in indexes)
    return by_position or tuple(tool for tool in tools if tool.name in words)


def _quoted(tools: tuple[ToolSpec, ...], message: str) -> tuple[ToolSpec, ...]:
    """The tools whose schema has a word that the error quotes, and that agenc's own tools do not use."""
    words = {json.dumps(word, ensure_ascii=False) for word in _QUOTED.findall(message)}
    own = "".join(tool.schema for tool in tools if not tool.name.startswith("mcp__"))
    return tuple(tool for tool in tools if any(word in tool.schema and word not in own for word in words))
