"""Converting a turn's system prompt and tool definitions to and from the form that the log stores."""

import json
from collections.abc import Iterable
from functools import lru_cache

from agenc_es.events.blob import Blob
from agenc_es.events.parts import ToolSpec
from agenc_es.events.settings import Settings
from agenc_es.events.types import TurnPrompt


def pack(sections: Iterable[str], system: str, tools: Iterable[ToolSpec]) -> TurnPrompt:
    listed = json.dumps([(tool.name, tool.description, tool.schema) for tool in tools])
    encoded = system.encode(errors="surrogatepass")  # a path may hold bytes that are not UTF-8
    return TurnPrompt(sections=tuple(sections), system=Blob.of(encoded), tools=Blob.of(listed.encode()))


def changed_by_user(before: Settings, after: Settings) -> bool:
    """Whether a later turn has another prompt, other tools or other skills. A new folder or mode does not count."""
    was, now = (
        (x.system_prompt, x.append_system_prompt, x.tools, [(skill.name, skill.description) for skill in x.skills])
        for x in (before, after)
    )
    return was != now


@lru_cache(maxsize=4)
def unpack(prompt: TurnPrompt) -> tuple[str, tuple[ToolSpec, ...]]:
    tools = tuple(ToolSpec(*each) for each in json.loads(prompt.tools.read()))
    return prompt.system.read().decode(errors="surrogatepass"), tools
