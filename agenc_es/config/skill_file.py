"""Reading one SKILL.md, as leniently as the agents that such files were written for."""

import json
import os
import re
from functools import lru_cache
from pathlib import Path

from agenc_es.config import disk
from agenc_es.events.settings import Skill
from agenc_es.util.decoding import well_formed
from agenc_es.util.errors import BadInput
from agenc_es.util.words import quote

NAME = re.compile(r"\w[\w.:-]{0,63}")
MAX_DESCRIPTION = 1_024
_MAX_FRONT_MATTER = 16_384
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# A key, and a value that is neither a block nor wholly in quotes, with the lines that continue it.
_UNQUOTED = re.compile(
    r"""^([\w-]+):[ \t]+(?![|>]|"(?:[^"\\]|\\.)*"[ \t]*$|'(?:[^']|'')*'[ \t]*$)(\S.*(?:\n[ \t]+\S.*)*)""", re.MULTILINE
)


def read(path: str, folder_name: str) -> tuple[Skill, str]:
    """The skill at a real path, and its instructions. No message quotes the file, which may be some other file."""
    if not os.path.isfile(path) or os.path.realpath(path) != path:
        raise BadInput(f"{path} is not a regular file.")
    if not (found := _FRONT_MATTER.match(text := disk.read(Path(path)))):
        raise BadInput(f"{path} does not begin with a name and a description between two lines of ---.")
    if len(found[1]) > _MAX_FRONT_MATTER:
        raise BadInput(f"{path} has more than {_MAX_FRONT_MATTER:,} characters between its two lines of ---.")
    fields = _fields(found[1], path)
    if not (description := quote(_CONTROLS.sub(" ", well_formed(fields.get("description", ""))), MAX_DESCRIPTION)):
        raise BadInput(f"{path} has no description. Add a line `description: ...` that says when to use the skill.")
    if not (name := next(filter(NAME.fullmatch, (fields.get("name", ""), folder_name)), "")):
        raise BadInput(f"{path} needs a name of at most 64 letters, digits and hyphens. Add a line `name: ...`.")
    skill = Skill(
        name=name,
        description=description,
        path=path,
        for_model=fields.get("disable-model-invocation", "").lower() not in ("true", "yes", "on"),
        for_user=fields.get("user-invocable", "").lower() not in ("false", "no", "off"),
    )
    return skill, text[found.end() :].strip()


@lru_cache(maxsize=1_024)  # a run loads its config twice
def _fields(front_matter: str, path: str) -> dict[str, str]:
    """The fields that hold text. Many published skills are not valid YAML until their values are quoted."""
    import yaml  # slow to import, and most runs have no skill

    def quoted(found: re.Match[str]) -> str:
        return f"{found[1]}: {json.dumps(found[2].strip(), ensure_ascii=False)}"

    # YAML would take the end of `Fix issue #12` for a comment.
    whole_description = _UNQUOTED.sub(lambda x: quoted(x) if x[1] == "description" else x[0], front_matter)
    lines = []
    for text in (whole_description, front_matter, _UNQUOTED.sub(quoted, front_matter)):
        try:
            document = yaml.load(text, yaml.BaseLoader)  # every value is text: `name: 2048` is no number
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            lines += [f" (line {mark.line + 2})"] if (mark := getattr(error, "problem_mark", None)) else []
        else:
            items = document.items() if isinstance(document, dict) else ()
            return {key: value.strip() for key, value in items if isinstance(value, str)}
    raise BadInput(f"{path} has invalid YAML between its two lines of ---{''.join(lines[1:2])}.")
