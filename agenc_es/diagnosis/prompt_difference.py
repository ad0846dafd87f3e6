"""How two runs differ in what the model was told before the task, and in the tools that it had."""

import json
import re
from itertools import zip_longest

from agenc_es.projections.json_values import as_list, as_text, at
from agenc_es.projections.run import Run

_ENVIRONMENT = re.compile(r"^System: .*\. Commands and relative paths start in .*\n*", re.MULTILINE)


def prompt_of(run: Run) -> str | None:
    """The last system prompt, if one is on record, without agenc's paragraph on the folder and the sandbox."""
    text = next((step.text for step in reversed(run.steps) if step.kind == "prompt"), None)
    return text and _ENVIRONMENT.sub("", text).strip()


def tools_of(run: Run) -> frozenset[str] | None:
    """The tools' names, if they are on record. A run of agenc with a prompt and no tools really had none."""
    tools = as_list(json.loads(run.tools))
    names = frozenset(filter(None, (as_text(at(x, "function", "name") or at(x, "name")) for x in tools)))
    return names if names or (run.agent == "agenc" and prompt_of(run)) else None


def first_differing_lines(a: Run, b: Run) -> tuple[str, str] | None:
    if None in (prompts := (prompt_of(a), prompt_of(b))):
        return None
    lines = zip_longest(*(filter(None, (text or "").split("\n")) for text in prompts), fillvalue="(no more text)")
    return next(((one, other) for one, other in lines if one != other), None)


def tools_only_in(a: frozenset[str] | None, b: frozenset[str] | None) -> tuple[str, ...]:
    return () if a is None or b is None else tuple(sorted(a - b))
