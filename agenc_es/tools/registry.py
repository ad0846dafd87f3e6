"""The table of tools, and from a model's call to one of them. Light mode's names and arguments are AgenC Core's."""

import json
from functools import lru_cache
from typing import Any

from attrs import evolve, frozen

from agenc_es.events.host import Host
from agenc_es.events.parts import ToolCall, ToolSpec
from agenc_es.events.settings import Settings
from agenc_es.events.types import ToolCalled
from agenc_es.system.access import Access
from agenc_es.tools import edit, exec_command, file_read, glob, grep, kill_process, todo_write, write, write_stdin
from agenc_es.tools.arguments import InvalidArguments, checked, json_object, schema_of
from agenc_es.tools.mcp import tool as mcp_tool
from agenc_es.tools.problems import without_advice_on
from agenc_es.tools.tool import ParsedCall, Tool
from agenc_es.util.decoding import well_formed

AnyTool = Tool[Any, Any]

LIGHT: tuple[AnyTool, ...] = (
    exec_command.TOOL,
    write_stdin.TOOL,
    kill_process.TOOL,
    file_read.TOOL,
    edit.TOOL,
    write.TOOL,
)
STANDARD: tuple[AnyTool, ...] = (*LIGHT, grep.TOOL, glob.TOOL, todo_write.TOOL)


@frozen
class Invalid:
    message: str


@lru_cache(maxsize=4)
def offered(settings: Settings, host: Host) -> tuple[AnyTool, ...]:
    shell = exec_command.WITHOUT_DETACH if "detach" in settings.ablate else exec_command.TOOL
    if not can_escalate(settings, host):
        shell = evolve(shell, unlisted=exec_command.ESCALATION)
    if not settings.allows_tool("write_stdin"):
        shell = evolve(shell, unlisted=(*shell.unlisted, "tty"))
    usual = LIGHT if settings.light and settings.tools is None else STANDARD
    own = [shell if tool is exec_command.TOOL else tool for tool in usual if settings.allows_tool(tool.name)]
    if absent := tuple(tool.name for tool in usual if not settings.allows_tool(tool.name)):
        own = [evolve(tool, absent=absent) for tool in own]
    return (*own, *map(mcp_tool.tool_for, host.server_tools))


def can_escalate(settings: Settings, host: Host) -> bool:
    """Whether there is a sandbox to leave, and a person or a rule that could allow it."""
    may_be_allowed = settings.can_ask or bool(settings.allow_unsandboxed)
    return host.confines(settings) and not settings.read_only and may_be_allowed


def spec_of(tool: AnyTool) -> ToolSpec:
    schema = tool.schema or json.dumps(schema_of(tool.arguments, tool.withheld + tool.unlisted))
    return ToolSpec(tool.name, tool.description, schema)


@lru_cache(maxsize=1)  # `decide` asks at each event of a call
def parse(call: ToolCall, tools: tuple[AnyTool, ...] = STANDARD) -> ParsedCall[Any] | Invalid:
    if not (tool := next((each for each in tools if each.name == call.name), None)):
        choices = f"The tools are {', '.join(each.name for each in tools)}." if tools else "Answer without tools."
        return Invalid(f"There is no tool named {call.name}. {choices}")
    try:
        given = json_object(call.arguments)
        if tool.schema:
            arguments, ignored = tool.arguments(well_formed(json.dumps(given, ensure_ascii=False))), tuple[str, ...]()
        else:
            arguments, ignored = checked(tool.arguments, given, tool.withheld, tool.unlisted)
    except InvalidArguments as error:
        return Invalid(without_advice_on(tool.absent, f"{call.name} was not run: {error}."))
    return ParsedCall(tool=tool, arguments=arguments, access=tool.access(arguments), ignored=ignored)


def access_of(call: ToolCalled) -> Access | None:
    """Of a recorded call to one of agenc's own tools. None for any other, or an invalid one."""
    parsed = parse(ToolCall(call.call_id, call.name, call.arguments))
    return parsed.access if isinstance(parsed, ParsedCall) else None
